"""A pane's transcript index: an SQLite file, so that it survives restarts and the agent's own cleanup."""

import logging
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
lazy from collections.abc import Iterator

import msgspec

from nonet.model.failure import Failure
from nonet.model.usage import PlanLimit
from nonet.util.errors import CorruptFileError, FileSystemError
from nonet.util.paths import StateFile

_logger = logging.getLogger(__name__)

_LOCK_TIMEOUT_SECONDS = 60
_ADD_TO_TOTALS = """
UPDATE totals SET
    input = input {0} {1}.input, output = output {0} {1}.output, cost = cost {0} coalesce({1}.cost, 0),
    cache_read = iif({1}.cache_read IS NULL, cache_read, coalesce(cache_read, 0) {0} {1}.cache_read),
    cache_write = iif({1}.cache_write IS NULL, cache_write, coalesce(cache_write, 0) {0} {1}.cache_write),
    estimate_count = estimate_count {0} coalesce({1}.is_estimated, 0),
    unpriced_count = unpriced_count {0} ({1}.cost IS NULL)
WHERE conversation = {1}.conversation;
"""
_SCHEMA = f"""
PRAGMA page_size = 8192;
BEGIN;
CREATE TABLE IF NOT EXISTS conversations (id TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS entries (
    key TEXT NOT NULL UNIQUE, conversation TEXT NOT NULL, stream TEXT NOT NULL, time REAL NOT NULL,
    kind TEXT NOT NULL, is_final INTEGER NOT NULL, text TEXT NOT NULL, folded_text TEXT
);
CREATE INDEX IF NOT EXISTS entries_by_time ON entries (time);
CREATE TABLE IF NOT EXISTS results (
    key TEXT NOT NULL UNIQUE, end_time REAL NOT NULL, exit_code INTEGER, is_error INTEGER NOT NULL,
    output TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS responses (
    key TEXT NOT NULL UNIQUE, conversation TEXT NOT NULL, time REAL NOT NULL, model TEXT NOT NULL,
    input INTEGER NOT NULL, output INTEGER NOT NULL, cache_read INTEGER, cache_write INTEGER,
    cache_write_1h INTEGER NOT NULL, cost REAL, is_estimated INTEGER
);
CREATE INDEX IF NOT EXISTS unpriced_responses ON responses (conversation, time)
    WHERE is_estimated IS NULL;
CREATE INDEX IF NOT EXISTS unlisted_responses ON responses (model) WHERE is_estimated AND cost IS NULL;
CREATE INDEX IF NOT EXISTS responses_by_time ON responses (conversation, time);
CREATE TABLE IF NOT EXISTS totals (
    conversation TEXT PRIMARY KEY, input DEFAULT 0, output DEFAULT 0, cache_read, cache_write,
    cost DEFAULT 0.0, estimate_count DEFAULT 0, unpriced_count DEFAULT 0
) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS add_response AFTER INSERT ON responses BEGIN
    INSERT INTO totals (conversation) VALUES (new.conversation) ON CONFLICT DO NOTHING;
    {_ADD_TO_TOTALS.format("+", "new")}
END;
CREATE TRIGGER IF NOT EXISTS replace_response AFTER UPDATE ON responses BEGIN
    {_ADD_TO_TOTALS.format("-", "old")} {_ADD_TO_TOTALS.format("+", "new")}
END;
CREATE TABLE IF NOT EXISTS changed_paths (path TEXT PRIMARY KEY);
PRAGMA user_version = 1;
COMMIT;
"""
# `results` is apart from `entries` so that a search reads no tool output. In `responses`, `is_estimated`
# is null until the row has been priced, and `cost` stays null if its model has no price. `totals` keeps the
# time of an update independent of the length of the conversation.


class Cursor(msgspec.Struct, omit_defaults=True):
    """How far one stream, which is a file or a session in a database, has been read."""

    is_subagent: bool = False
    offset: int = 0
    checksum: int = 0
    """Of the bytes before `offset`. It differs if the file has been rewritten."""
    time: float = 0.0
    """That of the last record."""
    context: dict[str, str] = {}
    """What the parser must remember from earlier records."""


class ConversationState(msgspec.Struct, omit_defaults=True):
    id: str
    format: str
    root: str
    """The directory of the agent's state."""
    cursors: dict[str, Cursor] = {}
    scan_time: float = 0.0
    """When its files were last searched for."""
    title: str = ""
    model: str = ""
    context_tokens: int | None = None
    context_window: int | None = None
    listed_context_windows: dict[str, int] = {}
    """From the price list, by model. 0 if that has none."""
    reported_cost: float = 0.0
    reported_cost_time: float = 0.0
    """`reported_cost` covers the responses up to this time."""
    has_inherited_usage: bool = False
    """Some responses predate the pane or belong to another conversation, so `reported_cost` may too."""
    limits: tuple[PlanLimit, ...] = ()
    failure: Failure | None = None
    failure_time: float = 0.0
    turn_end_time: float = 0.0
    """0 during a turn."""
    problem: str = ""
    """Describes the first record that could not be parsed."""

    @property
    def reported_until(self) -> float:
        """The time up to which `reported_cost` replaces the costs of the responses."""
        return 0.0 if self.has_inherited_usage else self.reported_cost_time


@contextmanager
def open_index(state_directory: Path | None, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    """Open the index in a transaction. It is in memory if `state_directory` is None, or has none to open.

    If the file is damaged, delete it and raise `CorruptFileError`. The next update builds it again.
    """
    path = state_directory / StateFile.TRANSCRIPT if state_directory else None
    if path and create:
        path.touch(0o600)
    location = path if path and path.exists() else ":memory:"
    try:
        with closing(sqlite3.connect(location, timeout=_LOCK_TIMEOUT_SECONDS)) as index, index:
            index.execute("PRAGMA synchronous = OFF")
            if not index.execute("PRAGMA user_version").fetchone()[0]:
                index.executescript(_SCHEMA)
            yield index
    except sqlite3.DatabaseError as error:
        if not path or error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise FileSystemError(f"Can't use {location}: {error}.", code="transcript_index") from None
        _logger.warning("Deleting the damaged index %s: %s", path, error)
        path.unlink(missing_ok=True)
        raise CorruptFileError(f"{path} was damaged, and is being rebuilt.", hint="Try again.") from None


def load_conversations(index: sqlite3.Connection) -> dict[str, ConversationState]:
    rows = index.execute("SELECT id, state FROM conversations ORDER BY rowid")
    return {id: msgspec.json.decode(state, type=ConversationState) for id, state in rows}


def save_conversation(index: sqlite3.Connection, conversation: ConversationState) -> None:
    index.execute(
        "INSERT INTO conversations VALUES (?, ?) "
        "ON CONFLICT DO UPDATE SET state = excluded.state WHERE state != excluded.state",
        (conversation.id, msgspec.json.encode(conversation)),
    )
