"""Comparing the attempts of a group, picking one, and combining them."""

from typing import Literal

from msgspec import Struct

from nonet.model.changes import FileChange
from nonet.model.diff import Comparison
from nonet.protocol.views import PaneView
from nonet.protocol.wire import Request
from nonet.util.text import format_duration

type AttemptResult = Literal["passed", "failed", "checking", "conflict", "no change", "unchecked"]


class AttemptSummary(Struct):
    """The current state of one attempt."""

    pane: PaneView
    seconds: float
    """How long its agent has worked."""
    result: AttemptResult
    files: list[FileChange]
    edited_tests: list[bytes]
    """Existing test files that it changed or deleted."""
    same_as: list[str]
    """The other attempts that have an identical merge result."""

    @property
    def time(self) -> str:
        minutes, seconds = divmod(round(self.seconds), 60)
        return f"{minutes}m {seconds:02}s" if 0 < minutes < 60 else format_duration(round(self.seconds))

    @property
    def notes(self) -> list[str]:
        notes = (
            "edited tests" if self.edited_tests else "",
            self.pane.attempt.summary,
            f"same as {', '.join(self.same_as)}" if self.same_as else "",
        )
        return list(filter(None, notes))


class CompareAttempts(Request[list[AttemptSummary]]):
    panes: str


class DiffAttempts(Request[Comparison]):
    """Return the merge results of two panes, as trees that diff requests for `new` can read."""

    old: str
    new: str


class PickAttempt(Request[list[str]]):
    """Make a merge of `pane` move its rivals to the trash, and return their names."""

    pane: str
    picked: bool = True


class TakenPath(Struct, array_like=True):
    pane: str
    path: bytes
    """A file or a directory, relative to the repository's root."""


class CombineAttempts(Request[str]):
    """Start a pane with the files in `taken_paths`; if that is empty, its agent combines the diffs."""

    panes: str
    name: str = ""
    taken_paths: list[TakenPath] = []
    agent: str = ""
    prompt: str = ""


class CritiquePane(Request[str]):
    """Have a second agent review a pane's work, in a fork of it."""

    pane: str
    agent: str = ""
    prompt: str = ""
