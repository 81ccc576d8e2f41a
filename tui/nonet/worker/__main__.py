"""The worker process: runs each of the server's jobs in a separate thread."""

import contextlib
import importlib
import logging
import os
import pickle
import socket
import sys
import threading
import time
from functools import partial

from nonet.util.errors import InternalError, convert_error
from nonet.util.framing import FrameDecoder, encode_frame
from nonet.util.job_context import JobContext, active_job
from nonet.util.logs import configure_logging
from nonet.worker.messages import JobCall, ReplyKind

_logger = logging.getLogger("nonet.worker")  # `__name__` is `__main__`

_SHUTDOWN_TIMEOUT_SECONDS = 30
_PRELOADED_MODULES = ("git", "nonet.clones.create", "nonet.clones.watcher")  # needed by most first jobs


class JobRunner:
    def __init__(self, server_socket: socket.socket) -> None:
        self._socket = server_socket
        self._send_lock = threading.Lock()
        self._running_jobs: dict[int, tuple[JobContext, threading.Thread]] = {}

    def serve_requests(self) -> None:
        """Start and cancel jobs until the server disconnects, then cancel and await the remaining ones."""
        decoder = FrameDecoder()
        with contextlib.suppress(ConnectionError):
            while data := self._socket.recv(1 << 18):
                for payload in decoder.decode_payloads(data):
                    self._handle_request(*pickle.loads(payload))
        remaining_jobs = list(self._running_jobs.values())
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
        for context, _ in remaining_jobs:
            context.cancelled.set()
        for _, thread in remaining_jobs:
            thread.join(max(deadline - time.monotonic(), 0))

    def _handle_request(self, job_id: int, call: JobCall | None) -> None:
        """Start `call` as job `job_id`, or cancel that job if `call` is None."""
        if call:
            context = JobContext(partial(self._send_reply, job_id, "progress"))
            thread = threading.Thread(target=self._run_job, args=(job_id, context, call), daemon=True)
            self._running_jobs[job_id] = context, thread
            thread.start()
        elif job := self._running_jobs.get(job_id):
            job[0].cancelled.set()

    def _run_job(self, job_id: int, context: JobContext, call: JobCall) -> None:
        function, args, kwargs = call
        # Never the arguments, or the repr of a partial: they contain environments and user input.
        name = getattr(function, "__qualname__", type(function).__name__)
        active_job.set(context)
        start_time, status = time.monotonic(), "ok"
        try:
            self._send_reply(job_id, "result", function(*args, **kwargs))
        except Exception as exception:
            error = convert_error(exception)
            status = error.code
            if isinstance(error, InternalError):
                _logger.exception("Job %s failed", name)
            self._send_reply(job_id, "error", error)
        finally:
            del self._running_jobs[job_id]
            _logger.debug("job %s: %s in %.1f ms", name, status, (time.monotonic() - start_time) * 1000)

    def _send_reply(self, job_id: int, kind: ReplyKind, value: object) -> None:
        data = encode_frame(pickle.dumps((job_id, kind, value)))
        with self._send_lock, contextlib.suppress(OSError):
            self._socket.sendall(data)


def main() -> None:
    configure_logging("worker")
    os.nice(5)  # Under load, keyboard input has priority over git.
    server_socket = socket.socket(fileno=int(sys.argv[1]))
    server_socket.set_inheritable(False)
    for module_name in _PRELOADED_MODULES:
        importlib.import_module(module_name)
    JobRunner(server_socket).serve_requests()
    os._exit(0)


if __name__ == "__main__":
    main()
