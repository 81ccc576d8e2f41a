"""The screen of a scripted agent. Like a real agent's, it is redrawn when the pane is resized."""

import os
import signal
from collections import deque
from collections.abc import Callable

type EntryRenderer = Callable[[int], str]
"""Returns the text of an entry, given the screen's width."""

_MAX_ENTRIES = 500


class DemoScreen:
    def __init__(self) -> None:
        self._entries: deque[EntryRenderer] = deque(maxlen=_MAX_ENTRIES)
        self._last_line: EntryRenderer = lambda width: ""
        signal.signal(signal.SIGWINCH, self._redraw)

    def add_entry(self, entry: EntryRenderer) -> None:
        self.set_last_line(lambda width: "")
        self._entries.append(entry)
        write_output(entry(_get_width()) + "\n")

    def set_last_line(self, line: EntryRenderer) -> None:
        """Show `line`, a prompt or a spinner, until the next entry replaces it."""
        self._last_line = line
        write_output(f"\r\x1b[K{line(_get_width())}")

    def _redraw(self, *_: object) -> None:
        width = _get_width()
        write_output(
            "\x1b[H\x1b[2J\x1b[3J"
            + "\n".join(render_entry(width) for render_entry in (*self._entries, self._last_line))
        )


def write_output(text: str) -> None:
    os.write(1, text.replace("\n", "\r\n").encode())


def _get_width() -> int:
    return max(os.get_terminal_size(1).columns, 14)
