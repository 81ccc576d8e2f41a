"""Reads the merge logs of the session's repositories, and undoes merges."""

from pathlib import Path

from nonet.merge.command_runner import read_log_tail
from nonet.merge.log import find_attempt, read_merge_log
from nonet.merge.undo import find_merge, list_landed_batch, undo_merge
from nonet.model.merge import MergeAttempt
from nonet.server.core.caller import Caller
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.permissions import PermissionService
from nonet.server.services.repositories import RepositoryResolver
from nonet.worker.client import WorkerClient

_MAX_OUTPUT_LINES = 2000
_MAX_SEARCHED_ATTEMPTS = 200


class MergeHistoryService:
    def __init__(
        self,
        store: SessionStore,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        repositories: RepositoryResolver,
        permissions: PermissionService,
    ) -> None:
        self._store, self._tasks, self._worker = store, tasks, worker
        self._repositories, self._permissions = repositories, permissions

    async def list_attempts(self, caller: Caller, limit: int = _MAX_SEARCHED_ATTEMPTS) -> list[MergeAttempt]:
        """Return, oldest first, the attempts in the caller's repository and of the session's other panes."""
        default_source, records = await self._find_default_source(caller), self._store.session.records
        pane_ids, attempts = {record.id for record in records}, []
        for source in {default_source, *(record.clone.source for record in records)}:
            logged = await self._worker.run_job(read_merge_log, source, limit)
            attempts += [
                attempt for attempt in logged if source == default_source or attempt.clone in pane_ids
            ]
        return sorted(attempts, key=lambda attempt: attempt.time)[-limit:]

    async def find_last_merge(self, caller: Caller) -> list[MergeAttempt]:
        """Return the last merge, with the rest of its batch."""
        attempt = find_merge(reversed(await self.list_attempts(caller)))
        return await self._worker.run_job(list_landed_batch, attempt)

    async def read_output(self, number: int, caller: Caller) -> str:
        attempt = await self._worker.run_job(find_attempt, await self._find_source(number, caller), number)
        return await self._worker.run_job(read_log_tail, attempt.log, _MAX_OUTPUT_LINES)

    async def undo_merge(self, number: int, caller: Caller) -> list[MergeAttempt]:
        await self._permissions.check_caller_is_user(caller, "undo a merge")
        source = await self._find_source(number, caller)
        attempts = await self._tasks.run_cancellable(
            self._worker.run_job_to_completion(undo_merge, source, caller.env, number)
        )
        for attempt in attempts:
            if pane := self._store.panes.get(attempt.clone):
                pane.write_log("undone", attempt.detail)
        return attempts

    async def _find_source(self, number: int, caller: Caller) -> Path:
        """Return the source of attempt `number`, or with 0 of the last merge."""
        if not number:
            return (await self.find_last_merge(caller))[0].source
        for attempt in reversed(await self.list_attempts(caller)):
            if attempt.number == number:
                return attempt.source
        return await self._find_default_source(caller)

    async def _find_default_source(self, caller: Caller) -> Path:
        return await self._worker.run_job(
            Path.resolve, await self._repositories.find_default_repository(caller)
        )
