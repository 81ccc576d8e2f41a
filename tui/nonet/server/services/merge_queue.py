"""Orders a session's merges, first in, first out for each source, and performs what follows a merge."""

import asyncio
import dataclasses
import logging
import time
from collections import defaultdict
from functools import partial
from itertools import starmap, zip_longest
from pathlib import Path
from typing import NamedTuple
lazy from collections.abc import Sequence

from msgspec.structs import replace

from nonet.git.merge_preview import find_snapshot
from nonet.merge.pipeline import get_default_mode, pin_snapshot
from nonet.model.merge import MergeAttempt, MergeMode, MergeOptions, MergeStatus
from nonet.protocol.merges import QUEUE_STOPPED_CODE, MergeFinished, MergePanes, MergeProgress, MergeResult
from nonet.protocol.panes import WarningEvent
from nonet.protocol.terminals import Notice
from nonet.protocol.wire import Event
from nonet.server.core.caller import Caller, EventReporter
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.attempts import AttemptService
from nonet.server.services.lifecycle import LifecycleService
from nonet.server.services.merge_journal import MergeJournal
from nonet.server.services.merge_requests import QueuedRequest, QueueEntry, select_batch, sort_parents_first
from nonet.server.services.merges import MergeService, QueuedMerge, format_cancellation
from nonet.server.services.permissions import PermissionService
from nonet.server.services.reviews import ReviewService
from nonet.util.errors import InvalidArgumentError, NonetError, OperationCancelledError, PreconditionError
from nonet.util.text import format_list
from nonet.worker.client import WorkerClient

_logger = logging.getLogger(__name__)

_SNAPSHOT_ALTERNATIVE = "merge what you have seen with --snapshot"

type _Queue = list[tuple[QueuedRequest, QueueEntry]]


class _SuspendedRequest(NamedTuple):
    """The entries from the one that needs the user's approval onwards. They block no other merge."""

    attempt: MergeAttempt
    entries: Sequence[QueueEntry]
    request: QueuedRequest


