"""Opens OpenCode's database, which holds the conversations of every project."""

import errno
import shutil
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
lazy from collections.abc import Iterator

from nonet.agents.conversations.store import StoredConversation
from nonet.util.paths import SANDBOX_STATE_DIRECTORY_NAME, create_private_directory
from nonet.util.untrusted_files import MAX_LINE_BYTES, open_regular_file

_DATABASE_NAME = "opencode.db"
_TIMEOUT_SECONDS = 30
_SESSION_COLUMNS = ("session_id", "aggregate_id")


@contextmanager
def open_database(root: Path) -> Iterator[sqlite3.Connection]:
    """Open the agent's database for reading. Raise `OSError` for any error in using it."""
    path, deadline = root / _DATABASE_NAME, time.monotonic() + _TIMEOUT_SECONDS
    # Closing any descriptor of the file would release the locks of another thread's connection.
    for suffix in ("", "-wal", "-shm", "-journal"):
        file = Path(f"{path}{suffix}")
        if file.exists(follow_symlinks=False) and not file.is_file(follow_symlinks=False):
            raise OSError(errno.EINVAL, "Not a regular file", str(file))
    path.stat()
    try:
        with ExitStack() as stack:
            if SANDBOX_STATE_DIRECTORY_NAME in root.parts:
                uri = _copy_database(path, Path(stack.enter_context(tempfile.TemporaryDirectory()))).as_uri()
            else:
                uri = f"{path.absolute().as_uri()}?mode=ro"
            database = stack.enter_context(closing(sqlite3.connect(uri, uri=True)))
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_LINE_BYTES)
            database.setconfig(sqlite3.SQLITE_DBCONFIG_TRUSTED_SCHEMA, False)
            database.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
            yield database
    except (sqlite3.Error, TypeError) as error:  # a `TypeError` comes from a null where none may be
        raise OSError(errno.EINVAL, str(error), str(path)) from None


def _copy_database(path: Path, directory: Path) -> Path:
    """SQLite opens files by name, and a sandbox could replace one with a link or a FIFO at any moment."""
    for name in (f"{path.name}-wal", path.name):
        with (
            suppress(FileNotFoundError),
            open_regular_file(path.with_name(name)) as original,
            (directory / name).open("wb") as copy,
        ):
            shutil.copyfileobj(original, copy)
    return directory / path.name


def list_sessions(root: Path, directory: Path, since: float) -> list[StoredConversation]:
    """Return the conversations that were started in `directory` and modified after `since`."""
    with open_database(root) as database:
        rows = database.execute(
            "SELECT CAST(id AS TEXT), time_created / 1e3, time_updated / 1e3, CAST(title AS TEXT) "
            "FROM session WHERE directory = CAST(? AS TEXT) AND parent_id IS NULL AND time_updated >= ?",
            (bytes(directory.resolve()), since * 1000),
        )
        return [StoredConversation(*row) for row in rows if None not in row]


def copy_session(root: Path, destination_root: Path, session_id: str) -> None:
    """Replace the database in `destination_root` with one that has only the conversation `session_id`."""
    destination = create_private_directory(destination_root) / _DATABASE_NAME
    for path in destination_root.glob(f"{_DATABASE_NAME}*"):
        path.unlink()
    with open_database(root) as database, closing(sqlite3.connect(destination)) as copy:
        database.backup(copy)
        columns = (
            "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        )
        for table, column in copy.execute(columns).fetchall():
            if table.isidentifier() and (column in _SESSION_COLUMNS or (table, column) == ("session", "id")):
                copy.execute(f'DELETE FROM "{table}" WHERE {column} IS NOT ?', [session_id])
        copy.execute("DELETE FROM project WHERE id NOT IN (SELECT project_id FROM session)")
        copy.commit()
        copy.execute("VACUUM")
