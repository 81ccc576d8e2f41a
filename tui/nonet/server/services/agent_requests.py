"""Opens a request for each dialog of an agent, and sends an answer only into the dialog that it is for."""

import logging
import time
from functools import partial

from msgspec.structs import replace

from nonet.agents.detection.monitor import StateMonitor
from nonet.agents.detection.screen_patterns import matches_screen
from nonet.agents.requests.hook import encode_decision, get_hook_directory
from nonet.agents.requests.sources import CallSource, ClaudeSource, CodexSource, TranscriptSource
from nonet.agents.requests.tools import get_tool_kind, identify_call
from nonet.agents.supervisor import AGENT_DIRECTORY_NAME
from nonet.model.agent import AgentState, AgentStatus
from nonet.model.approval import Answer, RequestContent, RequestKind, ToolCall
from nonet.model.message import sanitize_message_text
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.services.agents import AgentService
from nonet.server.services.approvals import ApprovalService, RequestClosedError
from nonet.server.services.transcripts import TranscriptService
from nonet.util.errors import NonetError, PreconditionError
from nonet.worker.client import WorkerClient
lazy from nonet.agents.requests import content as call_content
lazy from nonet.diff import blocks

_logger = logging.getLogger(__name__)

LOOKUP_TIMEOUT_SECONDS = 2.0
"""A dialog whose call is still unknown after this long can be answered only in the pane."""
_LOOKUP_RETRY_SECONDS = 0.15
_LATE_LOOKUP_SECONDS = 10.0  # On a busy machine, a transcript lags behind the dialog.
_IN_USE_SECONDS = 5.0
_INPUT_SETTLE_SECONDS = 1.5  # the time that an agent gets to act on the user's own key


class AgentRequestService:
    def __init__(
        self,
        events: SessionEvents,
        worker: WorkerClient,
        agents: AgentService,
        transcripts: TranscriptService,
        approvals: ApprovalService,
    ) -> None:
        self._worker, self._agents = worker, agents
        self._transcripts, self._approvals = transcripts, approvals
        self._sources: dict[Pane, tuple[StateMonitor, CallSource]] = {}
        self._dialogs: dict[Pane, _Dialog] = {}
        events.pane_opened.connect(self._track_pane)
        events.pane_closed.connect(self._stop_tracking)
        events.status_changed.connect(self._handle_status_change)

    def _handle_status_change(self, pane: Pane, previous: AgentStatus) -> None:
        if pane.is_open:
            self._track_pane(pane)

    def _track_pane(self, pane: Pane) -> None:
        process, state = self._agents.get_supervisor(pane).process, pane.status.state
        monitor = process.monitor if process else None
        tracked_monitor, source = self._sources.get(pane, (None, CallSource()))
        if monitor is not tracked_monitor:
            self._stop_tracking(pane)
            source = self._create_source(pane, monitor) if monitor else CallSource()
            if monitor:
                self._sources[pane] = monitor, source
        if state is not AgentState.BLOCKED:
            if dialog := self._dialogs.pop(pane, None):
                dialog.close()
            if state in (AgentState.IDLE, AgentState.FAILED):
                source.handle_turn_end()
        elif pane not in self._dialogs:
            self._dialogs[pane] = _Dialog(pane, monitor, source, self._worker, self._agents, self._approvals)

    def _stop_tracking(self, pane: Pane) -> None:
        if dialog := self._dialogs.pop(pane, None):
            dialog.close()
        if tracked := self._sources.pop(pane, None):
            tracked[1].close()

    def _create_source(self, pane: Pane, monitor: StateMonitor) -> CallSource:
        directory = get_hook_directory(pane.state_directory / AGENT_DIRECTORY_NAME)
        try:
            match monitor.profile.requests if monitor.profile and not monitor.foreground_agent else "":
                case "claude":
                    return ClaudeSource(directory, monitor.update_state)
                case "codex":
                    has_dialog = pane.status.state is AgentState.BLOCKED
                    return CodexSource(directory, monitor.update_state, has_dialog=has_dialog)
                case "transcript":
                    return TranscriptSource(partial(self._transcripts.list_pending_calls, pane))
        except OSError as error:  # Its dialogs still work in the pane.
            _logger.warning("Cannot receive the requests of pane %s: %s", pane.id, error)
        return CallSource()


