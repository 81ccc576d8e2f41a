"""Puts a sandbox's request for a network name into the inbox, and returns the answer to its gateway."""

import asyncio

from nonet.model.approval import Answer, Block, RequestContent
from nonet.sandbox.network_rules import approve_host, parse_destination
from nonet.server.core.session_store import SessionStore
from nonet.server.services.alerts import AlertService
from nonet.server.services.approvals import ApprovalService
from nonet.util.errors import NotFoundError
from nonet.util.paths import get_source_directory


class NetworkAccessService:
    def __init__(self, store: SessionStore, approvals: ApprovalService, alerts: AlertService) -> None:
        self._store, self._approvals, self._alerts = store, approvals, alerts

    async def request_access(self, pane_id: str, name: str) -> bool:
        """Return whether the user allows `name`. The request closes when the caller disconnects."""
        pane, destination = self._store.panes.get(pane_id), parse_destination(name)
        if not (pane and destination):
            raise NotFoundError("The sandbox's pane has been removed.", code="pane_not_found")
        decision = asyncio.get_running_loop().create_future()

        async def take_answer(answer: Answer) -> None:
            if answer.is_allowed and answer.is_remembered:
                await asyncio.to_thread(approve_host, get_source_directory(pane.clone.source), destination)
            if not decision.done():
                decision.set_result(answer.is_allowed)

        text = (
            f"A program in the sandbox of {pane.name} wants to connect to\n\n    {destination}\n\n"
            "It could send there whatever it can read: the clone's files, and the agent's login."
        )
        content = RequestContent(f"Connect to {destination}", [Block("text", text, "Network")])
        request_id = self._approvals.open_request(pane, "permission", content, take_answer, can_remember=True)
        self._alerts.send_request_alert(pane, f"wants to connect to {destination}")
        try:
            return bool(await decision)
        finally:
            self._approvals.close_request(pane, request_id)
