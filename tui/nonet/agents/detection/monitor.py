"""Observes one running program as rarely as possible, and keeps its detected state current."""

import asyncio
import contextlib
import math
import time
lazy from collections.abc import Callable, Mapping

from nonet.agents.detection.foreground import identify_foreground_agent
from nonet.agents.detection.rules import (
    QUIET_SECONDS,
    STARTUP_SECONDS,
    detect_state,
    get_seconds_until_state_change,
)
from nonet.agents.detection.status_reports import apply_report
from nonet.agents.terminal import AgentTerminal, get_foreground_group
from nonet.config.profiles import Profile
from nonet.model.agent import AgentState, ScreenObservation, StateDetection, StatusReport
from nonet.util.processes import list_group_commands

_BRACKETED_PASTE_MODE = 2004
_REDRAW_TIMEOUT_SECONDS = 0.5

# The intervals between updates while there is output.
_DELIVERY_POLL_SECONDS = 0.01
_SCREEN_POLL_SECONDS = 0.15  # when the screen determines the state
_BACKGROUND_POLL_SECONDS = 1.0  # when it doesn't


class StateMonitor:
    def __init__(
        self,
        terminal: AgentTerminal,
        profile: Profile | None,
        get_profiles: Callable[[], Mapping[str, Profile]],
        on_update: Callable[[], None],
    ) -> None:
        self.terminal = terminal
        self.foreground_agent: Profile | None = None
        """An agent that the user started manually in the pane's shell."""
        self.observation = ScreenObservation()
        self.detection = StateDetection(AgentState.STARTING, "process", "It has only just started.")
        self.turn_count = 0
        self.is_delivering = False
        self.started_at = self.changed_at = self.ready_at = time.monotonic()
        self._launch_profile = profile
        self._may_start_agents = profile is None or profile.plain
        self._get_profiles, self._on_update = get_profiles, on_update
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_deadline = math.inf
        self._has_new_output = False
        self._screen_matched_at = self._input_at = 0.0
        self._updated = asyncio.Event()
        self._foreground_group = self._reporting_group = 0
        self._inspected_groups: set[tuple[int, bool]] = set()
        self._identify_task: asyncio.Task[None] | None = None

    @property
    def profile(self) -> Profile | None:
        return self.foreground_agent or self._launch_profile

    @property
    def is_plain(self) -> bool:
        """Whether the program is no agent: it has no agent's profile, and reports no state."""
        return (self.profile is None or self.profile.plain) and self.detection.source != "report"

    @property
    def is_identifying_agent(self) -> bool:
        return self._identify_task is not None

    def restore_state(
        self, reports: list[StatusReport], was_ready: bool, turn_count: int, *, is_working: bool
    ) -> None:
        """Restore what the previous server had observed of the program."""
        self.observation.reports, self.observation.was_ready, self.turn_count = reports, was_ready, turn_count
        self.started_at -= STARTUP_SECONDS
        self._foreground_group = self._reporting_group = get_foreground_group(self.terminal)
        self._input_at = time.monotonic() - (0 if is_working else QUIET_SECONDS)

    def handle_output(self) -> None:
        """Schedule an update. This runs for every read of the pty, so it does nothing else."""
        if self._has_new_output:
            return
        # Align the updates of all panes, since a wake-up costs more than an update.
        interval, self._has_new_output = self._get_poll_interval(), True
        self._schedule_update((time.monotonic() // interval + 1) * interval)

    def handle_report(self, report: StatusReport) -> None:
        self._track_foreground_group()
        self._reporting_group = self._foreground_group
        previous_root = next((other for other in self.observation.reports if not other.id), None)
        self.observation.reports = apply_report(self.observation.reports, report)
        is_root_changed = not report.id and report != previous_root
        if is_root_changed and self.detection.state not in (AgentState.WORKING, AgentState.BLOCKED):
            # A turn that fails at once, or that follows a failure, may end without a `working` report.
            has_recovered = report.state == "done" and self.detection.failure is not None
            self.turn_count += report.state == "error" or has_recovered
        was_reported_working = (
            self.detection.state is AgentState.WORKING and self.detection.source == "report"
        )
        # Progress reports are frequent, and change no state unless a rule reads their text.
        may_match_rule = is_root_changed and self.profile and any(rule.report for rule in self.profile.rules)
        if report.state != "working" or not was_reported_working or may_match_rule:
            self.update_state()

    def handle_reset(self) -> None:
        """Drop the reports and the progress, which a full reset of the terminal clears."""
        if self.observation.reports or self.observation.progress:
            self.observation.reports, self.observation.progress = [], 0
            self.update_state()

    def handle_progress(self, state: int) -> None:
        self._track_foreground_group()
        if state != self.observation.progress:
            self._reporting_group, self.observation.progress = self._foreground_group, state
            self.update_state()

    def record_input_activity(self) -> None:
        """Count nonet's input as activity, so that a plain program isn't idle before it responds."""
        self._input_at = time.monotonic()
        self.update_state()

    def update_state(self) -> None:
        """Observe the program, detect its state, and notify the listener and all waiters."""
        self._cancel_timer()
        now, self._has_new_output = time.monotonic(), False
        self._update_observation(now)
        previous, detection = self.detection, detect_state(self.observation, self.profile)
        redraw_deadline = self._screen_matched_at + _REDRAW_TIMEOUT_SECONDS
        if detection.is_signalled:
            self._screen_matched_at = now if detection.source == "screen" else 0.0
        elif previous.source == "screen" and now < redraw_deadline:
            self._schedule_update(redraw_deadline)  # A partially drawn screen matches no rule.
            detection = previous
        elif (delay := get_seconds_until_state_change(self.observation)) is not None:
            self._schedule_update(now + delay + 0.002)
        if detection.state is not previous.state:
            self.changed_at = now
        if detection.state is AgentState.WORKING and detection.is_signalled:
            self.turn_count += previous.state is not AgentState.WORKING or not previous.is_signalled
        is_ready = detection.is_signalled and detection.state is not AgentState.BLOCKED
        if is_ready and not self.observation.was_ready:
            self.observation.was_ready, self.ready_at = True, now
        elif previous.state is AgentState.STARTING and self.observation.quiet is not None:
            self.ready_at = now
        self.detection = detection
        self._on_update()
        self._updated.set()
        self._updated.clear()

    def read_screen(self) -> None:
        """Copy the screen into `observation`, without detecting the state."""
        observation, emulator = self.observation, self.terminal.emulator
        observation.lines = emulator.get_lines()
        observation.cursor, observation.title = emulator.cursor, emulator.title
        column, row = observation.cursor  # The program may draw its own cursor, in another style.
        observation.is_faint_after_cursor = emulator.is_faint(column + 1, row)
        observation.reading = emulator.is_mode_set(_BRACKETED_PASTE_MODE)

    async def wait_for_update(self, timeout: float | None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._updated.wait()

    async def wait_until(self, condition: Callable[[], object], timeout: float = math.inf) -> bool:
        """Evaluate `condition` after each update until it is true. Return False after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not condition():
            if (remaining_seconds := deadline - time.monotonic()) <= 0:
                return False
            await self.wait_for_update(None if remaining_seconds == math.inf else remaining_seconds)
        return True

    def close(self) -> None:
        self._cancel_timer()
        if self._identify_task:
            self._identify_task.cancel()

    def _get_poll_interval(self) -> float:
        if self.is_delivering:
            return _DELIVERY_POLL_SECONDS
        is_screen_ignored = self.detection.source == "report" or self.is_plain
        if is_screen_ignored and self.detection.state is AgentState.WORKING:
            return _BACKGROUND_POLL_SECONDS
        return _SCREEN_POLL_SECONDS

    def _schedule_update(self, deadline: float) -> None:
        if deadline < self._timer_deadline:
            self._cancel_timer()
            self._timer_deadline = deadline
            self._timer = self._loop.call_later(max(deadline - time.monotonic(), 0.001), self.update_state)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_deadline = None, math.inf

    def _update_observation(self, now: float) -> None:
        self._track_foreground_group()
        self.read_screen()
        observation = self.observation
        active_at = max(self.terminal.output_at, self._input_at)
        observation.age = now - self.started_at
        observation.quiet = now - active_at if active_at >= self.started_at else None
        # A shell sets the foreground group before exec, so inspect it again once the program reads input.
        inspection_key = self._foreground_group, observation.reading
        may_be_agent = self._foreground_group and self._may_start_agents and not self.foreground_agent
        if may_be_agent and inspection_key not in self._inspected_groups and not self._identify_task:
            self._inspected_groups.add(inspection_key)
            self._identify_task = self._loop.create_task(self._identify_agent(self._foreground_group))

    def _track_foreground_group(self) -> None:
        """Discard the state of a shell's child once another process group is in the foreground."""
        group = get_foreground_group(self.terminal) if self._may_start_agents else 0
        if group in (0, self._foreground_group):
            return
        self._foreground_group, self.foreground_agent = group, None
        self._inspected_groups = {key for key in self._inspected_groups if key[0] == self.terminal.pid}
        if self._reporting_group not in (0, self.terminal.pid):
            self.observation.reports, self.observation.progress, self._reporting_group = [], 0, 0

    async def _identify_agent(self, group: int) -> None:
        profile = identify_foreground_agent(await list_group_commands(group), self._get_profiles())
        self._identify_task = None
        if profile and group == self._foreground_group:
            self.foreground_agent = profile
            if not self.observation.reports:
                self.observation.was_ready, self.started_at = False, time.monotonic()
        self.update_state()
