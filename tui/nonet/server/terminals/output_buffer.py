"""A buffer for a terminal's most recent output, in memory that survives the server.

On Linux it is a sparse file in /dev/shm. Touching a page that the file system can't allocate raises SIGBUS,
so space is reserved before use. If /dev/shm is full or missing, a file in the pane's directory is used.
"""

import logging
import os
import sys
import zlib
from contextlib import suppress
from mmap import mmap
from pathlib import Path
from typing import Protocol
lazy from multiprocessing.shared_memory import SharedMemory

from nonet.util.paths import create_private_directory

_logger = logging.getLogger(__name__)

CAPACITY_BYTES = 2 << 20
_INITIAL_BYTES = 1 << 16


class OutputBuffer(Protocol):
    view: memoryview
    reserved_bytes: int
    """Only this prefix of `view` may be read or written."""

    def grow(self) -> bool:
        """Increase `reserved_bytes`. Return False at the capacity, or if there is no space."""

    def delete(self) -> None: ...


def open_output_buffer(path_prefix: Path) -> OutputBuffer:
    """Open the buffer of the terminal saved under `path_prefix`, preserving its content."""
    name = f"nonet{zlib.crc32(bytes(path_prefix)):08x}{path_prefix.parent.name}"  # stable across releases
    if sys.platform != "linux":
        return _SharedMemoryBuffer(name)
    shared_path, fallback_path = Path("/dev/shm", name), Path(f"{path_prefix}.output")
    content = b""
    for path in (fallback_path,) if fallback_path.exists() else (shared_path, fallback_path):
        try:
            create_private_directory(path_prefix.parent)
            with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b", 0) as file:
                if os.fstat(file.fileno()).st_uid != os.getuid():
                    continue
                if content:
                    file.write(content)
                content = content or file.read(CAPACITY_BYTES).rstrip(b"\0")
                return _FileBuffer(path, file.fileno(), max(len(content), _INITIAL_BYTES))
        except OSError as error:
            _logger.warning("Can't allocate the output buffer %s: %s", path, error)
            with suppress(OSError):
                path.unlink()
    return _PrivateBuffer(content)


class _FileBuffer:
    def __init__(self, path: Path, descriptor: int, reserved_bytes: int) -> None:
        os.posix_fallocate(descriptor, 0, reserved_bytes)
        os.ftruncate(descriptor, CAPACITY_BYTES)
        self._path = path
        self._mapping = mmap(descriptor, CAPACITY_BYTES, trackfd=False)
        self._descriptor = os.dup(descriptor)
        self.view, self.reserved_bytes = memoryview(self._mapping), reserved_bytes

    def grow(self) -> bool:
        if self.reserved_bytes == CAPACITY_BYTES:
            return False
        size = min(self.reserved_bytes * 2, CAPACITY_BYTES)
        try:
            os.posix_fallocate(self._descriptor, 0, size)
        except OSError:
            return False
        self.reserved_bytes = size
        return True

    def delete(self) -> None:
        self.view.release()
        self._mapping.close()
        os.close(self._descriptor)
        self._path.unlink(missing_ok=True)


class _SharedMemoryBuffer:
    """The buffer on macOS, where POSIX shared memory has neither a path nor a quota."""

    reserved_bytes = CAPACITY_BYTES

    def __init__(self, name: str) -> None:
        try:
            self._memory = SharedMemory(name, create=True, size=CAPACITY_BYTES, track=False)
        except FileExistsError:
            self._memory = SharedMemory(name, track=False)
        assert self._memory.buf is not None
        self.view = self._memory.buf

    def grow(self) -> bool:
        return False

    def delete(self) -> None:
        self._memory.close()
        with suppress(FileNotFoundError):
            self._memory.unlink()


class _PrivateBuffer:
    """The buffer when the disk is full too. The terminal works, but its output doesn't survive the server."""

    def __init__(self, content: bytes) -> None:
        self.view = memoryview(bytearray(content.ljust(_INITIAL_BYTES, b"\0")))
        self.reserved_bytes = len(self.view)

    def grow(self) -> bool:
        return False

    def delete(self) -> None:
        self.view.release()
