"""Sends the latest lines of hidden terminals to the apps that display them as cards."""

import asyncio
lazy from collections.abc import Callable, Mapping

from nonet.protocol.terminals import ActivityEvent
from nonet.server.terminals.display import Display
from nonet.terminal.ghostty.emulator import SYNCHRONIZED

_INTERVAL_SECONDS = 0.2
_MAX_LINE_COUNT, _MAX_LINE_LENGTH = 8, 400
_HINT_INDENT = " " * 32  # Agents align their hints to the right.


def select_activity_lines(lines: list[str], cursor_row: int) -> list[str]:
    """Return the last of a screen's `lines` that have text, above the cursor: an agent's input is below."""
    output = (line for line in lines[:cursor_row] if not line.startswith(_HINT_INDENT))
    with_text = [line.strip(" │┃") for line in output if any(map(str.isalnum, line))]
    return [line[:_MAX_LINE_LENGTH] for line in (with_text or filter(None, lines))][-_MAX_LINE_COUNT:]


class ActivityReporter:
    """Serves one app. No timer runs unless one of its terminals has changed."""

    def __init__(self, displays: Mapping[str, Display], send: Callable[[ActivityEvent], bool]) -> None:
        """`send` returns False if the app can't take the event now."""
        self._displays, self._send = displays, send
        self._sent_lines: dict[str, list[str] | None] = {}
        self._dirty_ids: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None

    def set_terminals(self, terminal_ids: list[str]) -> None:
        new_ids = set(terminal_ids) - self._sent_lines.keys()
        self._sent_lines = {id: self._sent_lines.get(id) for id in terminal_ids}
        self._dirty_ids = (self._dirty_ids & self._sent_lines.keys()) | new_ids
        if new_ids:
            self._send_changes()

    def mark_dirty(self, terminal_id: str) -> None:
        if terminal_id in self._sent_lines:
            self._dirty_ids.add(terminal_id)
            self._schedule_changes()

    def _schedule_changes(self) -> None:
        if self._dirty_ids and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_INTERVAL_SECONDS, self._handle_timer)

    def _handle_timer(self) -> None:
        self._timer = None
        self._send_changes()

    def _send_changes(self) -> None:
        changes = {}
        for terminal_id in self._dirty_ids & self._displays.keys():
            emulator = self._displays[terminal_id].terminal.emulator
            if not emulator.is_mode_set(SYNCHRONIZED):  # The end of the update marks it dirty again.
                lines = select_activity_lines(emulator.get_lines(), emulator.cursor[1])
                if lines != self._sent_lines[terminal_id]:
                    changes[terminal_id] = lines
        if not changes or self._send(ActivityEvent(changes)):
            self._sent_lines |= changes
            self._dirty_ids.clear()
        self._schedule_changes()
