"""Requests that send messages, read and edit the queue, and wait for states."""

from msgspec import Struct

from nonet.model.agent import AgentState
from nonet.model.failure import Failure
from nonet.model.message import Message
from nonet.protocol.wire import Event, Request


class QueuedMessage(Struct):
    pane: str
    id: int
    delay_reason: str
    """Why its delivery is delayed, or an empty string."""


class SendMessage(Request[list[QueuedMessage]]):
    """Queue a message for each pane, or for none if one's queue is full."""

    panes: str
    text: str
    now: bool = False
    wait: bool = False
    """Reply only after delivery, and fail if the delivery fails."""


class ReadQueue(Request[list[Message]]):
    pane: str


class EditMessage(Request[None]):
    """Change a queued message, or queue a failed one again."""

    pane: str
    id: int
    text: str | None = None
    now: bool | None = None


class HoldMessage(Request[None]):
    """Prevent a message's delivery until this request is cancelled or its client disconnects."""

    pane: str
    id: int


class CancelMessages(Request[int]):
    """Remove message `id` from the queue, or with None all. Return their number."""

    pane: str
    id: int | None = None


class WaitResult(Struct):
    pane: str
    state: AgentState
    failed: int
    """The number of messages whose delivery failed."""
    failure: Failure | None = None


class WaitForState(Request[list[WaitResult]]):
    panes: str
    states: list[AgentState]
    any: bool = False
    timeout: float | None = None


class MessageHistory(Struct):
    """The message editor's saved history and drafts."""

    history: list[str] = []
    """Oldest first."""
    drafts: dict[str, str] = {}
    """Keyed by pane id. The empty key is for a message to several panes."""


class ReadMessageHistory(Request[MessageHistory]):
    pass


class SaveDraft(Request[None]):
    key: str
    text: str
    sent: bool = False
    """Delete the draft, and add `text` to the history."""


class Alert(Event):
    """A pane that is not in focus needs the user."""

    pane: str
    text: str
    failed: bool = False
    """A delivery failed, which is reported even for the pane in focus."""
