"""A progress indicator for commands that run in a terminal."""

import os
import signal
import time

from nonet.util.text import format_duration

_DELAY_SECONDS, _INTERVAL_SECONDS = 0.5, 0.2
_FRAMES = "◐◓◑◒"


class Spinner:
    """A context manager that draws the elapsed time once there has been no output for `_DELAY_SECONDS`."""

    def __init__(self) -> None:
        self._is_enabled = os.isatty(1) and os.isatty(2) and os.environ.get("TERM") != "dumb"
        self._start_time = time.monotonic()
        self._frame_count = 0

    def __enter__(self) -> Spinner:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        if self._is_enabled:
            signal.signal(signal.SIGALRM, self._draw_frame)
            signal.setitimer(signal.ITIMER_REAL, _DELAY_SECONDS, _INTERVAL_SECONDS)

    def stop(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if self._frame_count:
            self._frame_count = 0
            os.write(2, b"\x1b[K")

    def _draw_frame(self, *_: object) -> None:
        # Restore the cursor, because it may be in the middle of a line of a check's output.
        self._frame_count += 1
        elapsed = format_duration(time.monotonic() - self._start_time)
        text = f"{_FRAMES[self._frame_count % len(_FRAMES)]} {elapsed}"
        os.write(2, f"\x1b7\x1b[2m{text}\x1b[K\x1b8".encode())
