"""Recovers an unresponsive server. Killing it terminates no agent, and the keeper starts another."""

import time
from contextlib import suppress
from pathlib import Path

lazy import psutil

from nonet.client.socket import LOG, open_socket
from nonet.protocol import wire
from nonet.protocol.session import Ping
from nonet.util.errors import ServerUnavailableError
from nonet.util.session_processes import find_session_processes

_RECOVERY_TIMEOUT_SECONDS = 20
_PING_TIMEOUT_SECONDS = 1.0
_BLOCKED_SECONDS = 3.0
_BUSY_CPU_SECONDS = 3.0


class ServerUnreachableError(ServerUnavailableError):
    default_code = "server_unreachable"

    def __init__(self, session: Path) -> None:
        super().__init__(
            "The server doesn't answer.",
            hint=f"See {session / LOG}, or terminate it and its agents with `nonet stop`.",
        )


def recover_server(session: Path) -> None:
    """Return once the server answers a ping, has exited or has been killed. Raise after the timeout.

    A server is killed only if it is blocked or spinning, never because it waits for a CPU or the disk.
    """
    deadline = time.monotonic() + _RECOVERY_TIMEOUT_SECONDS
    first_samples: dict[psutil.Process, tuple[float, float]] = {}
    while _ping_times_out(session):
        if time.monotonic() > deadline:
            raise ServerUnreachableError(session)
        processes = find_session_processes(session)
        processes.resume()
        for server in processes.servers:
            with suppress(psutil.Error):
                now, cpu_seconds = time.monotonic(), sum(server.cpu_times()[:2])
                first_sample_time, initial_cpu_seconds = first_samples.setdefault(server, (now, cpu_seconds))
                used_cpu_seconds = cpu_seconds - initial_cpu_seconds
                is_blocked = (
                    now - first_sample_time >= _BLOCKED_SECONDS
                    and used_cpu_seconds < 0.05
                    and _is_sleeping(server)
                )
                if is_blocked or used_cpu_seconds >= _BUSY_CPU_SECONDS:
                    server.kill()
                    _log_kill(session, server.pid)
                    return


def _is_sleeping(process: psutil.Process) -> bool:
    return process.status() == psutil.STATUS_SLEEPING


def _ping_times_out(session: Path) -> bool:
    if not (stream := open_socket(session)):
        return False
    with stream, suppress(ConnectionError):
        stream.settimeout(_PING_TIMEOUT_SECONDS)
        try:
            stream.sendall(wire.encode_message(Ping(), 1))
            stream.recv(1 << 12)
        except TimeoutError:
            return True
    return False


def _log_kill(session: Path, pid: int) -> None:
    with suppress(OSError), (session / LOG).open("a") as log:
        print(time.strftime("%F %T"), f"client: killed server {pid}, which did not answer", file=log)
