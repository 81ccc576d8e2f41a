"""Validates `PaneSpec`s, and adds either all of their panes to the session or none."""

import asyncio
import os
import secrets
import time
from pathlib import Path

from nonet.clones.create import plan_clone, resolve_start_commit
from nonet.clones.orphans import describe_orphaned_sessions
from nonet.config.presets import find_preset
from nonet.config.profiles import choose_profile, resolve_mode, validate_model
from nonet.config.session_directory import find_enclosing_repository
from nonet.merge.check import load_project_with_check
from nonet.model.message import sanitize_message_text
from nonet.model.names import derive_name, find_unused_name, validate_name
from nonet.model.session import PaneRecord
from nonet.protocol.panes import CreatePanes, PaneAdded, PaneCloned, WarningEvent
from nonet.sandbox.bubblewrap import find_bubblewrap
from nonet.server.core.caller import Caller
from nonet.server.core.config import ConfigHolder
from nonet.server.core.environment import EnvironmentBuilder, get_lineage
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.budgets import validate_budget
from nonet.server.services.lifecycle import LifecycleService
from nonet.server.services.pane_relations import link_records, resolve_relations
from nonet.server.services.pane_specs import PaneSpec, expand_request
from nonet.server.services.repositories import RepositoryResolver
from nonet.server.services.start_points import StartPointService
from nonet.server.terminals.terminal import check_program_installed
from nonet.util import paths
from nonet.util.errors import ExternalCommandError, InvalidArgumentError, LimitExceededError, NotFoundError
from nonet.util.text import escape_control_characters
from nonet.worker.client import WorkerClient


