"""Merge, check, sync, undo and pull requests. These operations run in the worker."""
