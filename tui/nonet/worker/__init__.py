"""Runs blocking jobs in a separate process, so that git never delays keyboard input."""
