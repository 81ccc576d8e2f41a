"""Saves a value as versioned JSON without blocking the event loop, and retries a failed write."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nonet.util import storage
from nonet.util.errors import CorruptFileError

_EXECUTOR = ThreadPoolExecutor(1, "disk")  # one thread, so that writes keep their order
_RETRY_SECONDS = 2

_logger = logging.getLogger(__name__)


def wait_for_pending_writes() -> None:
    """Block until every scheduled write has finished."""
    _EXECUTOR.submit(int).result()


class AsyncJsonFile[T]:
    def __init__(self, path: Path, empty: T) -> None:
        self.path = path
        self.problem = ""
        try:
            self.value = storage.load_json(path, type(empty)) or empty
        except CorruptFileError as error:  # one pane's file must not keep the session from starting
            backup_path = path.rename(path.with_suffix(f".{path.stat().st_mtime_ns}.kept"))
            _logger.warning("Moved an unreadable file to %s: %s", backup_path, error.message)
            self.value, self.problem = empty, f"{path.name} was unreadable, and is kept as {backup_path}"
        self._content = storage.serialize(self.value)
        self._pending_write: asyncio.Future[None] | None = None
        self._retry_timer: asyncio.TimerHandle | None = None

    def save_soon(self) -> None:
        if (content := storage.serialize(self.value)) != self._content:
            self._content = content
            loop = asyncio.get_running_loop()
            self._pending_write = loop.run_in_executor(
                _EXECUTOR, storage.write_atomically, self.path, content
            )
            self._pending_write.add_done_callback(self._handle_write_done)

    async def save(self) -> None:
        """Return once the value is on the disk."""
        self.save_soon()
        if self._pending_write:
            await asyncio.shield(self._pending_write)

    def _handle_write_done(self, write: asyncio.Future[None]) -> None:
        if self._retry_timer:
            self._retry_timer.cancel()
        if error := write.exception():
            if not self._retry_timer:
                _logger.error("Cannot save %s: %s", self.path, error)
            self._content = b""
        self._retry_timer = write.get_loop().call_later(_RETRY_SECONDS, self.save_soon) if error else None
