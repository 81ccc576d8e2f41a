"""Runs functions in the worker process, so that neither git nor the GIL delays keyboard input."""

import asyncio
import itertools
import os
import pickle
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast
lazy import subprocess
lazy from collections.abc import Callable

from nonet.util.errors import ServerUnavailableError
from nonet.util.framing import FrameDecoder, encode_frame
from nonet.worker.messages import JobCall

type _ProgressCallback = Callable[[Any], object]


class WorkerExitedError(ServerUnavailableError):
    default_code = "worker_exited"

    def __init__(self) -> None:
        super().__init__("The worker process exited during the operation.", hint="Try again.")


@dataclass
class _PendingJob:
    result: asyncio.Future[Any]
    on_progress: _ProgressCallback | None

    def report_progress(self, value: object) -> None:
        if self.on_progress:
            self.on_progress(value)


class WorkerClient(asyncio.Protocol):
    """The server's connection to the worker. If the process exits, the next job starts another.

    A job's `NonetError` is raised here with its class and code. An `OSError` arrives as
    `FileSystemError`, and any unexpected exception as `InternalError`.
    """

    def __init__(self) -> None:
        self._job_ids = itertools.count()
        self._jobs: dict[int, _PendingJob] = {}
        self._transport: asyncio.Transport | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._start_lock = asyncio.Lock()

    async def run_job[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `function`. If cancelled, cancel the job, wait for it to end, and raise `CancelledError`."""
        return cast(T, await self._run_call((function, args, kwargs)))

    async def run_job_with_progress[**P, T](
        self, on_progress: _ProgressCallback, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `function` like `run_job`, and call `on_progress` with each value that it reports."""
        return cast(T, await self._run_call((function, args, kwargs), on_progress))

    async def run_job_to_completion[**P, T](
        self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `function`. If cancelled, cancel the job, but still return its result or raise its error."""
        return cast(T, await self._run_call((function, args, kwargs), return_after_cancel=True))

    async def start(self) -> None:
        async with self._start_lock:
            if self._transport:
                return
            server_socket, worker_socket = socket.socketpair()
            with worker_socket:
                argv = [sys.executable, "-P", "-m", "nonet.worker", str(worker_socket.fileno())]
                self._process = subprocess.Popen(argv, pass_fds=[worker_socket.fileno()], cwd=os.sep)
            self._decoder = FrameDecoder()
            connecting = asyncio.get_running_loop().create_unix_connection(lambda: self, sock=server_socket)
            self._transport, _ = await asyncio.shield(connecting)

    async def _run_call(
        self, call: JobCall, on_progress: _ProgressCallback | None = None, return_after_cancel: bool = False
    ) -> object:
        await self.start()
        job_id = next(self._job_ids)
        job = self._jobs[job_id] = _PendingJob(asyncio.get_running_loop().create_future(), on_progress)
        try:
            self._send_request(job_id, call)
            return await asyncio.shield(job.result)
        except asyncio.CancelledError:
            job.on_progress = None
            self._send_request(job_id, None)
            while not job.result.done():  # This task may be cancelled again.
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([job.result])
            if return_after_cancel:
                return job.result.result()
            job.result.exception()  # Otherwise asyncio logs that the exception was never retrieved.
            raise
        finally:
            del self._jobs[job_id]

    def _send_request(self, job_id: int, call: JobCall | None) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(encode_frame(pickle.dumps((job_id, call))))

    def data_received(self, data: bytes) -> None:
        for payload in self._decoder.decode_payloads(data):
            job_id, kind, value = pickle.loads(payload)
            if not (job := self._jobs.get(job_id)):
                continue
            if kind == "progress":
                asyncio.get_running_loop().call_soon(job.report_progress, value)
            elif kind == "result":
                job.result.set_result(value)
            else:
                job.result.set_exception(value)

    def connection_lost(self, error: Exception | None) -> None:
        self._transport = None
        if self._process:
            self._process.kill()
            self._process.wait()
        for job in self._jobs.values():
            if not job.result.done():
                job.result.set_exception(WorkerExitedError())
