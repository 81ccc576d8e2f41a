"""Widgets that several screens and dialogs use."""
