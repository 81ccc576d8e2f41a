"""An agent's own record of its conversations, in a form that is the same for every CLI.

All text is as the agent wrote it: sanitize it before display. Times are seconds since the epoch, or 0.
"""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from nonet.model.failure import Failure
from nonet.model.usage import PlanLimit, Usage

MAX_MATCHES_PER_PANE = 50

type MatchKind = Literal["prompt", "reply", "path"]


class EntryKind(StrEnum):
    PROMPT = "prompt"
    REPLY = "reply"
    COMMAND = "command"
    EDIT = "edit"
    TOOL = "tool"
    """A tool call that is neither a command nor an edit."""
    ERROR = "error"
    NOTICE = "notice"
    """An event such as a compaction or an interruption."""
    UNREADABLE = "unreadable"
    """A record that nonet can't parse."""


class Entry(Struct, omit_defaults=True):
    kind: EntryKind
    text: str
    """The message, the command line, the edited path, or the tool's name and main argument."""
    time: float = 0.0
    output: str = ""
    """What a command or a tool returned, or the unified diff of an edit."""
    exit_code: int | None = None
    """None unless this is a command that has ended."""
    is_error: bool = False
    """The tool call failed or was denied."""
    is_final: bool = False
    """This is a reply that ended its turn."""


class TranscriptPage(Struct):
    """Consecutive entries of a transcript."""

    entries: list[Entry]
    start: int
    """The position of the first of them."""
    total_count: int
    is_preview: bool = False
    """It is the end of a transcript that is still being indexed, and its positions are provisional."""


class TranscriptMatch(Struct, array_like=True):
    kind: MatchKind
    text: str
    """The path, or the part of a line around the match."""
    time: float
    entry_id: int | None
    """None if it is in no entry, as for a path that a command changed."""


class TranscriptSummary(Struct, frozen=True, omit_defaults=True):
    """What the server keeps of a pane's transcript."""

    conversation_id: str = ""
    task: str = ""
    """The first prompt."""
    title: str = ""
    prompt_time: float = 0.0
    """When the last turn started."""
    turn_end_time: float = 0.0
    """When the last turn ended, in any way. 0 if the transcript doesn't have its end."""
    reply: str = ""
    """The last final reply, in Markdown."""
    reply_time: float = 0.0
    is_reply_outdated: bool = False
    """A later turn has begun, and has no final reply."""
    failure: Failure | None = None
    """The error that ended the last turn. A later prompt or response clears it."""
    failure_time: float = 0.0
    usage: Usage | None = None
    min_cost_usd: float = 0.0
    """The cost of the responses that were read and have a price, even if `usage` is unknown."""
    is_cost_unknown: bool = False
    """A response has no listed price, or a record is unreadable."""
    entry_count: int = 0
    limits: tuple[PlanLimit, ...] = ()
    problem: str = ""
    """Why there is no transcript, or why a part of it is missing."""
