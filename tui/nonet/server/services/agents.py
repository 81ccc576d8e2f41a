"""Launches each pane's program, and publishes the status and the turns that its supervisor detects."""

import asyncio
import logging
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
lazy from collections.abc import Mapping

from msgspec.structs import replace

from nonet.agents.detection.status_reports import QUERY, parse_report
from nonet.agents.directory_trust import is_asking_for_trust, load_directory_trust
from nonet.agents.launch import select_mode, select_model
from nonet.agents.supervisor import AgentSupervisor
from nonet.config.profiles import Profile, choose_profile
from nonet.config.project import load_project
from nonet.git.config import add_exclude_patterns
from nonet.model.agent import AgentState, AgentStatus, StateDetection
from nonet.model.message import DeliveryStage, Message
from nonet.model.session import ConversationOrigin, PaneRecord
from nonet.model.terminal import FullReset, Osc, ProgressReport, TerminalEvent
from nonet.protocol.agents import Explanation
from nonet.server.core.config import ConfigHolder
from nonet.server.core.environment import EnvironmentBuilder, build_lineage_variable
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.turn import ACTIVE_STATES, Turn, is_turn_end
from nonet.server.services.inheritance import Inheritance, load_agent_state
from nonet.server.terminals.broadcaster import FrameBroadcaster
from nonet.server.terminals.terminal import check_program_installed
from nonet.util.errors import FileSystemError, NonetError, convert_error, format_error
from nonet.worker.client import WorkerClient

_logger = logging.getLogger(__name__)


