"""Reads entries from the indexes of panes. These jobs run in the worker."""

import sqlite3
from pathlib import Path
from typing import Any

from nonet.agents.transcripts.database import open_index
from nonet.agents.transcripts.recorder import INTERRUPTION_NOTICE
from nonet.model.transcript import Entry, EntryKind, TranscriptPage

ENTRY_COLUMNS = "kind, text, time, coalesce(output, ''), exit_code, coalesce(is_error, 0), is_final"
ENTRY_TABLES = "entries LEFT JOIN results USING (key)"

_MAX_PAGE_CHARACTERS = 4 << 20


def build_entry(row: tuple[Any, ...]) -> Entry:
    """Return the entry for a `row` that starts with `ENTRY_COLUMNS`."""
    kind, text, time, output, exit_code, is_error, is_final, *_ = row
    return Entry(EntryKind(kind), text, time, output, exit_code, bool(is_error), bool(is_final))


def _get_position(index: sqlite3.Connection, row_id: int) -> int:
    """Return the position of the row `row_id` in the transcript, whose order is by time."""
    query = (
        "SELECT count(*) FROM entries WHERE (time, rowid) < (SELECT time, rowid FROM entries WHERE rowid = ?)"
    )
    return int(index.execute(query, [row_id]).fetchone()[0])


def read_page(
    state_directory: Path, start: int | None, count: int, entry_id: int | None = None
) -> TranscriptPage:
    """Return `select_page`, from the row `entry_id` if that is given."""
    with open_index(state_directory) as index:
        return select_page(index, _get_position(index, entry_id) if entry_id else start, count)


def select_page(index: sqlite3.Connection, start: int | None, count: int) -> TranscriptPage:
    """Return at most `count` entries from the position `start`, or the last ones if that is None."""
    total_count = index.execute("SELECT count(*) FROM entries").fetchone()[0]
    order = "time DESC, rowid DESC" if start is None else "time, rowid"
    row_ids = index.execute(
        f"SELECT rowid FROM entries ORDER BY {order} LIMIT ? OFFSET ?", (count, start or 0)
    )
    entries, size = [], 0
    for row_id in row_ids.fetchall():
        row = index.execute(f"SELECT {ENTRY_COLUMNS} FROM {ENTRY_TABLES} WHERE entries.rowid = ?", row_id)
        entries.append(entry := build_entry(row.fetchone()))
        if (size := size + len(entry.text) + len(entry.output)) > _MAX_PAGE_CHARACTERS:
            break
    if start is None:
        return TranscriptPage(entries[::-1], total_count - len(entries), total_count)
    return TranscriptPage(entries, start, total_count)


def read_messages(state_directory: Path, count: int) -> list[Entry]:
    """Return the last `count` prompts and replies, oldest first."""
    with open_index(state_directory) as index:
        rows = index.execute(
            f"SELECT {ENTRY_COLUMNS} FROM {ENTRY_TABLES} WHERE kind IN ('prompt', 'reply') "
            "ORDER BY time DESC, entries.rowid DESC LIMIT ?",
            [count],
        )
        return list(map(build_entry, rows))[::-1]


def find_turn_reply(index: sqlite3.Connection, prompt_id: int) -> str:
    """Return the reply to the prompt in the row `prompt_id`: the last final one before another turn."""
    rows = index.execute(
        "SELECT kind, text, is_final FROM entries WHERE (is_final OR kind IN ('prompt', 'error', 'notice')) "
        "AND (time, rowid) > (SELECT time, rowid FROM entries WHERE rowid = ?) ORDER BY time, rowid",
        [prompt_id],
    )
    reply, has_ended = "", False
    for kind, text, is_final in rows:
        if kind == EntryKind.PROMPT and has_ended:  # Otherwise the user sent it during the turn.
            break
        reply = text if is_final else reply
        has_ended |= is_final or kind == EntryKind.ERROR or text == INTERRUPTION_NOTICE
    return reply
