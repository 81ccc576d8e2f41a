"""Stores a terminal's state so that it survives the server: a saved emulator, and the output since then.

The pty is read directly into shared memory, so killing the server never loses output that it has read.
Unused memory is zero, which a terminal ignores, so the recorded length may lag by one read.
"""

import contextlib
import logging
import os
import struct
from pathlib import Path

from nonet.server.terminals.output_buffer import open_output_buffer
from nonet.terminal.ghostty.emulator import Emulator
from nonet.util.paths import create_private_directory

_logger = logging.getLogger(__name__)

_MIN_FULL_READ_BYTES = 1000  # a shorter read means that the pty is empty
_MAX_READ_BYTES = 1 << 16
_HEADER = struct.Struct("<QQ")  # generation, length
_DATA_OFFSET = _HEADER.size


def load_saved_screen(path_prefix: Path) -> tuple[int, Emulator] | None:
    """Return the generation and the emulator of the newest valid file under `path_prefix`, or None."""
    saved_states = []
    for file_index in (0, 1):
        with contextlib.suppress(OSError, struct.error):
            content = Path(f"{path_prefix}.{file_index}").read_bytes()
            generation, length = _HEADER.unpack_from(content)
            saved_states.append((generation, content[_DATA_OFFSET : _DATA_OFFSET + length]))
    for generation, state in sorted(saved_states, reverse=True):
        if emulator := Emulator.load(state):
            return generation, emulator
    return None


class ScreenRecovery:
    def __init__(self, path_prefix: Path) -> None:
        self._path_prefix = path_prefix
        self._memory = open_output_buffer(path_prefix)
        self._buffer = self._memory.view
        self._generation = 0
        self._end_offset = _DATA_OFFSET

    def recover_emulator(self, blank: Emulator) -> Emulator:
        """Return the emulator as the previous server left it, or `blank` if none was saved."""
        self._generation, emulator = load_saved_screen(self._path_prefix) or (0, blank)
        generation, length = _HEADER.unpack_from(self._buffer)
        if generation:
            output = bytes(self._get_read_window(_DATA_OFFSET, length + _MAX_READ_BYTES)).rstrip(b"\0")
            self._end_offset += len(output)
            if generation >= self._generation:  # Otherwise it was killed between saving and clearing.
                emulator.feed(output)
        self.save_emulator(emulator)
        return emulator

    def read_pty(self, descriptor: int, emulator: Emulator, max_bytes: int) -> int:
        """Feed about `max_bytes` of output to `emulator`. Return the byte count, which is 0 at end of file.

        A pty returns 4 kB per read. Each chunk is fed immediately, while the kernel refills the pty.
        """
        total_bytes, length = 0, _MIN_FULL_READ_BYTES
        while length >= _MIN_FULL_READ_BYTES and total_bytes < max_bytes:
            if self._end_offset == self._memory.reserved_bytes and not self._memory.grow():
                self.save_emulator(emulator)
            start = self._end_offset
            try:
                length = os.readinto(descriptor, self._get_read_window(start, _MAX_READ_BYTES))
            except OSError as error:
                if isinstance(error, BlockingIOError) and not total_bytes:
                    raise
                break
            self._end_offset, total_bytes = start + length, total_bytes + length
            _HEADER.pack_into(self._buffer, 0, self._generation, self._end_offset - _DATA_OFFSET)
            emulator.feed(bytes(self._buffer[start : self._end_offset]))
        return total_bytes

    def _get_read_window(self, start: int, size: int) -> memoryview:
        return self._buffer[start : min(start + size, self._memory.reserved_bytes)]

    def save_emulator(self, emulator: Emulator) -> None:
        """Save `emulator`, which has been fed all output, and clear the output buffer.

        Two files are overwritten alternately, so heavy output costs memory traffic, not disk writes.
        """
        try:
            if state := emulator.save():
                generation = self._generation + 1
                create_private_directory(self._path_prefix.parent)
                descriptor = os.open(f"{self._path_prefix}.{generation % 2}", os.O_WRONLY | os.O_CREAT, 0o600)
                with open(descriptor, "wb") as stream:
                    stream.seek(_DATA_OFFSET)
                    stream.write(state)
                    stream.seek(0)
                    stream.write(_HEADER.pack(generation, len(state)))
                self._generation = generation
        except OSError as error:
            _logger.warning("Can't save the screen to %s: %s", self._path_prefix, error)
        self._buffer[_DATA_OFFSET : self._end_offset] = bytes(self._end_offset - _DATA_OFFSET)
        _HEADER.pack_into(self._buffer, 0, self._generation, 0)
        self._end_offset = _DATA_OFFSET

    def close(self) -> None:
        self._memory.delete()
