"""A clone's life cycle, from creation to deletion. These operations run in the worker."""
