"""The user-facing side of a terminal: its visible rows, keyboard and mouse input, and the history view."""

import math
import time
lazy from collections.abc import Callable

from nonet.model.terminal import Cursor, Mouse
from nonet.server.terminals.terminal import Terminal
from nonet.terminal.framing import PASTE_END, PASTE_START
from nonet.terminal.ghostty.emulator import (
    ALTERNATE_SCROLL,
    BRACKETED_PASTE,
    FOCUS_EVENTS,
    SYNCHRONIZED,
    Emulator,
)
from nonet.terminal.ghostty.encoder import encode_key, encode_mouse, translate_input
from nonet.terminal.ghostty.reader import RowReader
from nonet.terminal.history import WHEEL_ROWS, ClickCounter, HistoryView
from nonet.terminal.keys import Key
from nonet.util.signal import Signal

_SYNCHRONIZED_UPDATE_TIMEOUT_SECONDS = 0.25
_ANY_MOTION_MODE = 1003
_SHIFT_MASK = 4


class Display:
    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal
        self.on_change: Signal[()] = Signal()
        self.input_sink: Callable[[bytes], bool] = terminal.write_user_input
        """Receives encoded input. `AgentService` sets it to the supervisor of a pane's main terminal."""
        """Writes the user's keys and pastes to the program."""
        self.on_input: Signal[bytes] = Signal()
        self.input_time = self.pointer_time = -math.inf
        """When the program last got a key, a paste or a click from the user; and any mouse event."""
        self.on_copy: Signal[str] = Signal()
        self.rows: list[str] = []
        self.cursor: Cursor | None = None
        self.reports_motion = False
        self._emulator = terminal.emulator
        self._reader = RowReader(terminal.emulator)
        self._history: HistoryView | None = None
        self._click_counter = ClickCounter()
        self._is_focused = False
        self._is_stale = True
        self._update_start_time = 0.0
        self._size = terminal.size
        terminal.on_output.connect(self._handle_output)

    @property
    def label(self) -> str:
        return self._history.label if self._history else ""

    def refresh(self) -> bool:
        """Update `rows` and `cursor`. Return False while the program's synchronized update is incomplete."""
        if not self._is_stale:
            return True
        size = self.terminal.size
        if self._history:
            if size != self._size:
                self._history.resize(size)
            self.rows, self.cursor = self._history.read()
        else:
            if self._emulator.is_mode_set(SYNCHRONIZED) and size == self._size and self.rows:
                self._update_start_time = self._update_start_time or time.monotonic()
                if time.monotonic() - self._update_start_time < _SYNCHRONIZED_UPDATE_TIMEOUT_SECONDS:
                    return False
            else:
                self._update_start_time = 0.0
            self.rows, cursor = self._reader.read()
            self.cursor = cursor if self.terminal.pty else None
            self.reports_motion = self._emulator.is_mode_set(_ANY_MOTION_MODE)
        self._is_stale, self._size = False, size
        return True

    def send_keys(self, frames: list[bytes]) -> None:
        if self._history:
            frames = [frame for frame in frames if not self._send_key_to_history(frame)]
        if frames:
            self._send_input(b"".join([translate_input(self._emulator, frame) for frame in frames]))

    def paste(self, content: bytes) -> bool:
        """Paste `content`. Return False if the program's input buffer is full."""
        if self._history:
            is_handled = self._history.handle_paste(content.decode(errors="replace"))
            self._handle_history_change()
            if is_handled:
                return True
        return self._send_input(
            PASTE_START + content + PASTE_END if self._emulator.is_mode_set(BRACKETED_PASTE) else content
        )

    def send_mouse_event(self, mouse: Mouse) -> None:
        emulator = self._emulator
        if mouse.pressed:
            self._click_counter.add(mouse)
        if not self._history and self.terminal.pty:
            if emulator.tracks_mouse and not mouse.code & _SHIFT_MASK:
                self.terminal.write(encode_mouse(emulator, mouse))
                self.pointer_time = time.monotonic()
                if not (mouse.moved or mouse.wheel):
                    self.input_time = self.pointer_time
                return
            if mouse.wheel and emulator.on_alternate_screen and emulator.is_mode_set(ALTERNATE_SCROLL):
                self._send_input(encode_key(emulator, Key("down" if mouse.wheel > 0 else "up")) * WHEEL_ROWS)
                return
        is_selecting = mouse.button == 1 and (
            mouse.moved or (mouse.pressed and self._click_counter.count > 1)
        )
        if not self._history and (is_selecting or (mouse.wheel < 0 and emulator.history_rows)):
            self.open_history(by_mouse=True)
        if self._history:
            self._history.handle_mouse(mouse, self._click_counter)
            self._handle_history_change()

    def set_focus(self, focused: bool) -> None:
        if focused != self._is_focused and self._emulator.is_mode_set(FOCUS_EVENTS):
            self.terminal.write(b"\x1b[I" if focused else b"\x1b[O")
        self._is_focused = focused

    def open_history(self, *, by_mouse: bool = False) -> None:
        if self._history:
            self._history.enable_keyboard()
        elif (state := self._emulator.save()) and (emulator_copy := Emulator.load(state)):
            self._history, self._size = (
                HistoryView(emulator_copy, self.on_copy, by_mouse=by_mouse),
                emulator_copy.size,
            )
        self._handle_history_change()

    def close_history(self) -> None:
        if self._history:
            self._history.finished = True
            self._handle_history_change()

    def _send_key_to_history(self, frame: bytes) -> bool:
        """Return whether the history view consumed the key in `frame`."""
        is_handled = bool(self._history and self._history.handle_key(frame))
        self._handle_history_change()
        return is_handled

    def _handle_history_change(self) -> None:
        if self._history and self._history.finished:
            self._history.close()
            self._history = None
        self._is_stale = True
        self.on_change()

    def _send_input(self, data: bytes) -> bool:
        is_sent = self.input_sink(data)
        self.input_time = time.monotonic()
        self.on_input(data)
        return is_sent

    def _handle_output(self) -> None:
        if not self._history or self._size != self.terminal.size:
            self._is_stale = True
            self.on_change()
