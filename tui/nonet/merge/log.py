"""The merge log of a source: a write-ahead log with one file for each attempt."""

import fcntl
import threading
import time
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count, islice, takewhile
from pathlib import Path
lazy from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nonet.git.command import run_git
from nonet.git.merge_records import mark_undone
from nonet.git.repository import find_ref
from nonet.git.scratch_repository import diff_trees
from nonet.git.worktree_safety import check_index_unlocked, repair_checkout
from nonet.model.clone import Clone
from nonet.model.merge import JobProgress, MergeAttempt, MergeMode, MergeStatus
from nonet.util import storage
from nonet.util.errors import NotFoundError
from nonet.util.filesystem import lock_file, try_lock_file
from nonet.util.job_context import JobCancelledError, get_current_job
from nonet.util.paths import create_private_directory, get_data_directory, get_source_directory

_MAX_OUTPUT_LOG_COUNT = 200
_WAITER_POLL_SECONDS = 0.05


def iter_attempts(source: Path) -> Iterator[MergeAttempt]:
    """Yield the attempts of `source`, newest first."""
    for number in _list_attempt_numbers(source):
        if attempt := storage.load_json(_get_attempt_path(source, number), MergeAttempt):
            yield attempt


def find_attempt(source: Path, number: int) -> MergeAttempt:
    if attempt := storage.load_json(_get_attempt_path(source, number), MergeAttempt):
        return attempt
    raise NotFoundError(
        f"There is no attempt {number}.", hint="`nonet merges` lists them.", code="attempt_not_found"
    )


def read_merge_log(source: Path, max_count: int) -> list[MergeAttempt]:
    """Return the last `max_count` attempts of `source`, oldest first."""
    with try_lock_file(_get_lock_path(source)) as is_locked:
        if is_locked:
            _recover_interrupted_attempt(source)
    return list(islice(iter_attempts(source), max_count))[::-1]


def list_landed_attempts(source: Path, start_time: float) -> list[MergeAttempt]:
    """Return the attempts of `source` that began after `start_time` and have landed."""
    read_merge_log(source, 0)
    recent = takewhile(lambda attempt: attempt.time >= start_time, iter_attempts(source))
    return [attempt for attempt in recent if attempt.status is MergeStatus.LANDED]


@contextmanager
def lock_merge_log(source: Path) -> Iterator[None]:
    """Hold the lock that guards the check clone of `source`, and updates of its branches."""

    def report_wait() -> None:
        get_current_job().report(JobProgress("Waiting for another merge or check"))

    with ExitStack() as stack:
        with _get_waiter_path(source).open("a") as waiter_file:
            fcntl.flock(waiter_file, fcntl.LOCK_SH)
            stack.enter_context(lock_file(_get_lock_path(source), cancellable=True, on_wait=report_wait))
        _recover_interrupted_attempt(source)
        yield


@contextmanager
def lock_merge_log_in_background(source: Path) -> Iterator[None]:
    """Hold the lock of `lock_merge_log`, but cancel the current job as soon as any process waits for it."""
    job, is_released = get_current_job(), threading.Event()

    def is_awaited() -> bool:
        with try_lock_file(_get_waiter_path(source)) as has_no_waiter:
            return not has_no_waiter

    def cancel_if_awaited() -> None:
        while not is_released.wait(_WAITER_POLL_SECONDS):
            if is_awaited():
                job.cancelled.set()

    with lock_file(_get_lock_path(source), cancellable=True):
        if is_awaited():
            raise JobCancelledError
        threading.Thread(target=cancel_if_awaited, daemon=True).start()
        try:
            _recover_interrupted_attempt(source)
            yield
        finally:
            is_released.set()


def create_attempt(clone: Clone, pane_name: str, mode: MergeMode, branch: str) -> MergeAttempt:
    """Return an attempt that has no number or log file until `begin_attempts`."""
    return MergeAttempt(0, time.time(), pane_name, clone.id, clone.source, mode, branch, Path())


def begin_attempts(attempts: Sequence[MergeAttempt]) -> None:
    """Number and save the `attempts` of one batch.

    Numbers run across all sources, so that in any session each is unique.
    """
    source = attempts[0].source
    for number in _list_attempt_numbers(source)[_MAX_OUTPUT_LOG_COUNT - 1 :][: len(attempts)]:
        _get_output_path(source, number).unlink(missing_ok=True)
    with _lock_attempt_files():
        paths = get_source_directory(source).parent.glob("*/merges/*.json")
        first_number = max((int(path.stem) for path in paths if path.stem.isdecimal()), default=0) + 1
        for number, attempt in enumerate(attempts, first_number):
            attempt.number, attempt.log = number, _get_output_path(source, number)
            attempt.batch, attempt.time = first_number if len(attempts) > 1 else 0, time.time()
            _save_attempt(attempt)


