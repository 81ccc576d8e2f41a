"""Notifies the user, once, when a pane that is not in focus needs attention."""

import asyncio
import logging
import subprocess

from msgspec.structs import replace

from nonet.model.agent import AgentState, AgentStatus
from nonet.model.attention import AttentionEvent, describe_attention_event, detect_attention_event
from nonet.protocol.messages import Alert
from nonet.server.core.config import ConfigHolder
from nonet.server.core.environment import EnvironmentBuilder
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.terminals.broadcaster import FrameBroadcaster
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.util.processes import terminate_process_tree
from nonet.util.text import escape_control_characters

_logger = logging.getLogger(__name__)

_DEBOUNCE_SECONDS = 0.3  # enough for the agent to draw its question, or for the next message to start a turn
_STARTUP_DEBOUNCE_SECONDS = 1.5  # a trust dialog that nonet answers may be drawn before it is recognizable
_COMMAND_TIMEOUT_SECONDS = 60


class AlertService:
    def __init__(
        self,
        config: ConfigHolder,
        events: SessionEvents,
        keeper: KeeperClient,
        broadcaster: FrameBroadcaster,
        environment: EnvironmentBuilder,
    ) -> None:
        self._config, self._events, self._keeper = config, events, keeper
        self._broadcaster, self._environment = broadcaster, environment
        events.status_changed.connect(self._handle_status_change)

    def _handle_status_change(self, pane: Pane, previous: AgentStatus) -> None:
        event = detect_attention_event(previous, pane.status)
        was_stopped = event == "exited" and pane.record.exit_code is None
        if event and not was_stopped:
            is_startup_dialog = event == "blocked" and previous.state is AgentState.STARTING
            delay = _STARTUP_DEBOUNCE_SECONDS if is_startup_dialog else _DEBOUNCE_SECONDS
            pane.start_task(self._send_alert(pane, event, pane.status.since, delay))

    async def _send_alert(
        self, pane: Pane, event: AttentionEvent, state_start_time: float, delay: float
    ) -> None:
        await asyncio.sleep(delay)
        status = pane.status
        if event != "undelivered":
            is_next_turn_due = event == "finished" and status.queued_count and not status.delay_reason
            is_obsolete = status.since != state_start_time or not status.needs_user or is_next_turn_due
            if is_obsolete or self._broadcaster.is_watched(pane.id):
                return
        if event == "blocked" and pane.request:
            status = replace(status, detail=pane.request.text)
        await self._publish_alert(pane, event, describe_attention_event(event, status))

    def send_request_alert(self, pane: Pane, text: str) -> None:
        """Alert for a request that the pane itself doesn't show, so also while it has the focus."""
        pane.start_task(self._publish_alert(pane, "blocked", text))

    async def _publish_alert(self, pane: Pane, event: AttentionEvent, text: str) -> None:
        self._events.notification(Alert(pane.name, text, event == "undelivered"))
        if command := self._config.settings.on_attention:
            await self._run_command(command, pane, {"NONET_EVENT": event, "NONET_DETAIL": text})

    async def _run_command(self, command: str, pane: Pane, variables: dict[str, str]) -> None:
        """Run `on_attention`. The agent's text is only in `variables`, so the shell never parses it."""
        client_env = self._keeper.environments.get(pane.id, {})
        process = await asyncio.create_subprocess_shell(
            command,
            env=client_env | self._environment.build_pane_variables(pane) | variables,
            cwd=pane.clone.source,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            exit_status = await asyncio.wait_for(process.wait(), _COMMAND_TIMEOUT_SECONDS)
        except TimeoutError:
            _logger.warning("Terminating on_attention after %s s", _COMMAND_TIMEOUT_SECONDS)
            await terminate_process_tree(process.pid)
            return
        if exit_status:
            self._events.notify_failure(
                f"on_attention ({escape_control_characters(command)}) exited with {exit_status}. "
                "Correct it in config.toml."
            )