class CreationService:
    def __init__(
        self,
        store: SessionStore,
        config: ConfigHolder,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        environment: EnvironmentBuilder,
        repositories: RepositoryResolver,
        start_points: StartPointService,
        lifecycle: LifecycleService,
    ) -> None:
        self._store, self._config, self._tasks, self._worker = store, config, tasks, worker
        self._environment, self._repositories, self._lifecycle = environment, repositories, lifecycle
        self._start_points = start_points

    async def create_requested_panes(self, request: CreatePanes, caller: Caller) -> list[Pane]:
        store, preset = self._store, ""
        self._config.reload()
        repositories = [caller.cwd / path for path in request.repos]
        repositories = repositories or [await self._repositories.find_default_repository(caller)]
        if request.preset:
            root = await self._worker.run_job(find_enclosing_repository, repositories[0])
            preset = await self._worker.run_job(find_preset, request.preset, root or repositories[0])
        request, pull_request = await self._start_points.apply_start_point(request, repositories[0], caller)
        specs = expand_request(request, repositories, preset, store.session, store.check_pane_limit)
        for spec in specs:
            spec.pull_request_record = pull_request
        if not store.panes and (
            advice := await self._worker.run_job(describe_orphaned_sessions, repositories[0], store.name)
        ):
            caller.report_event(WarningEvent(advice))
        return await self.create_panes(specs, caller)

    async def create_panes(self, specs: list[PaneSpec], caller: Caller) -> list[Pane]:
        """Validate `specs`, add their panes, and return once the clones exist.

        If an app detaches, creation continues. If a command is interrupted, panes with no clone are removed.
        """
        creation = self._create_panes(specs, caller)
        return await (self._tasks.run_shielded(creation) if caller.is_attached else creation)

    async def _create_panes(self, specs: list[PaneSpec], caller: Caller) -> list[Pane]:
        panes, failures = await self._add_panes(specs, caller), []
        try:
            for pane in panes:
                await self._store.wait_for_stable_phase(pane)
                if pane.record.cloned:
                    caller.report_event(PaneCloned(pane.name))
                elif pane.is_open:
                    failures.append(f"{pane.name} wasn't made: {pane.status.detail}")
        finally:
            await self._tasks.run_shielded(self._remove_uncloned_panes(panes))
        for warning in dict.fromkeys(warning for pane in panes for warning in pane.warnings):
            caller.report_event(WarningEvent(warning))
        if failures:
            raise ExternalCommandError(failures[0], code="clone_failed")
        return panes

    async def _add_panes(self, specs: list[PaneSpec], caller: Caller) -> list[Pane]:
        store, panes = self._store, []
        async with store.name_lock:
            store.check_pane_limit(len(specs))
            records = await self._plan_records(specs, caller.env)
            self._environment.update_ssh_agent_link(caller.env)
            for spec, record in zip(specs, records, strict=True):
                paths.create_private_directory(record.clone.state_directory)
                await self._start_points.link_pane(record, spec.pull_request_record)
            store.session.source = store.session.source or records[0].clone.source
            for record in records:
                store.session.add_pane(record)
                panes.append(pane := self._lifecycle.open_pane(record))
                pane.write_log("created", record.prompt)
                self._lifecycle.start_pane(pane, caller.env)
                caller.report_event(PaneAdded(pane.id))
        store.save_soon()
        return panes

    async def _remove_uncloned_panes(self, panes: list[Pane]) -> None:
        await self._lifecycle.remove_panes(
            [
                pane
                for pane in panes
                if not pane.record.cloned and pane.is_open and not pane.phase.is_terminating
            ]
        )
        await self._store.save()

    async def _plan_records(self, specs: list[PaneSpec], env: dict[str, str]) -> list[PaneRecord]:
        ancestors, max_depth = get_lineage(env), self._config.settings.max_depth
        if len(ancestors) > max_depth:
            raise LimitExceededError(
                f"This pane may not start others: max_depth in config.toml lets panes nest {max_depth} deep.",
                hint="Do the work here, or ask the user.",
                code="max_depth_exceeded",
            )
        for spec in specs:
            self._validate_spec(spec, env)
        self._resolve_names(specs)
        relations = resolve_relations(
            specs, lambda address: [pane.record for pane in self._store.find_panes(address, env)]
        )
        try:
            records = await asyncio.gather(*map(self._plan_record, specs))
        except NotFoundError as error:
            start = specs[0].start or ""
            if error.code != "revision_not_found" or start.casefold() not in self._store.session.taken_names:
                raise
            hint = f"To build on that pane's work, use --base {start}."
            raise NotFoundError(error.message, hint=hint, code=error.code) from None
        link_records(records, relations)
        await self._pin_start_commits(
            [
                record
                for record in records
                if record.rival_group_id and not (record.origin or record.parent_ids)
            ]
        )
        for source in {
            record.clone.source for record in records if record.attempt.race or record.attempt.retries
        }:
            await self._worker.run_job(load_project_with_check, source)
        for record in records:
            self._store.session.validate_new_pane_name(record.name)  # a rename may have taken it meanwhile
            record.created, record.ancestors = time.time(), ancestors
        return records

    def _validate_spec(self, spec: PaneSpec, env: dict[str, str]) -> None:
        """Raise if `spec` is invalid. Resolve `spec.agent` to the name of an installed profile."""
        if any("\0" in text for text in (*spec.command, spec.subdirectory)):
            raise InvalidArgumentError(
                "A command or a directory can't hold a NUL character.", code="nul_character"
            )
        if spec.prompt.strip():
            sanitize_message_text(spec.prompt)
        if not spec.command:
            agent = spec.agent or self._config.settings.agent
            profile = choose_profile(self._config.profiles, agent, env)
            spec.agent = profile.name
            if spec.model:
                validate_model(profile, spec.model)
            spec.mode = spec.mode and resolve_mode(profile, spec.mode)
        elif spec.agent or spec.model or spec.mode:
            raise InvalidArgumentError(
                f"A pane runs an agent{'' if spec.agent else ' with settings'} or a command, not both.",
                hint="Leave one out.",
                code="conflicting_options",
            )
        else:
            check_program_installed(spec.command[0], env)
        if spec.budget_usd is not None:
            validate_budget(spec.budget_usd, self._config.profiles.get(spec.agent))
        if spec.sandbox and spec.here:
            raise InvalidArgumentError(
                "A sandbox keeps an agent out of your repository, and --here puts it there.",
                hint="Choose one.",
                code="conflicting_options",
            )
        if spec.sandbox:
            find_bubblewrap(env)
        if spec.lane:
            validate_name(spec.lane, "lane")
        if os.path.isabs(spec.subdirectory) or ".." in Path(spec.subdirectory).parts:
            raise InvalidArgumentError(
                f"{escape_control_characters(spec.subdirectory)} is outside the repository.",
                hint="Give a directory relative to its root.",
                code="invalid_subdirectory",
            )

    def _resolve_names(self, specs: list[PaneSpec]) -> None:
        """Derive a name for each spec that has none, and validate all pane and group names."""
        session = self._store.session
        taken_names = session.taken_names
        for spec in specs:
            stem = derive_name(spec.prompt) or derive_name(spec.agent or Path(spec.command[0]).name) or "pane"
            spec.name = session.validate_new_pane_name(spec.name or find_unused_name(stem, taken_names))
            taken_names.add(spec.name.casefold())
        pane_names = {record.name.casefold() for record in session.panes} | {
            spec.name.casefold() for spec in specs
        }
        for group in {spec.group for spec in specs if spec.group}:
            if validate_name(group, "pane").casefold() in pane_names:
                raise InvalidArgumentError(
                    f"{group} can't name a group, because it names a pane.",
                    hint="Choose another name.",
                    code="name_taken",
                )

    async def _plan_record(self, spec: PaneSpec) -> PaneRecord:
        pane_id = secrets.token_hex(4)
        clone = await self._worker.run_job(
            plan_clone,
            spec.repository,
            spec.name,
            pane_id,
            self._store.directory / "panes" / pane_id,
            start=spec.start,
            target=spec.target,
            here=spec.here,
        )
        needs_subdirectory = spec.subdirectory and not (spec.start or spec.origin or spec.base)
        if needs_subdirectory and not await self._worker.run_job(
            Path.is_dir, clone.source / spec.subdirectory
        ):
            raise NotFoundError(
                f"{clone.source.name} has no directory {escape_control_characters(spec.subdirectory)}.",
                hint="Give one relative to its root.",
                code="subdirectory_not_found",
            )
        return spec.build_record(pane_id, clone)

    async def _pin_start_commits(self, rivals: list[PaneRecord]) -> None:
        """Make each group of `rivals` start from one commit, even if the target moves during cloning."""
        commits: dict[str, str] = {}
        for record in rivals:
            if record.rival_group_id not in commits:
                commit = await self._worker.run_job(resolve_start_commit, record.clone, record.start)
                commits[record.rival_group_id] = commit
            record.start = commits[record.rival_group_id]
