"""Sends one message to a program as a paste followed by Enter, and confirms that it was received."""

import asyncio
import re
lazy from collections.abc import Awaitable, Callable

from nonet.agents.detection.monitor import StateMonitor
from nonet.agents.detection.screen_patterns import split_cursor_line
from nonet.agents.foreign_text import get_text_after_cursor, is_joined_to_other_text
from nonet.agents.terminal import get_line_flush_key
from nonet.agents.user_input import InputForwarder
from nonet.config.profiles import ENTER_DELAY_SECONDS
from nonet.model.agent import AgentState
from nonet.model.message import DeliveryStage, Message
from nonet.terminal.framing import PASTE_END, PASTE_START
from nonet.util.errors import ExternalCommandError

_ECHO_TIMEOUT_SECONDS = 10.0
_ENTER_TIMEOUTS_SECONDS = (1.5, 3.0, 6.0)  # one for each attempt
_MAX_LINE_BYTES = 1000  # the kernel truncates a line at 1,024 bytes on macOS, and at 4,096 on Linux
_INCOMPLETE_ENDING = re.compile(r"(?:(?<!\S)[@$][\w./-]*|\\)\Z")


class DeliveryError(ExternalCommandError):
    """The program didn't receive a message. The text says why, and whether it is still in the input."""

    default_code = "delivery_failed"


