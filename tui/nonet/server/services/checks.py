"""Checks panes together, and with `auto_check`, checks finished work in the background."""

import asyncio
import logging
from collections import defaultdict
from pathlib import Path
lazy from collections.abc import Callable, Iterable, Sequence

from nonet.merge.check import check_in_background, is_auto_check_enabled
from nonet.merge.combined_check import check_together
from nonet.model.agent import AgentStatus
from nonet.model.merge import CombinedCheckResult
from nonet.protocol.merges import CombinedCheckFinished
from nonet.protocol.terminals import Notice
from nonet.server.core.caller import Caller
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.changes import ChangeService
from nonet.server.services.merge_requests import sort_parents_first
from nonet.server.services.merges import MergeService
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.util.errors import InvalidArgumentError, NonetError, OperationCancelledError
from nonet.worker.client import WorkerClient

_logger = logging.getLogger(__name__)

_START_DELAY_SECONDS = 0.5
"""Events come in bursts, and after a merge has interrupted a check, another may follow."""


class CheckService:
    def __init__(
        self,
        store: SessionStore,
        events: SessionEvents,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        keeper: KeeperClient,
        changes: ChangeService,
        merges: MergeService,
    ) -> None:
        self._store, self._events, self._tasks, self._worker = store, events, tasks, worker
        self._keeper, self._changes, self._merges = keeper, changes, merges
        self._stale_panes: defaultdict[Path, set[Pane]] = defaultdict(set)
        """By source, the panes whose work may have changed since the background checks last saw it."""
        self._source_tasks: dict[Path, asyncio.Task[None]] = {}
        self._running_checks: dict[Pane, asyncio.Task[object]] = {}
        events.turn_ended.connect(lambda pane, turn: self._schedule_checks([pane]))
        events.base_changed.connect(lambda pane: self._schedule_checks([pane]))
        events.commands_trusted.connect(lambda: self._schedule_checks(store.panes.values()))
        events.status_changed.connect(self._handle_status_change)

    async def check_together(
        self, panes: Sequence[Pane], caller: Caller, *, shielded: bool
    ) -> list[CombinedCheckResult]:
        """Check those of `panes` together that have one target. With `shielded`, outlast the caller."""
        if here_pane := next((pane for pane in panes if pane.clone.here), None):
            raise InvalidArgumentError(
                f"{here_pane.name} works in your own repository, so it has no work to combine.",
                hint="Leave it out.",
                code="here_pane",
            )

        async def run_checks() -> list[CombinedCheckResult]:
            results = []
            for group in _group_by_target(panes):
                inputs = list(map(self._store.build_merge_input, group))
                result = await self._merges.run_operation(
                    group, caller.report_event, check_together, inputs, caller.env
                )
                await self._record_result(group, result)
                caller.report_event(CombinedCheckFinished(result))
                results.append(result)
            return results

        return await (self._tasks.run_shielded(run_checks()) if shielded else run_checks())

    async def _record_result(self, panes: Sequence[Pane], result: CombinedCheckResult) -> None:
        for pane in panes:
            if pane.name in result.panes and pane.is_open:
                pane.write_log("checked", result.describe())
        self._changes.invalidate_merge_states()
        await self._changes.wait_until_current(panes)

    def _handle_status_change(self, pane: Pane, previous: AgentStatus) -> None:
        if pane.is_in_turn and (task := self._running_checks.get(pane)):  # Its result would be of old work.
            task.cancel()

    def _schedule_checks(self, panes: Iterable[Pane]) -> None:
        for pane in panes:
            if self._is_finished(pane):
                self._stale_panes[source := pane.clone.source].add(pane)
                if source not in self._source_tasks:
                    self._source_tasks[source] = self._tasks.start_task(self._check_while_stale(source))

    def _is_finished(self, pane: Pane) -> bool:
        record = pane.record
        is_available = pane.is_open and not pane.phase.is_terminating and pane.id in self._keeper.environments
        return (
            is_available
            and record.launched
            and not pane.clone.here
            and pane.is_done
            and not pane.status.failure
        )

    async def _check_while_stale(self, source: Path) -> None:
        try:
            while self._stale_panes[source] and not self._store.is_closing:
                await asyncio.sleep(_START_DELAY_SECONDS)
                stale_panes = self._stale_panes.pop(source)
                try:
                    if await self._worker.run_job(is_auto_check_enabled, source):
                        await self._check_finished_panes(source, stale_panes)
                except OperationCancelledError:  # The results so far are cached.
                    self._stale_panes[source] |= stale_panes
                except (
                    NonetError
                ) as error:  # Nobody asked for this check, and the next merge reports the cause.
                    _logger.info("Cannot check the panes of %s in the background: %s", source, error)
        finally:
            del self._source_tasks[source]

    async def _check_finished_panes(self, source: Path, stale_panes: set[Pane]) -> None:
        for pane in sorted(stale_panes, key=lambda pane: pane.status.since):
            if self._is_finished(pane):
                await self._check_pane(pane)
        if self._stale_panes[source]:  # The combination would be outdated.
            return
        panes = [pane for pane in self._store.panes.values() if pane.clone.source == source]
        await self._changes.wait_until_current(panes)
        for group in _group_by_target(filter(self._is_combinable, panes)):
            if len(group) > 1:
                inputs, env = (
                    list(map(self._store.build_merge_input, group)),
                    self._keeper.environments[group[0].id],
                )
                result = await self._run_check(group, check_together, inputs, env, True)
                if result.failing_sets:
                    await self._record_result(group, result)
                    self._events.notification(Notice(result.describe(), failed=True))

    def _is_combinable(self, pane: Pane) -> bool:
        """Return whether `pane` has finished work that passes alone. Of rivals, only the leading one does."""
        is_candidate = pane.record.attempt.is_leading or not self._store.get_rivals(pane)
        return self._is_finished(pane) and pane.summary.check == "passed" and is_candidate

    async def _check_pane(self, pane: Pane) -> None:
        try:
            env = self._keeper.environments[pane.id]
            if result := await self._run_check([pane], check_in_background, pane.clone, env):
                pane.write_log("checked", result.detail)
        except OperationCancelledError:
            raise
        except NonetError as error:  # The other panes can still be checked.
            pane.write_log("unchecked", str(error))

    async def _run_check[*Args, T](
        self, panes: Sequence[Pane], function: Callable[[*Args], T], *args: *Args
    ) -> T:
        """Run a job that ends, with `OperationCancelledError`, if one of `panes` begins a turn."""
        operation = self._merges.run_operation(
            panes, lambda event: None, function, *args, marks_panes=len(panes) == 1
        )
        task = asyncio.create_task(operation)
        self._running_checks |= dict.fromkeys(panes, task)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            for pane in panes:
                del self._running_checks[pane]
        if task.cancelled():
            raise OperationCancelledError("A pane has begun a turn.")
        return task.result()


def _group_by_target(panes: Iterable[Pane]) -> list[list[Pane]]:
    groups: defaultdict[tuple[Path, str], list[Pane]] = defaultdict(list)
    for pane in sort_parents_first(panes):
        groups[pane.clone.source, pane.clone.target].append(pane)
    return list(groups.values())
