"""Maintains each pane's `ChangeSummary`: diff size, conflicts, check result and review status."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypedDict, Unpack
from weakref import WeakKeyDictionary
lazy from collections.abc import Sequence

from msgspec import structs

from nonet.clones.watcher import watch_clone
from nonet.merge.status import compute_merge_states
from nonet.model.agent import AgentStatus
from nonet.model.clone import CloneChanges, WatchError
from nonet.protocol.views import CheckState, Conflict
from nonet.review.rounds import has_unreviewed_work
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.util.errors import NonetError
from nonet.worker.client import WorkerClient, WorkerExitedError

_logger = logging.getLogger(__name__)

_WAIT_TIMEOUT_SECONDS = 5
_WATCHER_RETRY_SECONDS = 1
_MAX_CONCURRENT_INITIAL_SCANS = 9
# Busy agents write continuously. This interval limits conflict detection to a small share of one core.
_MERGE_STATE_INTERVAL_SECONDS = 0.1
_CHECK_STATES: dict[bool | None, CheckState] = {None: "", True: "passed", False: "failed"}


class _SummaryUpdate(TypedDict, total=False):
    base: str
    tree: str
    files: int
    added: int
    removed: int
    conflicts: list[Conflict]
    check: CheckState
    breaks_with: list[str]
    landed: bool
    to_review: bool
    port: int | None
    problem: str


@dataclass
class _PaneTracking:
    watcher: asyncio.Task[None] | None = None
    scanned: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the watcher has reported, has timed out or was stopped."""
    parent_ids: tuple[str, ...] = ()
    """The clone's `open_parent_ids` when its watcher started."""
    is_checking: bool = False
    was_done: bool = True
    review_generation: int = 0
    """Numbers the computations of `to_review`, so that a superseded result is discarded."""


