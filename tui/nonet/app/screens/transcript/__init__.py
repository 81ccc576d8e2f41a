"""The transcript screen, and the search across panes."""
