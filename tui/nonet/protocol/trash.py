"""Requests that list and free the trash."""

from msgspec import Struct

from nonet.model.trash import DEFAULT_MIN_AGE_DAYS
from nonet.protocol.wire import Event, Request


class TrashEntry(Struct):
    name: str
    time: float
    task: str


class ListTrash(Request[list[TrashEntry]]):
    """Oldest first."""


class MeasureTrash(Request[int]):
    """Return the bytes that deleting every clone in the trash would free."""


class DeletionStarted(Event):
    name: str
    index: int
    """From 1 to `total`."""
    total: int


class DeletionResult(Event):
    name: str
    size: int
    retention_reason: str
    """Empty if it was freed, or would be."""
    removed_at: float = 0
    failed: bool = False
    """It was kept because of an error."""


class FreeTrash(Request[list[DeletionResult]]):
    """Delete clones, reporting `DeletionStarted` before each and `DeletionResult` after it."""

    dry_run: bool = False
    min_age_days: float = DEFAULT_MIN_AGE_DAYS
    names: list[str] = []
    """Empty for all."""


class PaneRemoved(Event):
    name: str


class RemoveLanded(Request[list[str]]):
    """Remove those of `panes` whose work has all landed, reporting `PaneRemoved` for each."""

    panes: str
