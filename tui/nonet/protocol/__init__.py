"""The messages between clients and the server, with one module for each topic."""
