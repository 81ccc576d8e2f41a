"""A session on disk: `session.json` for the open panes, and a `pane.json` in each pane's state directory.

`pane.json` is the only record of a removed pane. For an open pane it is a backup, which `adopt` reads.
"""

import logging
from pathlib import Path

from msgspec import Struct, structs

from nonet.config.session_directory import SESSION_FILE_NAME
from nonet.model.session import PaneRecord, RemovedPane, Session
from nonet.util import storage
from nonet.util.errors import CorruptFileError
from nonet.util.paths import create_private_directory

_logger = logging.getLogger(__name__)

PANE_FILE = "pane.json"


class SavedPane(Struct):
    record: PaneRecord
    removed_at: float | None = None


class PendingWrite(Struct):
    pane_id: str
    """Empty for `session.json`."""
    content: bytes
    removed_pane: RemovedPane | None = None


def load_saved_panes(directory: Path) -> list[SavedPane]:
    """Load each readable `pane.json`. `adopt` rebuilds the other records from their clones."""
    panes = []
    for path in sorted(directory.glob(f"panes/*/{PANE_FILE}")):
        try:
            if pane := storage.load_json(path, SavedPane):
                panes.append(pane)
        except CorruptFileError as error:
            _logger.warning("Skipping a saved pane: %s", error)
    return panes


def load_session(directory: Path) -> Session:
    """Load the session with its trash, which 0.1.0 saved in `session.json` itself."""
    session = storage.load_json(directory / SESSION_FILE_NAME, Session) or Session()
    listed_ids = {record.id for record in session.records}
    session.trash += (
        RemovedPane(pane.record, pane.removed_at)
        for pane in load_saved_panes(directory)
        if pane.removed_at is not None and pane.record.id not in listed_ids
    )
    session.trash.sort(key=lambda removed: removed.time)
    return session


class SessionWriter:
    """Writes those files of a session whose content has changed."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._written_contents: dict[str, bytes] = {}
        self._written_removals: dict[str, RemovedPane] = {}

    def skip_unchanged(self, session: Session) -> None:
        """Treat `session` as saved, so that `session.json` is not written until it changes."""
        self._written_contents[""] = storage.serialize(structs.replace(session, trash=[]))

    def plan_writes(self, session: Session, *, force: bool = False) -> list[PendingWrite]:
        """Serialize the changes to `session`, in an order in which a crash loses no pane."""
        removal_writes = [
            PendingWrite(entry.record.id, storage.serialize(SavedPane(entry.record, entry.time)), entry)
            for entry in session.trash
            if self._written_removals.get(entry.record.id) is not entry
        ]
        session_write = PendingWrite("", storage.serialize(structs.replace(session, trash=[])))
        is_file_missing = bool(session.panes) and not (self._directory / SESSION_FILE_NAME).exists()
        must_write = (
            force
            or is_file_missing
            or removal_writes
            or session_write.content != self._written_contents.get("")
        )
        backups = (
            PendingWrite(pane.id, storage.serialize(SavedPane(pane))) for pane in session.panes if pane.cloned
        )
        backup_writes = [
            write for write in backups if write.content != self._written_contents.get(write.pane_id)
        ]
        return [*removal_writes, *([session_write] if must_write else []), *backup_writes]

    def write_files(self, writes: list[PendingWrite]) -> None:
        """Perform `writes`, the result of `plan_writes`. This blocks, and may run in another thread."""
        for write in writes:
            path = self._directory / "panes" / write.pane_id / PANE_FILE
            if not write.pane_id:
                storage.write_atomically(self._directory / SESSION_FILE_NAME, write.content)
            elif write.removed_pane:
                if not path.is_file() or path.read_bytes() != write.content:
                    storage.write_atomically(path, write.content)
                self._written_removals[write.pane_id] = write.removed_pane
            else:  # A backup doesn't justify the latency of an fsync.
                temporary_path = create_private_directory(path.parent) / f".{PANE_FILE}"
                temporary_path.write_bytes(write.content)
                temporary_path.replace(path)
            self._written_contents[write.pane_id] = write.content
