"""The panes and their borders, painted directly to the outer terminal. Nothing here imports Textual."""
