"""The master side of a pty. Writes never block, even if the program doesn't read."""

import asyncio
import contextlib
import os
import termios
lazy from collections.abc import Callable

from nonet.model.terminal import Size

MAX_PENDING_INPUT_BYTES = 64 << 20


class Pty:
    def __init__(self, descriptor: int, on_readable: Callable[[], object]) -> None:
        self.descriptor = descriptor
        self._loop = asyncio.get_running_loop()
        self._pending_input = bytearray()
        self._on_readable = on_readable
        self._resume_timer: asyncio.TimerHandle | None = None
        os.set_blocking(descriptor, False)
        self._loop.add_reader(descriptor, on_readable)

    @property
    def pending_byte_count(self) -> int:
        return len(self._pending_input)

    def write(self, data: bytes) -> bool:
        """Send `data` to the program. Return False if that would exceed `MAX_PENDING_INPUT_BYTES`."""
        pending_byte_count = len(self._pending_input)
        if pending_byte_count + len(data) > MAX_PENDING_INPUT_BYTES:
            return False
        self._pending_input += data
        if not pending_byte_count:
            self._write_pending_input()
            if self._pending_input:
                self._loop.add_writer(self.descriptor, self._handle_writable)
        return True

    def _write_pending_input(self) -> None:
        try:
            del self._pending_input[: os.write(self.descriptor, self._pending_input[: 1 << 16])]
        except BlockingIOError:
            pass
        except OSError:
            self._pending_input.clear()

    def _handle_writable(self) -> None:
        self._write_pending_input()
        if not self._pending_input:
            self._loop.remove_writer(self.descriptor)

    def pause_reading(self, seconds: float) -> None:
        if self._resume_timer:
            self._resume_timer.cancel()
        self._loop.remove_reader(self.descriptor)
        self._resume_timer = self._loop.call_later(
            seconds, self._loop.add_reader, self.descriptor, self._on_readable
        )

    def resize(self, size: Size) -> None:
        with contextlib.suppress(termios.error):
            termios.tcsetwinsize(self.descriptor, (size.rows, size.columns))

    def close(self) -> None:
        if self._resume_timer:
            self._resume_timer.cancel()
        self._loop.remove_reader(self.descriptor)
        self._loop.remove_writer(self.descriptor)
        os.close(self.descriptor)
