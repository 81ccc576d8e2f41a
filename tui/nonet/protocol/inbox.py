"""The inbox: what needs the user and in which order, and the requests that read and answer it."""

from enum import StrEnum
lazy from collections.abc import Iterable

from msgspec import Struct

from nonet.model.approval import Answer, Block, Question
from nonet.protocol.views import PaneView
from nonet.protocol.wire import Request


class InboxKind(StrEnum):
    """In order of urgency. The values are public."""

    PERMISSION = "permission"
    QUESTION = "question"
    FAILED = "failed"
    FINISHED = "finished"
    REVIEW = "review"


_RANKS = {kind: rank for rank, kind in enumerate(InboxKind)}


class InboxItem(Struct, frozen=True):
    """What one pane needs. A pane has at most one item."""

    kind: InboxKind
    pane: PaneView

    @property
    def since(self) -> float:
        return self.pane.request.since if self.pane.request else self.pane.status.since

    @property
    def request_id(self) -> str:
        """Return the id that an answer must name, or an empty string if the inbox can't answer."""
        request = self.pane.request
        return request.id if request and request.can_answer else ""

    @property
    def sort_key(self) -> tuple[int, float]:
        return _RANKS[self.kind], self.since


def classify_pane(pane: PaneView) -> InboxKind | None:
    """Return what `pane` needs of the user, or None. A blocked pane gets its request within moments."""
    status = pane.status
    if pane.request:
        return InboxKind(pane.request.kind)
    if pane.is_in_turn or status.is_continuing:
        return None
    if status.failure or status.failed_count or (pane.exit_code and status.unread):
        return InboxKind.FAILED
    if pane.changes.to_review or (pane.pull_request and pane.pull_request.unsent_count):
        return InboxKind.REVIEW
    return InboxKind.FINISHED if status.unread else None


def list_inbox_items(panes: Iterable[PaneView]) -> list[InboxItem]:
    """Return the items of `panes`, the most urgent kind first, and within a kind the longest wait first."""
    items = [InboxItem(kind, pane) for pane in panes if (kind := classify_pane(pane))]
    return sorted(items, key=lambda item: item.sort_key)


class InboxDetail(Struct):
    """An item with the whole of its request, failure or reply."""

    item: InboxItem
    blocks: list[Block]
    questions: list[Question] = []


class ListInbox(Request[list[InboxDetail]]):
    pass


class ReadInboxItem(Request[InboxDetail | None]):
    """Return None if the pane no longer needs the user."""

    pane: str


class AnswerRequest(Request[None]):
    pane: str
    request_id: str
    answer: Answer


class MarkRead(Request[None]):
    """Clear the mark of a pane that has finished, as focusing it does."""

    pane: str


class WatchSession(Request[None]):
    """Send a `SessionView` now and after each change, until cancelled. Unlike `Attach`, it starts nothing."""
