"""Supervises one pane across restarts of its program: its status, its messages and its conversation."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol
lazy from collections.abc import Awaitable, Callable, Collection, Mapping

import msgspec
from msgspec.structs import replace

from nonet.agents.conversations.resolver import (
    ID_FILE_NAME,
    find_resumable_id,
    record_exit_screen,
    record_observation,
)
from nonet.agents.conversations.store import Conversation
from nonet.agents.delivery.dispatcher import MessageDispatcher
from nonet.agents.delivery.queue import MessageQueue
from nonet.agents.detection.monitor import StateMonitor
from nonet.agents.detection.screen_patterns import matches_wrapped_screen
from nonet.agents.directory_trust import is_asking_for_trust
from nonet.agents.failure_tracker import FailureTracker, SavedTurnState
from nonet.agents.keys import close_failure_dialog, press_interrupt_keys
from nonet.agents.launch import LaunchPlan, plan_launch
from nonet.agents.process import AgentProcess, SavedProcessState
from nonet.agents.requests.hook import get_hook_directory, reset_hook_directory
from nonet.agents.terminal import AgentTerminal
from nonet.config.profiles import Profile
from nonet.model.agent import AgentState, AgentStatus
from nonet.model.failure import Failure
from nonet.model.message import DeliveryStage, Message
from nonet.util.async_storage import AsyncJsonFile
from nonet.util.errors import format_error

AGENT_DIRECTORY_NAME = "agent"  # the only part of a pane's state directory that its agent writes to

_NEW_CONVERSATION_NOTICE = "New conversation: there was none to resume"
_MIN_NOTABLE_ACTIVITY_SECONDS = 10.0  # a plain program that was active for this long has finished a job
_INTERRUPT_TIMEOUT_SECONDS = 3.0


class SupervisorListener(Protocol):
    """The part of a pane that its supervisor uses."""

    def get_profiles(self) -> Mapping[str, Profile]: ...
    def is_watched(self) -> bool: ...
    def publish_status(self, status: AgentStatus) -> None: ...
    def handle_message_completed(self, message: Message) -> None: ...


class SavedAgentState(msgspec.Struct):
    conversation: Conversation | None = None  # None until the first start
    status: AgentStatus = AgentStatus()
    notice: str = ""
    process: SavedProcessState = msgspec.field(default_factory=SavedProcessState, name="run")
    turn: SavedTurnState = msgspec.field(default_factory=SavedTurnState)


class AgentSupervisor:
    def __init__(self, state_directory: Path, terminal: AgentTerminal, listener: SupervisorListener) -> None:
        self.queue_file = AsyncJsonFile(state_directory / "messages.json", MessageQueue())
        self.state_file = AsyncJsonFile(state_directory / "agent.json", SavedAgentState())
        self.process: AgentProcess | None = None
        self.message_ids_in_editor: list[int] = []
        self.trusted: bool | None = None
        """The user's answer to the directory trust question, or None if there is none yet."""
        self.failures = FailureTracker(self.state_file.value.turn)
        self.read_recorded_failure: Callable[[], Awaitable[Failure | None]] | None = None
        """Returns the error that ends the agent's transcript. An error may be on no screen or report."""
        self._outcome_task: asyncio.Task[None] | None = None
        self._agent_directory = state_directory / AGENT_DIRECTORY_NAME
        self._terminal, self._listener = terminal, listener
        self._profile: Profile | None = None
        self._is_resuming = self._has_worked = self._has_had_input = False
        self._turn_count = 0
        state = self.state_file.value
        state.notice = self.queue_file.problem or self.state_file.problem or state.notice

    @property
    def status(self) -> AgentStatus:
        return self.state_file.value.status

    async def plan_launch(
        self,
        profile: Profile,
        directory: Path,
        env: Mapping[str, str],
        *,
        fresh: bool,
        claimed_ids: Collection[str],
    ) -> LaunchPlan:
        """Plan to resume the pane's conversation, or to start a new one with the first queued message.

        With `fresh`, never resume. `claimed_ids` are the conversations of other panes.
        """
        state, resume_id = self.state_file.value, ""
        if (previous := state.conversation) and not fresh:
            resume_id = await asyncio.to_thread(
                find_resumable_id,
                profile,
                previous,
                directory=directory,
                state_directory=self._agent_directory,
                env=env,
                claimed_ids=claimed_ids,
            )
        if fresh:
            self.failures.reset()
        first_message = next(iter(self.queue_file.value.pending), None)
        if first_message and self._get_hold_reason(first_message):
            first_message = None
        plan = plan_launch(
            profile,
            env,
            directory=directory,
            state_directory=self._agent_directory,
            resume_id=resume_id,
            prompt=first_message.text if first_message else "",
            trusted=bool(self.trusted),
        )
        if previous:
            state.notice = "" if fresh or resume_id or profile.plain else _NEW_CONVERSATION_NOTICE
        state.conversation = (
            replace(previous, id=resume_id) if previous and resume_id else Conversation(plan.conversation_id)
        )
        self._is_resuming = plan.is_resume
        if first_message and plan.has_prompt:
            first_message.stage, first_message.reason = DeliveryStage.PASSED, ""
        await self.state_file.save()
        await self.queue_file.save()
        (self._agent_directory / ID_FILE_NAME).unlink(missing_ok=True)
        if profile.requests in ("claude", "codex"):
            reset_hook_directory(get_hook_directory(self._agent_directory))
        return plan

    def supervise_process(self, profile: Profile | None, *, adopted: bool = False) -> None:
        """Supervise the program that has just started or, if `adopted`, that a previous server started."""
        saved_state = self.state_file.value.process if adopted else None
        process = self.process = AgentProcess(
            self._terminal, profile, self._listener.get_profiles, self._handle_update, saved_state
        )
        self._profile, self._turn_count = profile, process.monitor.turn_count
        self._has_worked = adopted and self.status.state is AgentState.WORKING and bool(self._turn_count)
        self._has_had_input = adopted
        process.loaded_pattern = profile.resumed if profile and self._is_resuming else ""
        process.monitor.update_state()
        dispatcher = MessageDispatcher(
            self.queue_file, process, self._complete_message, self.refresh_status, self._get_hold_reason
        )
        process.start_task(dispatcher.dispatch_messages())

    def handle_process_exit(self) -> bool:
        """Requeue or complete the pending messages after the program exits.

        Return True if the program was resuming a conversation and its output matches `profile.lost`.
        """
        process, self.process, self._outcome_task = self.process, None, None
        self.failures.handle_process_exit()
        for message in self.queue_file.value.pending:
            if message.stage is not DeliveryStage.ENTERED:
                message.stage, message.reason = DeliveryStage.QUEUED, ""
            elif message.text.startswith("/"):  # such as /exit
                self._complete_message(message, "")
            else:
                self._complete_message(message, "The program exited before it confirmed the message.")
        self.queue_file.save_soon()
        if not process:
            return False
        process.close()
        process.monitor.read_screen()
        state, profile, observation = self.state_file.value, self._profile, process.monitor.observation
        if not profile or profile.plain:  # It has no conversation in which to continue.
            self.failures.reset()
        if not (profile and state.conversation):
            return False
        record_exit_screen(state.conversation, profile, observation.lines)
        is_conversation_lost = (
            self._is_resuming
            and not process.monitor.turn_count
            and matches_wrapped_screen(observation, profile.lost)
        )
        if is_conversation_lost:
            state.conversation = Conversation()
        return is_conversation_lost

    def handle_output(self) -> None:
        if self.process:
            self.process.monitor.handle_output()

    def send_user_input(self, data: bytes) -> bool:
        """Send the user's keys in `data` to the program. Return False if they were dropped."""
        if self.process:
            self._has_had_input = True
            return self.process.send_user_input(data)
        return self._terminal.write_user_input(data)

    def set_status_without_process(self, state: AgentState, detail: str, *, is_unread: bool = False) -> None:
        """Set the status of a pane in which no program runs. The mark of an unread turn is kept."""
        if (self.status.state, self.status.detail) == (state, detail):
            self.refresh_status()
        else:
            is_unread |= self.status.unread
            self._publish_status(AgentStatus(state, detail, time.time(), unread=is_unread))

    def mark_read(self) -> None:
        self._publish_status(replace(self.status, unread=False))

    def refresh_status(self) -> None:
        """Update the status from the message queue, and from whether the pane is being watched."""
        self._publish_status(self.status)

    def update_state(self) -> None:
        if self.process:
            self.process.monitor.update_state()
        else:
            self.refresh_status()

    def interrupt_turn(self, failure: Failure | None = None) -> None:
        """Press the interrupt keys. With `failure`, repeat them until the turn ends, and fail it.

        If the turn has already ended, it fails at once.
        """
        if not (process := self.process):
            return
        if failure is None:
            process.start_task(press_interrupt_keys(process.monitor))
        elif not self.failures.pending_failure:
            self.failures.pending_failure = failure
            process.start_task(self._interrupt_until_failed(process.monitor))
            self.update_state()

    async def _interrupt_until_failed(self, monitor: StateMonitor) -> None:
        def has_failed() -> bool:
            return not self.failures.pending_failure

        while not has_failed():
            await monitor.wait_until(lambda: has_failed() or monitor.detection.state is AgentState.WORKING)
            if not has_failed():
                await press_interrupt_keys(monitor)
                await monitor.wait_until(has_failed, _INTERRUPT_TIMEOUT_SECONDS)

    def record_failure(self, failure: Failure) -> None:
        """Apply a `failure` that the agent's transcript has, unless another turn is in progress."""
        if self.process and not self.failures.state.is_active:
            self.failures.record_failure(failure)
            self.update_state()

    async def continue_turn(self, text: str, *, is_automatic: bool) -> None:
        """Resume the failed turn with the message `text`, unless a queued message is going to."""
        self.failures.state.was_auto_continued = is_automatic
        if self.status.is_continuing:
            self._close_failure_dialog()
            self.refresh_status()
        else:
            await self.queue_message(text, now=True, is_continuation=True)

    def dismiss_failure(self) -> None:
        """Leave the failed state without another turn, which releases the queue."""
        self.failures.dismiss_failure()
        self._close_failure_dialog()
        self.update_state()

    def _close_failure_dialog(self) -> None:
        if self.process and self.process.monitor.detection.closing_keys:
            self.process.start_task(close_failure_dialog(self.process.monitor))

    async def queue_message(self, text: str, *, now: bool, is_continuation: bool = False) -> Message:
        """Queue `text`. If it can't be saved, withdraw it and raise, so that a retry sends no duplicate."""
        message = self.queue_file.value.add(text, now=now, foreground_agent=self.status.foreground_agent)
        message.is_continuation = is_continuation
        if now:
            self._close_failure_dialog()
        self.update_state()
        try:
            await self.queue_file.save()
        except OSError as error:
            self.queue_file.value.withdraw_message(message, format_error(error))
            await self.save_message_changes()
            raise
        return message

    async def save_message_changes(self) -> None:
        """Apply and save a change to the queue. It stays in effect if the write fails, which is retried."""
        self.update_state()
        with suppress(OSError):  # `AsyncJsonFile` has logged it.
            await self.queue_file.save()

    def _get_hold_reason(self, message: Message) -> str:
        if message.id in self.message_ids_in_editor:
            return "you are editing it"
        if self._outcome_task or self.failures.pending_failure:
            return "the agent is finishing its turn"
        return "its last turn failed" if self.failures.failure and not message.now else ""

    def _complete_message(self, message: Message, failure: str) -> None:
        is_turn_unobserved = not (failure or self.failures.state.is_active or message.text.startswith("/"))
        if self.process and is_turn_unobserved:
            self._start_reading_outcome(self.process)
        self._has_worked |= not failure and self.status.state is not AgentState.IDLE
        full_text = message.text
        self.queue_file.value.complete_message(message, failure)
        self.queue_file.save_soon()
        self._listener.handle_message_completed(replace(message, text=full_text))
        if self._outcome_task:
            self._handle_update()
        else:
            self.refresh_status()

    def _handle_update(self) -> None:
        """Derive the pane's status from the monitor's latest detection."""
        if not (process := self.process):
            return
        monitor, previous = process.monitor, self.status
        is_new_turn = self._track_conversation(monitor)
        self._track_failure(process, is_new_turn=is_new_turn)
        state, detail = monitor.detection.state, monitor.detection.detail
        is_at_rest = state in (AgentState.IDLE, AgentState.UNKNOWN) or monitor.detection.failure
        if is_at_rest and self._outcome_task and previous.state is not AgentState.FAILED:
            state = AgentState.WORKING
        elif is_at_rest and (failure := self.failures.failure):
            state, detail = AgentState.FAILED, failure.summary
        elif state is AgentState.IDLE and self._has_worked:
            self.failures.state.was_auto_continued = False
        if asks_trust := is_asking_for_trust(monitor):
            detail = "Trust this folder?"
            keys = self._profile.trust_keys if self._profile and self.trusted else []
            if keys and process.answer_trust_dialog(keys):
                state, detail = AgentState.STARTING, ""
        since, is_unread = previous.since, previous.unread
        if state is not previous.state or (is_new_turn and state is AgentState.FAILED):
            since = time.time()
            was_long_activity = (
                previous.state is AgentState.WORKING
                and since - previous.since >= _MIN_NOTABLE_ACTIVITY_SECONDS
            )
            is_finished = state is AgentState.IDLE and (self._has_worked or was_long_activity)
            is_unread = is_finished or (is_unread and not self._has_had_input)
            self._has_worked &= state not in (AgentState.IDLE, AgentState.FAILED)
        self._publish_status(
            AgentStatus(
                state,
                detail or (self.state_file.value.notice if state is not AgentState.BLOCKED else ""),
                since,
                unread=is_unread,
                foreground_agent=monitor.foreground_agent.name if monitor.foreground_agent else "",
                plain=monitor.is_plain,
                asks_trust=asks_trust and self.trusted is None,
            )
        )

    def _track_failure(self, process: AgentProcess, *, is_new_turn: bool) -> None:
        monitor, failures, queue = process.monitor, self.failures, self.queue_file.value
        detection, was_active = monitor.detection, failures.state.is_active
        self._has_had_input |= any(message.is_in_flight for message in queue.messages)
        self._has_had_input |= bool(is_new_turn and not failures.failure)
        # An agent may signal work while it loads its conversation, which doesn't resume a failed turn.
        is_new_turn &= self._has_had_input
        failures.track_detection(detection, is_new_turn=is_new_turn)
        if not monitor.profile or monitor.profile.plain:  # Such a program's last report is all that counts.
            failures.state.failure = failures.failure if detection.failure else None
        elif was_active and not failures.state.is_active:
            self._start_reading_outcome(process)
        if not failures.failure or is_new_turn:
            for message in queue.pending:
                if message.is_continuation and not message.is_in_flight:
                    queue.withdraw_message(message, "The turn was resumed without it.")
                    self.queue_file.save_soon()

    def _start_reading_outcome(self, process: AgentProcess) -> None:
        """Delay the end of the turn until the transcript says whether it failed, unless the agent said so."""
        monitor, read_failure = process.monitor, self.read_recorded_failure
        has_transcript = monitor.profile and monitor.profile.transcript_format
        is_known = monitor.detection.source == "report" or monitor.detection.failure
        if is_known or self._outcome_task or not (read_failure and has_transcript):
            return

        async def read_outcome() -> None:
            try:
                if (failure := await read_failure()) and not self.failures.state.is_active:
                    self.failures.record_failure(failure)
            finally:
                self._outcome_task = None

        self._outcome_task = process.start_task(read_outcome())

    def _track_conversation(self, monitor: StateMonitor) -> bool:
        """Update the conversation from `monitor`, and return whether a turn has started."""
        state = self.state_file.value
        if is_new_turn := monitor.turn_count != self._turn_count:
            self._turn_count, self._has_worked, state.notice = monitor.turn_count, True, ""
        if self._profile and state.conversation:
            # An agent that never signals its state may have had a turn at any time.
            may_have_had_turn = (
                monitor.detection.state is AgentState.UNKNOWN and not state.conversation.turn_at
            )
            record_observation(
                state.conversation,
                self._profile,
                monitor.observation.title,
                is_new_turn=is_new_turn or may_have_had_turn,
                is_idle=monitor.detection.state is AgentState.IDLE,
            )
        return is_new_turn

    def _publish_status(self, status: AgentStatus) -> None:
        state, queue = self.state_file.value, self.queue_file.value
        pending = queue.pending
        delay_reason = pending[0].reason if pending else ""
        if pending and status.state is AgentState.EXITED:
            delay_reason = "the pane has exited"
        elif pending and not self.process and status.state is AgentState.BLOCKED:
            delay_reason = status.detail
        state.status = replace(
            status,
            unread=status.unread and not self._listener.is_watched(),
            queued_count=len(pending),
            failed_count=len(queue.failed),
            delay_reason=delay_reason,
            failure=self.failures.failure,
            continues_at=self.failures.continue_time,
            is_continuing=bool(self.failures.failure and pending and pending[0].now),
        )
        if self.process:
            state.process = self.process.get_saved_state()
        self.state_file.save_soon()
        self._listener.publish_status(state.status)
