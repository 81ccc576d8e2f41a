"""Applies the issue, pull request or branch of a request for new panes."""

from pathlib import Path

from msgspec.structs import replace

from nonet.config.presets import join_paragraphs
from nonet.forge.records import load_inherited_record, save_record
from nonet.model.names import derive_name, find_unused_name
from nonet.model.pull_request import PullRequestRecord, StartPoint
from nonet.model.session import PaneRecord
from nonet.protocol.panes import CreatePanes, WarningEvent
from nonet.server.core.caller import Caller
from nonet.server.core.pane import runs_interactive_shell
from nonet.server.core.session_store import SessionStore
from nonet.server.services.permissions import PermissionService
from nonet.server.services.repositories import RepositoryResolver
from nonet.util.errors import InvalidArgumentError
from nonet.worker.client import WorkerClient
lazy from nonet.merge.pull_requests.start import list_branches, list_forge_start_points, resolve_start_point

_OPTION_NAMES = {"issue": "--issue", "pull_request": "--pr", "branch": "--branch"}


def _check_compatible(request: CreatePanes, start: StartPoint) -> None:
    options: dict[str, object] = {"--tasks": request.tasks, "several --repo": request.repos[1:]}
    if start.kind != "issue":
        options |= {
            "--from": request.start,
            "--target": request.target,
            "--base": request.base,
            "--here": request.here,
            "--with-changes": request.with_changes,
        }
    if option := next((option for option, value in options.items() if value), None):
        raise InvalidArgumentError(
            f"{_OPTION_NAMES[start.kind]} can't be combined with {option}.",
            hint="Leave one out.",
            code="conflicting_options",
        )


class StartPointService:
    def __init__(
        self,
        store: SessionStore,
        worker: WorkerClient,
        repositories: RepositoryResolver,
        permissions: PermissionService,
    ) -> None:
        self._store, self._worker = store, worker
        self._repositories, self._permissions = repositories, permissions

    async def list_start_points(self, caller: Caller, *, from_forge: bool) -> list[StartPoint]:
        directory = await self._repositories.find_default_repository(caller)
        if from_forge:
            return await self._worker.run_job(list_forge_start_points, directory, caller.env)
        return await self._worker.run_job(list_branches, directory)

    async def apply_start_point(
        self, request: CreatePanes, directory: Path, caller: Caller
    ) -> tuple[CreatePanes, PullRequestRecord | None]:
        """Return `request` with the target, name and task of its start point, and the panes' record."""
        if (start := request.start_point) is None:
            return request, None
        _check_compatible(request, start)
        if request.trusts_code:
            await self._permissions.check_caller_is_user(caller, "approve a pull request's code")
        resolved = await self._worker.run_job(
            resolve_start_point, directory, start, caller.env, request.sandbox, request.trusts_code
        )
        if resolved.warning:
            caller.report_event(WarningEvent(resolved.warning))
        taken_names = self._store.session.taken_names
        name = request.name or find_unused_name(derive_name(resolved.title) or "task", taken_names)
        target = resolved.record.continued_branch or request.target
        prompt = join_paragraphs(resolved.task, request.prompt)
        return replace(request, name=name, target=target, prompt=prompt), resolved.record

    async def link_pane(self, record: PaneRecord, pull_request: PullRequestRecord | None) -> None:
        """Save the issue or the branch of the new `record`. By default a fork has those of its origin."""
        if pull_request and pull_request.issue and not record.origin and runs_interactive_shell(record):
            record.prompt, record.backlog = "", False  # The shell would run the issue's text.
        if pull_request is None and record.origin:
            pull_request = await self._worker.run_job(load_inherited_record, record.origin.clone)
        if pull_request:
            await self._worker.run_job(save_record, record.clone, pull_request)
