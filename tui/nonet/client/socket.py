"""Connects to a session's Unix socket, even if its path is too long for a socket address."""

import os
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
lazy import tempfile

SOCKET, LOCK, LOG, PYTHON_LINK = "socket", "lock", "server.log", "python"  # in a session's directory
_MAX_ADDRESS_BYTES = 100  # sun_path has 104 bytes on macOS and 108 on Linux


def open_socket(session: Path) -> socket.socket | None:
    """Return a connected, blocking socket, or None if nothing listens or the backlog is full."""
    stream = socket.socket(socket.AF_UNIX)
    stream.setblocking(False)
    try:
        with ExitStack() as cleanup:
            stream.connect(bytes(_shorten_directory(session, cleanup) / SOCKET))
    except FileNotFoundError, ConnectionRefusedError, BlockingIOError:
        stream.close()
        return None
    stream.setblocking(True)
    return stream


def _shorten_directory(session: Path, cleanup: ExitStack) -> Path:
    """Return a path to `session` that fits in a socket address. A chdir would affect every thread."""
    if len(bytes(session / SOCKET)) <= _MAX_ADDRESS_BYTES:
        return session
    if sys.platform == "linux":
        descriptor = os.open(session, os.O_RDONLY)
        cleanup.callback(os.close, descriptor)
        return Path(f"/proc/self/fd/{descriptor}")
    link = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "session")
    link.symlink_to(session)
    return link
