"""Finds the conversation of a pane in the storage of its agent CLI."""
