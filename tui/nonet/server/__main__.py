"""The server's entry point. The keeper passes the session directory and three inherited descriptors."""

import asyncio
import gc
import os
import resource
import sys
from pathlib import Path

import uvloop

from nonet.util.logs import configure_logging
from nonet.worker.client import WorkerClient
lazy from nonet.server.application import run_server

_MIN_OPEN_FILE_LIMIT = 4096
_FLUSH_SECONDS = 0.01


async def serve_session(directory: Path, keeper_descriptor: int, listener_descriptor: int) -> None:
    worker = WorkerClient()
    await worker.start()  # The worker imports its modules while this process imports the application.
    exit_status = await run_server(directory, keeper_descriptor, listener_descriptor, worker)
    await asyncio.sleep(_FLUSH_SECONDS)  # Let the transports send the last replies.
    os._exit(exit_status)


def raise_open_file_limit() -> None:
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = _MIN_OPEN_FILE_LIMIT if hard_limit < 0 else min(hard_limit, _MIN_OPEN_FILE_LIMIT)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, limit), hard_limit))


def main() -> None:
    gc.disable()  # `run_server` enables it after start-up.
    configure_logging("server")
    keeper_descriptor, listener_descriptor, lock_descriptor = map(int, sys.argv[2:])
    for descriptor in (keeper_descriptor, listener_descriptor, lock_descriptor):
        os.set_inheritable(descriptor, False)
    raise_open_file_limit()
    uvloop.run(serve_session(Path(sys.argv[1]), keeper_descriptor, listener_descriptor))


main()
