"""The history that `nonet log` shows, as JSON lines in a pane's state directory."""

import logging
import time
from pathlib import Path

from nonet.protocol.panes import LogEntry
from nonet.util import storage
from nonet.util.errors import CorruptFileError

_logger = logging.getLogger(__name__)

_LOG_FILE_NAME, _ROTATED_FILE_NAME = "log.jsonl", "log.old.jsonl"
_ROTATION_BYTES = 1 << 20
_MAX_TEXT_LENGTH = 4000


def append_log_entry(state_directory: Path, kind: str, text: str) -> None:
    """Append an entry. A failure, such as a full disk, must not fail the operation that is logged."""
    path = state_directory / _LOG_FILE_NAME
    line = storage.serialize(LogEntry(time.time(), kind, text[:_MAX_TEXT_LENGTH])) + b"\n"
    try:
        with path.open("ab") as file:
            file.write(line)
            if file.tell() > _ROTATION_BYTES:
                path.replace(state_directory / _ROTATED_FILE_NAME)
    except OSError as error:
        _logger.info("Cannot append to %s: %s", path, error)


def read_log_entries(state_directory: Path) -> list[LogEntry]:
    entries = []
    for path in (state_directory / _ROTATED_FILE_NAME, state_directory / _LOG_FILE_NAME):
        for line in path.read_bytes().splitlines() if path.exists() else ():
            try:
                entries.append(storage.deserialize(line, LogEntry, path))
            except CorruptFileError as error:  # a crash truncated the line
                _logger.info("Skipping a log entry: %s", error)
    return entries
