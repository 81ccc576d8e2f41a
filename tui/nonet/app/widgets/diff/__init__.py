"""Widgets that display and navigate a diff."""
