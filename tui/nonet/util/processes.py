"""Lists and terminates the processes of a terminal."""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress
from typing import NamedTuple

lazy import psutil

_GRACE_SECONDS = 3.0


class _ProcessInfo(NamedTuple):
    parent: int
    session: int


_pending_scan: asyncio.Task[dict[int, _ProcessInfo]] | None = None


async def list_group_commands(group: int) -> list[list[str]]:
    """Return the command line of each process in the process `group`."""

    def read_commands() -> list[list[str]]:
        commands = []
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getpgid(pid) == group:
                    commands.append(psutil.Process(pid).cmdline())
        return commands

    return await asyncio.to_thread(read_commands)


def can_look_up_user() -> bool:
    """Return whether the user's name resolves. A new process looks it up, as this one may have cached it."""
    name = subprocess.run(["sh", "-c", "id -un"], capture_output=True).stdout.strip()
    return bool(name) and not name.isdigit()


async def terminate_process_tree(leader: int, *, reaped: bool = False) -> None:
    """Terminate the session of `leader`, and descendants that have left it: SIGTERM first, then SIGKILL.

    The pid of a leader that was `reaped` can't be reused while its session has members. So if a process
    has that pid, the session is over, and that process is unrelated.
    """
    processes = await _list_processes()
    if reaped and leader in processes:
        return
    await _terminate_members(leader, _find_members(processes, leader, set()))


async def terminate_processes(pids: set[int]) -> None:
    """Terminate `pids` and their descendants: SIGTERM first, then SIGKILL."""
    await _terminate_members(None, _find_members(await _list_processes(), None, pids))


async def list_children_of(parent_pids: set[int]) -> set[int]:
    return {pid for pid, info in (await _list_processes()).items() if info.parent in parent_pids}


async def _terminate_members(leader: int | None, members: set[int]) -> None:
    _send_signals(members, signal.SIGHUP, signal.SIGTERM, signal.SIGCONT)
    loop = asyncio.get_running_loop()
    deadline, delay = loop.time() + _GRACE_SECONDS, 0.005
    while members and loop.time() < deadline + 1:
        await asyncio.sleep(delay)
        delay = min(delay * 2, 0.2)
        members = _find_members(await _list_processes(), leader, members)
        if loop.time() > deadline:
            _send_signals(members, signal.SIGKILL)


def _find_members(processes: dict[int, _ProcessInfo], leader: int | None, known_pids: set[int]) -> set[int]:
    members = {pid for pid, info in processes.items() if pid in known_pids or info.session == leader}
    while children := {pid for pid, info in processes.items() if info.parent in members} - members:
        members |= children
    return members


async def _list_processes() -> dict[int, _ProcessInfo]:
    """Return every live process by pid. Concurrent callers, such as all panes at a stop, share one scan."""
    global _pending_scan
    _pending_scan = _pending_scan or asyncio.create_task(_start_scan())
    return await asyncio.shield(_pending_scan)


async def _start_scan() -> dict[int, _ProcessInfo]:
    global _pending_scan
    _pending_scan = None  # a later caller may need a process that this scan misses
    return await asyncio.to_thread(_scan_processes)


def _scan_processes() -> dict[int, _ProcessInfo]:
    processes = {}
    for pid in set(psutil.pids()) - {os.getpid()}:  # `nonet stop` may run in a pane that it terminates
        with suppress(OSError, psutil.Error), (process := psutil.Process(pid)).oneshot():
            if process.status() != psutil.STATUS_ZOMBIE:
                processes[pid] = _ProcessInfo(process.ppid(), os.getsid(pid))
    return processes


def _send_signals(pids: set[int], *signal_numbers: int) -> None:
    for pid in pids:
        for number in signal_numbers:
            with suppress(OSError):
                os.kill(pid, number)
