"""Finds, resumes and terminates a session's processes without the help of its server.

The server registers each program as an empty file, `pids/PID-STARTTIME`, so that one which survives the
keeper can still be found. The start time guards against pid reuse.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
lazy import asyncio
lazy from collections.abc import Container, Iterable

lazy import psutil

from nonet.util.errors import ExternalCommandError
from nonet.util.text import format_list
lazy from nonet.util.processes import terminate_process_tree

_REGISTRY = "pids"
_KEEPER, _SERVER, _WORKER = "nonet.keeper", "nonet.server", "nonet.worker"


@dataclass
class SessionProcesses:
    keepers: list[psutil.Process]
    servers: list[psutil.Process]

    def resume(self) -> None:
        """Send SIGCONT to each keeper, server and worker. It also makes a keeper restore its socket."""
        workers = [child for child in _list_children(self.servers) if _get_module(child) == _WORKER]
        for process in (*self.keepers, *self.servers, *workers):
            with suppress(psutil.Error):
                process.resume()

    def list_programs(self) -> list[psutil.Process]:
        return [child for child in _list_children(self.keepers) if _get_module(child) != _SERVER]

    def terminate(self, programs: Iterable[psutil.Process]) -> None:
        """Terminate `programs` and their descendants, then keepers and servers. Raise if one survives."""
        daemons = [*self.servers, *self.keepers]
        for daemon in daemons:  # Otherwise the panes would be saved as exited, and never be restored.
            with suppress(psutil.Error):
                daemon.suspend()
        try:
            if running := [program for program in {*programs, *self.list_programs()} if is_alive(program)]:
                asyncio.run(_terminate_trees(running))
        finally:
            for daemon in daemons:
                with suppress(psutil.Error):
                    daemon.kill()
        if survivors := [str(program.pid) for program in running if is_alive(program)]:
            raise ExternalCommandError(
                f"Programs of this session still run after SIGKILL (pid {format_list(survivors)}).",
                hint="Check their owner and state with `ps`.",
                code="program_survived",
            )


def find_session_processes(session: Path) -> SessionProcesses:
    processes, directory = SessionProcesses([], []), str(session.resolve())
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            matches = {_KEEPER: processes.keepers, _SERVER: processes.servers}.get(_get_module(process))
            if matches is not None and process.cwd() == directory:
                matches.append(process)
    return processes


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def register_program(session: Path, pid: int) -> None:
    """Add `pid` to the registry. A failure is ignored: the keeper's children are found without it."""
    with suppress(OSError, psutil.Error):
        find_registered_programs(session)
        (session / _REGISTRY).mkdir(exist_ok=True)
        (session / _REGISTRY / _format_entry(psutil.Process(pid))).touch()


def has_registered_programs(session: Path) -> bool:
    return any(session.glob(f"{_REGISTRY}/*-*"))


def find_registered_programs(session: Path) -> list[psutil.Process]:
    """Return the registered programs that still run, and delete the other entries."""
    programs = []
    for entry in session.glob(f"{_REGISTRY}/*-*"):
        with suppress(ValueError, psutil.Error):
            process = psutil.Process(int(entry.name.partition("-")[0]))
            if _format_entry(process) == entry.name and is_alive(process):
                programs.append(process)
                continue
        with suppress(OSError):
            entry.unlink()
    return programs


async def terminate_orphans(session: Path, own_pids: Container[int]) -> None:
    """Terminate the programs that survived an earlier keeper, so that no clone gets a second agent."""

    def find_orphans() -> list[psutil.Process]:
        programs = [program for program in find_registered_programs(session) if program.pid not in own_pids]
        owned = find_session_processes(session).list_programs() if programs else []
        return [program for program in programs if program not in owned]

    await _terminate_trees(await asyncio.to_thread(find_orphans))


async def _terminate_trees(programs: list[psutil.Process]) -> None:
    await asyncio.gather(*(terminate_process_tree(program.pid) for program in programs))


def _format_entry(process: psutil.Process) -> str:
    return f"{process.pid}-{process.create_time():.2f}"


def _list_children(parents: list[psutil.Process]) -> list[psutil.Process]:
    children: list[psutil.Process] = []
    for parent in parents:
        with suppress(psutil.Error):
            children += filter(is_alive, parent.children())
    return children


def _get_module(process: psutil.Process) -> str:
    """Return MODULE if this user runs `process` as `python -P -m MODULE`, else an empty string."""
    with suppress(psutil.Error):
        match process.cmdline():
            case [_, "-P", "-m", str(module), *_] if process.uids().real == os.getuid():
                return module
    return ""
