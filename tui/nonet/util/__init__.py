"""Errors, text, paths, storage, locks and processes."""
