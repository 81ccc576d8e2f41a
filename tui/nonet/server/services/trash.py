"""Lists, measures and frees the trash, and removes the panes whose work has landed."""

lazy from collections.abc import Sequence

from nonet.clones.garbage_collection import delete_trashed_clone, list_trashed_ids, measure_trash
from nonet.merge.completion import has_landed_completely
from nonet.model.session import RemovedPane
from nonet.protocol.panes import WarningEvent
from nonet.protocol.trash import DeletionResult, DeletionStarted, FreeTrash, PaneRemoved, TrashEntry
from nonet.server.core.caller import EventReporter
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.services.clones import CloneService
from nonet.server.services.lifecycle import LifecycleService
from nonet.util.errors import NonetError, format_error
from nonet.worker.client import WorkerClient

_MAX_TASK_LENGTH = 200


class TrashService:
    def __init__(
        self, store: SessionStore, worker: WorkerClient, clones: CloneService, lifecycle: LifecycleService
    ) -> None:
        self._store, self._worker, self._clones, self._lifecycle = store, worker, clones, lifecycle

    def list_entries(self) -> list[TrashEntry]:
        return [
            TrashEntry(
                entry.record.name,
                entry.time,
                " ".join((entry.record.prompt or entry.task)[:_MAX_TASK_LENGTH].split()),
            )
            for entry in self._store.session.trash
        ]

    async def measure_size(self) -> int:
        entries = [(entry.record.clone, entry.time) for entry in self._store.session.trash]
        return await self._worker.run_job(measure_trash, entries) if entries else 0

    async def free_clones(self, request: FreeTrash, report_event: EventReporter) -> list[DeletionResult]:
        session, results = self._store.session, []
        names = {self._store.find_removed_pane(name).record.name.casefold() for name in request.names}
        entries = [entry for entry in session.trash if not names or entry.record.name.casefold() in names]
        trashed_ids = await self._worker.run_job(list_trashed_ids, [entry.record.clone for entry in entries])
        entries = [entry for entry in entries if entry.record.clone.id in trashed_ids]
        for index, entry in enumerate(entries, start=1):
            report_event(DeletionStarted(entry.record.name, index, len(entries)))
            if result := await self._delete_clone(entry, request):
                results.append(result)
                report_event(result)
        for source in () if request.dry_run else {record.clone.source for record in session.records}:
            await self._clones.deduplicate_history(source, force=True)
        return results

    async def _delete_clone(self, entry: RemovedPane, request: FreeTrash) -> DeletionResult | None:
        """Delete the clone of `entry`, if `request` allows it. Return None if it has left the trash."""
        name = entry.record.name
        try:
            outcome = await self._worker.run_job(
                delete_trashed_clone, entry.record.clone, entry.time, request.dry_run, request.min_age_days
            )
        except NonetError as error:
            return DeletionResult(name, 0, format_error(error).removesuffix("."), entry.time, failed=True)
        return None if outcome is None else DeletionResult(name, *outcome, entry.time)

    async def remove_landed_panes(self, panes: Sequence[Pane], report_event: EventReporter) -> list[Pane]:
        removed_panes = []
        for pane in panes:
            if pane.clone.here or not pane.record.cloned:
                continue
            try:
                if not await self._worker.run_job(has_landed_completely, pane.clone):
                    continue
            except NonetError as error:
                report_event(WarningEvent(f"Kept {pane.name}: {error}"))
                continue
            if pane.is_busy:
                report_event(
                    WarningEvent(f"Kept {pane.name}: its work has landed, but it has begun on more.")
                )
                continue
            for warning in await self._lifecycle.remove_panes([pane]):
                report_event(WarningEvent(warning))
            removed_panes.append(pane)
            report_event(PaneRemoved(pane.name))
        return removed_panes
