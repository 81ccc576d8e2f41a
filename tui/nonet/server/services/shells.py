"""The companion shell of a pane."""

from nonet.server.core.environment import EnvironmentBuilder
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.core.terminal_factory import TerminalFactory
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.server.terminals.terminal import Terminal
from nonet.util.paths import StateFile


class ShellService:
    def __init__(
        self,
        store: SessionStore,
        tasks: TaskSupervisor,
        keeper: KeeperClient,
        terminals: TerminalFactory,
        environment: EnvironmentBuilder,
    ) -> None:
        self._store, self._tasks, self._keeper = store, tasks, keeper
        self._terminals, self._environment = terminals, environment

    def reattach_shell(self, pane: Pane) -> None:
        """Open the terminal of a shell that the previous server started for `pane`, if there is one."""
        if pane.shell_id in self._keeper.programs:
            self._open_terminal(pane)

    async def open_shell(self, pane: Pane, client_env: dict[str, str]) -> str:
        """Start the shell of `pane` unless it is running, and return the id of its terminal."""
        await self._tasks.run_shielded(self._start_shell(pane, client_env))
        return pane.shell_id

    async def _start_shell(self, pane: Pane, client_env: dict[str, str]) -> None:
        async with pane.acquire_lock():
            pane.check_cloned()
            if pane.shell:
                return
            terminal, program = self._open_terminal(pane), client_env.get("SHELL") or "sh"
            terminal.resize(pane.terminal.size)
            try:
                env = self._environment.build_environment(pane, client_env)
                env |= await self._environment.prepare_isolation_variables(pane, env)
                sandbox_command = await self._environment.build_sandbox_command(pane, env, program)
                await terminal.start([*sandbox_command, program], pane.record.working_directory, env)
            except BaseException:
                await self.close_shell(pane)
                raise

    async def close_shell(self, pane: Pane) -> None:
        if shell := pane.shell:
            await shell.terminal.terminate()
            if pane.shell is shell:
                pane.shell = None
                self._terminals.close_terminal(shell.terminal)
                self._store.notify_changed()

    def _open_terminal(self, pane: Pane) -> Terminal:
        shell = pane.shell = self._terminals.open_terminal(
            pane.shell_id, pane.state_directory / StateFile.SHELL_SCREEN
        )
        shell.terminal.on_exit.connect(lambda _: pane.start_task(self.close_shell(pane)))
        self._store.notify_changed()
        return shell.terminal
