"""Checks an attempt after each turn, retries a failure, decides races, and removes a pick's rivals."""

import asyncio
import logging
import time

from nonet.merge.check import is_check_needed
from nonet.merge.prompts import build_failure_prompt
from nonet.model.agent import AgentState, AgentStatus
from nonet.model.session import AttemptState
from nonet.protocol.messages import Alert
from nonet.protocol.terminals import Notice
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.core.turn import Turn
from nonet.server.services.agents import AgentService
from nonet.server.services.changes import ChangeService
from nonet.server.services.comparison import ComparisonService, list_edited_tests
from nonet.server.services.lifecycle import LifecycleService
from nonet.server.services.merges import MergeService
from nonet.server.services.race import RaceEvent, next_race_state
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.util.errors import NonetError
from nonet.util.text import format_list
from nonet.worker.client import WorkerClient

_logger = logging.getLogger(__name__)


class AttemptService:
    def __init__(
        self,
        store: SessionStore,
        events: SessionEvents,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        keeper: KeeperClient,
        agents: AgentService,
        changes: ChangeService,
        comparison: ComparisonService,
        merges: MergeService,
        lifecycle: LifecycleService,
    ) -> None:
        self._store, self._events, self._tasks = store, events, tasks
        self._worker, self._keeper, self._agents = worker, keeper, agents
        self._changes, self._comparison = changes, comparison
        self._merges, self._lifecycle = merges, lifecycle
        self._check_tasks: dict[Pane, asyncio.Task[None]] = {}
        events.pane_opened.connect(self._handle_pane_opened)
        events.pane_closed.connect(lambda pane: self._check_tasks.pop(pane, None))
        events.status_changed.connect(self._handle_status_change)
        events.turn_ended.connect(self._handle_turn_end)

    def _handle_pane_opened(self, pane: Pane) -> None:
        if pane.record.attempt.check_pending:  # the previous server didn't finish the check
            self.schedule_check(pane)

    def _handle_status_change(self, pane: Pane, previous: AgentStatus) -> None:
        state = pane.status.state
        if state is AgentState.IDLE and pane.is_done:
            self._apply_race_event(pane, RaceEvent.BECAME_IDLE)
        if state is previous.state:
            return
        if previous.state is AgentState.WORKING:
            pane.record.attempt.seconds += max(0, time.time() - previous.since)
            self._store.save_soon()
        if state is AgentState.FAILED:  # A transcript may show the failure only after the check has begun.
            self._cancel_check(pane)
            self._apply_race_event(pane, RaceEvent.BECAME_IDLE)
        if state is AgentState.WORKING:
            self._cancel_check(pane)  # A check of the previous turn would only delay those of other panes.
            was_idle = previous.state in (AgentState.IDLE, AgentState.FAILED)
            self._apply_race_event(pane, RaceEvent.WORK_STARTED if was_idle else RaceEvent.WORK_CONTINUED)

    def _handle_turn_end(self, pane: Pane, turn: Turn) -> None:
        if pane.record.attempt.checked and pane.is_done and not pane.status.failure:
            self.schedule_check(pane)

    def schedule_check(self, pane: Pane) -> None:
        self._cancel_check(pane)
        pane.record.attempt.check_pending = True
        self._check_tasks[pane] = pane.start_task(self._run_check(pane, pane.record.attempt))
        self._store.save_soon()

    def _cancel_check(self, pane: Pane) -> None:
        if task := self._check_tasks.pop(pane, None):
            task.cancel()
        pane.record.attempt.check_pending = False

    async def _run_check(self, pane: Pane, attempt: AttemptState) -> None:
        try:
            env = self._keeper.environments.get(pane.id)
            [start_tree] = await self._comparison.get_start_trees([pane])
            if env is not None and await self._worker.run_job(is_check_needed, pane.clone, start_tree):
                result = await self._merges.check_pane(pane, env, lambda event: None)
                await self._changes.wait_until_current([pane])
                if not result.passed:
                    await self._request_retry(pane)
                elif not pane.record.exit_code:  # An agent that crashed has left partial work.
                    self._apply_race_event(pane, RaceEvent.CHECK_PASSED)
        except NonetError as error:
            pane.write_log("unchecked", str(error))
            was_cancelled = error.code in ("cancelled", "pane_removed")
            if not (was_cancelled or pane.phase.is_terminating or self._store.is_closing):
                self._events.notify_failure(f"{pane.name} wasn't checked. {error}")
        finally:
            if self._check_tasks.get(pane) is asyncio.current_task():
                del self._check_tasks[pane]
                attempt.check_pending = False
                self._store.save_soon()

    async def _request_retry(self, pane: Pane) -> None:
        attempt = pane.record.attempt
        if attempt.retried < attempt.retries and attempt.race in ("", "on") and pane.terminal.pid:
            prompt = await self._worker.run_job(build_failure_prompt, pane.clone, 0)
            if attempt.race in ("", "on"):  # a rival may have won during the job
                attempt.retried += 1
                await self._tasks.run_shielded(self._merges.send_to_agent(pane, prompt))

    def _apply_race_event(self, pane: Pane, event: RaceEvent) -> None:
        attempt = pane.record.attempt
        if (state := next_race_state(attempt.race, event)) == attempt.race:
            return
        attempt.race = state
        if state == "won":
            self._end_race(pane)
        elif state == "interrupted":
            pane.write_log("interrupted", "another attempt passed first")
            self._agents.get_supervisor(pane).interrupt_turn()
        self._store.save_soon()

    def _end_race(self, winner: Pane) -> None:
        winner.write_log("won")
        for rival in self._store.get_rivals(winner):
            if rival.status.state is AgentState.WORKING:
                self._apply_race_event(rival, RaceEvent.RIVAL_WON_WHILE_WORKING)
            elif rival.is_done or rival.status.state is AgentState.FAILED:
                self._apply_race_event(rival, RaceEvent.RIVAL_WON_WHILE_DONE)
            else:
                self._apply_race_event(rival, RaceEvent.RIVAL_WON_WHILE_WAITING)
        has_edited_tests = winner.changes and list_edited_tests(winner.changes.files)
        text = "passed first, but edited tests" if has_edited_tests else "passed first"
        self._events.notification(Alert(winner.name, text))
        self._events.notification(Notice(f"{winner.name} {text}. Nothing is merged until you say so."))

    async def pick_attempt(self, pane: Pane, *, picked: bool) -> list[Pane]:
        """Set whether a merge of `pane` removes its rivals, and return those rivals."""
        async with self._store.transaction():
            rivals = self._store.get_rivals(pane)
            for rival in rivals if picked else ():
                rival.record.attempt.picked = False
            pane.record.attempt.picked = picked and bool(rivals)
        return rivals

    async def remove_rivals(self, pane: Pane) -> str:
        """If the merged `pane` was picked, move its rivals to the trash. Return a message for the user."""
        attempt = pane.record.attempt
        if not attempt.picked:
            return ""
        pane.record.attempt = AttemptState(attempt.angle, attempt.angle_text, attempt.seconds)
        rivals = self._store.get_rivals(pane)
        failures = await asyncio.gather(*map(self._remove_rival, rivals))
        await self._store.save()
        names = sorted(rival.name for rival, failure in zip(rivals, failures, strict=True) if not failure)
        summary = f"Moved {format_list(names, 9)} to the trash." if names else ""
        return " ".join(filter(None, [summary, *failures]))

    async def _remove_rival(self, rival: Pane) -> str:
        """Remove `rival`. Return an empty string, or a sentence that says why it remains."""
        try:
            await self._lifecycle.remove_panes([rival])
        except NonetError as error:  # the merge has landed, and must not appear to have failed
            _logger.warning("Cannot remove pane %s after its rival's merge: %s", rival.id, error)
            return f"Kept {rival.name}: {error}" if rival.is_open else ""
        return ""