class AgentService:
    def __init__(
        self,
        store: SessionStore,
        config: ConfigHolder,
        events: SessionEvents,
        worker: WorkerClient,
        broadcaster: FrameBroadcaster,
        environment: EnvironmentBuilder,
    ) -> None:
        self._store, self._config, self._events = store, config, events
        self._worker, self._broadcaster, self._environment = worker, broadcaster, environment
        self._inheritance = Inheritance(config, worker)
        self._supervisors: dict[Pane, AgentSupervisor] = {}
        events.pane_closed.connect(self._supervisors.pop)
        broadcaster.on_viewport_change.connect(self._refresh_unread_statuses)

    def get_supervisor(self, pane: Pane) -> AgentSupervisor:
        pane.check_open()
        return self._supervisors[pane]

    def supervise_pane(self, pane: Pane) -> None:
        """Create the supervisor of `pane`, which was just opened, and resume from its saved state."""
        record, terminal = pane.record, pane.terminal
        listener = _StatusPublisher(pane, self._store, self._config, self._events, self._broadcaster)
        supervisor = self._supervisors[pane] = AgentSupervisor(pane.state_directory, terminal, listener)
        terminal.on_output.connect(supervisor.handle_output)
        terminal.on_signal.connect(partial(_handle_terminal_event, pane, supervisor))
        pane.display.input_sink = supervisor.send_user_input
        if record.prompt.strip() and not supervisor.queue_file.value.last_id and not record.cloned:
            supervisor.queue_file.value.add(record.prompt)
            supervisor.queue_file.save_soon()
        if has_saved_status := bool(supervisor.status.since):
            pane.status = supervisor.status  # A restart of the server is no status change.
        if terminal.pid and record.launched:
            try:
                supervisor.trusted = load_directory_trust(pane.clone.source)
            except NonetError as error:  # the agent asks the user instead
                _logger.warning("Cannot load the directory trust of pane %s: %s", pane.id, error)
            supervisor.supervise_process(self._config.profiles.get(record.agent), adopted=True)
        elif record.exit_code is not None and supervisor.status.state is AgentState.EXITED:
            supervisor.refresh_status()
        elif has_saved_status:  # The program ended with the keeper, as in a reboot.
            self.expect_interruption(pane)
            self.handle_program_exit(pane)

    def set_startup_status(self, pane: Pane, detail: str, state: AgentState = AgentState.STARTING) -> None:
        """Set the status of `pane` while its agent has not started. `detail` names the current step."""
        self.get_supervisor(pane).set_status_without_process(state, detail)

    def expect_interruption(self, pane: Pane) -> None:
        """Make the turn of `pane` fail, if one is in progress, because its agent is being ended."""
        profile = self._config.profiles.get(pane.record.agent)
        if profile and not profile.plain:
            self.get_supervisor(pane).failures.expect_interruption()

    async def check_launchable(self, pane: Pane, client_env: dict[str, str]) -> None:
        """Raise if the program of `pane` can't start, so that a running one is not ended in vain."""
        if pane.record.agent:
            choose_profile(self._config.profiles, pane.record.agent, client_env)
        else:
            check_program_installed(pane.record.command[0], client_env)
        await self._worker.run_job(load_project, pane.clone.source)

    async def launch_program(self, pane: Pane, client_env: dict[str, str], *, fresh: bool) -> None:
        """Start the agent or the command of `pane`. With `fresh`, the agent resumes no conversation."""
        record, supervisor, profile = pane.record, self.get_supervisor(pane), None
        env = self._environment.build_environment(pane, client_env) | build_lineage_variable(record)
        env |= await self._environment.prepare_isolation_variables(pane, env, redirect_files=True)
        self._config.reload()  # If that fails, `wrap` is unknown, and the program must not run unwrapped.
        if record.agent:
            profile = select_model(choose_profile(self._config.profiles, record.agent, env), record.model)
            profile = select_mode(profile, record.mode)
        if not pane.is_restricted:
            profile = await self._inheritance.carry_source_state(record, profile, env)
        if profile:
            state = supervisor.state_file.value
            await self._inheritance.plan_migration(record, state.conversation, profile, env)
            wrapper = await self._environment.build_wrapper_command(pane, profile, env)
            is_trusted = await self._worker.run_job(load_directory_trust, pane.clone.source)
            supervisor.trusted = False if pane.is_restricted else is_trusted
            wrapped_profile = replace(profile, wrap=wrapper)
            await self._inheritance.migrate_conversation(record, state, wrapped_profile, env, fresh=fresh)
            if not (fresh or state.conversation):
                state.conversation = await self._inheritance.copy_origin_conversation(
                    record, wrapped_profile, env
                )
            plan = await supervisor.plan_launch(
                wrapped_profile,
                record.working_directory,
                env,
                fresh=fresh,
                claimed_ids=self._get_other_conversation_ids(supervisor),
            )
            argv, env = plan.argv, plan.env
            if profile.ignore and not pane.clone.here:
                patterns = tuple(map(str.encode, profile.ignore))
                await self._worker.run_job(add_exclude_patterns, pane.clone.path, patterns)
        else:
            argv = [*await self._environment.build_wrapper_command(pane, None, env), *record.command]
        await pane.terminal.start(argv, record.working_directory, env)
        supervisor.supervise_process(profile)

    async def find_conversation_origin(
        self, record: PaneRecord, until: float, env: Mapping[str, str]
    ) -> ConversationOrigin:
        """Identify the conversation of the open or removed pane `record`, for a fork."""
        supervisor = self._supervisors[pane] if (pane := self._store.panes.get(record.id)) else None
        state = (
            supervisor.state_file.value
            if supervisor
            else await asyncio.to_thread(load_agent_state, record.clone.state_directory)
        )
        claimed_ids = self._get_other_conversation_ids(supervisor)
        return await self._inheritance.find_conversation_origin(
            record, state.conversation, until, env, claimed_ids
        )

    def _get_other_conversation_ids(self, supervisor: AgentSupervisor | None) -> set[str]:
        states = (other.state_file.value for other in self._supervisors.values() if other is not supervisor)
        return {state.conversation.id for state in states if state.conversation}

    def handle_program_exit(self, pane: Pane, failure: str = "", *, can_restart: bool = False) -> bool:
        """Publish that the program exited, was stopped (`exit_code` is None) or didn't start (`failure`).

        With `can_restart`, return True instead if it failed because its conversation no longer exists.
        """
        supervisor, exit_code = self.get_supervisor(pane), pane.record.exit_code
        if supervisor.handle_process_exit() and exit_code and can_restart:
            return True
        detail = failure or ("stopped" if exit_code is None else f"exit {exit_code}")
        supervisor.set_status_without_process(AgentState.EXITED, detail, is_unread=exit_code is not None)
        return False

    async def queue_message(self, pane: Pane, text: str, *, now: bool = False) -> Message:
        """Queue `text` for `pane`, and return once it is saved."""
        try:
            return await self.get_supervisor(pane).queue_message(text, now=now)
        except OSError as error:
            raise FileSystemError(
                f"{pane.name} didn't get the message. {format_error(error)}", code=convert_error(error).code
            ) from None

    async def reset_queue(self, pane: Pane, prompt: str) -> None:
        """Fail the pending messages of a stopped `pane`, which are about its last task; queue `prompt`."""
        supervisor = self.get_supervisor(pane)
        queue = supervisor.queue_file.value
        for message in queue.pending:
            queue.complete_message(message, "The pane was given a new task first.")
        if prompt.strip():
            queue.add(prompt)
        await supervisor.save_message_changes()

    def apply_directory_trust(self, source: Path, trusted: bool) -> dict[Pane, bool]:
        """Pass the user's decision to the agents of `source`.

        Return the panes that must restart to leave their trust prompt, and whether each has had a turn.
        """
        prompting_panes = {}
        for pane, supervisor in self._supervisors.items():
            if pane.clone.source != source or not (process := supervisor.process):
                continue
            if trusted and is_asking_for_trust(process.monitor):
                conversation = supervisor.state_file.value.conversation
                # A slow start counts as a possible turn, but no turn precedes the dialog in this process.
                start_time = time.time() - (time.monotonic() - process.monitor.started_at)
                prompting_panes[pane] = bool(conversation and 0 < conversation.turn_at < start_time)
            else:
                supervisor.trusted = trusted
                process.monitor.update_state()
        return prompting_panes

    def explain_state(self, pane: Pane) -> Explanation:
        supervisor = self.get_supervisor(pane)
        if process := supervisor.process:
            process.monitor.update_state()
            detection, observation = process.monitor.detection, process.monitor.observation
        else:
            has_exited = pane.status.state is AgentState.EXITED
            reason = "Its program has ended." if has_exited else "Its program is yet to start."
            detection, observation = StateDetection(pane.status.state, "process", reason), None
        conversation = supervisor.state_file.value.conversation
        conversation_id = conversation.id if conversation else ""
        return Explanation(pane.name, pane.program_name, pane.status, detection, observation, conversation_id)

    def _refresh_unread_statuses(self) -> None:
        for supervisor in self._supervisors.values():
            if supervisor.status.unread:
                supervisor.refresh_status()


