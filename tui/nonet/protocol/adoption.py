"""Requests for taking over panes whose source has moved, and clones that no session lists."""

from pathlib import Path

from msgspec import Struct

from nonet.protocol.wire import Request


class Adoptable(Struct):
    repository: Path
    """The root of the repository that contains the requested path."""
    sessions: list[tuple[str, Path]]
    """The name of each session that has such panes, with the path that they have as their source."""


class FindAdoptable(Request[Adoptable]):
    path: Path


class DescribeAdoptable(Request[str]):
    """Return a line on what `adopt` would do in the client's repository, or an empty string."""


class Adopt(Request[list[str]]):
    """Recover the session's lost panes of `old_source`, and give all its panes `source` instead.

    Return the names of the panes that changed.
    """

    old_source: Path
    source: Path
