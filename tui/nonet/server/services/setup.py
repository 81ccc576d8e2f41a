"""Runs the project's `setup` in a pane before its agent, and prompts the user when that is impossible."""

import asyncio
lazy from collections.abc import Callable

from nonet.clones.setup import build_setup_command, get_pending_setup, get_setup_marker_directory, skip_setup
from nonet.config.project import PROJECT_FILE_NAME, is_trusted
from nonet.model.agent import AgentState
from nonet.protocol.project import TrustRequested
from nonet.server.core.environment import EnvironmentBuilder
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.services.agents import AgentService
from nonet.terminal.keyboard_layouts import find_us_key
from nonet.worker.client import WorkerClient

_MAX_CONCURRENT_SETUPS = 3
_REVIEW_KEY, _CONTINUE_KEY, _RETRY_KEY, _SHELL_KEY = b"\r", b"c", b"r", b"s"
_BOLD, _RED, _YELLOW = "1", "31", "33"

type _StatusSetter = Callable[[str, AgentState], None]


def _normalize_key(data: bytes) -> bytes:
    """Return the key `data` in lower case, and a letter of another script as the US key at its position."""
    return find_us_key(data.decode(errors="replace").lower()).encode() or data.lower()


class SetupService:
    def __init__(
        self,
        events: SessionEvents,
        worker: WorkerClient,
        environment: EnvironmentBuilder,
        agents: AgentService,
    ) -> None:
        self._events, self._worker, self._environment, self._agents = events, worker, environment, agents
        self._slots = asyncio.Semaphore(_MAX_CONCURRENT_SETUPS)

    async def run_setup(self, pane: Pane, client_env: dict[str, str], on_wait: Callable[[], None]) -> None:
        """Return once `setup` has succeeded or the user has skipped it. Call `on_wait` before each wait."""

        def set_status(detail: str, state: AgentState) -> None:
            self._agents.set_startup_status(pane, detail, state)
            on_wait()

        while script := await self._worker.run_job(get_pending_setup, pane.clone):
            if pane.terminal.pid:  # the previous server started it
                set_status("setup", AgentState.STARTING)
                await pane.terminal.wait_for_exit()
            elif not await self._worker.run_job(is_trusted, pane.clone.source, script):
                if not await self._prompt_for_approval(pane, script, set_status):
                    return
            elif exit_status := await self._run_script(pane, script, client_env, set_status):
                should_retry = await self._prompt_for_retry(pane, exit_status, client_env, set_status)
                if not should_retry:
                    await self._worker.run_job(skip_setup, pane.clone, script)

    async def _run_script(
        self, pane: Pane, script: str, client_env: dict[str, str], set_status: _StatusSetter
    ) -> int:
        if self._slots.locked():
            set_status("waits to run setup", AgentState.QUEUED)
        async with self._slots:
            set_status("setup", AgentState.STARTING)
            client_env = client_env | {"NONET_SOURCE": str(pane.clone.source)}
            return await self._run_program(pane, build_setup_command(pane.clone, script), client_env)

    async def _run_program(self, pane: Pane, argv: list[str], client_env: dict[str, str]) -> int:
        env = self._environment.build_environment(pane, client_env)
        env |= await self._environment.prepare_isolation_variables(pane, env, redirect_files=True)
        sandbox_command = await self._environment.build_sandbox_command(
            pane,
            env,
            argv[0],
            working_directory=pane.clone.path,
            purpose="setup",
            writable_paths=[get_setup_marker_directory(pane.clone)],
        )
        await pane.terminal.start([*sandbox_command, *argv], pane.clone.path, env)
        return await pane.terminal.wait_for_exit()

    async def _prompt_for_approval(self, pane: Pane, script: str, set_status: _StatusSetter) -> bool:
        """Return True once commands were approved, or False if the user skips `script`.

        No key in the pane approves it, because the user may be typing ahead for the agent.
        """
        pane.terminal.clear()
        pane.terminal.show_message(f"{PROJECT_FILE_NAME} wants to run:", _YELLOW)
        for line in script.splitlines():
            pane.terminal.show_message(f"  {line}", _BOLD)
        pane.terminal.show_message("Enter: review and approve (or `nonet trust`)   c: continue without")
        pane.warnings.append(
            f"The setup in {PROJECT_FILE_NAME} is not approved yet, so the agent waits. Run: nonet trust"
        )
        set_status("setup needs approval: nonet trust", AgentState.BLOCKED)
        while (key := await self._read_key(pane, _REVIEW_KEY, _CONTINUE_KEY, None)) == _REVIEW_KEY:
            self._events.notification(TrustRequested(pane.id))
        return key is None

    async def _prompt_for_retry(
        self, pane: Pane, exit_status: int, client_env: dict[str, str], set_status: _StatusSetter
    ) -> bool:
        while True:
            pane.terminal.show_message(f"The setup failed, with exit code {exit_status}.", _RED)
            pane.terminal.show_message("r: retry   s: shell   c: continue without")
            set_status(f"setup failed (exit {exit_status})", AgentState.BLOCKED)
            if (key := await self._read_key(pane, _RETRY_KEY, _SHELL_KEY, _CONTINUE_KEY)) != _SHELL_KEY:
                return key == _RETRY_KEY
            await self._run_program(pane, [client_env.get("SHELL") or "sh"], client_env)

    async def _read_key(self, pane: Pane, *choices: bytes | None) -> bytes | None:
        """Wait for one of `choices`. None stands for an approval of commands, which no input can imitate."""
        inputs: asyncio.Queue[bytes | None] = asyncio.Queue()
        disconnectors = (
            pane.display.on_input.connect(lambda data: inputs.put_nowait(_normalize_key(data))),
            self._events.commands_trusted.connect(lambda: inputs.put_nowait(None)),
        )
        try:
            while (key := await inputs.get()) not in choices:
                pass
            return key
        finally:
            for disconnect in disconnectors:
                disconnect()
