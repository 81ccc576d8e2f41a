"""The merge log under concurrent writers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from nonet.merge.log import begin_attempts, create_attempt, lock_merge_log
from nonet.model.clone import Clone
from nonet.model.merge import MergeMode
from nonet.util.job_context import JobCancelledError
from tests.support.clone_fixture import run_as_job


def test_concurrent_attempts_in_different_sources_get_distinct_numbers(tmp_path):
    clones = [Clone(name, tmp_path / name, tmp_path, "main", tmp_path) for name in "abcdefgh"]

    attempts = [create_attempt(clone, clone.id, MergeMode.MERGE, "main") for clone in clones]

    with ThreadPoolExecutor(len(clones)) as pool:
        list(pool.map(begin_attempts, ([attempt] for attempt in attempts)))

    assert sorted(attempt.number for attempt in attempts) == list(range(1, 9))


def test_cancel_ends_wait_for_merge_log_lock(tmp_path):
    with (
        lock_merge_log(tmp_path),
        run_as_job(lambda job, progress: job.cancelled.set()),
        pytest.raises(JobCancelledError),
        lock_merge_log(tmp_path),
    ):
        pytest.fail("The lock was acquired twice.")
