"""Requests that wait for the user's answer, such as an agent's permission dialog."""

from typing import Any, Literal

from msgspec import Struct

from nonet.model.diff import Span

MAX_REQUEST_BYTES = 1 << 20
MAX_ANSWER_CHARACTERS = 10_000

type RequestKind = Literal["permission", "question"]


class RequestSummary(Struct, frozen=True):
    """The part of a request that every view of its pane contains."""

    id: str
    """Unique to this request. An answer names it."""
    kind: RequestKind
    text: str
    """One printable line, with paths relative to the clone. It may be truncated."""
    since: float
    """When it was opened, in seconds since the epoch."""
    can_answer: bool = True
    """False if only the pane can take the answer."""
    can_remember: bool = False
    """Whether it can be allowed for every pane of the source, permanently."""


class BlockLine(Struct, array_like=True, gc=False):
    """A printable line of code or of a diff."""

    spans: list[Span]
    sign: Literal["", " ", "+", "-", "@"] = ""
    number: int = 0
    """Its line number in the file, or 0 if that is unknown."""


class Block(Struct, frozen=True):
    """One part of a request or of a reply. `text` and `title` may contain control characters."""

    kind: Literal["text", "markdown", "code", "diff", "screen"]
    text: str
    """For a diff, its hunks in the unified format."""
    title: str = ""
    file_name: str = ""
    """Selects the syntax of code or of a diff."""
    lines: list[BlockLine] = []
    """The highlighted `text` of code or of a diff."""


class QuestionOption(Struct, frozen=True):
    label: str
    description: str = ""
    preview: str = ""


class Question(Struct, frozen=True, rename={"text": "question", "allows_several": "multiSelect"}):
    text: str
    options: list[QuestionOption] = []
    allows_several: bool = False


class RequestContent(Struct, frozen=True):
    summary: str
    blocks: list[Block] = []
    questions: list[Question] = []
    is_exact: bool = True
    """False if the request is an edit that doesn't apply to the file as it is now."""


class Answer(Struct, frozen=True):
    is_allowed: bool
    reason: str = ""
    """Why the request is denied, for the agent."""
    replies: list[str] = []
    """One for each question of the request."""
    is_remembered: bool = False


class ToolCall(Struct, frozen=True):
    """A call that an agent wants to make, in that agent's own names."""

    id: str
    name: str
    arguments: dict[str, Any]
    directory: str = ""
    """The agent's working directory, if it reports one."""
