"""Connections to a session's server."""
