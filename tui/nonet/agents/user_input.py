"""Tracks the user's keys, to detect unsent text in a program's input."""

import time

import msgspec

from nonet.agents.detection.monitor import StateMonitor
from nonet.agents.detection.screen_patterns import matches_screen, split_cursor_line
from nonet.model.agent import AgentState
from nonet.terminal.framing import PASTE_START, InputFramer, Paste
from nonet.terminal.keys import SHIFT, Key, is_text, parse_key

_CLEARING_KEYS = frozenset({"enter", "ctrl+c", "ctrl+u"})
_INSERTING_KEYS = frozenset({"up", "ctrl+p", "ctrl+r", "ctrl+y", "ctrl+v", "ctrl+g"})
_ERASING_KEYS = frozenset(
    {"ctrl+w", "ctrl+k", "ctrl+h", "alt+backspace", "ctrl+backspace", "delete", "down", "escape"}
)
_MAX_PARSED_BYTES = 4096
"""Only this suffix of a long unbracketed paste is parsed as keys. The remainder counts as text."""


class UnsentInput(msgspec.Struct):
    length: int = 0  # characters typed since the last Enter, estimated from the keys
    line: str = ""  # the cursor's line before the first character was typed
    erased: bool = False  # an unknown number of characters were erased

    def track_input(self, data: bytes) -> None:
        """Update the estimate with `data`, which the user sent to the program."""
        if len(data) > _MAX_PARSED_BYTES and not data.startswith(PASTE_START):
            self.length += len(data) - _MAX_PARSED_BYTES
            data = data[-_MAX_PARSED_BYTES:]
        framer = InputFramer()
        for frame in framer.feed(data) + framer.flush():
            if isinstance(frame, Paste):
                self.length += len(frame.content.decode(errors="replace"))
            elif isinstance(frame, bytes) and is_text(frame):
                self.length += len(frame.decode(errors="replace"))
            elif isinstance(frame, bytes) and (key := parse_key(frame)):
                self._track_key(key)

    def _track_key(self, key: Key) -> None:
        if key.name in _CLEARING_KEYS:
            self.clear()
        elif key.name == "backspace":
            self.length = max(0, self.length - 1)
        elif key.name in _ERASING_KEYS:
            self.erased = True
        elif key.name in _INSERTING_KEYS or (key.text and not key.modifiers & ~SHIFT):
            self.length += 1

    def clear(self) -> None:
        self.length, self.erased = 0, False

    def is_present_in(self, line: str) -> bool:
        """Return whether typed text remains, given the cursor's current `line`."""
        return self.length > 0 and not (self.erased and line == self.line)

    def is_visible_after_prompt(self, line: str) -> bool:
        """Test `line` more strictly, for a plain program, whose keys often insert no text."""
        return self.length > 0 and line != self.line and line.startswith(self.line.rstrip())


class InputForwarder:
    def __init__(self, monitor: StateMonitor, unsent_input: UnsentInput) -> None:
        self.unsent_input = unsent_input
        self.last_key_at = -60.0
        self.input_seen = False
        self.empty_line = ""
        """The text before the cursor while the input is empty, for an agent without an input pattern."""
        self._monitor = monitor
        self._buffer: list[bytes] | None = None

    def forward_input(self, data: bytes) -> bool:
        if self._buffer is not None:
            self._buffer.append(data)
            return True
        is_written = self._monitor.terminal.write(data)
        self.last_key_at = time.monotonic()
        # In a dialog or a menu, keys insert no text.
        if self._monitor.detection.state is not AgentState.BLOCKED and (
            self.unsent_input.length or self._record_empty_input()
        ):
            self.unsent_input.track_input(data)
        return is_written

    def _record_empty_input(self) -> bool:
        """Record the cursor's line before the first key, and return whether the cursor is in the input."""
        monitor = self._monitor
        monitor.read_screen()
        self.unsent_input.line = "".join(split_cursor_line(monitor.observation))
        return not (self.input_seen and monitor.profile) or matches_screen(
            monitor.observation, monitor.profile.input
        )

    def start_buffering(self) -> None:
        """Buffer the user's keys, for the interval between a paste and its Enter."""
        self._buffer = self._buffer or []

    def flush_buffer(self) -> None:
        buffered, self._buffer = self._buffer or [], None
        for data in buffered:
            self.forward_input(data)
