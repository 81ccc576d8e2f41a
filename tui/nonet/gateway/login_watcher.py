"""Synchronizes a sandbox's login files whenever either copy changes."""

import asyncio
import logging
from contextlib import contextmanager
lazy from collections.abc import Iterator, Sequence

from nonet.sandbox.login import LoginFile, synchronize_login
lazy from nonet.clones.inotify import FileEvents, Inotify

_logger = logging.getLogger(__name__)

_SETTLE_SECONDS = 0.05  # An agent may truncate the file, and then write it.


@contextmanager
def watch_login_files(files: Sequence[LoginFile]) -> Iterator[None]:
    if not files:
        yield
        return
    paths = {path for file in files for path in (file.original, file.original.resolve(), file.copy)}
    loop, inotify, timer = asyncio.get_running_loop(), Inotify(), None

    def synchronize_files() -> None:
        nonlocal timer
        timer = None
        for file in files:
            try:
                synchronize_login(file)
            except OSError as error:
                _logger.warning("Can't synchronize %s: %s", file.original, error)

    def handle_events() -> None:
        nonlocal timer
        inotify.read_events(events := FileEvents())
        if not timer and (events.lost or not events.paths.isdisjoint(map(bytes, paths))):
            timer = loop.call_later(_SETTLE_SECONDS, synchronize_files)

    inotify.set_watches({bytes(path.parent) for path in paths})
    loop.add_reader(inotify.fileno(), handle_events)
    try:
        synchronize_files()
        yield
    finally:
        loop.remove_reader(inotify.fileno())
        inotify.close()
        synchronize_files()
