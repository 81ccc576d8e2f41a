"""Adopts panes whose source has moved, and clones that no session lists."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

from msgspec import structs

from nonet.clones.orphans import describe_orphaned_sessions, find_orphaned_sessions, recover_panes
from nonet.config.session_directory import find_enclosing_repository
from nonet.git.repository import check_source_exists, find_source
from nonet.merge.relocation import relocate_clone, relocate_source
from nonet.model.names import find_unused_name
from nonet.model.session import PaneRecord, RemovedPane
from nonet.protocol.adoption import Adoptable
from nonet.protocol.panes import WarningEvent
from nonet.server.core.caller import Caller
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.clones import CloneService
from nonet.server.services.lifecycle import LifecycleService
from nonet.server.terminals.broadcaster import FrameBroadcaster
from nonet.worker.client import WorkerClient


class AdoptionService:
    def __init__(
        self,
        store: SessionStore,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        broadcaster: FrameBroadcaster,
        clones: CloneService,
        lifecycle: LifecycleService,
    ) -> None:
        self._store, self._tasks, self._worker, self._broadcaster = store, tasks, worker, broadcaster
        self._clones, self._lifecycle = clones, lifecycle

    async def find_adoptable(self, path: Path) -> Adoptable:
        repository = await self._worker.run_job(find_source, path)
        await self._worker.run_job(check_source_exists, repository)
        orphans = await self._worker.run_job(find_orphaned_sessions, repository, self._store.name)
        return Adoptable(repository, [(orphan.session, orphan.source) for orphan in orphans])

    async def describe_adoptable(self, cwd: Path) -> str:
        def describe_sessions() -> str:
            repository = find_enclosing_repository(cwd)
            return describe_orphaned_sessions(repository, self._store.name) if repository else ""

        # `ls` would wait for the worker to start, and this runs git only if some source is missing.
        return await asyncio.to_thread(describe_sessions)

    async def adopt_panes(self, old_source: Path, source: Path, caller: Caller) -> list[str]:
        """Recover the panes of `old_source`, make `source` their source, and return their labels."""
        return await self._tasks.run_shielded(self._adopt_panes(old_source, source, caller))

    async def _adopt_panes(self, old_source: Path, source: Path, caller: Caller) -> list[str]:
        store = self._store
        async with store.transaction(), store.name_lock:
            records = await self._recover_panes(old_source, caller)
            await store.save()
            if old_source != source:
                records = await self._replace_source(old_source, source)
            store.session.source = store.session.source or source
        if self._broadcaster.viewers:
            self._lifecycle.resume_stopped_panes(caller.env)
        return [record.name + ("" if record.id in store.panes else " (in the trash)") for record in records]

    async def _recover_panes(self, source: Path, caller: Caller) -> list[PaneRecord]:
        session = self._store.session
        listed_ids = {record.id for record in session.records}
        saved_panes = await self._worker.run_job(recover_panes, self._store.directory, source, listed_ids)
        self._store.check_pane_limit(sum(saved.removed_at is None for saved in saved_panes))
        for saved in saved_panes:
            record = saved.record
            if saved.removed_at is not None:
                session.trash.append(RemovedPane(record, saved.removed_at))
                continue
            if not record.lane:  # it was rebuilt from the clone alone
                warning = f"{record.name}'s agent is unknown, so it has a shell. Start the agent there."
                caller.report_event(WarningEvent(warning))
            record.name = find_unused_name(record.name, session.taken_names)
            session.add_pane(record)
            self._lifecycle.open_pane(record).write_log("adopted")
        session.trash.sort(key=lambda removed: removed.time)
        return [saved.record for saved in saved_panes]

    async def _replace_source(self, old_source: Path, source: Path) -> list[PaneRecord]:
        session = self._store.session
        records = [record for record in session.records if record.clone.source == old_source]
        panes = [pane for record in records if (pane := self._store.panes.get(record.id))]
        async with AsyncExitStack() as stack:
            for pane in panes:
                await stack.enter_async_context(pane.acquire_lock())
                await stack.enter_async_context(self._clones.suspend_tracking(pane))
            clones = [record.clone for record in records]
            await self._worker.run_job(relocate_source, old_source, source, clones)
            for record in records:
                record.clone = relocate_clone(record.clone, source)
                if record.origin and record.origin.clone.source == old_source:
                    record.origin.clone = relocate_clone(record.origin.clone, source)
        # `SessionWriter` compares trash entries by identity, so it writes these copies.
        session.trash = [structs.replace(removed) for removed in session.trash]
        if session.source == old_source:
            session.source = source
        for pane in panes:
            pane.write_log("adopted", str(source))
        self._clones.schedule_deduplication(source)
        return records