def _handle_terminal_event(pane: Pane, supervisor: AgentSupervisor, event: TerminalEvent) -> None:
    match event:
        case Osc(body, terminator) if body == QUERY:
            pane.terminal.write(b"\x1b]" + body + terminator)
        case Osc(body) if supervisor.process and (report := parse_report(body)):
            supervisor.process.monitor.handle_report(report)
        case FullReset() if supervisor.process:
            supervisor.process.monitor.handle_reset()
        case ProgressReport(state) if supervisor.process:
            supervisor.process.monitor.handle_progress(state)


@dataclass
class _StatusPublisher:
    """The `SupervisorListener` of one pane."""

    pane: Pane
    store: SessionStore
    config: ConfigHolder
    events: SessionEvents
    broadcaster: FrameBroadcaster
    last_message: str = ""
    turn_start_time: float | None = None

    def get_profiles(self) -> Mapping[str, Profile]:
        return self.config.profiles

    def is_watched(self) -> bool:
        """Count an attempt that nonet interrupted as watched too: its stopping needs no attention."""
        return self.broadcaster.is_watched(self.pane.id) or self.pane.record.attempt.race == "interrupted"

    def publish_status(self, status: AgentStatus) -> None:
        pane, previous = self.pane, self.pane.status
        if status == previous:
            return
        pane.status = status
        if status.state is not previous.state:
            pane.write_log(status.state, status.detail)
        if previous.state is AgentState.WORKING and self.turn_start_time is None:
            self.turn_start_time = previous.since
        self.events.status_changed(pane, previous)
        has_exit_code = pane.record.launched and pane.record.exit_code is not None
        if is_turn_end(previous, status, has_exit_code=has_exit_code):
            self._end_turn(was_observed=previous.state in ACTIVE_STATES)
        elif status.state is AgentState.EXITED:
            self.turn_start_time = None
        self.store.notify_changed()

    def _end_turn(self, *, was_observed: bool) -> None:
        now = time.time()
        turn = Turn(self.turn_start_time or now, now, self.last_message, self.pane.status.queued_count > 0)
        self.turn_start_time = None
        if was_observed:  # Otherwise the work that the message asks for may still follow.
            self.last_message = ""
        self.events.turn_ended(self.pane, turn)

    def handle_message_completed(self, message: Message) -> None:
        if message.stage is DeliveryStage.DELIVERED:
            self.last_message = message.format_summary()
            self.pane.write_log("message", message.text)
        else:
            self.pane.write_log("undelivered", f"{message.reason} {message.text}")
        self.store.notify_changed()
