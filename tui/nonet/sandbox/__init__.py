"""Confines a pane to its clone with bubblewrap: the agent, and all that nonet runs on its files."""
