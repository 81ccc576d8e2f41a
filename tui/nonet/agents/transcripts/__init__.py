"""Parses the files in which agent CLIs record their conversations into one index for each pane."""
