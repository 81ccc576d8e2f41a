"""Proposes a project's `.nonet.toml`, and records the user's trust in its commands and its directory."""

import asyncio
from pathlib import Path

from nonet.agents.directory_trust import save_directory_trust
from nonet.clones.project_detection import propose_project, write_project
from nonet.clones.untrusted_code import list_unapproved_code
from nonet.config.layouts import list_project_layout_commands
from nonet.config.project import PROJECT_FILE_NAME, is_trusted, load_project, trust_commands
from nonet.config.session_directory import find_enclosing_repository
from nonet.git.repository import find_source
from nonet.protocol.project import ProjectCommand, ProjectCommands, ProjectProposal
from nonet.server.core.caller import Caller
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.agents import AgentService
from nonet.server.services.lifecycle import LifecycleService
from nonet.server.services.permissions import PermissionService
from nonet.server.services.repositories import RepositoryResolver
from nonet.util.errors import NotFoundError
from nonet.worker.client import WorkerClient


class ProjectService:
    def __init__(
        self,
        events: SessionEvents,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        repositories: RepositoryResolver,
        agents: AgentService,
        permissions: PermissionService,
        lifecycle: LifecycleService,
    ) -> None:
        self._events, self._tasks, self._worker, self._repositories = events, tasks, worker, repositories
        self._agents, self._permissions, self._lifecycle = agents, permissions, lifecycle

    async def read_commands(self, pane: Pane | None, caller: Caller, *, with_code: bool) -> ProjectCommands:
        """Return the commands of the source of `pane`, or with None of the caller's repository."""
        source = pane.clone.source if pane else await self._find_source(caller)
        project = await self._worker.run_job(load_project, source)
        layout_commands = await self._worker.run_job(list_project_layout_commands, source)
        commands = [
            ProjectCommand(purpose, text, await self._worker.run_job(is_trusted, source, text))
            for purpose, text in [
                *project.approvable_commands.items(),
                *(("layout", text) for text in layout_commands),
            ]
        ]
        if pane and with_code and pane.record.cloned:
            descriptions = await self._worker.run_job(list_unapproved_code, pane.clone)
            commands += (ProjectCommand("a stranger's pull request", text, False) for text in descriptions)
        return ProjectCommands(source, commands)

    async def trust_commands(self, source: Path, commands: list[str], caller: Caller) -> None:
        await self._permissions.check_caller_is_user(caller, "approve commands")
        await self._worker.run_job(trust_commands, source, *commands)
        self._events.commands_trusted()

    async def propose_project(self, pane: Pane | None, caller: Caller) -> ProjectProposal:
        source = pane.clone.source if pane else await self._find_source(caller)
        return ProjectProposal(
            source / PROJECT_FILE_NAME, await self._worker.run_job(propose_project, source)
        )

    async def write_project(self, proposal: ProjectProposal) -> None:
        await self._worker.run_job(write_project, proposal.file.parent, proposal.text)

    async def set_directory_trust(self, pane: Pane | None, trusted: bool, caller: Caller) -> Path:
        """Save whether agents trust the source of `pane`, or with None the caller's. Return that source."""
        await self._permissions.check_caller_is_user(caller, "decide whether agents trust a repository")
        directory = pane.clone.source if pane else await self._repositories.find_default_repository(caller)
        source = directory if pane else await self._worker.run_job(find_enclosing_repository, directory)
        if source is None:
            raise NotFoundError(
                f"{directory} is in no git repository.",
                hint="Go to the one that agents should trust.",
                code="not_a_repository",
            )
        await self._tasks.run_shielded(self._apply_directory_trust(source, trusted))
        return source

    async def _apply_directory_trust(self, source: Path, trusted: bool) -> None:
        await self._worker.run_job(save_directory_trust, source, trusted)
        prompting_panes = self._agents.apply_directory_trust(source, trusted)
        await asyncio.gather(
            *(
                self._lifecycle.restart_pane(pane, None, fresh=not has_had_turn)
                for pane, has_had_turn in prompting_panes.items()
            )
        )

    async def _find_source(self, caller: Caller) -> Path:
        return await self._worker.run_job(
            find_source, await self._repositories.find_default_repository(caller)
        )
