"""Delays new tasks while `max_working` panes are working, and admits them in order of creation."""

import asyncio
import logging
lazy from collections.abc import Callable, Iterable

from nonet.merge.sync import sync_clone
from nonet.model.agent import AgentState
from nonet.server.core.config import ConfigHolder
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.services.agents import AgentService
from nonet.util.errors import NonetError
from nonet.worker.client import WorkerClient

_logger = logging.getLogger(__name__)


class BacklogService:
    def __init__(
        self,
        store: SessionStore,
        config: ConfigHolder,
        events: SessionEvents,
        worker: WorkerClient,
        agents: AgentService,
    ) -> None:
        self._store, self._config, self._worker, self._agents = store, config, worker, agents
        self._admissions: dict[Pane, asyncio.Event] = {}
        self._scheduled_admission: asyncio.Handle | None = None
        events.session_changed.connect(self._schedule_admission)

    async def wait_for_admission(self, pane: Pane, env: dict[str, str], on_wait: Callable[[], None]) -> None:
        """Return once `pane` may start. If it has to wait, call `on_wait` first, and sync it afterwards."""
        record = pane.record
        admission = self._admissions[pane] = asyncio.Event()
        try:
            self._admit_panes()
            if admission.is_set():
                return
            self._agents.set_startup_status(pane, "waits its turn", AgentState.QUEUED)
            on_wait()
            await admission.wait()
        finally:
            del self._admissions[pane]
        self._agents.set_startup_status(pane, "")
        if not (record.start or record.with_changes or record.origin or record.clone.here):
            try:
                await self._worker.run_job(sync_clone, self._store.build_merge_input(pane), env)
            except NonetError as error:  # it starts from the commit that was cloned, like any other pane
                _logger.warning("Cannot sync pane %s after the backlog: %s", pane.id, error)

    def _schedule_admission(self) -> None:
        """Admit panes in the next iteration of the event loop, once for any number of changes."""
        if self._admissions and not self._scheduled_admission:
            self._scheduled_admission = asyncio.get_running_loop().call_soon(self._admit_panes)

    def _admit_panes(self) -> None:
        self._scheduled_admission = None
        if self._store.is_closing:
            return
        for pane in select_admitted_panes(self._store.panes.values(), self._config.settings.max_working):
            if admission := self._admissions.get(pane):  # a pane that is still cloning only reserves a slot
                pane.record.backlog = False
                admission.set()


def select_admitted_panes(panes: Iterable[Pane], max_working: int) -> list[Pane]:
    """Return the panes of the backlog for which there is capacity. A `max_working` of 0 is no limit."""
    panes = sorted(panes, key=lambda pane: pane.record.created)
    working_ids, admitted = {pane.id for pane in panes if _counts_as_working(pane)}, []
    for pane in panes:
        if not pane.record.backlog or pane.record.dependencies or not pane.phase.is_starting:
            continue
        # An agent may be waiting for the panes that it created, so it must not delay them.
        if not max_working or len(working_ids.difference(pane.record.ancestors)) < max_working:
            working_ids.add(pane.id)
            admitted.append(pane)
    return admitted


def _counts_as_working(pane: Pane) -> bool:
    record = pane.record
    if record.backlog or record.dependencies:
        return False
    if record.attempt.check_pending or (pane.status.failure and record.exit_code is None):
        return True
    if pane.phase.is_starting:
        return bool(record.prompt)
    # A shell or a development server has no task to finish, however much it writes.
    runs_agent = bool(pane.status.foreground_agent) or not pane.status.plain
    return not pane.is_done and (bool(record.prompt) or (runs_agent and pane.is_busy))
