"""Queues messages for a pane, and sends each when the program can accept it."""
