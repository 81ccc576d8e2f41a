"""Saves each pane's pull request and its feedback."""

import threading
from contextlib import contextmanager
from pathlib import Path
lazy from collections.abc import Iterator

from msgspec import Struct

from nonet.model.clone import Clone, Snapshot
from nonet.model.pull_request import Feedback, PullRequestRecord, PullRequestState
from nonet.util import storage
from nonet.util.paths import StateFile

_lock = threading.Lock()


class SavedFeedback(Struct):
    url: str = ""
    revision: str = ""
    feedback: Feedback = Feedback()
    sent_keys: list[str] = []
    is_unanswered: bool = False
    """Some of it was sent to the agent after the last push."""


def load_record(clone: Clone) -> PullRequestRecord:
    path = clone.state_directory / StateFile.PULL_REQUEST
    return storage.load_json(path, PullRequestRecord) or PullRequestRecord()


def load_feedback(clone: Clone) -> SavedFeedback:
    """Return the feedback on the current pull request of `clone`. That on an earlier one is obsolete."""
    saved = storage.load_json(clone.state_directory / StateFile.FEEDBACK, SavedFeedback)
    return saved if saved and saved.url == load_record(clone).url else SavedFeedback()


@contextmanager
def _edit_file[T](path: Path, empty: T) -> Iterator[T]:
    """Polling and pushing run at the same time, so each changes only its own fields, under a lock."""
    with _lock:
        value = storage.load_json(path, type(empty)) or empty
        content = storage.serialize(value)
        yield value
        if storage.serialize(value) != content:
            storage.save_json(path, value)


@contextmanager
def edit_record(clone: Clone) -> Iterator[PullRequestRecord]:
    with _edit_file(clone.state_directory / StateFile.PULL_REQUEST, PullRequestRecord()) as record:
        yield record


@contextmanager
def edit_feedback(clone: Clone) -> Iterator[SavedFeedback]:
    with _edit_file(clone.state_directory / StateFile.FEEDBACK, SavedFeedback()) as saved:
        yield saved


def save_record(clone: Clone, record: PullRequestRecord) -> None:
    with _lock:
        storage.save_json(clone.state_directory / StateFile.PULL_REQUEST, record)


def load_inherited_record(clone: Clone, *, is_successor: bool = False) -> PullRequestRecord | None:
    """Return the record for a fork of `clone`. Only a successor takes over a pull request that it opened."""
    record = load_record(clone)
    if not (is_successor or record.is_continuing(clone.target)):
        record = PullRequestRecord(issue=record.issue)
    return record if record != PullRequestRecord() else None


def get_commit_prompt(clone: Clone, prompt: str) -> str:
    """Return the text that a commit message is derived from: the task's `prompt`, or a fixed one."""
    is_answer = load_record(clone).is_open and load_feedback(clone).is_unanswered
    return "Address review feedback" if is_answer else prompt


def is_merged_on_forge(clone: Clone, snapshot: Snapshot) -> bool:
    """Return whether a merged pull request has all of `snapshot`, although the target may not be pulled."""
    record = load_record(clone)
    return record.state is PullRequestState.MERGED and record.pushed_tree == snapshot.tree