class MergeQueue:
    def __init__(
        self,
        events: SessionEvents,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        permissions: PermissionService,
        reviews: ReviewService,
        merges: MergeService,
        attempts: AttemptService,
        lifecycle: LifecycleService,
        journal: MergeJournal,
    ) -> None:
        self._events, self._tasks, self._worker, self._permissions = events, tasks, worker, permissions
        self._reviews, self._merges, self._attempts = reviews, merges, attempts
        self._lifecycle, self._journal = lifecycle, journal
        self._queues: defaultdict[Path, _Queue] = defaultdict(list)
        self._suspended: dict[Pane, _SuspendedRequest] = {}
        """Keyed by the pane that needs approval."""
        events.pane_opened.connect(
            lambda pane: pane.on_operations_cancelled.connect(partial(self._cancel_entries, pane))
        )

    async def merge_panes(self, request: MergePanes, caller: Caller) -> list[MergeResult]:
        options = request.options
        action = "open a pull request" if options.mode is MergeMode.PR else "merge"
        await self._permissions.check_caller_is_user(caller, action)
        panes = self._merges.find_mergeable_panes(request.panes, caller.env)
        has_snapshot = bool(request.snapshot_id or options.snapshot)
        if len(panes) > 1 and has_snapshot:
            raise InvalidArgumentError(
                "--snapshot belongs to one pane.", hint="Merge it on its own.", code="conflicting_options"
            )
        named_panes = panes
        if request.with_parents:
            panes = [*await self._merges.list_unmerged_parents(panes), *panes]
        panes = sort_parents_first(panes)
        if options.accept and not has_snapshot:
            entries = self._get_accepted_entries(panes, options, caller.report_event)
        else:
            # The message, the snapshot and the approvals are for the panes that the user named.
            parent_options = MergeOptions(
                options.mode, options.branch, keep_commits=options.keep_commits, check=options.check
            )
            entries = [
                QueueEntry(pane, options, request.snapshot_id, request.use_default_mode, request.reviewed)
                if pane in named_panes
                else QueueEntry(pane, parent_options, use_default_mode=request.use_default_mode)
                for pane in panes
            ]
        is_durable = request.survives_disconnect
        merging = self._run_request(
            QueuedRequest(entries, caller, request.batch, request.keep_going, is_durable)
        )
        return await (self._tasks.run_shielded(merging) if is_durable else merging)

    def resume_saved_requests(self) -> None:
        """Continue the requests that the last server left unfinished, and show their results in the app."""

        async def resume_request(request: QueuedRequest) -> None:
            results = await self._run_request(request, is_resumed=True)
            failure = next((result for result in results if not result.succeeded), None)
            text = (
                failure.summary if failure else f"Landed {format_list([result.pane for result in results])}."
            )
            self._events.notification(Notice(text, failed=failure is not None))

        for request in self._journal.load_requests():
            self._tasks.start_task(resume_request(request))

    async def resume_merge(self, number: int, caller: Caller) -> list[MergeResult]:
        """Continue the request that attempt `number` suspended. The approval covers only that attempt."""
        await self._permissions.check_caller_is_user(caller, "merge")
        if not (suspended := self._find_suspended(number)):
            raise PreconditionError(
                f"Attempt {number} no longer waits for approval.",
                hint="Start the merge again.",
                code="no_pending_approval",
            )
        entry = suspended.entries[0]
        del self._suspended[entry.pane]
        if suspended.attempt.has_secrets:
            entry.options = replace(entry.options, allow_secrets=True)
        else:
            entry.options = replace(entry.options, accept=number)
        entries, request = [dataclasses.replace(entry) for entry in suspended.entries], suspended.request
        return await self._tasks.run_shielded(
            self._run_request(
                QueuedRequest(entries, caller, request.batch, request.keep_going, is_durable=True)
            )
        )

    async def _run_request(self, request: QueuedRequest, *, is_resumed: bool = False) -> list[MergeResult]:
        """Merge the entries of `request` in order, and return a result for each.

        All are queued and pinned at once, so that no change made while they wait can land.
        """
        queues = {entry: self._queues[entry.pane.clone.source] for entry in request.entries}
        for entry, queue in queues.items():
            queue.append((request, entry))
        results: list[MergeResult] = []
        try:
            await asyncio.gather(*map(self._prepare_entry, request.entries))
            for entry in request.entries if is_resumed else ():
                if attempt := await self._merges.find_landed_attempt(entry.pane, request.start_time):
                    entry.result = MergeResult(entry.pane.name, attempt.detail, attempt)
                    await self._complete_merge(request, entry, attempt)
            request.is_prepared = True
            self._journal.update_request(request)
            await self._journal.flush()
            for entry in request.entries:
                results.append(await self._wait_for_result(request, entry, queues[entry]))
                _remove_entry(entry, queues[entry])
                self._journal.update_request(request)
                request.caller.report_event(MergeFinished(results[-1]))
        finally:
            for entry, queue in queues.items():
                _remove_entry(entry, queue)
        self._suspend_unapproved_entries(request, results)
        return results

    async def _wait_for_result(self, request: QueuedRequest, entry: QueueEntry, queue: _Queue) -> MergeResult:
        """Return the result of `entry`. Merge it once it is first, unless another's batch has included it."""
        name = entry.pane.name
        while entry.is_running or not entry.result:
            if entry.is_running:
                pass
            elif failure := request.find_failure():
                detail = f"Not merged: the queue stopped at {failure.pane}."
                entry.result = MergeResult(name, detail, error_code=QUEUE_STOPPED_CODE)
                break
            elif entry.error:
                entry.result = MergeResult(name, str(entry.error), error_code=entry.error.code)
                break
            elif queue[0][1] is entry:
                await self._merge_batch(select_batch(queue), queue)
                continue
            else:
                stage = f"Waiting for the merge of {queue[0][1].pane.name}"
                request.caller.report_event(MergeProgress(name, stage, ""))
            entry.wakeup.clear()
            await entry.wakeup.wait()
        return entry.result

    def _suspend_unapproved_entries(self, request: QueuedRequest, results: Sequence[MergeResult]) -> None:
        pairs = list(zip(request.entries, results, strict=True))
        stopped = [entry for entry, result in pairs if result.is_skipped]
        for entry, result in pairs:
            if result.attempt and result.needs_approval:
                self._suspended[entry.pane] = _SuspendedRequest(result.attempt, [entry, *stopped], request)

    def _get_accepted_entries(
        self, panes: Sequence[Pane], options: MergeOptions, report_event: EventReporter
    ) -> list[QueueEntry]:
        """Return entries for those `panes` that attempt `options.accept` suspended, with their snapshots."""
        suspended = self._find_suspended(options.accept)
        if not suspended or suspended.entries[0].pane not in panes:
            if len(panes) > 1:
                raise PreconditionError(
                    f"No queue waits at attempt {options.accept}.",
                    hint="Merge its pane on its own.",
                    code="no_pending_approval",
                )
            return [QueueEntry(pane, options) for pane in panes]
        entries: list[QueueEntry] = []
        for entry in suspended.entries:
            if entry.pane in panes:
                pinned = replace(options, snapshot=entry.options.snapshot, pinned=entry.options.pinned)
                entry_options = replace(pinned, accept=0) if entries else pinned
                entries.append(QueueEntry(entry.pane, entry_options, error=entry.error))
        if omitted := [pane.name for pane in panes if all(entry.pane is not pane for entry in entries)]:
            warning = f"Left out {format_list(omitted, 9)}: not waiting behind attempt {options.accept}."
            report_event(WarningEvent(warning))
        return entries

    def _find_suspended(self, number: int) -> _SuspendedRequest | None:
        return next(
            (request for request in self._suspended.values() if request.attempt.number == number), None
        )

    def _cancel_entries(self, pane: Pane) -> None:
        self._suspended.pop(pane, None)
        queued = [item for queue in self._queues.values() for item in queue]
        suspended = [entry for request in self._suspended.values() for entry in request.entries]
        for entry in [*suspended, *(entry for _, entry in queued)]:
            if entry.pane is pane:
                entry.error = OperationCancelledError(format_cancellation(pane))
                entry.wakeup.set()
        for request in {request for request, entry in queued if entry.pane is pane}:
            self._journal.update_request(request)

    async def _prepare_entry(self, entry: QueueEntry) -> None:
        """Pin the snapshot of `entry` and choose its mode, unless an earlier request has done so."""
        if entry.error:
            return
        pane, clone = entry.pane, entry.pane.clone
        try:
            pane.check_cloned()
            if entry.options.snapshot is None and entry.snapshot_id:
                snapshot = await self._worker.run_job(find_snapshot, clone, entry.snapshot_id)
                entry.options = replace(entry.options, snapshot=snapshot)
            elif entry.options.snapshot is None:
                if not clone.here:  # `pin_snapshot` raises the more relevant error for such a pane
                    pane.check_not_in_turn(_SNAPSHOT_ALTERNATIVE)
                snapshot = await self._worker.run_job(pin_snapshot, clone)
                pane.check_not_in_turn(_SNAPSHOT_ALTERNATIVE)  # a turn may have started during the job
                entry.options = replace(entry.options, snapshot=snapshot, pinned=True)
            if entry.use_default_mode:
                entry.options = replace(
                    entry.options, mode=await self._worker.run_job(get_default_mode, clone)
                )
                entry.use_default_mode = False
        except NonetError as error:
            entry.error = error

    async def _merge_batch(self, batch: _Queue, queue: _Queue) -> None:
        """Merge `batch`, and set its results. If one of its panes is cancelled, the others get none."""
        start_time, attempts, error = time.time(), [], None
        callers = [request.caller for request in dict.fromkeys(request for request, _ in batch)]

        def report_event(event: Event) -> None:
            for caller in callers:
                caller.report_event(event)

        merges = [
            QueuedMerge(
                entry.pane, entry.options, request.caller.env, "" if request.keep_going else request.id
            )
            for request, entry in batch
        ]
        for _, entry in batch:
            entry.is_running = True
            self._suspended.pop(entry.pane, None)
        try:
            attempts = await self._merges.merge_panes(merges, report_event)
        except NonetError as raised:
            error = raised
        finally:
            await self._tasks.run_shielded(self._finish_batch(batch, queue, attempts, error, start_time))

    async def _finish_batch(
        self,
        batch: _Queue,
        queue: _Queue,
        attempts: list[MergeAttempt],
        error: NonetError | None,
        start_time: float,
    ) -> None:
        """Set the results of `batch`, and perform what follows each merge.

        With no `attempts` the merge log decides: a push can fail, or a cancel arrive, after the branch moved.
        """
        try:
            landed = []
            for (request, entry), attempt in zip_longest(batch, attempts):
                attempt = attempt or await self._merges.find_landed_attempt(entry.pane, start_time)
                entry.result = _build_result(entry, attempt, error)
                if attempt and attempt.status is MergeStatus.LANDED:
                    landed.append((request, entry, attempt))
            await asyncio.gather(*starmap(self._complete_merge, landed))
        finally:
            for _, entry in batch:
                entry.is_running = False
                entry.wakeup.set()
                if entry.result:
                    _remove_entry(entry, queue)

    async def _complete_merge(self, request: QueuedRequest, entry: QueueEntry, attempt: MergeAttempt) -> None:
        """Perform what follows the merge of `entry`, which has landed."""
        if not (pane := entry.pane).is_open:
            return
        pane.write_log("merged", attempt.detail)
        self._events.pane_merged(pane)
        self._lifecycle.resume_dependents(pane, request.caller.env)
        try:
            await self._reviews.finish_round(pane, entry.reviewed)
        except NonetError as error:  # the merge has landed, and must not appear to have failed
            _logger.warning("Cannot finish the review round of pane %s: %s", pane.id, error)
        if message := await self._attempts.remove_rivals(pane):
            request.caller.report_event(WarningEvent(message))


def _build_result(
    entry: QueueEntry, attempt: MergeAttempt | None, error: NonetError | None
) -> MergeResult | None:
    """Return the result of `entry` after its batch raised `error`, if any, or None to merge it again."""
    name = entry.pane.name
    if error and not isinstance(error, OperationCancelledError):
        return MergeResult(name, str(error), error_code=error.code)
    if attempt and error and entry.error:
        return MergeResult(
            name, f"It was too late to cancel {name}. {attempt.detail}", error_code="already_landed"
        )
    if attempt:
        return MergeResult(
            name, attempt.detail, attempt, QUEUE_STOPPED_CODE if attempt.status is MergeStatus.SKIPPED else ""
        )
    return None


def _remove_entry(entry: QueueEntry, queue: _Queue) -> None:
    queue[:] = [item for item in queue if item[1] is not entry]
    for _, waiting_entry in queue:
        waiting_entry.wakeup.set()
