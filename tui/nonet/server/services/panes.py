"""Renames and moves panes and lanes, and reads a pane's screen, log and execution context."""

from pathlib import Path

from nonet.model.addressing import find_lane, parse_slot
from nonet.model.names import validate_name
from nonet.model.session import Arrangement
from nonet.protocol.panes import ExecutionContext, LogEntry
from nonet.server.core.environment import EnvironmentBuilder
from nonet.server.core.pane import Pane
from nonet.server.core.pane_log import read_log_entries
from nonet.server.core.session_store import SessionStore
from nonet.server.terminals.recovery import load_saved_screen
from nonet.util.errors import PreconditionError
from nonet.util.paths import StateFile
from nonet.worker.client import WorkerClient


class PaneService:
    def __init__(self, store: SessionStore, worker: WorkerClient, environment: EnvironmentBuilder) -> None:
        self._store, self._worker, self._environment = store, worker, environment

    async def rename_pane(self, pane: Pane, name: str) -> None:
        async with self._store.transaction():
            pane.check_open()
            if name.casefold() == pane.name.casefold():
                name = validate_name(name, "pane")
            else:
                name = self._store.session.validate_new_pane_name(name)
            pane.write_log("renamed", f"{pane.name} to {name}")
            pane.record.name = name

    async def move_pane(self, pane: Pane, destination: str) -> None:
        """Move `pane` to `destination`, which is `LANE`, `LANE:SLOT` or `SLOT`."""
        lane, _, slot = (f":{destination}" if destination.isdigit() else destination).partition(":")
        async with self._store.transaction():
            pane.check_open()
            self._store.session.move_pane(
                pane.record, lane or pane.record.lane, parse_slot(slot) if slot else None
            )

    async def rename_lane(self, lane_name: str, new_name: str) -> None:
        async with self._store.transaction():
            self._store.session.rename_lane(find_lane(self._store.session, lane_name), new_name)

    async def set_arrangement(self, lane_name: str, arrangement: Arrangement) -> None:
        async with self._store.transaction():
            find_lane(self._store.session, lane_name).arrangement = arrangement

    def read_screen(self, address: str, *, with_history: bool) -> str:
        """Return the text on the screen of an open or removed pane."""
        record = self._store.find_record(address)
        if pane := self._store.panes.get(record.id):
            emulator = pane.terminal.emulator
        elif saved_screen := load_saved_screen(record.clone.state_directory / StateFile.SCREEN):
            emulator = saved_screen[1]
        else:
            return ""
        text = emulator.get_text_with_history() if with_history else "\n".join(emulator.get_lines())
        return text.rstrip("\n")

    async def read_log(self, address: str) -> list[LogEntry]:
        return await self._worker.run_job(
            read_log_entries, self._store.find_record(address).clone.state_directory
        )

    async def build_execution_context(
        self, pane: Pane, program: str, env: dict[str, str]
    ) -> ExecutionContext:
        """Return where and how `program`, if given, runs in the clone of `pane`, once that exists."""
        if not pane.record.cloned:
            await self._store.wait_for_stable_phase(pane)
        if not await self._worker.run_job(Path.is_dir, pane.clone.path):
            raise PreconditionError(
                f"The clone of {pane.name} is missing.",
                hint=f"Bring it back: nonet restart {pane.name}",
                code="clone_missing",
            )
        variables, sandbox_command = self._environment.build_pane_variables(pane), []
        if program:
            variables = await self._environment.prepare_isolation_variables(pane, env) | variables
            sandbox_command = await self._environment.build_sandbox_command(pane, env, program, in_pane=False)
        return ExecutionContext(
            pane.name, pane.clone.path, pane.record.working_directory, variables, sandbox_command
        )
