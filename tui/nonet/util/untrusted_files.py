"""Reads files that an agent writes. A sandboxed agent may have replaced one with a link, a FIFO or junk."""

import errno
import os
import re
import stat
from pathlib import Path
from typing import BinaryIO
lazy from collections.abc import Iterator

import msgspec

from nonet.util.job_context import raise_if_cancelled
from nonet.util.paths import SANDBOX_STATE_DIRECTORY_NAME

MAX_LINE_BYTES = 32 << 20
MAX_FILE_BYTES = 2 << 30

_CHUNK_BYTES = 1 << 20
_MAX_SMALL_FILE_BYTES = 1 << 20
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)


def open_regular_file(path: Path) -> BinaryIO:
    """Open `path` for reading. Raise `OSError` if it is a symlink or a special file, or too large."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    status = os.fstat(descriptor)
    is_outside = escapes_state_root(path, Path(f"/proc/self/fd/{descriptor}"))
    if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES and not is_outside:
        return open(descriptor, "rb")
    os.close(descriptor)
    raise OSError(errno.EINVAL, f"Not a regular file of at most {MAX_FILE_BYTES >> 30} GiB", str(path))


def escapes_state_root(path: Path, actual_path: Path | None = None) -> bool:
    """Return whether `path` is in a sandboxed agent's state, but it or `actual_path` resolves outside."""
    if SANDBOX_STATE_DIRECTORY_NAME not in path.parts:
        return False
    root = Path(*path.parts[: path.parts.index(SANDBOX_STATE_DIRECTORY_NAME) + 1])
    return not (actual_path or path).resolve().is_relative_to(root.resolve())


def read_file_end(path: Path) -> bytes:
    """Return the last MiB of `path`, or nothing if it is unreadable."""
    try:
        with open_regular_file(path) as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _MAX_SMALL_FILE_BYTES))
            return file.read(_MAX_SMALL_FILE_BYTES)
    except OSError:
        return b""


def decode_record[T](content: bytes | msgspec.Raw, kind: type[T]) -> T:
    """Return the JSON `content` as a `kind`. Raise `ValueError` or `RecursionError` if it is not one."""
    try:
        return msgspec.json.decode(content, type=kind)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:  # JavaScript writes half a surrogate pair when it truncates a string.
        repaired = _ESCAPE.sub(lambda match: match[1] or rb"\ufffd", bytes(content))
        return msgspec.json.decode(repaired, type=kind)


def decode_json[T](content: bytes | msgspec.Raw, kind: type[T]) -> T | None:
    """Return `content` as a `kind`, or None if it is not one."""
    try:
        return decode_record(content, kind) if content else None
    except ValueError, RecursionError:
        return None


def read_first_record[T](path: Path, kind: type[T]) -> T | None:
    """Return the first line of the JSON Lines file `path`, or None if that is not a complete `kind`."""
    try:
        with open_regular_file(path) as file:
            return decode_json(file.readline(_MAX_SMALL_FILE_BYTES), kind)
    except OSError:
        return None


def get_modification_time(path: Path) -> float:
    """Return 0 if `path` doesn't exist."""
    try:
        return path.lstat().st_mtime
    except OSError:
        return 0.0


def read_complete_lines(file: BinaryIO) -> Iterator[tuple[bytes | None, int]]:
    """Yield each line from the position of `file`, with the offset after it. A last partial line is left.

    A line of more than `MAX_LINE_BYTES` is yielded as None.
    """
    offset = file.tell()
    fragments: list[bytes] = []
    fragment_bytes = 0
    while chunk := file.read(_CHUNK_BYTES):
        raise_if_cancelled()
        start = 0
        while end := chunk.find(b"\n", start) + 1:
            length = fragment_bytes + end - start
            offset += length
            if length > MAX_LINE_BYTES:
                yield None, offset
            else:
                yield b"".join([*fragments, chunk[start:end]]) if fragments else chunk[start:end], offset
            start, fragments, fragment_bytes = end, [], 0
        fragment_bytes += len(chunk) - start
        if fragment_bytes <= MAX_LINE_BYTES:
            fragments.append(chunk[start:])
