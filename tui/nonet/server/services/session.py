"""Opens and stops the session, accepts clients, and exits so that a newer server can take over."""

import asyncio
import logging
import os
import re
import sys
from pathlib import Path

from nonet import __version__
from nonet.config.session_directory import find_enclosing_repository
from nonet.keeper import EXIT_STOPPED, EXIT_UPGRADING
from nonet.protocol import wire
from nonet.protocol.session import Hello, Welcome
from nonet.protocol.terminals import SessionStopped
from nonet.server.core.caller import Caller
from nonet.server.core.config import ConfigHolder
from nonet.server.core.environment import EnvironmentBuilder
from nonet.server.core.events import SessionEvents
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.clones import CloneService
from nonet.server.services.lifecycle import LifecycleService
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.util import paths
from nonet.util.async_storage import wait_for_pending_writes
from nonet.util.errors import NonetError, PreconditionError, ServerUnavailableError
from nonet.util.session_processes import terminate_orphans

_logger = logging.getLogger(__name__)

_IDLE_TIMEOUT_SECONDS = 300


def _parse_version(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


class SessionService:
    def __init__(
        self,
        store: SessionStore,
        config: ConfigHolder,
        events: SessionEvents,
        tasks: TaskSupervisor,
        keeper: KeeperClient,
        environment: EnvironmentBuilder,
        clones: CloneService,
        lifecycle: LifecycleService,
    ) -> None:
        self.exit_status: asyncio.Future[int] = asyncio.Future()
        self._store, self._config, self._events, self._tasks = store, config, events, tasks
        self._keeper, self._environment = keeper, environment
        self._clones, self._lifecycle = clones, lifecycle
        self._client_count = 0
        self._idle_timer: asyncio.TimerHandle | None = None

    def open_session(self, *, may_have_orphans: bool) -> None:
        """Load the saved session, and take over the programs that the keeper holds."""
        self._store.load()
        try:
            self._config.add_session_profiles(self._store.directory)
            self._config.reload()
        except NonetError as error:  # each request that needs the settings reloads them, and fails then
            _logger.info("Starting with the default settings: %s", error)
        self._lifecycle.open_saved_panes()
        for source in {record.clone.source for record in self._store.session.records}:
            self._clones.schedule_deduplication(source)
        if may_have_orphans:
            live_pids = {program.pid for program in self._keeper.programs.values()}
            self._tasks.start_task(terminate_orphans(self._store.directory, live_pids))

    def accept_client(self, hello: Hello) -> Welcome | None:
        """Return the reply to `hello`, or None if this server is exiting and the next one must reply."""
        store, keeper = self._store, self._keeper
        is_obsolete = _parse_version(hello.version) > _parse_version(__version__)
        if hello.version == __version__ and hello.python != keeper.python and hello.python.exists():
            # nonet was reinstalled at another path. The installation in use is less likely to be deleted.
            keeper.use_python(hello.python)
            is_obsolete = not (os.path.exists(sys.executable) and os.path.exists(__file__))
        if is_obsolete:
            self._tasks.start_task(self._exit_for_upgrade(hello.python))
        if is_obsolete or store.is_closing:
            return None
        if store.load_error:
            raise store.load_error
        if hello.protocol != wire.VERSION:
            raise ServerUnavailableError(
                f"This session is run by nonet {__version__}, and this is {hello.version}.",
                hint="Run the newer nonet; the agents keep running.",
                code="version_mismatch",
            )
        repository = None if store.session.source else find_enclosing_repository(hello.cwd)
        if repository and paths.get_source_label(repository) == store.name:
            store.session.source = repository
        return Welcome(__version__, os.getpid(), keeper.pid)

    def prepare_attach(self, caller: Caller, *, is_reconnect: bool) -> None:
        """Check that `caller` may attach as an app, and start the programs that were stopped."""
        if self._store.get_calling_pane(caller.env):
            raise PreconditionError(
                "This terminal is a pane of that same session.",
                hint="Detach, or name another session with -s.",
                code="nested_attach",
            )
        if not is_reconnect:
            self._config.reload()
        self._environment.update_ssh_agent_link(caller.env)
        self._lifecycle.resume_stopped_panes(caller.env)

    def add_client(self) -> None:
        self._client_count += 1

    def remove_client(self) -> None:
        self._client_count -= 1
        if self._idle_timer:
            self._idle_timer.cancel()
        timeout = 0 if self._store.load_error else _IDLE_TIMEOUT_SECONDS
        self._idle_timer = asyncio.get_running_loop().call_later(timeout, self._exit_if_idle)

    def _exit_if_idle(self) -> None:
        """Exit if there is no client and no program, as after a command that only read the session."""
        store = self._store
        if self._client_count or store.is_closing:
            return
        if store.load_error:
            self.exit_status.set_result(EXIT_UPGRADING if self._keeper.programs else EXIT_STOPPED)
        elif not any(
            pane.terminal.pid or pane.phase.is_starting or pane.shell or pane.is_dev_server_running
            for pane in store.panes.values()
        ):
            self._tasks.start_task(self._stop_session(notify_apps=True))

    def handle_keeper_exit(self) -> None:
        self._tasks.start_task(self._stop_session(notify_apps=False))  # The apps reconnect.

    async def stop_session(self) -> int:
        """End every program, save the session and make the process exit. Return the number of programs."""
        return await self._tasks.run_shielded(self._stop_session(notify_apps=True))

    async def _stop_session(self, *, notify_apps: bool) -> int:
        if self._store.is_closing:
            return 0
        self._store.is_closing = True
        panes = list(self._store.panes.values())
        running_count = sum(pane.terminal.pid is not None for pane in panes)
        try:
            if notify_apps:
                self._events.notification(SessionStopped())
            await asyncio.gather(*map(self._lifecycle.stop_pane, panes))
            wait_for_pending_writes()
            await self._store.save()
        finally:
            await asyncio.gather(*(self._lifecycle.close_pane(pane) for pane in panes if pane.is_open))
            self.exit_status.set_result(EXIT_STOPPED)
        return running_count

    def restart_server(self) -> None:
        self._tasks.start_task(self._exit_for_upgrade(self._keeper.python))

    async def _exit_for_upgrade(self, python: Path) -> None:
        """Exit, so that the keeper starts a new server with `python`. The programs continue to run."""
        if not self._store.is_closing:
            self._store.is_closing = True
            self._keeper.use_python(python)
            try:
                await self._store.save()
            finally:
                self.exit_status.set_result(EXIT_UPGRADING)

    async def wait_for_exit(self) -> bool:
        """Wait until this server exits. Return True if the session stopped, and False for an upgrade."""
        return await asyncio.shield(self.exit_status) == EXIT_STOPPED