class _Dialog:
    """One period in which a pane is blocked. The agent may ask about several calls in it, one at a time."""

    def __init__(
        self,
        pane: Pane,
        monitor: StateMonitor | None,
        source: CallSource,
        worker: WorkerClient,
        agents: AgentService,
        approvals: ApprovalService,
    ) -> None:
        self._pane, self._monitor, self._source = pane, monitor, source
        self._worker, self._agents, self._approvals = worker, agents, approvals
        self._start_time = self._lookup_start_time = time.monotonic()
        self._request_id = ""
        self._call: ToolCall | None = None
        """The call that the dialog was last known to be about."""
        self._answered: tuple[str, str] | None = None
        """The id of the call that nonet last pressed a key for, and the question that the screen had then."""
        self._unreadable_question: str | None = None
        source.handle_dialog_opened()
        self._task = pane.start_task(self._track_calls())

    def close(self) -> None:
        self._task.cancel()
        self._close_request()
        self._source.handle_dialog_closed(self._call, self._pane.display.input_time)

    def _close_request(self) -> None:
        self._approvals.close_request(self._pane, self._request_id)
        self._request_id, self._unreadable_question = "", None

    async def _track_calls(self) -> None:
        """Keep the request current. This runs again only when the screen or the source changes."""
        if not (monitor := self._monitor):
            self._open_unreadable_request()
            return

        def get_inputs() -> object:
            # The screen may be animated, so all of it counts only while the user may be changing the dialog.
            display = self._pane.display
            is_in_use = time.monotonic() - max(display.input_time, display.pointer_time) < _IN_USE_SECONDS
            screen = monitor.observation.lines if is_in_use else _shows_permission_dialog(monitor)
            return screen, self._pane.status.detail, self._source.revision

        def is_outdated() -> bool:
            return get_inputs() != inputs or not self._request_id

        while True:
            inputs = get_inputs()
            await self._update_request(monitor)
            lookup_seconds = time.monotonic() - self._lookup_start_time
            if not self._request_id:
                await monitor.wait_for_update(_LOOKUP_RETRY_SECONDS)
            elif self._unreadable_question is not None and lookup_seconds < _LATE_LOOKUP_SECONDS:
                await monitor.wait_until(is_outdated, max(lookup_seconds, LOOKUP_TIMEOUT_SECONDS))
            else:
                await monitor.wait_until(is_outdated)

    async def _update_request(self, monitor: StateMonitor) -> None:
        call = await self._find_call(monitor)
        is_call_open = self._request_id and self._unreadable_question is None
        if is_call_open and call == self._call:
            return
        if is_call_open:
            self._close_request()
            self._lookup_start_time = time.monotonic()
            if call and self._call and isinstance(self._source, ClaudeSource) and self._has_user_input():
                self._source.discard_call(self._call.id)
        if call and (content := await self._describe_call(call)):
            self._close_request()
            self._call = call
            kind: RequestKind = "question" if content.questions else "permission"
            responder = partial(self._deliver_answer, monitor, call)
            self._request_id = self._approvals.open_request(self._pane, kind, content, responder)
            return
        can_look_up = type(self._source) is not CallSource and not self._pane.status.asks_trust
        if call or not can_look_up or time.monotonic() > self._lookup_start_time + LOOKUP_TIMEOUT_SECONDS:
            self._open_unreadable_request()

    def _open_unreadable_request(self) -> None:
        pane, monitor = self._pane, self._monitor
        if self._unreadable_question == pane.status.detail:
            return
        self._close_request()
        is_permission = monitor and (
            any(report.kind == "permission" for report in monitor.observation.reports)
            or _shows_permission_dialog(monitor)
        )
        summary = pane.status.detail.replace(f"{pane.clone.path}/", "") or "Shows a dialog"
        kind: RequestKind = "permission" if is_permission else "question"
        self._request_id = self._approvals.open_request(pane, kind, RequestContent(summary), None)
        self._unreadable_question = pane.status.detail

    def _has_user_input(self) -> bool:
        return self._pane.display.input_time > self._start_time

    async def _find_call(self, monitor: StateMonitor) -> ToolCall | None:
        """Return the call that an answer would reach now, or None if that is not certain."""
        is_hook = isinstance(self._source, ClaudeSource)
        if not is_hook and not _shows_permission_dialog(monitor):
            return None
        calls = await self._source.list_calls()
        question = self._pane.status.detail
        call = identify_call(calls, question) if len(calls) > 1 else next(iter(calls), None)
        if is_hook:  # An answer can reach only its own call, but the user may have answered any of them.
            if self._has_user_input() or not calls:
                return call
            return self._call if self._call in calls else call or calls[0]
        if not call or not monitor.profile or self._answered == (call.id, question):
            return None
        # In a transcript, any other call may be a subagent, whose own call the dialog is about.
        is_opaque = isinstance(self._source, TranscriptSource) and get_tool_kind(call) == "other"
        if is_opaque and not identify_call(calls, question):
            return None
        # Enter chooses whichever option is selected, and a key or the pointer may have selected another.
        is_selection_unknown = self._has_user_input() or self._pane.display.pointer_time > self._start_time
        return None if monitor.profile.allow_key == "\r" and is_selection_unknown else call

    async def _describe_call(self, call: ToolCall) -> RequestContent | None:
        paths = self._pane.clone.path, self._pane.record.working_directory
        try:
            content = await self._worker.run_job(call_content.describe_call, call, *paths)
            # gemini and opencode look for a similar text, so they would make another edit than this one.
            if not content or (not content.is_exact and isinstance(self._source, TranscriptSource)):
                return None
            return replace(
                content, blocks=await self._worker.run_job(blocks.highlight_blocks, content.blocks)
            )
        except NonetError as error:
            _logger.warning("Cannot describe a request of pane %s: %s", self._pane.id, error)
            return None

    async def _deliver_answer(self, monitor: StateMonitor, call: ToolCall, answer: Answer) -> None:
        pane, source, request_id = self._pane, self._source, self._request_id
        reason = sanitize_message_text(answer.reason) if answer.reason.strip() else ""
        input_time = pane.display.input_time
        is_hook = isinstance(source, ClaudeSource)
        if self._has_user_input() or not is_hook:  # A key that was typed ahead can answer a dialog too.
            delay = input_time + _INPUT_SETTLE_SECONDS - time.monotonic()
            await monitor.wait_until(lambda: self._request_id != request_id, delay)
        question = self._read_current_question(monitor, request_id)
        current_call = await self._find_call(monitor)
        if self._read_current_question(monitor, request_id) != question or current_call != call:
            self._restart_lookup(monitor)
            raise RequestClosedError(pane)
        if pane.display.input_time != input_time or (not is_hook and pane.terminal.output_at < input_time):
            raise PreconditionError(
                f"Nothing was sent: {pane.name} has got a key that may answer this request.",
                hint="Answer it in the pane.",
                code="request_has_input",
            )
        if isinstance(source, ClaudeSource):
            is_sent = await source.channel.send_output(call.id, encode_decision(call, answer))
        else:
            self._answered = call.id, question
            is_sent = _press_answer_key(monitor, answer)
        if self._request_id == request_id:
            self._restart_lookup(monitor)
        if not is_sent:
            raise RequestClosedError(pane)
        if reason and not is_hook:  # The key ends the turn, and the agent waits to be told what to do.
            await self._agents.queue_message(pane, reason, now=True)

    def _restart_lookup(self, monitor: StateMonitor) -> None:
        """Close the request, and wake `_track_calls`, which looks for the next call."""
        self._close_request()
        self._lookup_start_time = time.monotonic()
        monitor.update_state()

    def _read_current_question(self, monitor: StateMonitor, request_id: str) -> str:
        """Observe the screen now, and return its question. Raise if `request_id` is no longer open."""
        if self._request_id == request_id:
            monitor.update_state()
        if self._request_id != request_id:
            raise RequestClosedError(self._pane)
        return self._pane.status.detail


def _shows_permission_dialog(monitor: StateMonitor) -> bool:
    pattern = monitor.profile.request_dialog if monitor.profile else ""
    return bool(pattern) and matches_screen(monitor.observation, pattern)


def _press_answer_key(monitor: StateMonitor, answer: Answer) -> bool:
    profile = monitor.profile
    key = (profile.allow_key if answer.is_allowed else profile.deny_key) if profile else ""
    return bool(key) and monitor.terminal.write(key.encode())
