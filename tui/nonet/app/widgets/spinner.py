"""A line with a spinner and the elapsed time of a running operation."""

import time

from textual.content import Content
from textual.widgets import Static

from nonet.util.text import escape_control_characters, format_duration

SPINNER_DELAY_SECONDS = 0.5
"""How long an operation runs before its spinner is shown."""
_FRAMES, _FRAME_SECONDS = "◐◓◑◒", 0.25


class SpinnerLine(Static):
    def __init__(self, label: str, hint: str = "") -> None:
        super().__init__()
        self.label, self._hint, self._started_at = label, hint, time.monotonic()

    def on_mount(self) -> None:
        self.set_interval(_FRAME_SECONDS, self.refresh)

    def render(self) -> Content:
        seconds = time.monotonic() - self._started_at
        return Content.assemble(
            (f"{_FRAMES[int(seconds / _FRAME_SECONDS) % len(_FRAMES)]} ", "$nonet-working"),
            f"{escape_control_characters(self.label)}…",
            (f" {format_duration(seconds)}" * (seconds >= 1), "$nonet-muted"),
            (f"   {self._hint}" * bool(self._hint), "$nonet-muted"),
        )