def list_batch(attempt: MergeAttempt) -> list[MergeAttempt]:
    """Return the attempts of the batch that has `attempt`, oldest first."""
    if not attempt.batch:
        return [attempt]
    paths = (_get_attempt_path(attempt.source, number) for number in count(attempt.batch))
    following = (storage.load_json(path, MergeAttempt) for path in paths)
    return list(filter(None, takewhile(lambda other: other and other.batch == attempt.batch, following)))


def record_attempt(attempt: MergeAttempt, status: MergeStatus, detail: str = "") -> MergeAttempt:
    """Set the `status` and `detail` of `attempt`, save it and return it."""
    attempt.status, attempt.detail = status, detail
    with _lock_attempt_files():
        _save_attempt(attempt)
    return attempt


def record_pull_request(attempt: MergeAttempt, detail: str, url: str = "") -> MergeAttempt:
    """Add the result of publishing to a finished `attempt`, without reverting an undo of it."""
    attempt.detail, attempt.url = detail, url
    with _lock_attempt_files():
        saved = storage.load_json(_get_attempt_path(attempt.source, attempt.number), MergeAttempt)
        latest = saved if saved and saved.status is MergeStatus.UNDONE else attempt
        _save_attempt(replace(latest, url=url))
    return attempt


def move_merge_log(old_source: Path, new_source: Path) -> None:
    """Move the attempts of `old_source`, with their output, into the merge log of `new_source`."""
    with lock_merge_log(new_source):
        for attempt in list(iter_attempts(old_source)):
            output_path = _get_output_path(new_source, attempt.number)
            if (old_output_path := _get_output_path(old_source, attempt.number)).exists():
                old_output_path.rename(output_path)
            _save_attempt(replace(attempt, source=new_source, log=output_path))
            _get_attempt_path(old_source, attempt.number).unlink()


def describe_merged_attempt(attempt: MergeAttempt) -> str:
    return f"Landed on {attempt.branch} as {attempt.commit[:8]}: {attempt.subject}"


def _recover_interrupted_attempt(source: Path) -> None:
    """Record the statuses of a batch whose process died, and roll back its partial checkout."""
    latest = next(iter_attempts(source), None)
    attempts = list_batch(latest) if latest else []
    unfinished = [
        attempt for attempt in attempts if attempt.status in (MergeStatus.RUNNING, MergeStatus.MOVING)
    ]
    moving = [attempt for attempt in unfinished if attempt.status is MergeStatus.MOVING]
    has_landed = bool(moving) and _recover_branch(source, moving[0], moving[-1])
    for attempt in unfinished:
        if attempt.status is MergeStatus.MOVING and has_landed:
            record_attempt(attempt, MergeStatus.LANDED, describe_merged_attempt(attempt))
            continue
        if attempt.status is MergeStatus.MOVING:
            mark_undone(source, attempt.commit)  # a later commit may have the same author date
        record_attempt(
            attempt, MergeStatus.INTERRUPTED, f"nonet was stopped before {attempt.branch} moved. Merge again."
        )


def _recover_branch(source: Path, first: MergeAttempt, last: MergeAttempt) -> bool:
    """Return whether the branch has the commits from `first` to `last`. If not, restore its files."""
    if not (branch := find_ref(source, f"refs/heads/{last.branch}")):
        return False
    if branch.worktree:
        check_index_unlocked(branch.worktree)  # git outlives nonet, and may still be running
    command = ("merge-base", "--is-ancestor", last.commit, branch.ref)
    if run_git(source, *command, allowed_statuses=(0, 1, 128)).status == 0:
        return True
    if branch.worktree and branch.tip == first.before:
        start_time = _get_attempt_path(source, last.number).stat().st_mtime
        repair_checkout(
            branch.worktree, branch.tip, diff_trees(source, first.before, last.commit), start_time
        )
    return False


def _lock_attempt_files() -> AbstractContextManager[None]:
    """Lock the logs of all sources for one write. `lock_merge_log` is held for a whole merge."""
    return lock_file(get_data_directory() / "merges.lock")


def _save_attempt(attempt: MergeAttempt) -> None:
    storage.save_json(_get_attempt_path(attempt.source, attempt.number), attempt)


def _list_attempt_numbers(source: Path) -> list[int]:
    paths = _get_log_directory(source).glob("*.json")
    return sorted((int(path.stem) for path in paths if path.stem.isdecimal()), reverse=True)


def _get_log_directory(source: Path) -> Path:
    return create_private_directory(get_source_directory(source) / "merges")


def _get_lock_path(source: Path) -> Path:
    return _get_log_directory(source) / "lock"


def _get_waiter_path(source: Path) -> Path:
    """Return the file on which those who wait for the lock hold a shared lock."""
    return _get_log_directory(source) / "waiting"


def _get_attempt_path(source: Path, number: int) -> Path:
    return _get_log_directory(source) / f"{number}.json"


def _get_output_path(source: Path, number: int) -> Path:
    return _get_log_directory(source) / f"{number}.log"
