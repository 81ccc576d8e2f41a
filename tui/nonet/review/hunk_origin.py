"""Finds the turn that wrote a hunk, from the transcript's edits or else from the checkpoints."""

import sqlite3
from collections import Counter
from typing import NamedTuple
lazy from collections.abc import Iterable, Iterator

from nonet.agents.transcripts.database import open_index
from nonet.agents.transcripts.queries import find_turn_reply
from nonet.clones.checkpoints import list_checkpoints
from nonet.diff.file_cache import call_in_scratch_repository, load_diffs
from nonet.git.checkpoint_store import get_checkpoint_store_path
from nonet.git.diff import read_path_patch
from nonet.model.account import HunkOrigin
from nonet.model.changes import FileChange, Hunk
from nonet.model.clone import Checkpoint, Clone
from nonet.model.diff import Comparison
from nonet.util.errors import NotFoundError
from nonet.util.job_context import raise_if_cancelled

_MAX_CHECKPOINTS = 100


class HunkLines(NamedTuple):
    """Lines without their indentation, each after its `+` or `-`."""

    all_lines: frozenset[str]
    cursor_line: str


def find_hunk_origin(
    clone: Clone, comparison: Comparison, change: FileChange, hunk: Hunk, line: int | None
) -> HunkOrigin:
    [file] = call_in_scratch_repository(load_diffs, clone, comparison, [change])
    added = [b"+" + text for text in file.new.lines[hunk.new : hunk.new + hunk.new_count]]
    removed = [b"-" + text for text in file.old.lines[hunk.old : hunk.old_end]]
    cursor_lines = (
        added[line - hunk.new : line - hunk.new + 1] if line is not None and line >= hunk.new else []
    )
    lines = HunkLines(
        _parse_changed_lines(b"\n".join(added or removed).decode(errors="replace")),
        next(iter(_parse_changed_lines(b"".join(cursor_lines).decode(errors="replace"))), ""),
    )
    with open_index(clone.state_directory) as index:
        edits = index.execute(
            "SELECT entries.rowid, output FROM entries JOIN results USING (key) "
            "WHERE kind = 'edit' AND text = ? AND NOT is_error ORDER BY time DESC, entries.rowid DESC",
            [change.path.decode(errors="replace")],
        )
        edit_id, edit_score = select_best_diff(lines, edits)
        if edit_score < _score_diff(lines, lines.all_lines):  # A command may have written the rest.
            turns = [checkpoint for checkpoint in list_checkpoints(clone) if checkpoint.reason == "turn"]
            checkpoint, score = select_best_diff(lines, _read_turn_diffs(clone, turns, change.path))
            if checkpoint and score > edit_score:
                origin = _describe_checkpoint(index, turns, checkpoint)
                edit_origin = _describe_turn(index, edit_id) if edit_id else None
                return (
                    edit_origin if edit_origin and edit_origin.turn_number == origin.turn_number else origin
                )
        if edit_id and (edit_origin := _describe_turn(index, edit_id)):
            return edit_origin
    raise NotFoundError(
        "No finished turn wrote these lines.",
        hint="They come from the turn in progress, or from outside the agent.",
        code="hunk_origin_not_found",
    )


def select_best_diff[T](
    lines: HunkLines, diffs: Iterable[tuple[T, str]]
) -> tuple[T | None, tuple[bool, int]]:
    """Return the key of the first of `diffs` that has the most of `lines`, and its score."""
    best_key, best_score = None, (False, 0)
    for key, diff in diffs:
        if (score := _score_diff(lines, _parse_changed_lines(diff))) > best_score:
            best_key, best_score = key, score
        if best_score == _score_diff(lines, lines.all_lines):
            break
    return best_key, best_score


def _score_diff(lines: HunkLines, diff_lines: frozenset[str]) -> tuple[bool, int]:
    """Return whether `diff_lines` has the cursor's line, and how many characters of the hunk it has."""
    is_distinctive = any(map(str.isalnum, lines.cursor_line))
    return is_distinctive and lines.cursor_line in diff_lines, sum(map(len, lines.all_lines & diff_lines))


def _parse_changed_lines(diff: str) -> frozenset[str]:
    """Return the lines that `diff` adds or removes. One that it removes and adds again is unchanged."""
    added, removed = (
        Counter(line[1:].strip() for line in diff.split("\n") if line.startswith(sign)) for sign in "+-"
    )
    return frozenset([*(f"+{line}" for line in added - removed), *(f"-{line}" for line in removed - added)])


def _read_turn_diffs(clone: Clone, turns: list[Checkpoint], path: bytes) -> Iterator[tuple[Checkpoint, str]]:
    store = get_checkpoint_store_path(clone.source)
    for checkpoint in [turn for turn in reversed(turns) if turn.files][:_MAX_CHECKPOINTS]:
        raise_if_cancelled()
        patch = read_path_patch(store, checkpoint.before, checkpoint.tree, path)
        yield checkpoint, patch.partition(b"\n@@")[2].decode(errors="replace")


def _describe_checkpoint(
    index: sqlite3.Connection, turns: list[Checkpoint], checkpoint: Checkpoint
) -> HunkOrigin:
    """Describe the turn of `checkpoint`. The next turn's prompt may precede it, but not its tool calls."""
    calls = index.execute(
        "SELECT rowid FROM entries WHERE kind IN ('command', 'edit', 'tool') AND time <= ? "
        "ORDER BY time DESC, rowid DESC LIMIT 1",
        [checkpoint.time],
    )
    position = turns.index(checkpoint)
    previous_time = turns[position - 1].time if position else 0
    for (call_id,) in calls.fetchall():
        if (origin := _describe_turn(index, call_id, is_inferred=True)) and origin.time > previous_time:
            return origin
    return HunkOrigin(position + 1, len(turns), checkpoint.note, "", checkpoint.time, None, is_inferred=True)


def _describe_turn(
    index: sqlite3.Connection, entry_id: int, *, is_inferred: bool = False
) -> HunkOrigin | None:
    """Describe the turn that has the entry `entry_id`. Return None if no prompt precedes it."""
    [time] = index.execute("SELECT time FROM entries WHERE rowid = ?", [entry_id]).fetchone()
    prompts = index.execute("SELECT time, rowid FROM entries WHERE kind = 'prompt' ORDER BY 1, 2").fetchall()
    if not (number := sum(prompt < (time, entry_id) for prompt in prompts)):
        return None
    prompt_id = prompts[number - 1][1]
    [prompt] = index.execute("SELECT text FROM entries WHERE rowid = ?", [prompt_id]).fetchone()
    reply = find_turn_reply(index, prompt_id)
    return HunkOrigin(
        number, len(prompts), prompt, reply, time, prompt_id if is_inferred else entry_id, is_inferred
    )
