"""Dispatches a pane's queued messages to its program, one at a time, each as soon as that is safe."""

import time
lazy from collections.abc import Callable

from nonet.agents.delivery.queue import MessageQueue
from nonet.agents.delivery.readiness import DeliveryContext, DeliveryDelay, find_delivery_delay
from nonet.agents.delivery.sender import DeliveryError, MessageSender
from nonet.agents.process import AgentProcess
from nonet.model.agent import AgentState
from nonet.model.message import DeliveryStage, Message
from nonet.util.async_storage import AsyncJsonFile
from nonet.util.errors import format_error

_FIRST_TURN_TIMEOUT_SECONDS = 10.0
_RECOVERY_TIMEOUT_SECONDS = 2.0


class MessageDispatcher:
    def __init__(
        self,
        queue_file: AsyncJsonFile[MessageQueue],
        process: AgentProcess,
        on_complete: Callable[[Message, str], None],
        on_change: Callable[[], None],
        get_hold_reason: Callable[[Message], str],
    ) -> None:
        """`on_complete` is called once per message, with the reason for a failure or an empty string.

        `get_hold_reason` says why a message must wait whatever the program shows, or is an empty string.
        """
        self._queue_file, self._get_hold_reason = queue_file, get_hold_reason
        self._process, self._monitor, self._forwarder = process, process.monitor, process.input_forwarder
        self._on_complete, self._on_change = on_complete, on_change

    async def dispatch_messages(self) -> None:
        """Deliver messages until cancelled."""
        while True:
            message = next(iter(self._queue_file.value.pending), None)
            if message is None:
                await self._monitor.wait_for_update(None)
            elif message.stage is DeliveryStage.PASSED:
                await self._confirm_launch_prompt(message)
            elif message.is_in_flight:
                await self._recover_interrupted_delivery(message)
            elif self._has_recipient_exited(message):
                self._on_complete(
                    message, f"It was for {message.foreground_agent}, which no longer runs in the pane."
                )
            elif delay := self._find_delay(message):
                self._set_delay_reason(message, delay.reason)
                await self._monitor.wait_for_update(delay.seconds)
            else:
                await self._deliver_message(message)

    async def _deliver_message(self, message: Message) -> None:
        self._set_delay_reason(message, "")
        sender = MessageSender(message, self._monitor, self._forwarder, self._queue_file.save)
        try:
            if await sender.send(
                lambda: not (self._find_delay(message) or self._has_recipient_exited(message))
            ):
                self._on_complete(message, "")
            else:
                message.stage = DeliveryStage.QUEUED
                self._queue_file.save_soon()
        except (DeliveryError, OSError) as error:
            self._on_complete(message, format_error(error))

    async def _confirm_launch_prompt(self, message: Message) -> None:
        """Wait for the first turn of an agent that got `message` as an argument. A dialog may delay it."""
        monitor = self._monitor
        while not (
            monitor.turn_count or (monitor.is_plain and monitor.detection.state is not AgentState.STARTING)
        ):
            remaining_seconds = monitor.changed_at + _FIRST_TURN_TIMEOUT_SECONDS - time.monotonic()
            match monitor.detection.state:
                case AgentState.IDLE if remaining_seconds <= 0:
                    self._on_complete(message, "The agent was started with it, and began no turn.")
                    return
                case AgentState.UNKNOWN if not (monitor.profile and monitor.profile.rules):
                    break  # It will never signal a turn.
            await monitor.wait_for_update(remaining_seconds if remaining_seconds > 0 else None)
        self._on_complete(message, "")

    async def _recover_interrupted_delivery(self, message: Message) -> None:
        """Complete a `message` that the previous server was sending. A retry could send it twice."""
        monitor, initial_turn_count = self._monitor, self._monitor.turn_count

        def has_turn_started() -> bool:
            # A dialog is no evidence: it may be the reason why Enter was not pressed.
            is_working = monitor.detection.is_signalled and monitor.detection.state is AgentState.WORKING
            return is_working or monitor.turn_count > initial_turn_count

        was_entered = message.stage is DeliveryStage.ENTERED
        if was_entered and await monitor.wait_until(has_turn_started, _RECOVERY_TIMEOUT_SECONDS):
            self._on_complete(message, "")
        else:
            self._forwarder.unsent_input.length += not monitor.is_plain
            self._on_complete(
                message,
                "The server restarted during delivery. Check in the pane whether the agent received it.",
            )

    def _has_recipient_exited(self, message: Message) -> bool:
        """Return whether `message` is for an agent that has exited. The shell would run it as a command."""
        monitor = self._monitor
        if not message.foreground_agent or monitor.is_identifying_agent:
            return False
        return monitor.foreground_agent is None or monitor.foreground_agent.name != message.foreground_agent

    def _find_delay(self, message: Message) -> DeliveryDelay | None:
        monitor, forwarder, now = self._monitor, self._forwarder, time.monotonic()
        if reason := self._get_hold_reason(message):
            return DeliveryDelay(reason)
        if monitor.is_identifying_agent:
            return DeliveryDelay("the program is starting")
        if self._process.may_be_suspended and not monitor.is_plain:
            return DeliveryDelay("the agent is returning from suspension")
        context = DeliveryContext(
            observation=monitor.observation,
            detection=monitor.detection,
            unsent_input=forwarder.unsent_input,
            is_plain=monitor.is_plain,
            is_full_screen=monitor.terminal.emulator.on_alternate_screen,
            input_pattern=monitor.profile.input if monitor.profile else "",
            input_seen=forwarder.input_seen,
            placeholder_pattern=monitor.profile.placeholder if monitor.profile else "",
            empty_line=forwarder.empty_line,
            is_loading=bool(self._process.loaded_pattern),
            seconds_since_ready=now - monitor.ready_at,
            seconds_since_state_change=now - monitor.changed_at,
            seconds_since_key=now - forwarder.last_key_at,
        )
        return find_delivery_delay(context, steer=message.now)

    def _set_delay_reason(self, message: Message, reason: str) -> None:
        if reason != message.reason:
            message.reason = reason
            self._on_change()
