import asyncio
import os
import re
from pathlib import Path

import pytest

from nonet.config.task_lists import parse_tasks
from nonet.util.errors import FileSystemError, InternalError, InvalidArgumentError
from nonet.worker.client import WorkerClient, WorkerExitedError
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def shared_worker(tmp_path_factory):
    """Yield an event loop, a started worker and its log file. One process serves the whole module."""
    log_path = tmp_path_factory.mktemp("worker") / "log"
    with asyncio.Runner() as runner, pytest.MonkeyPatch.context() as patch, log_path.open("w") as log_file:
        patch.setenv("NONET_LOG", "debug")
        worker, original_stderr = WorkerClient(), os.dup(2)
        os.dup2(log_file.fileno(), 2)
        runner.run(worker.start())
        os.dup2(original_stderr, 2)
        os.close(original_stderr)
        patch.undo()
        yield runner, worker, log_path
        with pytest.raises(WorkerExitedError):
            runner.run(worker.run_job(os._exit, 0))


@pytest.fixture
def run_job(shared_worker):
    runner, worker, _ = shared_worker
    return lambda function, *args: runner.run(worker.run_job(function, *args))


@pytest.fixture
def read_log(shared_worker):
    """Return a function that reads what the worker has logged during this test."""
    *_, log_path = shared_worker
    offset = log_path.stat().st_size
    return lambda: log_path.read_bytes()[offset:].decode()


def test_expected_error_preserves_its_class_and_code(run_job):
    with pytest.raises(InvalidArgumentError, check=lambda error: error.code == "no_tasks"):
        run_job(parse_tasks, "", "tasks.md")


def test_os_error_becomes_file_system_error_without_traceback(run_job, read_log, tmp_path):
    with pytest.raises(FileSystemError, match="missing"):
        run_job(Path.read_text, tmp_path / "missing")

    assert "Traceback" not in read_log()


def test_unexpected_error_is_logged_with_job_name(run_job, read_log):
    with pytest.raises(InternalError):
        run_job(divmod, 1, 0)

    assert "Job divmod failed\nTraceback" in read_log()


def test_debug_log_has_job_duration_but_no_arguments(run_job, read_log):
    run_job(len, "secret")

    wait_until(lambda: re.search(r"job len: ok in [\d.]+ ms", read_log()))
    assert "secret" not in read_log()


def test_job_is_awaited_after_repeated_cancellation(shared_worker, tmp_path):
    runner, worker, _ = shared_worker
    os.mkfifo(fifo_path := tmp_path / "fifo")

    async def cancel_twice():
        worker_pid = await worker.run_job(os.getpid)
        read_task = asyncio.create_task(worker.run_job(Path.read_text, fifo_path))
        for _ in range(2):
            await worker.run_job(os.getpid)
            read_task.cancel()
        await worker.run_job(os.getpid)
        assert not read_task.done()

        await asyncio.to_thread(fifo_path.write_text, "content")
        await asyncio.wait([read_task])
        assert read_task.cancelled()
        assert await worker.run_job(os.getpid) == worker_pid

    runner.run(cancel_twice())
