"""Runs one merge, check or sync of a pane, and sends failures to its agent."""

import asyncio
import logging
from typing import NamedTuple
lazy from collections.abc import Callable, Sequence

from msgspec import structs

from nonet.merge.check import check_clone
from nonet.merge.log import find_attempt, list_landed_attempts
from nonet.merge.pipeline import find_parent_id, get_merge_defaults, merge_clones
from nonet.merge.prompts import build_breakage_prompt, build_conflict_prompt, build_failure_prompt
from nonet.merge.sync import fetch_target, retarget_clone, sync_clone
from nonet.model.addressing import ALL_PANES
from nonet.model.clone import Snapshot
from nonet.model.merge import (
    CHECK_STAGE,
    BatchItem,
    CheckResult,
    JobProgress,
    MergeAttempt,
    MergeDefaults,
    MergeMode,
    MergeOptions,
    MergeStatus,
    SyncResult,
)
from nonet.protocol.merges import CheckFinished, MergeProgress, PaneSynced
from nonet.server.core.caller import Caller, EventReporter
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.agents import AgentService
from nonet.server.services.changes import ChangeService
from nonet.server.services.pull_requests import PullRequestService, get_account
from nonet.util.errors import NonetError, OperationCancelledError, PreconditionError
from nonet.util.text import format_list
from nonet.worker.client import WorkerClient
lazy from nonet.merge.pull_requests.publish import open_pull_request

_logger = logging.getLogger(__name__)


class QueuedMerge(NamedTuple):
    """A `BatchItem`, with the pane for its `merge_input`."""

    pane: Pane
    options: MergeOptions
    env: dict[str, str]
    stop_group: str


def format_cancellation(*panes: Pane) -> str:
    return f"Cancelled. Nothing of {format_list([pane.name for pane in panes])} has landed."


