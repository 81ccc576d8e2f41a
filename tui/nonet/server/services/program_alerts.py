"""Relays the bells and notifications of panes' programs to the user, at a limited rate."""

import asyncio
import time

from nonet.model.terminal import Bell, Notification
from nonet.protocol.messages import Alert
from nonet.protocol.terminals import ProgramAlert
from nonet.protocol.wire import Event
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.terminals.broadcaster import FrameBroadcaster
from nonet.util.text import escape_control_characters

_DELAY_SECONDS = 0.4  # longer than the debounce of nonet's own alert, which an agent's bell often duplicates
_INTERVAL_SECONDS = 5.0
_REPEAT_WINDOW_SECONDS = 2.0
_MAX_TEXT_LENGTH = 200


def format_request(request: Bell | Notification) -> str:
    """Return the text of `request` as one printable line, which is empty for a bell."""
    if isinstance(request, Bell):
        return ""
    text = " ".join(": ".join(filter(None, (request.title, request.body))).split())
    return escape_control_characters(text[:_MAX_TEXT_LENGTH] + "…" * (len(text) > _MAX_TEXT_LENGTH))


class ProgramAlertService:
    def __init__(self, store: SessionStore, events: SessionEvents, broadcaster: FrameBroadcaster) -> None:
        self._store, self._events = store, events
        self._pending_texts: dict[str, str | None] = {}
        """By pane id, while its task runs: the text to send next, if any."""
        self._last_alert_times: dict[str, float] = {}
        broadcaster.on_attention_request.connect(self._handle_request)
        events.notification.connect(self._record_alert)
        events.pane_closed.connect(lambda pane: self._last_alert_times.pop(pane.name, None))

    def _record_alert(self, event: Event) -> None:
        if isinstance(event, Alert):
            self._last_alert_times[event.pane] = time.monotonic()

    def _handle_request(self, terminal_id: str, request: Bell | Notification) -> None:
        if not (pane := self._store.panes.get(terminal_id.partition("-")[0])):
            return
        is_relaying = pane.id in self._pending_texts
        # A later notification replaces one that waits, but a bell doesn't.
        self._pending_texts[pane.id] = format_request(request) or self._pending_texts.get(pane.id) or ""
        if not is_relaying:
            pane.start_task(self._relay_requests(pane))

    async def _relay_requests(self, pane: Pane) -> None:
        try:
            await asyncio.sleep(_DELAY_SECONDS)
            while (text := self._pending_texts[pane.id]) is not None:
                self._pending_texts[pane.id] = None
                is_repeat = (
                    time.monotonic() - self._last_alert_times.get(pane.name, 0) < _REPEAT_WINDOW_SECONDS
                )
                if text:
                    pane.write_log("notified", text)
                if text or not is_repeat:
                    self._events.notification(ProgramAlert(pane.name, text, is_repeat))
                await asyncio.sleep(_INTERVAL_SECONDS)
        finally:
            del self._pending_texts[pane.id]
