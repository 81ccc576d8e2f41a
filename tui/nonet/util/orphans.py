"""Terminates the processes that a pane started and whose parent has exited, such as `sleep 601 &`.

Such a process is in no session or process tree of the pane, but it still has the pane's variables.
"""

import asyncio
import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
lazy from collections.abc import Callable, Mapping

lazy import psutil

from nonet.util.processes import list_children_of, terminate_processes

_logger = logging.getLogger(__name__)

# These serve the user or other panes too, and keep the working directory of whatever started them first.
_SHARED_PROGRAMS = re.compile(
    r"ssh|autossh|ssh-agent|gpg-agent|keyboxd|dirmngr|tmux|screen|zellij|watchman|sccache|adb|ollama|dbus-.*"
    r"|git-credential-.*|gvproxy|limactl|emacs|gvim|code|cursor|zed.*|idea|subl.*|firefox.*|chrome|chromium.*",
    re.IGNORECASE,
)
_SHARED_ARGUMENTS = re.compile(r"nonet\.keeper|credential-cache--daemon|.*\.GradleDaemon")


class Orphan(NamedTuple):
    command: list[str]
    name: str
    working_directory: Path
    is_session_leader: bool


def is_shared_daemon(orphan: Orphan, clone: Path) -> bool:
    """Return whether `orphan`, which the pane of `clone` started, may have other users by now."""
    if any(argument.startswith("--headless") for argument in orphan.command):
        return False
    program = re.split(r"[:\s]", orphan.name)[0]
    if _SHARED_PROGRAMS.fullmatch(program) or any(map(_SHARED_ARGUMENTS.fullmatch, orphan.command)):
        return True
    has_left_clone = not orphan.working_directory.is_relative_to(clone)
    return has_left_clone and (orphan.is_session_leader or orphan.working_directory == Path("/"))


async def terminate_pane_orphans(
    is_owned: Callable[[Mapping[str, str]], bool], clone: Path, keeper_pid: int
) -> None:
    """Terminate, with its descendants, each orphan whose environment `is_owned`, unless it is shared."""

    def select_orphans(pids: set[int]) -> set[int]:
        selected_pids = set()
        for pid in pids - {keeper_pid}:
            with suppress(OSError, psutil.Error):
                process = psutil.Process(pid)
                if process.terminal() or not is_owned(
                    process.environ()
                ):  # `nonet shell` has the variables too
                    continue
                orphan = Orphan(process.cmdline(), process.name(), Path(process.cwd()), os.getsid(pid) == pid)
                if is_shared_daemon(orphan, clone.resolve()):
                    _logger.info("Leaving the shared daemon %s (pid %s) running", orphan.name, pid)
                else:
                    selected_pids.add(pid)
        return selected_pids

    # The keeper is an orphan itself, so its parent is the process that adopts them: init, or a subreaper.
    reaper_pids = {1}
    with suppress(psutil.Error):
        reaper_pids.add(psutil.Process(keeper_pid).ppid())
    if pids := await asyncio.to_thread(select_orphans, await list_children_of(reaper_pids)):
        await terminate_processes(pids)
