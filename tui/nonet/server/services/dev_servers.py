"""Runs the project's `dev` command in a pane's clone, on a terminal of its own, and watches for its port."""

import asyncio
import logging
import signal
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from nonet.config.project import PROJECT_FILE_NAME, check_trusted, load_project
from nonet.protocol.views import DevServerView
from nonet.server.core.environment import EnvironmentBuilder
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.core.terminal_factory import TerminalFactory
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.server.terminals.terminal import Terminal
from nonet.util.errors import ExternalCommandError, NonetError, NotFoundError, PreconditionError
from nonet.util.listening_ports import Listener, find_listener
from nonet.util.paths import StateFile
from nonet.util.text import escape_control_characters
from nonet.worker.client import WorkerClient

_logger = logging.getLogger(__name__)

# No event reports that a socket listens, so it is polled: soon after output, and otherwise with a backoff.
_MIN_POLL_SECONDS, _MAX_POLL_SECONDS, _LISTENING_POLL_SECONDS = 0.1, 10.0, 2.0
_STARTUP_POLL_COUNT = 30
"""After this many polls without a listener, output no longer causes one within a second."""
_DELIBERATE_EXIT_CODES = (0, -signal.SIGINT, 128 + signal.SIGINT)
_RED = "31"


def _get_terminal_id(pane: Pane) -> str:
    return f"{pane.id}-dev"


