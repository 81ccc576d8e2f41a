"""Delays a new pane until the panes that it comes after have landed."""

lazy from collections.abc import Callable, Mapping, Sequence

from nonet.merge.completion import DependencyState, get_dependency_state
from nonet.merge.sync import sync_clone
from nonet.model.agent import AgentState
from nonet.model.session import Dependency
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.services.agents import AgentService
from nonet.util.errors import PreconditionError
from nonet.util.text import format_list
from nonet.worker.client import WorkerClient

_YELLOW = "33"


class DependencyService:
    def __init__(self, store: SessionStore, worker: WorkerClient, agents: AgentService) -> None:
        self._store, self._worker, self._agents = store, worker, agents

    async def wait_for_dependencies(
        self, pane: Pane, env: dict[str, str], on_wait: Callable[[], None]
    ) -> None:
        """Return once the dependencies of `pane` have landed and it has their work.

        Call `on_wait` before each wait.
        """
        while True:
            inputs = self._get_inputs(pane)
            dependencies = pane.record.dependencies
            states = {dependency.id: await self._get_state(dependency) for dependency in dependencies}
            if not (unmet := list_unmet_dependencies(dependencies, states)):
                break
            self._show_waiting(pane, unmet)
            on_wait()
            await self._wait_for_change(pane, inputs)
        pane.terminal.clear()
        self._agents.set_startup_status(pane, "")
        if not pane.clone.here:
            result = await self._worker.run_job(sync_clone, self._store.build_merge_input(pane), env)
            if result.conflicts:
                raise PreconditionError(
                    result.describe(pane.clone.target),
                    hint="Sync it with --resolve, and restart it.",
                    code="conflict",
                )
        pane.record.dependencies = []
        await self._store.save()

    def _get_inputs(self, pane: Pane) -> list[object]:
        """Return values that change whenever the state of a dependency of `pane` may have."""
        panes = (self._store.panes.get(dependency.id) for dependency in pane.record.dependencies)
        return [
            other and (other.name, other.summary.base, other.summary.landed, other.phase)
            for other in (pane, *panes)
        ]

    async def _wait_for_change(self, pane: Pane, inputs: list[object]) -> None:
        await self._store.wait_until(lambda: self._get_inputs(pane) != inputs)

    async def _get_state(self, dependency: Dependency) -> DependencyState:
        record = next((record for record in self._store.session.records if record.id == dependency.id), None)
        pane = self._store.panes.get(dependency.id)
        if dependency.is_waived or (dependency.has_landed and not pane):
            return DependencyState.LANDED
        if not (record and record.cloned):
            return DependencyState.PENDING if pane else DependencyState.ABANDONED
        state = await self._worker.run_job(
            get_dependency_state, record.clone, dependency.time, has_files=bool(pane)
        )
        if state is DependencyState.ABANDONED and dependency.has_landed:
            return DependencyState.LANDED
        if dependency.has_landed != (has_landed := state is DependencyState.LANDED):
            dependency.has_landed = has_landed
            self._store.save_soon()
        return state

    def _show_waiting(self, pane: Pane, unmet: Mapping[str, DependencyState]) -> None:
        abandoned = [id for id, state in unmet.items() if state is DependencyState.ABANDONED]
        names = format_list([self._store.session.get_name(id) for id in abandoned or unmet], 9)
        pane.terminal.clear()
        if not abandoned:
            pane.terminal.show_message(f"Waiting for {names} to land.")
            self._agents.set_startup_status(pane, f"after {names}", AgentState.QUEUED)
            return
        pane.terminal.show_message(
            f"This task comes after {names}, whose work was removed unmerged.", _YELLOW
        )
        pane.terminal.show_message("Restore that from the trash, or restart this pane to start without it.")
        detail = f"{names} removed unmerged: restore it, or restart {pane.name}"
        self._agents.set_startup_status(pane, detail, AgentState.BLOCKED)


def list_unmet_dependencies(
    dependencies: Sequence[Dependency], states: Mapping[str, DependencyState]
) -> dict[str, DependencyState]:
    """Return the states of the `dependencies` that still delay a pane. Rivals count as their best one."""
    groups: dict[str, list[str]] = {}
    for dependency in dependencies:
        groups.setdefault(dependency.rival_group_id or f"@{dependency.id}", []).append(dependency.id)
    return {
        id: best
        for ids in groups.values()
        if (best := max(states[id] for id in ids)) is not DependencyState.LANDED
        for id in ids
        if states[id] is best
    }
