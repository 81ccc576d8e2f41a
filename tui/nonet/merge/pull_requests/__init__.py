"""Starts panes from issues and pull requests, publishes their work, and follows the result."""