class MessageSender:
    def __init__(
        self,
        message: Message,
        monitor: StateMonitor,
        forwarder: InputForwarder,
        save_queue: Callable[[], Awaitable[None]],
    ) -> None:
        self._message, self._monitor, self._forwarder = message, monitor, forwarder
        self._save_queue = save_queue
        self._empty_input_line = self._input_line
        self._was_echoed = False

    async def send(self, is_ready: Callable[[], bool]) -> bool:
        """Return True once the message is received, or False if it was not sent and can be requeued."""
        # Each stage is saved before it is performed, so that no crash can cause a duplicate.
        self._message.stage = DeliveryStage.PASTED
        await self._save_queue()
        self._monitor.update_state()
        if not is_ready():
            return False
        self._empty_input_line = self._input_line
        self._monitor.is_delivering = True
        try:
            if self._monitor.is_plain:
                await self._send_to_plain_program()
                return True
            if not await self._paste_text():
                return False
            await self._press_enter()
            return True
        finally:
            self._monitor.is_delivering = False
            self._forwarder.flush_buffer()

    async def _send_to_plain_program(self) -> None:
        terminal, data = self._monitor.terminal, self._message.text.encode()
        if self._monitor.observation.reading:
            self._forwarder.start_buffering()
            terminal.write(PASTE_START + data + PASTE_END)
            await asyncio.sleep(ENTER_DELAY_SECONDS)
            if self._monitor.detection.state is AgentState.BLOCKED:
                raise DeliveryError("A dialog opened during the paste, so nonet didn't press Enter.")
            data = b""
        if not terminal.write(self._split_long_lines(data) + b"\r"):
            raise DeliveryError("The program isn't reading its input.")
        self._monitor.record_input_activity()

    def _split_long_lines(self, data: bytes) -> bytes:
        flush_key = get_line_flush_key(self._monitor.terminal)
        return re.sub(rb"[^\n]{%d}(?=[^\n])" % _MAX_LINE_BYTES, lambda match: match[0] + flush_key, data)

    async def _paste_text(self) -> bool:
        """Paste the text and wait for its echo. Return False if a dialog discarded it."""
        monitor, forwarder, text = self._monitor, self._forwarder, self._message.text
        previous_suffix = get_text_after_cursor(monitor.observation)
        forwarder.start_buffering()
        # After `@name`, Enter would select a completion. After a backslash, it would start a new line.
        needs_space = forwarder.input_seen and _INCOMPLETE_ENDING.search(text[-500:])
        data = (f"{text} " if needs_space else text).encode()
        is_bracketed = monitor.observation.reading or (
            b"\n" in data and not get_line_flush_key(monitor.terminal)
        )
        monitor.terminal.write(
            PASTE_START + data + PASTE_END if is_bracketed else self._split_long_lines(data)
        )
        timeout = (_ECHO_TIMEOUT_SECONDS if forwarder.input_seen else 0.3) + len(data) / 50_000
        await monitor.wait_until(lambda: self._is_echoed() or self._is_interrupted(), timeout)
        await asyncio.sleep(monitor.profile.enter_delay if monitor.profile else ENTER_DELAY_SECONDS)
        while True:
            self._message.stage = DeliveryStage.ENTERED
            await self._save_queue()
            monitor.update_state()
            if not self._is_interrupted():
                break
            if not await self._wait_for_dialog_to_close():
                return False
        self._was_echoed = self._is_echoed()
        if forwarder.input_seen and not self._was_echoed:
            raise DeliveryError("It didn't appear in the agent's input, so nonet didn't press Enter.")
        empty_line = self._empty_input_line
        if self._was_echoed and is_joined_to_other_text(
            monitor.observation, text, empty_line, previous_suffix
        ):
            forwarder.unsent_input.length += 1
            raise DeliveryError(
                "The agent's input held other text, so nonet didn't press Enter.",
                hint="Both are in the input.",
            )
        return True

    async def _wait_for_dialog_to_close(self) -> bool:
        """Wait for a dialog that Enter would answer. Return whether the pasted text is still in the input."""
        monitor, forwarder = self._monitor, self._forwarder
        self._message.stage, self._message.reason = DeliveryStage.PASTED, "the agent is asking you something"
        monitor.is_delivering = False
        forwarder.flush_buffer()
        monitor.update_state()
        await self._save_queue()
        await monitor.wait_until(lambda: not self._is_interrupted())
        await monitor.wait_until(self._is_echoed, 1.0)
        is_preserved = self._is_echoed() or self._is_interrupted()
        was_discarded = self._empty_input_line != "" and self._input_line == self._empty_input_line
        if forwarder.unsent_input.length or not (is_preserved or was_discarded):
            forwarder.unsent_input.length += 1
            raise DeliveryError(
                "A dialog opened during the paste, so nonet didn't press Enter.",
                hint="It may be in the input.",
            )
        forwarder.start_buffering()
        monitor.is_delivering = True
        return is_preserved

    async def _press_enter(self) -> None:
        """Press Enter until the agent starts a turn or clears its input."""
        monitor, forwarder = self._monitor, self._forwarder
        initial_turn_count, echoed_line, last_key_at = (
            monitor.turn_count,
            self._input_line,
            forwarder.last_key_at,
        )
        is_steering = monitor.detection.state is AgentState.WORKING
        is_command = self._message.text.startswith(("/", "!"))

        def has_turn_started() -> bool:
            return monitor.turn_count > initial_turn_count or monitor.detection.state is AgentState.BLOCKED

        def is_input_consumed() -> bool:
            if (
                not self._was_echoed
            ):  # Without an echo, new output is the only evidence, unless it is that echo.
                return monitor.terminal.output_at > previous_output_at and not self._is_echoed()
            if is_command or (is_steering and not forwarder.input_seen):
                return self._input_line != echoed_line
            # The input may have been centred on the agent's first screen.
            return self._input_line.lstrip() == self._empty_input_line.lstrip()

        for timeout in _ENTER_TIMEOUTS_SECONDS:
            previous_output_at = monitor.terminal.output_at
            monitor.terminal.write(b"\r")
            forwarder.flush_buffer()
            # A cleared input is sufficient, but `nonet wait` must not see the idle state before the turn.
            if await monitor.wait_until(
                lambda: has_turn_started() or (is_steering and is_input_consumed()), timeout
            ):
                return
            monitor.update_state()
            if self._was_echoed:  # opencode's screen can be blank for seconds after its first message.
                await monitor.wait_until(lambda: monitor.detection.is_signalled, _ECHO_TIMEOUT_SECONDS)
            if has_turn_started() or is_input_consumed():
                return
            if forwarder.last_key_at != last_key_at or self._is_interrupted():
                break
        forwarder.unsent_input.length += self._was_echoed
        raise DeliveryError("The agent didn't confirm the message.", hint="It may still be in the input.")

    @property
    def _input_line(self) -> str:
        """The text of the cursor's line, up to the cursor."""
        return split_cursor_line(self._monitor.observation)[0].rstrip()

    def _is_interrupted(self) -> bool:
        detection = self._monitor.detection
        return detection.state is AgentState.BLOCKED or not detection.is_signalled

    def _is_echoed(self) -> bool:
        """Return whether the cursor is after the message, or after a placeholder such as `[Pasted text]`."""
        observation, line = self._monitor.observation, self._input_line
        if line == self._empty_input_line:
            return False
        if not re.search(r"\w", line):  # The text wrapped, and ends on the previous line.
            column, row = observation.cursor
            line = observation.lines[row - 1][: max(column, len(line)) + 400] if row else ""
        return _has_same_ending(line, self._message.text)


def _has_same_ending(line: str, text: str) -> bool:
    last_word_character = re.sub(r"\W", "", text[-200:])[-1:]
    return line.endswith("]") or re.sub(r"\W", "", line).endswith(last_word_character)
