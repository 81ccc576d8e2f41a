"""Collects the agent's account of its work for the review. This runs in the worker."""

import logging
import os
import re
import sqlite3

from nonet.agents.transcripts.command_results import classify_test_run
from nonet.agents.transcripts.database import open_index
from nonet.agents.transcripts.queries import find_turn_reply
from nonet.config.project import load_project
from nonet.model.account import AgentAccount, AgentTestRun
from nonet.model.clone import Clone
from nonet.model.transcript import TranscriptSummary
from nonet.review.store import load_review
from nonet.util.errors import ConfigError
from nonet.util.untrusted_files import get_modification_time

_logger = logging.getLogger(__name__)

_MAX_LISTED_RUNS = 20
_MAX_EXAMINED_COMMANDS = 200
_MAX_EXAMINED_PATHS = 2_000
_CLOCK_TOLERANCE_SECONDS = 0.05
_TEST_WORDS = "test|tox|nox|jest|mocha|ava|bats|spec|unit|pest|prove|busted|check|verify|cypress|npm t"


def read_account(clone: Clone, summary: TranscriptSummary, paths: list[bytes], since: float) -> AgentAccount:
    """Return the account of the task that began at `since`. `paths` are those that the clone changes."""
    with open_index(clone.state_directory) as index:
        runs = _list_test_runs(index, _get_check_command(clone), since)
        return AgentAccount(
            reply=summary.reply,
            is_reply_outdated=summary.is_reply_outdated,
            answer=_find_answer(index, load_review(clone).sent_message, since),
            test_runs=[run for run, _ in runs[-_MAX_LISTED_RUNS:]],
            test_run_count=len(runs),
            paths_changed_after_tests=_list_later_changes(index, clone, paths, *runs[-1]) if runs else [],
        )


def _get_check_command(clone: Clone) -> str:
    try:
        return load_project(clone.source).check_script
    except ConfigError as error:  # An invalid `.nonet.toml` must not fail the review.
        _logger.info("Not recognizing the project's check: %s", error)
        return ""


def _find_answer(index: sqlite3.Connection, message: str, since: float) -> str:
    """Return the reply to the last prompt that contains `message`. An agent may change its whitespace."""
    if not (words := "".join(message.split())):
        return ""
    prompts = index.execute(
        "SELECT rowid, text FROM entries WHERE kind = 'prompt' AND time >= ? ORDER BY time DESC", [since]
    )
    prompt_id = next((row_id for row_id, text in prompts if words in "".join(text.split())), None)
    return find_turn_reply(index, prompt_id) if prompt_id else ""


def _list_test_runs(index: sqlite3.Connection, check: str, since: float) -> list[tuple[AgentTestRun, int]]:
    """Return the test runs with their row ids, oldest first. A command that was denied is no run."""
    candidate = re.compile("|".join([_TEST_WORDS, *map(re.escape, check.split()[-1:])]))
    commands = index.execute(
        "SELECT rowid, key, text, time FROM entries WHERE kind = 'command' AND time >= ? "
        "ORDER BY time DESC, rowid DESC",
        [since],
    )
    runs, examined_count = [], 0
    for row_id, key, command, time in commands:
        if not candidate.search(command):
            continue
        row = index.execute("SELECT end_time, exit_code, is_error, output FROM results WHERE key = ?", [key])
        end_time, exit_code, is_error, output = row.fetchone() or (time, None, False, "")
        result = classify_test_run(command, exit_code, output, check)
        if result and not (is_error and exit_code is None and result == "unknown"):
            runs.append((AgentTestRun(command, result, exit_code, end_time), row_id))
        if (examined_count := examined_count + 1) >= _MAX_EXAMINED_COMMANDS and runs:
            break
    return runs[::-1]


def _list_later_changes(
    index: sqlite3.Connection, clone: Clone, paths: list[bytes], run: AgentTestRun, row_id: int
) -> list[str]:
    """Return those of `paths` that the agent edited after `run`, or that anything has modified since."""
    edits = index.execute(
        "SELECT text FROM entries JOIN results USING (key) WHERE kind = 'edit' AND NOT is_error "
        "AND (time, entries.rowid) > (SELECT time, rowid FROM entries WHERE rowid = ?)",
        [row_id],
    )
    edited_paths = {path for (path,) in edits}
    return [
        name
        for position, path in enumerate(paths)
        if (name := path.decode(errors="replace")) in edited_paths
        or (
            position < _MAX_EXAMINED_PATHS
            and get_modification_time(clone.path / os.fsdecode(path)) > run.time + _CLOCK_TOLERANCE_SECONDS
        )
    ]
