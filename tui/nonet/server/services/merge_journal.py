"""Saves the durable requests of the merge queue, so that the next server continues them after a crash."""

import logging

from msgspec import Struct

from nonet.model.clone import MergePreview
from nonet.model.merge import MergeOptions
from nonet.server.core.caller import Caller
from nonet.server.core.session_store import SessionStore
from nonet.server.services.merge_requests import QueuedRequest, QueueEntry
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.util.async_storage import AsyncJsonFile

_logger = logging.getLogger(__name__)


class _SavedEntry(Struct):
    pane_id: str
    options: MergeOptions
    reviewed: MergePreview | None


class _SavedRequest(Struct):
    entries: list[_SavedEntry]
    batch: bool
    keep_going: bool
    start_time: float


class _SavedQueue(Struct):
    requests: dict[str, _SavedRequest] = {}


class MergeJournal:
    def __init__(self, store: SessionStore, keeper: KeeperClient) -> None:
        self._store, self._keeper = store, keeper
        self._file = AsyncJsonFile(store.directory / "merge-queue.json", _SavedQueue())

    def load_requests(self) -> list[QueuedRequest]:
        """Return the requests that the last server left unfinished.

        The keeper holds their environments, so none continues after `stop` or a reboot.
        """
        requests, panes = [], self._store.panes
        for request_id, saved in list(self._file.value.requests.items()):
            env = self._keeper.environments.get(_get_environment_id(request_id))
            entries = [
                QueueEntry(panes[entry.pane_id], entry.options, reviewed=entry.reviewed)
                for entry in saved.entries
                if entry.pane_id in panes
            ]
            if env is None or not entries:
                self._forget_request(request_id)
                continue
            caller = Caller(env, entries[0].pane.clone.source, 0, True, lambda event: None)
            requests.append(
                QueuedRequest(
                    entries, caller, saved.batch, saved.keep_going, True, request_id, saved.start_time
                )
            )
        return requests

    def update_request(self, request: QueuedRequest) -> None:
        """Save the entries of `request` that have yet to merge, if it is durable."""
        if not (request.is_durable and request.is_prepared):
            return
        entries = [_SavedEntry(e.pane.id, e.options, e.reviewed) for e in request.list_runnable_entries()]
        if not entries:
            self._forget_request(request.id)
            return
        if _get_environment_id(request.id) not in self._keeper.environments:
            self._keeper.save_environment(_get_environment_id(request.id), request.caller.env)
        saved = _SavedRequest(entries, request.batch, request.keep_going, request.start_time)
        self._file.value.requests[request.id] = saved
        self._file.save_soon()

    async def flush(self) -> None:
        try:
            await self._file.save()
        except OSError as error:  # only a crash would need the file, and the merge reports a full disk
            _logger.warning("Cannot save the merge queue: %s", error)

    def _forget_request(self, request_id: str) -> None:
        if self._file.value.requests.pop(request_id, None):
            self._file.save_soon()
            self._keeper.release_terminal(_get_environment_id(request_id))


def _get_environment_id(request_id: str) -> str:
    return f"merge-{request_id}"
