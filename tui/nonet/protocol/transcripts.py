"""Reading and searching transcripts, and usage."""

from msgspec import Struct

from nonet.model.account import AgentAccount, HunkOrigin
from nonet.model.changes import FileChange, Hunk
from nonet.model.diff import Comparison
from nonet.model.transcript import Entry, TranscriptMatch, TranscriptPage
from nonet.model.usage import PlanLimit, Usage
from nonet.protocol.wire import Request

MAX_PAGE_ENTRIES = 500


class ReadTranscript(Request[TranscriptPage]):
    """Return entries of an open or a removed pane. Refused if it has no transcript."""

    pane: str
    start: int | None = None
    """None for the last entries."""
    count: int = MAX_PAGE_ENTRIES
    entry_id: int | None = None
    """Instead of `start`: start at this entry."""
    allow_preview: bool = False


class LastReply(Struct):
    entry: Entry
    is_outdated: bool
    """A later turn has begun, and has no final reply."""


class ReadLastReply(Request[LastReply]):
    """Refused if there is no reply, or if the last turn failed."""

    pane: str


class PaneMatches(Struct):
    pane: str
    address: str
    is_removed: bool
    matches: list[TranscriptMatch]
    """The newest first."""
    is_truncated: bool


class SearchTranscripts(Request[list[PaneMatches]]):
    text: str
    pane: str = ""
    """Search only this pane."""


class PaneUsage(Struct):
    name: str
    agent: str
    is_removed: bool
    usage: Usage
    limits: tuple[PlanLimit, ...] = ()
    budget_usd: float | None = None


class ListUsage(Request[list[PaneUsage]]):
    panes: str = ""
    """If empty, all the open panes, and the removed ones that have usage."""


class ReadAccount(Request[AgentAccount]):
    pane: str


class FindHunkOrigin(Request[HunkOrigin]):
    pane: str
    comparison: Comparison
    change: FileChange
    hunk: Hunk
    line: int | None = None
    """The line at the cursor, in the new version. Of several turns that wrote the hunk, it selects one."""
