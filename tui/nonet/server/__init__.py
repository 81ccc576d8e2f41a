"""The process that owns a session's state and makes every decision."""
