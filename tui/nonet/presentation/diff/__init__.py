"""Lays out and styles a diff, for the app and the pager."""
