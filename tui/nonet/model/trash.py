"""The age and size limits of the trash."""

DEFAULT_MIN_AGE_DAYS = 30
"""`gc` without arguments keeps a clone that was removed more recently."""
LARGE_TRASH_BYTES = 1_000_000_000
"""From this size on, the app offers to free the trash."""
