"""One execution of a pane's program, from its start to its exit."""

import asyncio
import logging
import re
import time
lazy from collections.abc import Callable, Coroutine, Mapping

import msgspec

from nonet.agents.detection.monitor import StateMonitor
from nonet.agents.detection.screen_patterns import matches_screen, split_cursor_line
from nonet.agents.directory_trust import press_trust_keys
from nonet.agents.foreign_text import has_text_before_cursor
from nonet.agents.suspension import resume_program
from nonet.agents.terminal import AgentTerminal
from nonet.agents.user_input import InputForwarder, UnsentInput
from nonet.config.profiles import Profile
from nonet.model.agent import AgentState, StatusReport

_logger = logging.getLogger(__name__)

_UNKNOWN_INPUT_LENGTH = 10_000
_CTRL_Z = re.compile(rb"\x1a|\x1b\[(?:122[:\d]*;(?:5|69|133|197)[:\d]*u|27;5;122~)")  # in each keyboard mode
_PROMPT_ENDING = re.compile(r"[^\w\s]\Z")


class SavedProcessState(msgspec.Struct):
    """The state of a process that the next server needs, and can't read from the screen."""

    reports: list[StatusReport] = []
    unsent_input: UnsentInput = msgspec.field(default_factory=UnsentInput, name="draft")
    input_seen: bool = False
    was_ready: bool = False
    turns: int = 0
    foreground_agent: str = msgspec.field(default="", name="guest")
    working: bool = False


class AgentProcess:
    def __init__(
        self,
        terminal: AgentTerminal,
        profile: Profile | None,
        get_profiles: Callable[[], Mapping[str, Profile]],
        on_update: Callable[[], None],
        saved_state: SavedProcessState | None = None,
    ) -> None:
        """Monitor the program on `terminal`. Pass `saved_state` if a previous server started it."""
        self.monitor = StateMonitor(terminal, profile, get_profiles, self._handle_update)
        self.input_forwarder = InputForwarder(
            self.monitor, saved_state.unsent_input if saved_state else UnsentInput()
        )
        self.loaded_pattern = ""
        """If set, the agent is loading its conversation until this pattern matches the screen."""
        self._on_update = on_update
        self._tasks: list[asyncio.Task[None]] = []
        self._trust_task: asyncio.Task[None] | None = None
        self._resume_task: asyncio.Task[None] | None = None
        self._was_reading = False
        self._foreground_agent_name = saved_state.foreground_agent if saved_state else ""
        if saved_state:
            self.input_forwarder.input_seen = saved_state.input_seen
            self.monitor.restore_state(
                saved_state.reports, saved_state.was_ready, saved_state.turns, is_working=saved_state.working
            )

    @property
    def may_be_suspended(self) -> bool:
        return self._resume_task in self._tasks

    def get_saved_state(self) -> SavedProcessState:
        observation, unsent_input = self.monitor.observation, self.input_forwarder.unsent_input
        # Omit the input's length and the text of progress reports, or each change would write to the disk.
        is_working = self.monitor.detection.state is AgentState.WORKING
        return SavedProcessState(
            reports=[
                StatusReport(report.state, report.id)
                if report.state == "working" and (is_working or report.id)
                else report
                for report in observation.reports
            ],
            unsent_input=(
                UnsentInput(_UNKNOWN_INPUT_LENGTH, unsent_input.line, erased=True)
                if unsent_input.length
                else UnsentInput()
            ),
            input_seen=self.input_forwarder.input_seen,
            was_ready=observation.was_ready,
            turns=self.monitor.turn_count,
            foreground_agent=self._foreground_agent_name,
            working=is_working,
        )

    def send_user_input(self, data: bytes) -> bool:
        is_sent = self.input_forwarder.forward_input(data)
        if _CTRL_Z.search(data):
            self._resume_if_suspended()
        return is_sent

    def _resume_if_suspended(self) -> None:
        if self._resume_task and self.may_be_suspended:
            self._tasks.remove(self._resume_task)
            self._resume_task.cancel()
        self._resume_task = self.start_task(resume_program(self.monitor.terminal))

    def answer_trust_dialog(self, keys: list[str]) -> bool:
        """Start pressing `keys`, on the first call only. Return True while that is in progress."""
        if not self._trust_task:
            self._trust_task = self.start_task(press_trust_keys(self.monitor, self.input_forwarder, keys))
        return not self._trust_task.done()

    def start_task(self, coroutine: Coroutine[object, None, None]) -> asyncio.Task[None]:
        """Run `coroutine` in a task that is cancelled when the program exits."""
        task = asyncio.create_task(coroutine)
        task.add_done_callback(self._handle_task_done)
        self._tasks.append(task)
        return task

    def close(self) -> None:
        self.monitor.close()
        while self._tasks:
            self._tasks.pop().cancel()

    def _handle_update(self) -> None:
        monitor, forwarder = self.monitor, self.input_forwarder
        profile, observation = monitor.profile, monitor.observation
        agent_name = monitor.foreground_agent.name if monitor.foreground_agent else ""
        if agent_name != self._foreground_agent_name and not monitor.is_identifying_agent:
            self._foreground_agent_name, forwarder.input_seen = agent_name, False
            forwarder.unsent_input.clear()
        if self.loaded_pattern and observation.was_ready and matches_screen(observation, self.loaded_pattern):
            self.loaded_pattern, monitor.ready_at = "", time.monotonic()
        may_show_input = monitor.detection.state in (AgentState.IDLE, AgentState.WORKING)
        if profile and profile.input and may_show_input and not forwarder.input_seen:
            forwarder.input_seen = matches_screen(observation, profile.input)
        if may_show_input and not forwarder.input_seen and not monitor.is_plain:
            self._record_empty_line()
        # An agent also suspends itself on a command. It stops reading then, unless that is its way to work.
        if self._was_reading and not observation.reading and monitor.detection.state is AgentState.IDLE:
            self._resume_if_suspended()
        self._was_reading = observation.reading and not monitor.is_plain
        self._on_update()

    def _record_empty_line(self) -> None:
        monitor, forwarder = self.monitor, self.input_forwarder
        line = split_cursor_line(monitor.observation)[0].rstrip()
        is_reliable = monitor.detection.state is AgentState.IDLE or not forwarder.empty_line
        has_text = has_text_before_cursor(monitor.observation, "", forwarder.empty_line)
        if is_reliable and not has_text and _PROMPT_ENDING.search(line):
            forwarder.empty_line = line

    def _handle_task_done(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            return
        if error := task.exception():
            _logger.error("A task for pid %s failed", self.monitor.terminal.pid, exc_info=error)
        if task in self._tasks:
            self._tasks.remove(task)
            self.monitor.update_state()
