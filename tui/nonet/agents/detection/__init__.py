"""Detects a program's state from its reports, title, screen and output."""
