"""Reports which paths change in a set of directories. Events are only hints: some are lost."""

import logging
import os
import sys
import threading
import time
from typing import Self

lazy from watchfiles import Change
lazy from watchfiles._rust_notify import RustNotify

from nonet.clones.inotify import FileEvents, Inotify
from nonet.config.themes import get_user_themes_directory
from nonet.util.job_context import get_current_job

_logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0
"""The polling interval when the system's limit of watches is reached."""

_DEBOUNCE_MS, _INOTIFY_STEP_MS, _NOTIFIER_STEP_MS = 40, 5, 80
_HAS_INOTIFY = sys.platform == "linux"
# On macOS one watch covers a tree. Linux needs one for each directory, including those in `node_modules`.
_IS_RECURSIVE = sys.platform == "darwin"


class FileWatcher:
    """Reads events from inotify on Linux, and from watchfiles elsewhere. With neither, it polls."""

    def __init__(self, cancelled: threading.Event) -> None:
        self._directories: set[bytes] = set()
        self._cancelled = cancelled
        self._inotify: Inotify | None = None
        # The class behind `watchfiles.watch`, which doesn't signal when its watches have been added.
        self._notifier: RustNotify | None = None
        self._notifier_paths: list[str] = []
        self._pending = FileEvents()

    def __enter__(self) -> Self:
        self._interrupt_fd, write_fd = os.pipe()

        def interrupt_on_cancel() -> None:
            self._cancelled.wait()
            os.close(write_fd)

        threading.Thread(target=interrupt_on_cancel, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._inotify:
            self._inotify.close()
        if self._notifier:
            self._notifier.close()
        os.close(self._interrupt_fd)

    @property
    def is_polling(self) -> bool:
        """Whether the limit of watches is reached, so that `wait` only sleeps and reports lost events."""
        return self._inotify is None and self._notifier is None

    def set_directories(self, directories: set[bytes]) -> None:
        """Replace the watched directories with `directories`."""
        self._directories = directories
        if _HAS_INOTIFY:
            self._set_inotify_watches()
        else:
            self._replace_notifier()

    def wait(self, timeout_seconds: float | None) -> FileEvents:
        """Return the next events. The result is empty after `timeout_seconds` or a spurious wake-up."""
        if self._pending == FileEvents():
            self._wait_for_events(timeout_seconds)
        events, self._pending = self._pending, FileEvents()
        return events

    def _wait_for_events(self, timeout_seconds: float | None) -> None:
        if self._inotify:
            if self._inotify.wait(timeout_seconds, self._interrupt_fd):
                self._read_inotify_burst(self._inotify)
        elif self._notifier:
            timeout_ms = 0 if timeout_seconds is None else int(timeout_seconds * 1000) + 1
            self._read_notifier_events(self._notifier, _NOTIFIER_STEP_MS, timeout_ms)
        else:
            self._pending.lost = not self._cancelled.wait(POLL_SECONDS)

    def _set_inotify_watches(self) -> None:
        try:
            self._inotify = self._inotify or Inotify()
            self._inotify.read_events(self._pending)  # while their watches still map to the old paths
            self._inotify.set_watches(self._directories)
        except OSError as error:
            _logger.info("Polling instead of watching %d directories: %s", len(self._directories), error)
            if self._inotify:
                self._inotify.close()
            self._inotify = None

    def _read_inotify_burst(self, inotify: Inotify) -> None:
        """Read events until a step brings no new path, or for `_DEBOUNCE_MS`."""
        inotify.read_events(self._pending)
        for _ in range(_DEBOUNCE_MS // _INOTIFY_STEP_MS):
            path_count = len(self._pending.paths)
            time.sleep(_INOTIFY_STEP_MS / 1000)
            inotify.read_events(self._pending)
            if len(self._pending.paths) == path_count:
                return

    def _replace_notifier(self) -> None:
        directories = self._directories
        paths = [name for path in directories if (name := os.fsdecode(path)).encode(errors="ignore") == path]
        if _IS_RECURSIVE:
            paths = [path for path in paths if os.fsencode(os.path.dirname(path)) not in directories]
        self._notifier_paths = paths
        old_notifier, self._notifier = self._notifier, _open_notifier(paths)
        if old_notifier:
            self._read_notifier_events(old_notifier, step_ms=1, timeout_ms=1)
            old_notifier.close()
            if self._notifier is None:  # the watches that were just released may be enough
                self._notifier = _open_notifier(paths)
                self._pending.lost = True

    def _read_notifier_events(self, notifier: RustNotify, step_ms: int, timeout_ms: int) -> None:
        try:
            events = notifier.watch(_DEBOUNCE_MS, step_ms, timeout_ms, self._cancelled)
        except RuntimeError, OSError:  # for example on a name that isn't UTF-8; `notifier` doesn't recover
            self._pending.lost = True
            if notifier is self._notifier:
                notifier.close()
                self._notifier = _open_notifier(self._notifier_paths)
            return
        for change, name in () if isinstance(events, str) else events:
            path = os.fsencode(name)
            if path in self._directories or os.path.dirname(path) in self._directories:
                self._pending.paths.add(path)
                if change == Change.added:
                    self._pending.created.add(path)


def _open_notifier(paths: list[str]) -> RustNotify | None:
    """Watch those of `paths` that are readable. Return None if the limit of watches is reached."""
    for _ in range(3):
        try:
            return RustNotify(paths, False, False, 0, _IS_RECURSIVE, False)
        except FileNotFoundError, PermissionError:
            paths = [path for path in paths if os.access(path, os.R_OK)]
        except OSError, RuntimeError:
            break
    return None


def watch_themes() -> None:
    """Report once the user's themes are watched, and at each edit, until the job is cancelled."""
    job = get_current_job()
    with FileWatcher(job.cancelled) as file_watcher:
        file_watcher.set_directories({bytes(get_user_themes_directory().resolve())})
        job.report(None)
        while not job.cancelled.is_set():
            if (events := file_watcher.wait(None)).paths or events.lost:
                job.report(None)
