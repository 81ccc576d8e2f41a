"""Merging, checking, syncing and undoing."""

from msgspec import Struct

from nonet.model.clone import MergePreview, Snapshot
from nonet.model.merge import (
    CheckResult,
    CombinedCheckResult,
    MergeAttempt,
    MergeDefaults,
    MergeOptions,
    MergeStatus,
    SyncResult,
)
from nonet.protocol.wire import Event, Request

QUEUE_STOPPED_CODE = "queue_stopped"


class MergeProgress(Event):
    """A new stage of a merge or check, or more of what its commands print."""

    pane: str
    stage: str
    output: str


class MergeResult(Struct):
    """How the merge of one pane ended."""

    pane: str
    detail: str
    attempt: MergeAttempt | None = None
    """None if it was skipped, or if an error left no attempt to show."""
    error_code: str = ""
    """The code of that error."""

    @property
    def summary(self) -> str:
        return self.detail if self.detail.startswith(f"{self.pane} ") else f"{self.pane}: {self.detail}"

    @property
    def succeeded(self) -> bool:
        return self.attempt is not None and not self.attempt.stops_queue

    @property
    def is_skipped(self) -> bool:
        return self.error_code == QUEUE_STOPPED_CODE

    @property
    def needs_approval(self) -> bool:
        """Whether `ResumeMerge` can continue from here."""
        attempt = self.attempt
        return attempt is not None and (attempt.status is MergeStatus.REFORMATTED or attempt.has_secrets)


class MergeFinished(Event):
    result: MergeResult


class CheckFinished(Event):
    pane: str
    result: CheckResult


class CombinedCheckFinished(Event):
    result: CombinedCheckResult


class PaneSynced(Event):
    pane: str
    target: str
    result: SyncResult


class ReadMergeDefaults(Request[MergeDefaults]):
    pane: str
    snapshot: Snapshot | None = None


class MergePanes(Request[list[MergeResult]]):
    """Land panes in order, until one can't. Each pane has a result."""

    panes: str
    options: MergeOptions
    snapshot_id: str = ""
    """Replaces `options.snapshot`."""
    survives_disconnect: bool = False
    """Continue if the client disconnects, so that closing a terminal cancels no merge."""
    use_default_mode: bool = False
    """Replace `options.mode` with the mode that each pane's project selects."""
    reviewed: MergePreview | None = None
    """The preview that the review displayed. It counts as reviewed once the merge has landed."""
    batch: bool = False
    """Check the panes of one branch together, and move it once."""
    keep_going: bool = False
    """Continue after a pane that fails."""
    with_parents: bool = False
    """First land the unmerged panes that these are stacked on."""


class ResumeMerge(Request[list[MergeResult]]):
    """Approve the hook's change or the secrets of an attempt, and continue with the same snapshots."""

    number: int


class CheckPanes(Request[list[CheckResult]]):
    panes: str
    survives_disconnect: bool = False


class CheckTogether(Request[list[CombinedCheckResult]]):
    """Check the combined work of the panes. There is a result for each of their targets."""

    panes: str
    survives_disconnect: bool = False


class CancelMerges(Request[None]):
    """Cancel any merge or check of these panes."""

    panes: str


class SendFailure(Request[str]):
    """Send the agent the failure of attempt `number`, or with 0 of a check, alone or combined.

    Return a summary. A combined failure comes with the other panes' diffs.
    """

    pane: str
    number: int = 0


class SyncPanes(Request[list[SyncResult]]):
    panes: str
    fetch: bool = False
    resolve: bool = False


class RetargetPane(Request[str]):
    pane: str
    branch: str


class UndoMerge(Request[list[MergeAttempt]]):
    """Undo a merge, with the rest of its batch."""

    number: int = 0
    """In the merge log. By default, the last merge."""


class FindLastMerge(Request[list[MergeAttempt]]):
    """Return the merges that `UndoMerge` undoes by default."""


class ListMerges(Request[list[MergeAttempt]]):
    """Oldest first."""

    limit: int = 50


class ReadMergeOutput(Request[str]):
    number: int
