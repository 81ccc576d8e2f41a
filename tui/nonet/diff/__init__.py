"""Reads, highlights, searches and classifies diffs. These operations run in the worker."""
