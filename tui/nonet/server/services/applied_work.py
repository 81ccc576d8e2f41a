"""Applies a pane's work to its source's working tree, and tracks which pane's work is there."""

from pathlib import Path

from nonet.git.merge_preview import find_snapshot
from nonet.merge.applied_work import get_record_path
from nonet.merge.apply import apply_snapshot, find_applied_clone_id, unapply_work
from nonet.merge.pipeline import check_has_own_clone, pin_snapshot
from nonet.model.applied_work import ApplyResult, UnapplyResult
from nonet.model.clone import Snapshot
from nonet.server.core.caller import Caller
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.permissions import PermissionService
from nonet.server.services.repositories import RepositoryResolver
from nonet.worker.client import WorkerClient

_ACTION = "change the repository's working tree"


class AppliedWorkService:
    def __init__(
        self,
        store: SessionStore,
        events: SessionEvents,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        repositories: RepositoryResolver,
        permissions: PermissionService,
    ) -> None:
        self._store, self._tasks, self._worker = store, tasks, worker
        self._repositories, self._permissions = repositories, permissions
        events.pane_opened.connect(self._schedule_refresh)
        events.pane_merged.connect(self._schedule_refresh)

    async def apply_work(
        self, pane: Pane, snapshot: Snapshot | None, snapshot_id: str, caller: Caller
    ) -> ApplyResult:
        await self._permissions.check_caller_is_user(caller, _ACTION)
        pane.check_cloned()
        check_has_own_clone(pane.clone, "apply")
        if snapshot_id:
            snapshot = await self._worker.run_job(find_snapshot, pane.clone, snapshot_id)
        snapshot = await self._worker.run_job(pin_snapshot, pane.clone, snapshot)
        return await self._tasks.run_cancellable(self._apply_snapshot(pane, snapshot))

    async def _apply_snapshot(self, pane: Pane, snapshot: Snapshot) -> ApplyResult:
        try:
            result = await self._worker.run_job_to_completion(apply_snapshot, pane.clone, pane.name, snapshot)
        finally:
            await self._refresh_panes(pane.clone.source)
        pane.write_log("applied", result.describe())
        return result

    async def unapply_work(self, pane: Pane | None, caller: Caller, *, keep_edited: bool) -> UnapplyResult:
        await self._permissions.check_caller_is_user(caller, _ACTION)
        directory = pane.clone.source if pane else await self._repositories.find_default_repository(caller)
        return await self._tasks.run_shielded(self._unapply_work(directory.resolve(), keep_edited))

    async def _unapply_work(self, source: Path, keep_edited: bool) -> UnapplyResult:
        try:
            return await self._worker.run_job(unapply_work, source, keep_edited=keep_edited)
        finally:
            await self._refresh_panes(source)

    def _schedule_refresh(self, pane: Pane) -> None:
        if pane.is_applied or get_record_path(pane.clone.source).exists():
            self._tasks.start_task(self._refresh_panes(pane.clone.source))

    async def _refresh_panes(self, source: Path) -> None:
        """Set `is_applied` of the panes of `source`. This also rolls back an interrupted write."""
        clone_id = await self._worker.run_job(find_applied_clone_id, source)
        for pane in self._store.panes.values():
            if pane.clone.source == source:
                pane.is_applied = pane.clone.id == clone_id
        self._store.notify_changed()
