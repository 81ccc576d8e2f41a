"""Review rounds, comments and partial snapshots. These operations run in the worker."""