class DevServerService:
    def __init__(
        self,
        store: SessionStore,
        events: SessionEvents,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        keeper: KeeperClient,
        terminals: TerminalFactory,
        environment: EnvironmentBuilder,
    ) -> None:
        self._store, self._events, self._tasks, self._worker = store, events, tasks, worker
        self._keeper, self._terminals, self._environment = keeper, terminals, environment
        self._terminals_by_pane: dict[Pane, Terminal] = {}
        self._watch_tasks: dict[Pane, asyncio.Task[None]] = {}
        events.pane_opened.connect(self._reattach_server)

    def _reattach_server(self, pane: Pane) -> None:
        if _get_terminal_id(pane) in self._keeper.programs:
            self._watch_server(pane, self._open_terminal(pane))

    async def start_server(self, pane: Pane, client_env: dict[str, str]) -> None:
        """Start the `dev` command of `pane` unless it is running. It returns whenever the pane does."""
        await self._store.wait_for_stable_phase(pane)
        await self._tasks.run_shielded(self._start_server(pane, client_env))

    def resume_server(self, pane: Pane, client_env: dict[str, str]) -> None:
        """Start the `dev` command if it was running when `pane` was stopped or removed."""

        async def start_or_report() -> None:
            try:
                await self._start_server(pane, client_env)
            except NonetError as error:
                _logger.info("The dev command of pane %s was not resumed: %s", pane.id, error)
                self._events.notify_failure(f"The dev server of {pane.name} didn't return. {error}")

        if pane.record.runs_dev_server and not pane.dev_server:
            pane.start_task(start_or_report())

    async def _start_server(self, pane: Pane, client_env: dict[str, str]) -> None:
        async with pane.acquire_lock():
            if pane.is_dev_server_running or self._store.is_closing:
                return
            script = await self._load_script(pane)
            env = self._environment.build_environment(pane, client_env)
            env |= await self._environment.prepare_isolation_variables(pane, env, redirect_files=True)
            sandbox_command = await self._environment.build_sandbox_command(
                pane, env, "sh", working_directory=pane.clone.path
            )
            terminal = self._terminals_by_pane.get(pane) or self._open_terminal(pane)
            try:
                await terminal.start([*sandbox_command, "sh", "-c", script], pane.clone.path, env)
            except BaseException:
                await self.close_server(pane)
                raise
            pane.record.runs_dev_server = True
            pane.write_log("dev", "started")
            self._watch_server(pane, terminal)
            await self._store.save()

    async def _load_script(self, pane: Pane) -> str:
        if not (script := (await self._worker.run_job(load_project, pane.clone.source)).dev_script):
            raise NotFoundError(
                f"{PROJECT_FILE_NAME} has no `dev` command.",
                hint='Add one, such as dev = "npm run dev". It should listen on $PORT.',
                code="no_dev_command",
            )
        await self._worker.run_job(check_trusted, pane.clone.source, script)
        pane.check_cloned()
        if pane.phase.is_starting:
            raise PreconditionError(
                f"{pane.name} is still starting.",
                hint="Try again once its setup has ended.",
                code="pane_starting",
            )
        return script

    async def wait_for_url(self, pane: Pane, timeout: float) -> str:
        """Return the URL once the server of `pane` listens, or "" after `timeout`. Raise if it has exited."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._store.wait_until(lambda: not pane.is_dev_server_running or self._get_url(pane))
        if pane.is_dev_server_running:
            return self._get_url(pane)
        if not (view := pane.dev_server):
            raise ExternalCommandError("The `dev` command has ended without listening.", code="dev_failed")
        lines = self._terminals_by_pane[pane].emulator.get_text_with_history().strip().splitlines()[:-1]
        output = escape_control_characters(" ".join(" ".join(lines[-3:]).split()))[-300:]
        raise ExternalCommandError(f"`dev` exited with {view.exit_code}: {output}", code="dev_failed")

    @staticmethod
    def _get_url(pane: Pane) -> str:
        return pane.dev_server.url if pane.dev_server else ""

    async def stop_server(self, pane: Pane) -> bool:
        """End the `dev` command of `pane` for good, and return whether it was running."""
        async with self._store.transaction(), pane.acquire_lock():
            was_running, pane.record.runs_dev_server = pane.is_dev_server_running, False
            await self._tasks.run_shielded(self.close_server(pane))
        return was_running

    async def close_server(self, pane: Pane) -> None:
        """End the `dev` command of `pane`, and close its terminal. `resume_server` starts it again."""
        if terminal := self._terminals_by_pane.pop(pane, None):
            self._stop_watching(pane, None)
            await terminal.terminate()
            self._terminals.close_terminal(terminal)

    def _open_terminal(self, pane: Pane) -> Terminal:
        path_stem = pane.state_directory / StateFile.DEV_SCREEN
        terminal = self._terminals.open_terminal(_get_terminal_id(pane), path_stem).terminal
        terminal.resize(pane.terminal.size)
        terminal.on_exit.connect(partial(self._handle_exit, pane, terminal))
        self._terminals_by_pane[pane] = terminal
        return terminal

    def _handle_exit(self, pane: Pane, terminal: Terminal, exit_code: int) -> None:
        pane.record.runs_dev_server = False
        pane.write_log("dev", f"exited with {exit_code}")
        if exit_code in _DELIBERATE_EXIT_CODES:
            self._stop_watching(pane, None)
            pane.start_task(self._close_exited_server(pane))
        else:  # The terminal stays open, so that the user can read the error.
            terminal.show_message(f"`dev` exited with {exit_code}.", _RED)
            self._stop_watching(pane, DevServerView(terminal.id, exit_code=exit_code))
            self._events.notify_failure(f"The dev server of {pane.name} exited with {exit_code}.")
        self._store.save_soon()

    async def _close_exited_server(self, pane: Pane) -> None:
        async with pane.acquire_lock():
            if not pane.dev_server:  # Otherwise it has just been started again.
                await self.close_server(pane)

    def _stop_watching(self, pane: Pane, view: DevServerView | None) -> None:
        if task := self._watch_tasks.pop(pane, None):
            task.cancel()
        pane.dev_server = view
        self._store.notify_changed()

    def _watch_server(self, pane: Pane, terminal: Terminal) -> None:
        pane.dev_server = DevServerView(terminal.id)
        self._watch_tasks[pane] = pane.start_task(self._poll_listener(pane, terminal))

    async def _poll_listener(self, pane: Pane, terminal: Terminal) -> None:
        listener: Listener | None = None
        has_output, miss_count = asyncio.Event(), 0
        disconnect = terminal.on_output.connect(has_output.set)
        try:
            while pid := terminal.pid:
                has_output.clear()
                listener = await self._worker.run_job(find_listener, pid, pane.record.port, listener)
                if pane.dev_server and pane.dev_server.url != (url := listener.url if listener else ""):
                    pane.dev_server = replace(pane.dev_server, url=url)
                    self._store.notify_changed()
                if listener:
                    miss_count = 0
                    await asyncio.sleep(_LISTENING_POLL_SECONDS)
                    continue
                miss_count += 1
                await asyncio.sleep(_MIN_POLL_SECONDS if miss_count < _STARTUP_POLL_COUNT else 1)
                with suppress(TimeoutError):
                    backoff_seconds = min(_MIN_POLL_SECONDS * (miss_count - 1), _MAX_POLL_SECONDS)
                    await asyncio.wait_for(has_output.wait(), backoff_seconds)
        finally:
            disconnect()