class MergeService:
    def __init__(
        self,
        store: SessionStore,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        agents: AgentService,
        changes: ChangeService,
        pull_requests: PullRequestService,
    ) -> None:
        self._store, self._tasks, self._worker = store, tasks, worker
        self._agents, self._changes, self._pull_requests = agents, changes, pull_requests

    def find_mergeable_panes(self, addresses: str, env: dict[str, str]) -> list[Pane]:
        """Return the panes at `addresses`. `--all` omits those that run in the source itself."""
        panes = self._store.find_panes(addresses, env)
        return [pane for pane in panes if addresses != ALL_PANES or not pane.clone.here]

    async def get_merge_defaults(self, pane: Pane, snapshot: Snapshot | None) -> MergeDefaults:
        defaults = await self._worker.run_job(
            get_merge_defaults, self._store.build_merge_input(pane), snapshot
        )
        status = pane.record.pull_request
        return structs.replace(defaults, pull_request=status.number if status and status.is_open else 0)

    async def list_unmerged_parents(self, panes: Sequence[Pane]) -> list[Pane]:
        """Return the panes that `panes` are stacked on, directly or not, and that have not landed."""
        stack = list(panes)
        for pane in stack:
            if pane.clone.open_parent_ids and pane.record.cloned:
                parent = self._store.panes.get(await self._worker.run_job(find_parent_id, pane.clone))
                stack += [parent] if parent and parent not in stack else []
        return stack[len(panes) :]

    async def merge_panes(
        self, merges: Sequence[QueuedMerge], report_event: EventReporter
    ) -> list[MergeAttempt]:
        """Run one batch, or one pull request. Only `MergeQueue` calls this."""
        panes = [merge.pane for merge in merges]
        items = [
            BatchItem(self._store.build_merge_input(pane), options, env, group)
            for pane, options, env, group in merges
        ]
        if items[0].options.mode is MergeMode.PR:
            attempts = [await self._publish_pane(panes[0], items[0], report_event)]
        else:
            attempts = await self.run_operation(panes, report_event, merge_clones, items)
        for pane, attempt in zip(panes, attempts, strict=True):
            if attempt.status is not MergeStatus.LANDED:
                pane.write_log("not merged", attempt.detail)
        return attempts

    async def _publish_pane(self, pane: Pane, item: BatchItem, report_event: EventReporter) -> MergeAttempt:
        try:
            return await self.run_operation(
                [pane], report_event, open_pull_request, *item[:3], get_account(pane)
            )
        finally:
            await self._tasks.run_shielded(self._pull_requests.follow_push(pane, dict(item.user_environment)))

    async def check_pane(self, pane: Pane, env: dict[str, str], report_event: EventReporter) -> CheckResult:
        pane.check_cloned()
        result = await self.run_operation([pane], report_event, check_clone, pane.clone, env)
        pane.write_log("checked", result.detail)
        return result

    async def check_panes(
        self, panes: Sequence[Pane], caller: Caller, *, shielded: bool
    ) -> list[CheckResult]:
        """Check `panes` in order. With `shielded`, continue if the caller disconnects."""

        async def run_checks() -> list[CheckResult]:
            results = []
            for pane in panes:
                results.append(await self.check_pane(pane, caller.env, caller.report_event))
                caller.report_event(CheckFinished(pane.name, results[-1]))
            return results

        return await (self._tasks.run_shielded(run_checks()) if shielded else run_checks())

    async def run_operation[*Args, T](
        self,
        panes: Sequence[Pane],
        report_event: EventReporter,
        function: Callable[[*Args], T],
        *args: *Args,
        marks_panes: bool = True,
    ) -> T:
        """Run a job that reports `JobProgress`, and that `cancel_operations` of any of `panes` cancels.

        With `marks_panes`, they show a running check instead of their last result.
        """

        def handle_progress(progress: JobProgress) -> None:
            for pane in panes if marks_panes and progress.stage == CHECK_STAGE else ():
                self._changes.mark_check_started(pane)
            report_event(
                MergeProgress(format_list([pane.name for pane in panes]), progress.stage, progress.output)
            )

        for pane in panes:
            pane.check_open()
        operation = asyncio.create_task(self._worker.run_job_with_progress(handle_progress, function, *args))
        for pane in panes:
            pane.add_operation(operation)
        try:
            return await operation
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise OperationCancelledError(format_cancellation(*panes)) from None
        finally:
            for pane in panes:
                self._changes.mark_check_ended(pane)

    async def find_landed_attempt(self, pane: Pane, start_time: float) -> MergeAttempt | None:
        """Return the attempt of `pane` that the merge log has as landed since `start_time`, if any."""
        try:
            attempts = await self._worker.run_job(list_landed_attempts, pane.clone.source, start_time)
        except NonetError as error:  # it must not replace the error that ended the merge
            _logger.warning("Cannot read the merge log of %s: %s", pane.clone.source, error)
            return None
        return next((attempt for attempt in attempts if attempt.clone == pane.clone.id), None)

    async def sync_panes(
        self, panes: Sequence[Pane], caller: Caller, *, fetch: bool, resolve: bool
    ) -> list[SyncResult]:
        for pane in panes:
            pane.check_not_in_turn()
        results = []
        for pane in panes:
            # A cancel may have come too late for the previous pane, but it applies to this one.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError
            results.append(await self._fetch_and_sync(pane, caller.env, fetch=fetch, resolve=resolve))
            caller.report_event(PaneSynced(pane.name, pane.clone.target, results[-1]))
        return results

    async def _fetch_and_sync(
        self, pane: Pane, env: dict[str, str], *, fetch: bool, resolve: bool
    ) -> SyncResult:
        note = await self._worker.run_job(fetch_target, pane.clone, env) if fetch else ""
        return structs.replace(
            await self._tasks.run_cancellable(self._sync_pane(pane, env, resolve)), note=note
        )

    async def _sync_pane(self, pane: Pane, env: dict[str, str], resolve: bool) -> SyncResult:
        async with pane.acquire_lock():
            pane.check_not_in_turn()
            pane.check_cloned()
            result = await self._worker.run_job_to_completion(
                sync_clone, self._store.build_merge_input(pane), env, resolve
            )
        if result.commit_count or result.rebased:
            pane.write_log("synced", result.parent or pane.clone.target)
        if resolve and result.has_markers and not pane.is_shell:
            prompt = build_conflict_prompt(pane.clone, result)
            await self._tasks.run_shielded(self.send_to_agent(pane, prompt))
            return structs.replace(result, sent_to_agent=True)
        return result

    async def retarget_pane(self, pane: Pane, branch: str) -> None:
        async with self._store.transaction(), pane.acquire_lock():
            pane.check_cloned()
            if parent := self._store.panes.get(pane.parent_id):
                raise PreconditionError(
                    f"{pane.name} is stacked on {parent.name}, and has its target.",
                    hint="Retarget the first pane of the stack.",
                    code="pane_is_child",
                )
            target = (await self._worker.run_job(retarget_clone, pane.clone, branch)).target
            stack = [pane]
            for member in stack:
                stack += (other for other in self._store.panes.values() if other.parent_id == member.id)
            for member in stack:
                member.record.clone = structs.replace(member.clone, target=target)
                member.write_log("retargeted", target)
                self._changes.restart_watcher(member)

    async def send_failure(self, pane: Pane, number: int, env: dict[str, str]) -> str:
        """Send the agent the failure of attempt `number`, or with 0 of the last check. Return a summary."""
        clone = pane.clone
        if not number:
            await self._changes.wait_until_current([pane])
        others = [other for other in self._store.panes.values() if other.name in pane.summary.breaks_with]
        if others and not number and pane.summary.check != "failed":
            inputs = list(map(self._store.build_merge_input, others))
            await self.send_to_agent(pane, await self._worker.run_job(build_breakage_prompt, clone, inputs))
            names = format_list([other.name for other in others])
            return f"The output and the diff of {names} are on their way to {pane.name}."
        attempt = await self._worker.run_job(find_attempt, clone.source, number) if number else None
        if attempt is None or attempt.status is not MergeStatus.CONFLICT:
            await self.send_to_agent(pane, await self._worker.run_job(build_failure_prompt, clone, number))
            return f"The output is on its way to {pane.name}."
        pane.check_not_in_turn()
        result = await self._fetch_and_sync(pane, env, fetch=attempt.mode is MergeMode.PR, resolve=True)
        return f"{pane.name}: {result.describe(clone.target)}"

    async def send_to_agent(self, pane: Pane, text: str) -> None:
        pane.check_not_shell()
        await self._agents.queue_message(pane, text)
