"""Denies agents the requests that stand for the user's approval, by inspecting the client's process."""

import asyncio
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
lazy from collections.abc import Collection, Mapping

lazy import psutil

from nonet.agents.detection.foreground import identify_foreground_agent
from nonet.config.profiles import Profile
from nonet.config.session_directory import SESSION_FILE_NAME, list_session_directories
from nonet.model.session import PaneRecord, Session
from nonet.server.core.caller import Caller
from nonet.server.core.config import ConfigHolder
from nonet.server.core.environment import get_lineage
from nonet.server.core.pane import runs_interactive_shell
from nonet.server.core.session_store import SessionStore
from nonet.server.services.agents import AgentService
from nonet.util import storage
from nonet.util.errors import NonetError, NotAllowedError

_logger = logging.getLogger(__name__)

_KEEPER_MODULE = "nonet.keeper"


class _ProcessAncestry(NamedTuple):
    pids: set[int]
    """The client's pid, its session leader's, and those of their ancestors below any keeper."""
    lineage: set[str]
    """The ids of the panes, in any session, whose program started the client, and of their ancestors."""
    agent: Profile | None
    """A known agent among the client's ancestors, if the client runs in a pane."""


class PermissionService:
    def __init__(self, store: SessionStore, config: ConfigHolder, agents: AgentService) -> None:
        self._store, self._config, self._agents = store, config, agents

    async def check_caller_is_user(self, caller: Caller, action: str) -> None:
        """Deny `action`, such as "merge", if `caller` is an agent and `allow_agent_merge` is not set."""
        if description := await self._describe_calling_agent(caller):
            self._config.reload()
            if not self._config.settings.allow_agent_merge:
                raise NotAllowedError(
                    f"Only the user may {action}, and this request comes from {description}.",
                    hint="Ask the user to do it, from the app or a shell. "
                    "They can allow it with allow_agent_merge in config.toml.",
                    code="agent_not_allowed",
                )

    async def check_caller_may_answer(self, caller: Caller) -> None:
        """Deny an agent the answer to any request, its own too. No setting allows that."""
        if description := await self._describe_calling_agent(caller):
            raise NotAllowedError(
                f"Only the user may answer a request, and this answer comes from {description}.",
                hint="Ask the user to answer it, in the inbox or in the pane.",
                code="agent_not_allowed",
            )

    async def _describe_calling_agent(self, caller: Caller) -> str:
        """Describe the agent that sent the request, or return "" if the user sent it.

        Any program of a pane except an interactive shell counts, since an unknown agent is indistinguishable
        from a script. So does a shell pane that such a program created.
        """
        open_panes = self._store.panes
        # Not in the worker: the client's ancestors may exit while that starts.
        ancestry = await asyncio.to_thread(_inspect_ancestry, caller.pid, caller.env, self._config.profiles)
        panes = [
            pane
            for pane in open_panes.values()
            if pane.id in ancestry.lineage or pane.terminal.pid in ancestry.pids
        ]
        records = [pane.record for pane in panes]
        if foreign_ids := ancestry.lineage - open_panes.keys():
            records += await asyncio.to_thread(_load_foreign_records, foreign_ids, self._store.directory)
        for record in records:
            if not runs_interactive_shell(record):
                return f"the pane {record.name}"
        if ancestry.agent:
            return f"{ancestry.agent.name}, in a pane"
        for pane in panes:
            if pane.terminal.pid in ancestry.pids:
                self._agents.get_supervisor(pane).update_state()  # the user may have just quit an agent
                if not pane.status.plain:  # an agent without a profile, which reports its state
                    return f"an agent in the pane {pane.name}"
        return ""


def _inspect_ancestry(pid: int, env: Mapping[str, str], profiles: Mapping[str, Profile]) -> _ProcessAncestry:
    """Inspect the client process `pid`. Its `env` is not sufficient: an agent's shell tool may clear it."""
    pids: set[int] = set()
    lineage, command_lines, is_below_keeper = set(get_lineage(env)), [], False
    start_pids = [pid]
    with suppress(OSError):  # a background job whose parent has exited is still in the pane's session
        start_pids.append(os.getsid(pid))
    for start_pid in start_pids if pid else ():
        with suppress(psutil.Error):
            process: psutil.Process | None = psutil.Process(start_pid)
            while process and process.pid not in pids:
                with suppress(psutil.AccessDenied):
                    if _KEEPER_MODULE in (command_line := process.cmdline()):
                        is_below_keeper = True
                        break
                    command_lines.append(command_line)
                    lineage.update(get_lineage(process.environ()))
                pids.add(process.pid)
                process = process.parent()
    agent = identify_foreground_agent(command_lines, profiles) if is_below_keeper or lineage else None
    return _ProcessAncestry(pids, lineage, agent)


def _load_foreign_records(pane_ids: Collection[str], session_directory: Path) -> list[PaneRecord]:
    """Return the saved records of those `pane_ids` that are in a session other than `session_directory`."""
    records: list[PaneRecord] = []
    for directory in list_session_directories():
        try:
            if directory != session_directory and (
                session := storage.load_json(directory / SESSION_FILE_NAME, Session)
            ):
                records += [record for record in session.panes if record.id in pane_ids]
        except NonetError as error:  # an unreadable session can't be opened, so it runs no pane
            _logger.info("Skipping the session %s: %s", directory.name, error)
    return records
