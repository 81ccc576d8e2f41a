"""Holds the requests that wait for the user, of any kind, and passes each answer to its own request."""

import secrets
import time
from dataclasses import dataclass
lazy from collections.abc import Awaitable, Callable

from nonet.model.approval import MAX_ANSWER_CHARACTERS, Answer, RequestContent, RequestKind, RequestSummary
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.util.errors import InvalidArgumentError, LimitExceededError, PreconditionError
from nonet.util.text import format_count

type Responder = Callable[[Answer], Awaitable[None]]
"""Delivers an answer, or raises with nothing sent."""


class RequestClosedError(PreconditionError):
    default_code = "request_closed"

    def __init__(self, pane: Pane) -> None:
        super().__init__(
            f"Nothing was sent: that request of {pane.name} has been answered, or has changed.",
            hint="The inbox shows what is open.",
        )


@dataclass
class OpenRequest:
    summary: RequestSummary
    content: RequestContent
    responder: Responder | None
    is_being_answered: bool = False


class ApprovalService:
    def __init__(self, store: SessionStore, events: SessionEvents) -> None:
        self._store = store
        self._requests: dict[Pane, dict[str, OpenRequest]] = {}
        events.pane_closed.connect(lambda pane: self._requests.pop(pane, None))

    def open_request(
        self,
        pane: Pane,
        kind: RequestKind,
        content: RequestContent,
        responder: Responder | None,
        *,
        can_remember: bool = False,
    ) -> str:
        """Add a request of `pane`, and return its id. With no `responder`, only the pane can answer it."""
        summary = RequestSummary(
            secrets.token_hex(4), kind, content.summary, time.time(), bool(responder), can_remember
        )
        self._requests.setdefault(pane, {})[summary.id] = OpenRequest(summary, content, responder)
        self._publish_request(pane)
        return summary.id

    def close_request(self, pane: Pane, request_id: str) -> None:
        if self._requests.get(pane, {}).pop(request_id, None):
            self._publish_request(pane)

    def get_request(self, pane: Pane) -> OpenRequest | None:
        """Return the request in the view of `pane`: the oldest that can be answered, or else the oldest."""
        return min(
            self._requests.get(pane, {}).values(), key=lambda request: not request.responder, default=None
        )

    async def answer_request(self, pane: Pane, request_id: str, answer: Answer) -> None:
        """Deliver `answer` at most once. The caller must have checked that it comes from the user."""
        request = self._requests.get(pane, {}).get(request_id)
        if not request or request.is_being_answered:
            raise RequestClosedError(pane)
        if not request.responder:
            raise PreconditionError(
                f"Nothing was sent: nonet can't read all of that request of {pane.name}.",
                hint=f"Answer it in the pane: nonet attach {pane.name}",
                code="request_needs_pane",
            )
        if answer.is_remembered and not request.summary.can_remember:
            raise InvalidArgumentError(
                f"Nothing was sent: that request of {pane.name} can be allowed only once.",
                hint="Leave out --always.",
                code="request_not_rememberable",
            )
        _validate_answer(request.content, answer)
        request.is_being_answered = True
        try:
            await request.responder(answer)
        finally:
            request.is_being_answered = False
        self.close_request(pane, request_id)
        outcome = "answered" if answer.replies else "allowed" if answer.is_allowed else "denied"
        pane.write_log(
            outcome, " · ".join(filter(None, [request.summary.text, answer.reason, *answer.replies]))
        )

    def _publish_request(self, pane: Pane) -> None:
        request = self.get_request(pane)
        pane.request = request.summary if request else None
        self._store.notify_changed()


def _validate_answer(content: RequestContent, answer: Answer) -> None:
    if len(answer.reason) + sum(map(len, answer.replies)) > MAX_ANSWER_CHARACTERS:
        raise LimitExceededError(
            f"Nothing was sent: the answer is over the limit of {MAX_ANSWER_CHARACTERS:,} characters.",
            hint="Shorten it, and send the rest as a message.",
            code="answer_too_long",
        )
    expected_count = len(content.questions) if answer.is_allowed else 0
    if len(answer.replies) != expected_count or not all(map(str.strip, answer.replies)):
        raise InvalidArgumentError(
            f"Nothing was sent: the replies must be for {format_count(expected_count, 'question')}.",
            hint="Give one --reply for each question, and none to allow a tool or to deny.",
            code="wrong_reply_count",
        )
