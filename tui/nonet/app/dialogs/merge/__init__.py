"""Dialogs for merge, check, sync and undo."""
