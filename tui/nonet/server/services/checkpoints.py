"""Creates a checkpoint after each turn, lists checkpoints, and rewinds to one."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path
lazy from collections.abc import AsyncIterator

from nonet.clones.checkpoints import create_checkpoint, list_checkpoints, read_checkpoint_patch
from nonet.clones.reset import rewind_clone
from nonet.git.checkpoint_store import add_checkpoint_alternate
from nonet.model.clone import Checkpoint
from nonet.model.session import PaneRecord
from nonet.protocol.checkpoints import CheckpointPatch
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.core.turn import Turn
from nonet.server.services.changes import ChangeService
from nonet.util.errors import NonetError
from nonet.worker.client import WorkerClient


class CheckpointService:
    def __init__(
        self,
        store: SessionStore,
        events: SessionEvents,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        changes: ChangeService,
    ) -> None:
        self._store, self._events, self._tasks = store, events, tasks
        self._worker, self._changes = worker, changes
        self._last_tasks: dict[Pane, asyncio.Task[None]] = {}
        """Each pane's checkpoints are a chain of tasks, in which each waits for the previous one."""
        events.turn_ended.connect(self._handle_turn_end)
        events.pane_closed.connect(lambda pane: self._last_tasks.pop(pane, None))

    def _handle_turn_end(self, pane: Pane, turn: Turn) -> None:
        checkpoint = self._create_after(self._last_tasks.get(pane), pane, "turn", turn.message)
        self._last_tasks[pane] = pane.start_task(checkpoint)

    async def create_checkpoint(self, pane: Pane, reason: str) -> None:
        """Create a checkpoint that no operation depends on. A failure is shown to the user, not raised."""
        await self._create_after(self._last_tasks.get(pane), pane, reason, "")

    async def _create_after(
        self, previous_task: asyncio.Task[None] | None, pane: Pane, reason: str, note: str
    ) -> None:
        if previous_task:
            await asyncio.wait([previous_task])
        try:
            # Only a restart may rebuild a missing clone, since the agent's working directory is gone too.
            if await self._worker.run_job(Path.exists, pane.clone.path):
                await self._worker.run_job(create_checkpoint, pane.clone, reason, note)
        except NonetError as error:
            pane.write_log("unsaved", str(error))
            self._events.notify_failure(f"No checkpoint of {pane.name}: {error}")

    async def wait_for_checkpoints(self, pane: Pane) -> None:
        """Wait until each turn of `pane` that has ended has its checkpoint."""
        pane.check_cloned()
        if task := self._last_tasks.get(pane):
            await asyncio.wait([task])

    @asynccontextmanager
    async def defer_checkpoints(self, pane: Pane) -> AsyncIterator[None]:
        """Wait for the pending checkpoints of `pane`, and delay new ones until the block ends."""
        block_ended, previous_task = asyncio.Event(), self._last_tasks.get(pane)

        async def wait_for_block_end() -> None:
            await block_ended.wait()

        self._last_tasks[pane] = pane.start_task(wait_for_block_end())
        try:
            if previous_task:
                await asyncio.wait([previous_task])
            yield
        finally:
            block_ended.set()

    async def find_checkpointed_record(self, address: str) -> PaneRecord:
        """Return the record of the open or removed pane at `address`, once its last turn is saved."""
        record = self._store.find_record(address)
        if pane := self._store.panes.get(record.id):
            await self.wait_for_checkpoints(pane)
        return record

    async def list_checkpoints(self, address: str, *, for_diff: bool) -> list[Checkpoint]:
        """Return the checkpoints of a pane. With `for_diff`, make their trees readable to diff requests."""
        clone = (await self.find_checkpointed_record(address)).clone
        if for_diff:
            await self._worker.run_job(add_checkpoint_alternate, clone)
        return await self._worker.run_job(list_checkpoints, clone)

    async def read_patch(self, address: str, checkpoint_id: str, max_bytes: int) -> CheckpointPatch:
        clone = (await self.find_checkpointed_record(address)).clone
        patch, is_truncated = await self._worker.run_job(
            read_checkpoint_patch, clone, checkpoint_id, max_bytes
        )
        return CheckpointPatch(patch, is_truncated)

    async def rewind_pane(self, pane: Pane, checkpoint_id: str) -> Checkpoint:
        """Reset the files of `pane` to `checkpoint_id`, and return the checkpoint that undoes this."""
        return await self._tasks.run_cancellable(self._rewind_pane(pane, checkpoint_id))

    async def _rewind_pane(self, pane: Pane, checkpoint_id: str) -> Checkpoint:
        async with pane.acquire_lock():
            await self.wait_for_checkpoints(pane)
            pane.check_not_in_turn()
            previous = await self._worker.run_job_to_completion(rewind_clone, pane.clone, checkpoint_id)
            pane.write_log("rewound", f"to checkpoint {checkpoint_id}")
            self._changes.restart_watcher(pane)
        return previous
