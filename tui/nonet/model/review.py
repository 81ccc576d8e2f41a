"""A review, with its comments and flags."""

from enum import StrEnum
from typing import Self
lazy import secrets

from msgspec import Struct

from nonet.model.changes import FileChange, FileVersion, Hunk
from nonet.model.clone import MergePreview, Snapshot, UnmergedWork
from nonet.util.errors import NotFoundError, format_suggestion
from nonet.util.text import escape_control_characters

MAX_COMMENT_CHARS = 20_000


class Comment(Struct, frozen=True):
    """A comment on the lines from `start` up to `end` of `version`. If `end` is 0, on the whole file."""

    id: str
    version: FileVersion
    old: bool
    """The version is on the old side of the diff."""
    start: int
    end: int
    text: str
    quote: tuple[str, ...] = ()
    """The lines as they were when the comment was written."""
    sent: bool = False
    outdated: bool = False
    """Those lines have changed since."""
    author: str = ""
    """Set for a comment on the pane's pull request, which is not saved with the review."""

    @classmethod
    def create(cls, change: FileChange, is_old_side: bool, start: int, end: int, text: str = "") -> Self:
        """Return a comment with a new id, on one side of `change`."""
        return cls(
            secrets.token_hex(6), change.old if is_old_side else change.new, is_old_side, start, end, text
        )

    @property
    def location(self) -> str:
        """Return the path and line range, such as `cart.py:12-14`."""
        end_suffix = f"-{self.end}" if self.end > self.start + 1 else ""
        return escape_control_characters(self.version.path) + (
            f":{self.start + 1}{end_suffix}" if self.end else ""
        )


class ReviewScope(Struct, frozen=True):
    """The difference between `old` and the merge result, with the comments mapped to its lines."""

    old: str
    files: list[FileChange]
    comments: list[Comment]
    forge_comments: list[Comment] = []
    context_files: list[FileChange] = []
    """Unchanged files that are shown for their `forge_comments`."""


class Review(Struct, frozen=True):
    """The review of one snapshot."""

    snapshot: Snapshot
    preview: MergePreview
    full: ReviewScope
    incremental: ReviewScope | None
    """Only what changed since the last review, if there was one."""
    viewed: list[FileVersion]
    message: str
    """The comments that aren't sent yet, as the agent would get them."""
    land: str
    """The project's merge mode: `merge`, `branch` or `pr`. Empty if the pane can't be merged."""
    unmerged: tuple[UnmergedWork, ...] = ()

    @property
    def unsent_comments(self) -> list[Comment]:
        return [comment for comment in self.full.comments if not comment.sent]

    @property
    def unreviewed(self) -> list[FileChange]:
        return [change for change in (self.incremental or self.full).files if change.old != change.new]

    @property
    def flags(self) -> list[Flag]:
        """Return the flags that are known without reading the diff."""
        paths_by_reason = (
            (FlagReason.CONFLICT, self.preview.conflicts),
            (FlagReason.NESTED, self.snapshot.nested),
            (FlagReason.UNREADABLE, self.snapshot.unreadable),
            (FlagReason.UNMERGED, tuple(work.label.encode() for work in self.unmerged)),
        )
        return [Flag(reason, path) for reason, paths in paths_by_reason for path in paths]

    def get_file(self, path: bytes) -> FileChange:
        if change := next((change for change in self.full.files if change.path == path), None):
            return change
        name = escape_control_characters(path)
        suggestion = format_suggestion(
            name, (escape_control_characters(change.path) for change in self.full.files)
        )
        raise NotFoundError(
            f"A merge doesn't change {name}.",
            hint=suggestion or "`nonet diff --stat` lists what it does.",
            code="path_not_changed",
        )


class FlagReason(StrEnum):
    """Why a file needs attention in the review, the most severe first."""

    CONFLICT = "conflicts with the target"
    NESTED = "nested repository, in no merge"
    UNREADABLE = "unreadable, in no merge"
    UNMERGED = "not in this diff"
    MARKERS = "conflict markers"
    SECRET = "looks like a secret"
    TESTS_DELETED = "tests deleted"
    TESTS_SKIPPED = "tests skipped"
    CI = "CI changed"
    NONET = "nonet's settings changed"
    DEPENDENCIES = "dependencies changed"
    LARGE = "very large"


class Flag(Struct, frozen=True, array_like=True):
    reason: FlagReason
    path: bytes


class Exclusion(Struct, frozen=True):
    """Hunks that are excluded from a merge. With no `hunks`, the whole file is."""

    change: FileChange
    hunks: tuple[Hunk, ...] = ()


class CommitSummary(Struct, frozen=True):
    id: str
    message: str


class TaskSummary(Struct, frozen=True):
    """A pane's first prompt, and its agent's commits."""

    prompt: str
    commits: list[CommitSummary]
