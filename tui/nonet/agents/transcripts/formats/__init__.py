"""One module for each CLI: where its conversations are, and what their records mean."""
