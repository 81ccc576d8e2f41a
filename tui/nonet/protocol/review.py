"""Reviewing a pane's work."""

from nonet.model.changes import FileVersion
from nonet.model.clone import MergePreview, Snapshot
from nonet.model.diff import Comparison
from nonet.model.review import Comment, Exclusion, Flag, Review, TaskSummary
from nonet.protocol.wire import Request


class OpenReview(Request[Review]):
    """Return a review of the current clone, or of `snapshot` and `preview` if they are given."""

    pane: str
    snapshot: Snapshot | None = None
    preview: MergePreview | None = None
    use_watcher_snapshot: bool = False
    """Use the watcher's last snapshot if it has changes. That is faster, but may be stale."""


class FindFlags(Request[list[Flag]]):
    pane: str
    comparison: Comparison


class MarkViewed(Request[None]):
    pane: str
    versions: list[FileVersion]
    viewed: bool


class SaveComment(Request[None]):
    """Save `comment`, or delete it if its text is empty."""

    pane: str
    comment: Comment


class SendComments(Request[None]):
    """Queue `message`, mark the comments `ids` as sent, and record `preview` as reviewed."""

    pane: str
    preview: MergePreview
    ids: list[str]
    message: str


class FinishRound(Request[None]):
    """Record `preview` as reviewed, and delete the comments that were sent."""

    pane: str
    preview: MergePreview


class RecordReview(Request[None]):
    pane: str
    preview: MergePreview
    unseen: list[bytes]


class CreatePartialSnapshot(Request[Snapshot]):
    pane: str
    snapshot: Snapshot
    preview: MergePreview
    exclusions: list[Exclusion]


class ReadTaskSummary(Request[TaskSummary]):
    pane: str
    snapshot: Snapshot
    base: str


class LocateLine(Request[int]):
    """Map `line` of the merge result to a line of the file in the clone."""

    pane: str
    snapshot: Snapshot
    version: FileVersion
    line: int