class ChangeService:
    def __init__(
        self, store: SessionStore, events: SessionEvents, tasks: TaskSupervisor, worker: WorkerClient
    ) -> None:
        self._store, self._events, self._tasks, self._worker = store, events, tasks, worker
        self._tracking: WeakKeyDictionary[Pane, _PaneTracking] = WeakKeyDictionary()
        self._initial_scan_slots = asyncio.Semaphore(_MAX_CONCURRENT_INITIAL_SCANS)
        self._are_merge_states_stale = False
        self._merge_state_task: asyncio.Task[None] | None = None
        self._merge_state_lock = asyncio.Lock()
        events.pane_opened.connect(self._handle_pane_opened)
        events.pane_closed.connect(self._handle_pane_closed)
        events.status_changed.connect(self._handle_status_change)
        events.session_changed.connect(self._restart_watchers_of_reparented_panes)

    def _get_tracking(self, pane: Pane) -> _PaneTracking:
        return self._tracking.setdefault(pane, _PaneTracking())

    def _update_summary(self, pane: Pane, **fields: Unpack[_SummaryUpdate]) -> None:
        summary = structs.replace(pane.summary, **fields)
        if summary != pane.summary:
            pane.summary = summary
            self._store.notify_changed()

    def _handle_pane_opened(self, pane: Pane) -> None:
        self.publish_port(pane)
        if pane.record.cloned:
            self.restart_watcher(pane)

    def _handle_pane_closed(self, pane: Pane) -> None:
        self._tracking.pop(pane, None)
        self.invalidate_merge_states()

    def _restart_watchers_of_reparented_panes(self) -> None:
        for pane, tracking in self._tracking.items():
            is_watched = tracking.watcher and not (tracking.watcher.done() or tracking.watcher.cancelling())
            if tracking.parent_ids != pane.clone.open_parent_ids and is_watched:
                self.restart_watcher(pane)

    def _handle_status_change(self, pane: Pane, previous: AgentStatus) -> None:
        tracking = self._get_tracking(pane)
        if tracking.was_done != pane.is_done:
            pane.start_task(self.update_review_status(pane))
        tracking.was_done = pane.is_done

    def publish_port(self, pane: Pane) -> None:
        self._update_summary(pane, port=pane.record.port)

    async def wait_until_current(self, panes: Sequence[Pane]) -> None:
        """Wait until each of `panes` has its counts and conflicts, or a `problem` that says why not."""
        for scanned in [self._get_tracking(pane).scanned for pane in panes if pane.record.cloned]:
            await scanned.wait()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._refresh_merge_states(), _WAIT_TIMEOUT_SECONDS)

    def restart_watcher(self, pane: Pane, *, after_launch: bool = False) -> None:
        """Scan the clone of `pane` again and watch it, for example after its target has changed."""
        tracking = self._get_tracking(pane)
        if tracking.watcher:
            tracking.watcher.cancel()
        tracking.scanned.clear()
        tracking.parent_ids = pane.clone.open_parent_ids
        tracking.watcher = pane.start_task(self._watch_clone(pane, after_launch))

    async def stop_watcher(self, pane: Pane) -> None:
        tracking = self._get_tracking(pane)
        if tracking.watcher:
            tracking.watcher.cancel()
            await asyncio.wait([tracking.watcher])
        tracking.scanned.set()

    async def _watch_clone(self, pane: Pane, after_launch: bool) -> None:
        if after_launch:  # The initial scan would slow the launch of `pane` and of its rivals.
            with suppress(TimeoutError):
                async with asyncio.timeout(_WAIT_TIMEOUT_SECONDS):
                    for starting_pane in (pane, *self._store.get_rivals(pane)):
                        await self._store.wait_for_stable_phase(starting_pane)
        await self._initial_scan_slots.acquire()
        initial_scan = pane.start_task(self._wait_for_initial_scan(pane))
        initial_scan.add_done_callback(lambda _: self._initial_scan_slots.release())
        on_report = partial(self._handle_watcher_report, pane)
        while True:
            try:
                return await self._worker.run_job_with_progress(on_report, watch_clone, pane.clone)
            except WorkerExitedError:
                _logger.info("Restarting the watcher of pane %s: the worker exited", pane.id)
            await asyncio.sleep(_WATCHER_RETRY_SECONDS)

    async def _wait_for_initial_scan(self, pane: Pane) -> None:
        """Wait for the first report. After a timeout, set `problem` and release those who wait for it."""
        scanned = self._get_tracking(pane).scanned
        try:
            await asyncio.wait_for(scanned.wait(), _WAIT_TIMEOUT_SECONDS)
        except TimeoutError:
            self._update_summary(pane, problem="Its changes are still being counted.")
            scanned.set()

    def _handle_watcher_report(self, pane: Pane, report: CloneChanges | WatchError) -> None:
        self._get_tracking(pane).scanned.set()
        if isinstance(report, WatchError):
            pane.changes = None
            self._update_summary(pane, problem=report.reason)
        else:
            pane.changes = report
            if report.preview.base != pane.summary.base:
                self._events.base_changed(pane)
            if pane.clone.open_parent_ids:  # Its view's `parent` depends on more than the summary.
                self._store.notify_changed()
            self._update_summary(
                pane,
                base=report.preview.base,
                tree=report.preview.tree,
                files=len(report.files),
                added=report.added,
                removed=report.removed,
                problem=report.omission_summary,
            )
        self.invalidate_merge_states()
        pane.start_task(self.update_review_status(pane))

    async def update_review_status(self, pane: Pane) -> None:
        """Set `to_review` if `pane` is done and has changes that the user has not reviewed."""
        tracking = self._get_tracking(pane)
        generation = tracking.review_generation = tracking.review_generation + 1
        to_review = False
        if pane.changes and pane.changes.files and pane.is_done:
            try:
                to_review = await self._worker.run_job(has_unreviewed_work, pane.clone, pane.changes.preview)
            except NonetError as error:  # opening the review shows the user this error
                _logger.info("Cannot compute the review status of pane %s: %s", pane.id, error)
                to_review = True
        if tracking.review_generation == generation:
            self._update_summary(pane, to_review=to_review)

    def mark_check_started(self, pane: Pane) -> None:
        self._get_tracking(pane).is_checking = True
        self._update_summary(pane, check="running")

    def mark_check_ended(self, pane: Pane) -> None:
        self._get_tracking(pane).is_checking = False
        self.invalidate_merge_states()

    def invalidate_merge_states(self) -> None:
        self._are_merge_states_stale = True
        if not self._store.is_closing and (not self._merge_state_task or self._merge_state_task.done()):
            self._merge_state_task = self._tasks.start_task(self._refresh_while_stale())

    async def _refresh_while_stale(self) -> None:
        while self._are_merge_states_stale:
            await self._refresh_merge_states()
            await asyncio.sleep(_MERGE_STATE_INTERVAL_SECONDS)

    async def _refresh_merge_states(self) -> None:
        """Return once `conflicts`, `check` and `landed` reflect the watchers' latest reports."""
        async with self._merge_state_lock:
            if not self._are_merge_states_stale:
                return
            self._are_merge_states_stale = False
            try:
                await self._compute_merge_states()
            except NonetError as error:  # usually a clone was removed, which invalidates the states again
                _logger.info("Cannot compute conflicts and check results: %s", error)
            except asyncio.CancelledError:
                self.invalidate_merge_states()
                raise

    async def _compute_merge_states(self) -> None:
        reports = {pane: pane.changes for pane in self._store.panes.values() if pane.changes}
        inputs = [(pane.clone.as_live(), report.snapshot, report.preview) for pane, report in reports.items()]
        pairs, states = await self._worker.run_job(compute_merge_states, inputs) if inputs else ([], [])
        panes_by_clone_id = {pane.clone.id: pane for pane in reports}
        conflicts: defaultdict[Pane, list[Conflict]] = defaultdict(list)
        for pair in pairs:
            first, second = panes_by_clone_id[pair.one], panes_by_clone_id[pair.other]
            group_id = first.record.rival_group_id
            if not group_id or group_id != second.record.rival_group_id:  # only one rival is going to land
                conflicts[first].append(Conflict(second.name, pair.paths))
                conflicts[second].append(Conflict(first.name, pair.paths))
        for (pane, report), state in zip(reports.items(), states, strict=True):
            if paths := report.preview.conflicts:
                conflicts[pane].insert(0, Conflict(pane.clone.target, paths))
            self._update_summary(
                pane,
                conflicts=conflicts[pane],
                breaks_with=[panes_by_clone_id[clone_id].name for clone_id in state.breaks_with],
                landed=state.landed and report.is_complete,
                check="running" if self._get_tracking(pane).is_checking else _CHECK_STATES[state.passed],
            )
        for pane in self._store.panes.values():
            if not pane.changes:
                self._update_summary(pane, conflicts=[], breaks_with=[], landed=False, check="")
