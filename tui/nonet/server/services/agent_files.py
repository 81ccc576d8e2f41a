"""Keeps the agents' files in each clone current while it runs, and shares permission rules between panes."""

import asyncio
import logging

from nonet.model.agent import AgentState, AgentStatus
from nonet.protocol.permission_rules import PermissionRules
from nonet.protocol.terminals import Notice
from nonet.server.core.caller import Caller
from nonet.server.core.config import ConfigHolder
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.services.permissions import PermissionService
from nonet.util.errors import NonetError
from nonet.util.text import escape_control_characters, format_list
from nonet.worker.client import WorkerClient
lazy from nonet.isolation.agent_state import refresh_agent_files, select_carrying_profiles
lazy from nonet.isolation.claude_settings import load_shared_rules, update_shared_rules

_logger = logging.getLogger(__name__)


class AgentFileService:
    def __init__(
        self,
        store: SessionStore,
        config: ConfigHolder,
        events: SessionEvents,
        worker: WorkerClient,
        permissions: PermissionService,
    ) -> None:
        self._store, self._config, self._events = store, config, events
        self._worker, self._permissions = worker, permissions
        self._announced_rules: set[str] = set()
        events.status_changed.connect(self._handle_status_change)

    def _handle_status_change(self, pane: Pane, previous: AgentStatus) -> None:
        """Refresh when an agent starts or stops working, so that nothing watches the source at rest."""
        states = (previous.state, pane.status.state)
        if states.count(AgentState.WORKING) == 1 and not pane.status.plain and pane.record.launched:
            pane.start_task(self._refresh_and_announce(pane))

    async def _refresh_and_announce(self, pane: Pane) -> None:
        try:
            rules = await self._refresh_files(pane)
        except NonetError as error:  # The clone keeps its copies, and its next start shows the error.
            _logger.warning("Can't refresh the agent files of pane %s: %s", pane.id, error)
            return
        if new_rules := [rule for rule in rules if rule not in self._announced_rules]:
            self._announced_rules.update(new_rules)
            names = escape_control_characters(format_list(new_rules, 1))[:80]
            text = f'{pane.name} now allows {names}. For all panes: "Share" in the palette.'
            self._events.notification(Notice(text))

    async def _refresh_files(self, pane: Pane) -> list[str]:
        profiles = select_carrying_profiles(pane.record, self._config.profiles)
        if pane.is_restricted or not any(
            profile.carry or profile.carry_ignored or profile.project_state for profile in profiles
        ):
            return []
        return await self._worker.run_job(refresh_agent_files, pane.clone, pane.record.subdirectory, profiles)

    async def list_rules(self, pane: Pane) -> PermissionRules:
        pane.check_cloned()
        added = await self._refresh_files(pane)
        return PermissionRules(added, await self._worker.run_job(load_shared_rules, pane.clone.source))

    async def share_rules(self, pane: Pane, added: list[str], removed: list[str], caller: Caller) -> None:
        await self._permissions.check_caller_is_user(caller, "share permission rules")
        await self._worker.run_job(update_shared_rules, pane.clone.source, added, removed)
        await asyncio.gather(
            *(
                self._refresh_files(other)
                for other in self._store.panes.values()
                if other.clone.source == pane.clone.source and other.record.launched
            )
        )
