"""Finds failures in transcripts, and continues failed turns: on request, and once after a usage limit."""

import asyncio
import time
from functools import partial
lazy from collections.abc import Sequence

from nonet.agents.continuation import build_continuation
from nonet.model.agent import AgentState, AgentStatus
from nonet.model.failure import Failure
from nonet.model.transcript import EntryKind
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.pane_log import read_log_entries
from nonet.server.core.phase import PanePhase
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.agents import AgentService
from nonet.server.services.lifecycle import LifecycleService
from nonet.server.services.transcripts import TranscriptService

_MAX_SLEEP_SECONDS = 600  # The event loop's clock stops while the machine sleeps.
_OBSERVATION_DELAY_SECONDS = 0.25  # between the start of a turn and its detection
_TURN_END_POLL_SECONDS = 0.03
_TURN_END_TIMEOUT_SECONDS = 1.0
_OPEN_TURN_TIMEOUT_SECONDS = 4.0  # opencode looks idle before it starts, and before it records an error
_WORKER_TIMEOUT_SECONDS = 10.0
_MAX_SEARCHED_MESSAGES = 200


class FailureService:
    def __init__(
        self,
        events: SessionEvents,
        tasks: TaskSupervisor,
        agents: AgentService,
        transcripts: TranscriptService,
        lifecycle: LifecycleService,
    ) -> None:
        self._tasks, self._agents, self._transcripts, self._lifecycle = tasks, agents, transcripts, lifecycle
        self._timers: dict[Pane, asyncio.Task[None]] = {}
        # These two identify records by the agent's own timestamps, since nonet observes a turn with a delay.
        self._turn_end_times: dict[Pane, float] = {}
        self._cleared_failure_times: dict[Pane, float] = {}
        events.pane_opened.connect(self._handle_pane_opened)
        events.pane_closed.connect(self._handle_pane_closed)
        events.status_changed.connect(self._handle_status_change)
        events.transcript_changed.connect(lambda pane, previous: self._apply_recorded_failure(pane))

    async def continue_panes(
        self, panes: Sequence[Pane], client_env: dict[str, str], *, skip: bool
    ) -> list[Pane]:
        """Resume the failed turn of each of `panes` that has one, or with `skip` dismiss it. Return those."""
        failed_panes = [pane for pane in panes if pane.status.failure]
        if skip:
            for pane in failed_panes:
                pane.write_log("skipped", "its failed turn")
                self._agents.get_supervisor(pane).dismiss_failure()
            return failed_panes
        await asyncio.gather(*(self._tasks.run_shielded(self._continue_pane(pane)) for pane in failed_panes))
        self._lifecycle.resume_stopped_panes(client_env, failed_panes)
        if exited_panes := [pane for pane in failed_panes if pane.phase is PanePhase.EXITED]:
            await self._lifecycle.restart_panes(exited_panes, client_env, fresh=False)
        return failed_panes

    async def _continue_pane(self, pane: Pane, *, is_automatic: bool = False) -> None:
        prompt = await self._find_last_prompt(pane)
        if pane.is_shell:  # It would run the message as a command.
            self._agents.get_supervisor(pane).dismiss_failure()
        elif failure := pane.status.failure:  # The agent may have continued in the meantime.
            text = build_continuation(failure, prompt)
            await self._agents.get_supervisor(pane).continue_turn(text, is_automatic=is_automatic)

    async def _find_last_prompt(self, pane: Pane) -> str:
        """Return the prompt of the last turn of `pane`, or an empty string if it is unknown."""
        entries = await self._transcripts.list_messages(pane.record, _MAX_SEARCHED_MESSAGES)
        prompts = [entry.text for entry in entries if entry.kind is EntryKind.PROMPT]
        conversation = self._agents.get_supervisor(pane).state_file.value.conversation
        turn_time = (conversation.turn_at if conversation else 0) - _OBSERVATION_DELAY_SECONDS
        # An agent may have no transcript, or have been stopped before it recorded the prompt.
        if not prompts or (not pane.transcript.failure and 0 < pane.transcript.turn_end_time < turn_time):
            log = await asyncio.to_thread(read_log_entries, pane.state_directory)
            prompts = [entry.text for entry in log if entry.kind == "message" and entry.time >= turn_time]
        return next((text for text in reversed(prompts) if not text.startswith("/")), "")

    def _handle_pane_opened(self, pane: Pane) -> None:
        self._agents.get_supervisor(pane).read_recorded_failure = partial(self._read_recorded_failure, pane)
        self._schedule_continuation(pane)

    async def _read_recorded_failure(self, pane: Pane) -> Failure | None:
        await asyncio.wait([pane.start_task(self._wait_for_turn_end(pane))], timeout=_WORKER_TIMEOUT_SECONDS)
        return self._get_recorded_failure(pane)

    async def _wait_for_turn_end(self, pane: Pane) -> None:
        """Read the transcript of `pane` until it has the end of another turn, or evidently never will."""
        turn, start_time = self._agents.get_supervisor(pane).failures.state, time.monotonic()
        previous_end_time = self._turn_end_times.get(pane)
        while not turn.is_active:  # An agent may appear idle for a moment, and then go on.
            summary = await self._transcripts.refresh_summary(pane)
            has_ended = summary.turn_end_time > (previous_end_time or 0)
            is_absent = not summary.entry_count and previous_end_time is not None
            is_open = summary.entry_count and not summary.turn_end_time
            timeout = _OPEN_TURN_TIMEOUT_SECONDS if is_open else _TURN_END_TIMEOUT_SECONDS
            if has_ended or is_absent or time.monotonic() - start_time > timeout:
                self._turn_end_times[pane] = max(summary.turn_end_time, previous_end_time or 0)
                return
            await asyncio.sleep(_TURN_END_POLL_SECONDS)

    def _get_recorded_failure(self, pane: Pane) -> Failure | None:
        """Return the error that ends the transcript of `pane`, unless a turn or a restart has followed it."""
        start_time = time.time() - (time.monotonic() - pane.phase_start_time)
        is_current = pane.transcript.failure_time > max(start_time, self._cleared_failure_times.get(pane, 0))
        return pane.transcript.failure if is_current and pane.phase is PanePhase.RUNNING else None

    def _apply_recorded_failure(self, pane: Pane) -> None:
        """Fail `pane`, or complete the description of its failure, if its transcript ends in an error."""
        if failure := self._get_recorded_failure(pane):
            self._agents.get_supervisor(pane).record_failure(failure)

    def _handle_pane_closed(self, pane: Pane) -> None:
        for values in (self._timers, self._turn_end_times, self._cleared_failure_times):
            values.pop(pane, None)

    def _handle_status_change(self, pane: Pane, previous: AgentStatus) -> None:
        if previous.failure and not pane.status.failure:
            self._cleared_failure_times[pane] = pane.transcript.failure_time
        elif previous.state is AgentState.WORKING and pane.transcript.failure:
            asyncio.get_running_loop().call_soon(self._apply_recorded_failure, pane)
        if (pane.status.continues_at, pane.status.state) != (previous.continues_at, previous.state):
            self._schedule_continuation(pane)

    def _schedule_continuation(self, pane: Pane) -> None:
        if timer := self._timers.pop(pane, None):
            timer.cancel()
        if pane.status.state is AgentState.FAILED and (continue_time := pane.status.continues_at):
            self._timers[pane] = pane.start_task(self._continue_at(pane, continue_time))

    async def _continue_at(self, pane: Pane, continue_time: float) -> None:
        while (remaining_seconds := continue_time - time.time()) > 0:
            await asyncio.sleep(min(remaining_seconds, _MAX_SLEEP_SECONDS))
        del self._timers[pane]
        if pane.record.attempt.race in ("", "on"):  # An attempt that has lost has no reason to continue.
            pane.write_log("continued", "its usage limit has reset")
            await self._continue_pane(pane, is_automatic=True)
