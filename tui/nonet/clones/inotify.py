"""Reads file events from Linux's inotify.

watchfiles polls every few milliseconds while it waits, and drops an event that arrives while it returns.
This class blocks, so an idle watcher uses no CPU, and it reports when events are lost.
"""

import errno
import os
import select
import struct
from dataclasses import dataclass, field
lazy import ctypes
lazy from collections.abc import Iterable

_IN_MOVED_TO, _IN_CREATE, _IN_Q_OVERFLOW, _IN_IGNORED = 0x80, 0x100, 0x4000, 0x8000
# Also IN_MODIFY, IN_ATTRIB, IN_MOVED_FROM, IN_DELETE, IN_DELETE_SELF and IN_MOVE_SELF.
_WATCH_MASK = _IN_MOVED_TO | _IN_CREATE | 0x2 | 0x4 | 0x40 | 0x200 | 0x400 | 0x800
_EVENT_HEADER = struct.Struct("iIII")
"""`struct inotify_event` before its name: watch descriptor, mask, cookie and name length."""


@dataclass
class FileEvents:
    paths: set[bytes] = field(default_factory=set)
    created: set[bytes] = field(default_factory=set)
    lost: bool = False
    """Events were lost, so any path may have changed."""


class Inotify:
    """An inotify instance. It raises `OSError` at the system's limit of instances or watches."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._fd: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd < 0:
            raise OSError(ctypes.get_errno(), "inotify_init1")
        self._paths_by_watch: dict[int, list[bytes]] = {}
        """A directory has one watch, but may be reached by several paths."""

    def set_watches(self, directories: Iterable[bytes]) -> None:
        """Watch only `directories`, except those that are missing or unreadable."""
        old_watches, self._paths_by_watch = self._paths_by_watch, {}
        try:
            for directory in directories:
                if (watch := self._libc.inotify_add_watch(self._fd, directory, _WATCH_MASK)) >= 0:
                    self._paths_by_watch.setdefault(watch, []).append(directory)
                elif ctypes.get_errno() in (errno.ENOSPC, errno.ENOMEM):
                    raise OSError(ctypes.get_errno(), "inotify_add_watch")
        finally:
            for watch in old_watches.keys() - self._paths_by_watch.keys():
                self._libc.inotify_rm_watch(self._fd, watch)

    def wait(self, timeout_seconds: float | None, interrupt_fd: int) -> bool:
        """Block until an event, a timeout or a readable `interrupt_fd`. Return whether there is an event."""
        poller = select.poll()
        poller.register(self._fd, select.POLLIN)
        poller.register(interrupt_fd, select.POLLIN)
        return self._fd in dict(poller.poll(None if timeout_seconds is None else timeout_seconds * 1000))

    def read_events(self, events: FileEvents) -> None:
        """Add the queued events to `events`, without blocking."""
        try:
            data = os.read(self._fd, 1 << 20)
        except BlockingIOError:
            return
        offset = 0
        while offset < len(data):
            watch, mask, _, name_bytes = _EVENT_HEADER.unpack_from(data, offset)
            offset += _EVENT_HEADER.size + name_bytes
            name = data[offset - name_bytes : offset].rstrip(b"\0")
            events.lost |= bool(mask & _IN_Q_OVERFLOW)
            for directory in () if mask & _IN_IGNORED else self._paths_by_watch.get(watch, ()):
                events.paths.add(path := os.path.join(directory, name) if name else directory)
                if mask & (_IN_CREATE | _IN_MOVED_TO):
                    events.created.add(path)

    def fileno(self) -> int:
        return self._fd

    def close(self) -> None:
        os.close(self._fd)
