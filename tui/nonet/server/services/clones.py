"""Creates, repairs, resets and trashes the clone of each pane."""

import logging
from contextlib import asynccontextmanager
from pathlib import Path
lazy from collections.abc import AsyncIterator

from nonet.clones.child import create_child_clone
from nonet.clones.combine import move_patches_into_clone
from nonet.clones.create import create_clone, mark_clone_sandboxed
from nonet.clones.fork import fork_clone
from nonet.clones.ports import assign_ports, release_ports
from nonet.clones.repair import repair_clone
from nonet.clones.reset import reuse_clone
from nonet.clones.trash import move_to_trash, restore_from_trash
from nonet.clones.untrusted_code import restrict_untrusted_clone
from nonet.git.relink import deduplicate_history
from nonet.git.scratch_repository import delete_live_objects
from nonet.model.clone import Checkpoint, Clone
from nonet.model.merge import MergeInput
from nonet.protocol.terminals import Notice
from nonet.server.core.config import ConfigHolder
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.changes import ChangeService
from nonet.server.services.checkpoints import CheckpointService
from nonet.util.errors import NonetError
from nonet.worker.client import WorkerClient

_logger = logging.getLogger(__name__)


class CloneService:
    def __init__(
        self,
        config: ConfigHolder,
        events: SessionEvents,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        changes: ChangeService,
        checkpoints: CheckpointService,
    ) -> None:
        self._config, self._events, self._tasks, self._worker = config, events, tasks, worker
        self._changes, self._checkpoints = changes, checkpoints

    async def has_clone_directory(self, pane: Pane) -> bool:
        """Return whether the clone is complete on disk, which a crash or a cancel can leave unrecorded."""
        return not pane.clone.here and await self._worker.run_job(Path.exists, pane.clone.path)

    async def create_clone(self, pane: Pane, parent: Pane | None) -> None:
        """Create the clone of `pane`, from any `parent`'s work. Set `record.cloned`, and watch it."""
        record = pane.record
        if record.sandbox:
            await self._worker.run_job(mark_clone_sandboxed, pane.clone)
        if not await self.has_clone_directory(pane):
            pane.warnings = await self._run_clone_job(pane, parent)
        if record.origin and record.origin.patch_directory:
            await self._worker.run_job(move_patches_into_clone, record.origin.patch_directory, pane.clone)
        record.cloned = True
        self._changes.restart_watcher(pane, after_launch=True)
        self.schedule_deduplication(pane.clone.source)

    async def _run_clone_job(self, pane: Pane, parent: Pane | None) -> list[str]:
        record, allow_push = pane.record, self._config.settings.allow_push
        if origin := record.origin:
            return await self._worker.run_job(
                fork_clone, origin.clone, origin.checkpoint, pane.clone, allow_push=allow_push
            )
        if parent:
            base = MergeInput(parent.clone, parent.name)
            return await self._worker.run_job(create_child_clone, pane.clone, base, allow_push=allow_push)
        return await self._worker.run_job(
            create_clone,
            pane.clone,
            start=record.start,
            with_changes=record.with_changes,
            allow_push=allow_push,
        )

    def schedule_deduplication(self, source: Path) -> None:
        """Relink the repositories of `source` in the background, if its object cache has changed."""
        self._tasks.start_task(self.deduplicate_history(source))

    async def deduplicate_history(self, source: Path, *, force: bool = False) -> None:
        try:
            await self._worker.run_job(deduplicate_history, source, force=force)
        except NonetError as error:  # such as a full disk; the next clone or `gc` tries again
            _logger.warning("Can't relink the clones of %s: %s", source, error)

    async def assign_ports(self, pane: Pane) -> None:
        pane.record.port = await self._worker.run_job(assign_ports, pane.id)
        self._changes.publish_port(pane)

    async def repair_clone(self, pane: Pane) -> None:
        if description := await self._worker.run_job(repair_clone, pane.clone, starting=True):
            pane.write_log("mended", description)
            self._changes.restart_watcher(pane)
            self._events.notification(Notice(f"{pane.name}: {description}"))

    async def restrict_untrusted_code(self, pane: Pane) -> None:
        """Set `pane.is_restricted`. Raise if it has a stranger's unapproved code and no sandbox."""
        pane.is_restricted = await self._worker.run_job(
            restrict_untrusted_clone, pane.clone, pane.record.sandbox
        )

    async def prepare_restart(self, pane: Pane) -> None:
        if not pane.record.cloned:
            return
        try:
            await self.repair_clone(pane)
        except NonetError as error:  # the start repeats the repair, and shows its error
            _logger.info("Cannot repair the clone of pane %s: %s", pane.id, error)
        await self._checkpoints.create_checkpoint(pane, "restart")

    async def wait_for_checkpoints(self, pane: Pane) -> None:
        await self._checkpoints.wait_for_checkpoints(pane)

    async def reset_clone(self, pane: Pane, name: str) -> Checkpoint:
        """Reset the clone to its target for the task `name`. Return the checkpoint of the previous work."""
        checkpoint = await self._worker.run_job(reuse_clone, pane.clone, name)
        self._changes.restart_watcher(pane)
        return checkpoint

    async def move_to_trash(self, pane: Pane) -> None:
        await self._changes.stop_watcher(pane)
        try:
            await self._checkpoints.create_checkpoint(pane, "remove")
            await self._worker.run_job(move_to_trash, pane.clone)
        except BaseException:
            self._changes.restart_watcher(pane)
            raise
        await self._worker.run_job(delete_live_objects, pane.clone)
        await self._worker.run_job(release_ports, pane.id)

    async def restore_from_trash(self, clone: Clone) -> None:
        await self._worker.run_job(restore_from_trash, clone)

    @asynccontextmanager
    async def suspend_tracking(self, pane: Pane) -> AsyncIterator[None]:
        """Neither watch the clone of `pane` nor create a checkpoint of it until the block ends."""
        async with self._checkpoints.defer_checkpoints(pane):
            try:
                await self._changes.stop_watcher(pane)
                yield
            finally:
                if pane.record.cloned:
                    self._changes.restart_watcher(pane)
