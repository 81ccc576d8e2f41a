"""Requests that read the diff between two trees of a pane incrementally."""

from pathlib import Path

from nonet.model.changes import FileChange
from nonet.model.diff import Comparison, DiffLine, FileDiff, LineRequest, SearchMatch
from nonet.protocol.wire import Request


class ListChanges(Request[list[FileChange]]):
    pane: str
    comparison: Comparison


class ReadDiffs(Request[list[FileDiff]]):
    pane: str
    comparison: Comparison
    changes: list[FileChange]


class ReadLines(Request[list[list[DiffLine]]]):
    pane: str
    comparison: Comparison
    line_requests: list[LineRequest]
    highlight_timeout: float
    """Seconds after which syntax highlighting is omitted."""


class SearchDiff(Request[list[SearchMatch]]):
    pane: str
    comparison: Comparison
    changes: list[FileChange]
    text: str


class WritePatch(Request[None]):
    """Write the patch to `file`, which the client created: a patch can exceed the message limit."""

    pane: str
    comparison: Comparison
    file: Path
