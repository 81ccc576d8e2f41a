"""Opens, starts, restarts, reuses, removes and restores panes. Only this service sets `Pane.phase`."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import asynccontextmanager
from functools import partial
lazy from collections.abc import AsyncIterator, Sequence

from nonet.model.agent import AgentState
from nonet.model.clone import Checkpoint
from nonet.model.message import sanitize_message_text
from nonet.model.names import find_unused_name
from nonet.model.session import PaneRecord, RemovedPane
from nonet.server.core.config import ConfigHolder
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.phase import PanePhase, compute_phase
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.core.terminal_factory import TerminalFactory
from nonet.server.services.agents import AgentService
from nonet.server.services.backlog import BacklogService
from nonet.server.services.clones import CloneService
from nonet.server.services.dependencies import DependencyService
from nonet.server.services.dev_servers import DevServerService
from nonet.server.services.setup import SetupService
from nonet.server.services.shells import ShellService
from nonet.server.services.teardown import TeardownService
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.util.errors import ExternalCommandError, InternalError, convert_error, format_error
from nonet.util.paths import StateFile

_logger = logging.getLogger(__name__)

_START_FAILURE_EXIT_CODE = 127
_STAGGER_SECONDS = 0.7  # Instances of one CLI that start together race to renew its login token.
_RED = "31"


class LifecycleService:
    def __init__(
        self,
        store: SessionStore,
        config: ConfigHolder,
        events: SessionEvents,
        tasks: TaskSupervisor,
        keeper: KeeperClient,
        terminals: TerminalFactory,
        agents: AgentService,
        backlog: BacklogService,
        dependencies: DependencyService,
        clones: CloneService,
        setup: SetupService,
        shells: ShellService,
        dev_servers: DevServerService,
        teardown: TeardownService,
    ) -> None:
        self._store, self._config, self._events, self._tasks = store, config, events, tasks
        self._keeper, self._terminals = keeper, terminals
        self._agents, self._backlog, self._clones = agents, backlog, clones
        self._setup, self._shells, self._dev_servers = setup, shells, dev_servers
        self._dependencies, self._teardown = dependencies, teardown
        self._start_tasks: dict[Pane, asyncio.Task[None]] = {}

    def _set_phase(self, pane: Pane, phase: PanePhase) -> None:
        if phase is not pane.phase and pane.is_open:
            now = time.monotonic()
            _logger.debug(
                "Pane %s: %s -> %s after %.3f s", pane.id, pane.phase, phase, now - pane.phase_start_time
            )
            pane.phase, pane.phase_start_time = phase, now
            self._store.notify_changed()

    def open_pane(self, record: PaneRecord) -> Pane:
        """Create the `Pane` of `record`, with the programs that the keeper has for it. Start no program."""
        display = self._terminals.open_terminal(record.id, record.clone.state_directory / StateFile.SCREEN)
        pane = self._store.panes[record.id] = Pane(record, display, self._config, self._tasks)
        pane.terminal.on_exit.connect(partial(self._handle_program_exit, pane))
        self._agents.supervise_pane(pane)
        self._shells.reattach_shell(pane)
        self._events.pane_opened(pane)
        self._store.notify_changed()
        return pane

    def open_saved_panes(self) -> None:
        """Open the panes of the loaded session, and continue the starts that the last server began."""
        for record in self._store.session.panes:
            pane = self.open_pane(record)
            client_env = self._keeper.environments.get(record.id)
            if not record.launched and record.exit_code is None and client_env is not None:
                self.start_pane(pane, client_env)

    def start_pane(
        self, pane: Pane, client_env: dict[str, str], *, fresh: bool = False, delay_seconds: float = 0
    ) -> None:
        """Begin the remaining steps of cloning, backlog, `setup` and launch, in the background."""
        record = pane.record
        self._keeper.save_environment(pane.id, client_env)
        record.launched, record.exit_code = False, None
        self._agents.set_startup_status(pane, "" if record.cloned else "cloning")
        self._set_phase(pane, PanePhase.LAUNCHING if record.cloned else PanePhase.CLONING)
        self._start_tasks[pane] = pane.start_task(self._run_start(pane, client_env, fresh, delay_seconds))

    async def _run_start(
        self, pane: Pane, client_env: dict[str, str], fresh: bool, delay_seconds: float
    ) -> None:
        record, set_phase = pane.record, partial(self._set_phase, pane)
        try:
            async with pane.acquire_lock():  # A sync or a rewind of a stopped pane must end first.
                pass
            if not record.cloned:
                await self._clones.create_clone(pane, await self._wait_for_parent(pane))
            if record.dependencies:
                await self._dependencies.wait_for_dependencies(
                    pane, client_env, partial(set_phase, PanePhase.QUEUED)
                )
            if record.backlog:
                await self._backlog.wait_for_admission(pane, client_env, partial(set_phase, PanePhase.QUEUED))
            set_phase(PanePhase.LAUNCHING)
            await self._clones.repair_clone(pane)
            await self._clones.assign_ports(pane)
            await self._clones.restrict_untrusted_code(pane)
            if not pane.is_restricted:
                await self._setup.run_setup(pane, client_env, partial(set_phase, PanePhase.SETTING_UP))
            set_phase(PanePhase.LAUNCHING)
            if delay_seconds:
                self._agents.set_startup_status(pane, "", AgentState.QUEUED)
                await asyncio.sleep(delay_seconds)
            pane.display.close_history()
            await self._agents.launch_program(pane, client_env, fresh=fresh)
            record.launched = True
            set_phase(PanePhase.RUNNING)
            self._dev_servers.resume_server(pane, client_env)
        except Exception as error:  # This is the task's top level, and the pane displays the error.
            if isinstance(convert_error(error), InternalError):
                _logger.exception("Pane %s failed to start", pane.id)
            record.exit_code = _START_FAILURE_EXIT_CODE
            pane.terminal.show_message(format_error(error), _RED)
            self._agents.handle_program_exit(pane, format_error(error))
            if not pane.phase.is_terminating:
                set_phase(PanePhase.EXITED)
        finally:
            self._start_tasks.pop(pane, None)
            self._store.save_soon()

    async def _wait_for_parent(self, pane: Pane) -> Pane | None:
        """Return the open pane that `pane` is stacked on, if any, once that has its clone."""
        if not pane.clone.open_parent_ids:
            return None
        parent = self._store.panes[pane.clone.open_parent_ids[-1]]
        await self._store.wait_until(lambda: parent.record.cloned or not parent.phase.is_starting)
        parent.check_open()
        parent.check_cloned()
        return parent

    def resume_dependents(self, pane: Pane, client_env: dict[str, str]) -> None:
        """Let the panes that were waiting for `pane` when the session stopped wait again."""
        for other in self._store.panes.values():
            dependency_ids = {dependency.id for dependency in other.record.dependencies}
            if other.phase is PanePhase.STOPPED and pane.id in dependency_ids:
                self.start_pane(other, client_env)

    def _handle_program_exit(self, pane: Pane, exit_code: int) -> None:
        if pane.phase is not PanePhase.RUNNING:  # it was `setup`, or nonet is ending the program
            return
        pane.record.exit_code = exit_code
        can_restart = pane.id in self._keeper.environments
        if self._agents.handle_program_exit(pane, can_restart=can_restart):
            self.start_pane(pane, self._keeper.environments[pane.id])
        else:
            self._set_phase(pane, PanePhase.EXITED)
        self._store.save_soon()

    def resume_stopped_panes(self, client_env: dict[str, str], panes: Sequence[Pane] | None = None) -> None:
        """Start the programs that ended with the session: those of `panes`, or by default all."""
        agent_counts: Counter[str] = Counter()
        for record in self._store.session.panes:
            pane = self._store.panes[record.id]
            if panes is not None and pane not in panes:
                continue
            if pane.phase is PanePhase.STOPPED:
                self.start_pane(pane, client_env, delay_seconds=agent_counts[record.agent] * _STAGGER_SECONDS)
                if record.agent not in ("", "shell"):
                    agent_counts[record.agent] += 1
            elif pane.phase is PanePhase.EXITED:
                self._dev_servers.resume_server(pane, client_env)

    async def _wait_for_start(self, pane: Pane) -> None:
        """Wait until `pane` runs or waits for something else. Raise if it failed to start."""
        await self._store.wait_for_stable_phase(pane)
        if pane.phase is PanePhase.EXITED and not pane.record.launched:
            raise ExternalCommandError(pane.status.detail, code="start_failed")

    @asynccontextmanager
    async def _stop_program(self, pane: Pane, phase: PanePhase) -> AsyncIterator[None]:
        """Enter `phase`, and end the program or the start in progress.

        Unless the block sets the next phase, the pane is stopped or exited afterwards.
        """
        self._set_phase(pane, phase)
        try:
            if start_task := self._start_tasks.pop(pane, None):
                start_task.cancel()
                await asyncio.wait([start_task])
            if phase is PanePhase.RESTARTING:  # The user asks for it, and knows what it cuts off.
                self._agents.get_supervisor(pane).mark_read()
            elif pane.is_open:
                self._agents.expect_interruption(pane)
            terminations = [pane.terminal.terminate()]
            if phase is not PanePhase.REMOVING:  # There, `teardown` must first find its services running.
                is_restart = phase is PanePhase.RESTARTING
                terminations.append(self._teardown.terminate_orphans(pane, only_of_program=is_restart))
            await asyncio.gather(*terminations)
            if pane.record.exit_code is None and pane.is_open:
                self._agents.handle_program_exit(pane)
            yield
        finally:
            if pane.phase is phase:
                self._set_phase(pane, compute_phase(pane.record, has_process=pane.terminal.pid is not None))

    async def stop_pane(self, pane: Pane) -> None:
        """End the programs of `pane` because the session is stopping."""

        async def stop_program() -> None:
            async with self._stop_program(pane, PanePhase.STOPPING):
                pass

        await asyncio.gather(
            stop_program(), self._shells.close_shell(pane), self._dev_servers.close_server(pane)
        )

    async def close_pane(self, pane: Pane) -> None:
        """Release the tasks and the terminal of `pane`, whose programs have ended."""
        await pane.cancel_tasks()
        self._terminals.close_terminal(pane.terminal)

    async def restart_panes(self, panes: Sequence[Pane], client_env: dict[str, str], *, fresh: bool) -> None:
        async with self._store.transaction():
            self._config.reload()
            if len(panes) == 1 and panes[0].phase is PanePhase.QUEUED:  # The user wants that pane to start.
                for dependency in panes[0].record.dependencies:
                    dependency.is_waived = True
            restarts = (self.restart_pane(pane, client_env, fresh=fresh) for pane in panes)
            await asyncio.gather(*map(self._tasks.run_shielded, restarts))

    async def restart_pane(self, pane: Pane, client_env: dict[str, str] | None, *, fresh: bool) -> None:
        """Restart the program of `pane`. If `client_env` is None, use that of its last start."""
        async with pane.acquire_lock():
            client_env = self._keeper.environments[pane.id] if client_env is None else client_env
            # If either of these raises, the agent must continue to run.
            await self._agents.check_launchable(pane, client_env)
            await self._clones.assign_ports(pane)
            async with self._stop_program(pane, PanePhase.RESTARTING):
                pane.record.backlog = False  # An explicit restart bypasses the backlog.
                pane.write_log("restart", "with a new conversation" if fresh else "")
                await self._clones.prepare_restart(pane)
                self.start_pane(pane, client_env, fresh=fresh)
        await self._wait_for_start(pane)

    async def reuse_pane(self, pane: Pane, name: str, prompt: str, client_env: dict[str, str]) -> Checkpoint:
        """Reset `pane` to its target for a new task. Return the checkpoint of its previous work."""
        self._config.reload()
        if prompt.strip():
            sanitize_message_text(prompt)
        pane.check_not_in_turn()
        return await self._tasks.run_shielded(self._reuse_pane(pane, name, prompt, client_env))

    async def _reuse_pane(self, pane: Pane, name: str, prompt: str, client_env: dict[str, str]) -> Checkpoint:
        await pane.cancel_operations()
        async with pane.acquire_lock(), self._store.name_lock:
            await self._clones.wait_for_checkpoints(pane)
            await self._agents.check_launchable(pane, client_env)
            pane.check_not_in_turn()
            name = pane.name if name in ("", pane.name) else self._store.session.validate_new_pane_name(name)
            checkpoint = await self._clones.reset_clone(pane, name)
            async with self._stop_program(pane, PanePhase.RESTARTING):
                pane.record.start_task(name, prompt)
                self._store.session.remove_from_stacks(pane.record)
                pane.write_log("reused", prompt)
                await self._agents.reset_queue(pane, prompt)
                self.start_pane(pane, client_env, fresh=True)
        await self._wait_for_start(pane)
        return checkpoint

    async def remove_panes(self, panes: Sequence[Pane]) -> list[str]:
        """End the programs of `panes`, and move each clone that exists to the trash. Return any warnings."""
        removals = (self._tasks.run_shielded(self._remove_pane(pane)) for pane in panes)
        return list(filter(None, await asyncio.gather(*removals)))

    async def _remove_pane(self, pane: Pane) -> str:
        record, session = pane.record, self._store.session
        await pane.cancel_operations()
        may_be_set_up = not record.backlog and pane.phase not in (PanePhase.CLONING, PanePhase.QUEUED)
        async with pane.acquire_lock(), self._stop_program(pane, PanePhase.REMOVING):
            await self._shells.close_shell(pane)
            await self._dev_servers.close_server(pane)
            record.cloned = record.cloned or await self._clones.has_clone_directory(pane)
            warning = await self._teardown.run_teardown(pane) if record.cloned and may_be_set_up else ""
            await self._teardown.terminate_orphans(pane)
            if record.cloned:
                await self._clones.move_to_trash(pane)
                session.trash.append(RemovedPane(record, time.time()))
                pane.write_log("removed")
            session.remove_pane(record)
            del self._store.panes[pane.id]
            self._set_phase(pane, PanePhase.REMOVED)
            self._events.pane_closed(pane)
            await self.close_pane(pane)
            await self._store.save()
        return warning

    async def restore_pane(self, name: str, client_env: dict[str, str]) -> Pane:
        """Restore the most recently removed pane called `name`, and start it."""
        return await self._tasks.run_shielded(self._restore_pane(name, client_env))

    async def _restore_pane(self, name: str, client_env: dict[str, str]) -> Pane:
        store, session = self._store, self._store.session
        async with store.transaction(), store.name_lock:
            removed = store.find_removed_pane(name)
            record = removed.record
            store.check_pane_limit(1)
            await self._clones.restore_from_trash(record.clone)
            record.name = find_unused_name(record.name, session.taken_names)
            if record.group.casefold() in {other.name.casefold() for other in session.panes}:
                record.group = ""
            record.attempt.picked = False  # Its rivals have continued since that pick.
            session.trash.remove(removed)
            session.add_pane(record)
            pane = self.open_pane(record)
            pane.write_log("restored")
            self.start_pane(pane, client_env)
        await store.wait_for_stable_phase(pane)
        return pane
