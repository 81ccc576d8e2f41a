"""Requests about failed turns."""

from nonet.protocol.wire import Request


class ContinuePanes(Request[list[str]]):
    """Resume the failed turn of each of `panes` that has one, and return the names of those panes."""

    panes: str
    skip: bool = False
    """Dismiss each failure instead, which releases the queue."""
