"""Services that host pull requests. These operations run in the worker."""
