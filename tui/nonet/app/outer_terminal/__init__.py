"""The terminal in which the app runs: its modes, its I/O, and lending it to an editor."""
