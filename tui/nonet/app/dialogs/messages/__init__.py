"""The message editor and the list of queued messages."""
