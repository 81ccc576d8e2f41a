"""The inbox's requests, each to the session of its entry, and the views of the other running sessions."""

import asyncio
import logging
from pathlib import Path
lazy from collections.abc import Callable

from nonet.app.context import AppContext
from nonet.app.screens.inbox.state import InboxEntry
from nonet.client.async_connection import AsyncConnection
from nonet.client.connection import connect_if_running
from nonet.config.session_directory import list_session_directories
from nonet.model.approval import Answer
from nonet.protocol.failures import ContinuePanes
from nonet.protocol.inbox import AnswerRequest, InboxDetail, MarkRead, ReadInboxItem, WatchSession
from nonet.protocol.messages import SendMessage
from nonet.protocol.views import SessionView
from nonet.protocol.wire import Event
from nonet.util.errors import NonetError, NotFoundError, format_error

_logger = logging.getLogger(__name__)


class InboxClient:
    def __init__(self, app: AppContext, on_view_change: Callable[[], None]) -> None:
        self.other_views: dict[str, SessionView] = {}
        self._other_connections: dict[str, AsyncConnection] = {}
        self._app, self._on_view_change = app, on_view_change

    async def read_detail(self, entry: InboxEntry) -> InboxDetail | None:
        return await self._get_connection(entry).send_request(ReadInboxItem(entry.item.pane.address))

    async def answer_request(self, entry: InboxEntry, answer: Answer) -> None:
        request = AnswerRequest(entry.item.pane.address, entry.item.request_id, answer)
        await self._get_connection(entry).send_request(request)

    async def continue_pane(self, entry: InboxEntry, *, skip: bool) -> None:
        """Continue any failed turn of `entry`, or with `skip` drop it. Mark the pane read."""
        connection, pane = self._get_connection(entry), entry.item.pane
        if pane.status.failure:
            await connection.send_request(ContinuePanes(pane.address, skip))
        await connection.send_request(MarkRead(pane.address))

    async def send_message(self, entry: InboxEntry, text: str) -> None:
        connection, pane = self._get_connection(entry), entry.item.pane
        (receipt,) = await connection.send_request(
            SendMessage(pane.address, text, now=bool(pane.status.failure))
        )
        await connection.send_request(MarkRead(pane.address))
        if receipt.delay_reason:
            self._app.show_message(f"Queued for {pane.name}: {receipt.delay_reason}.")

    async def watch_other_sessions(self) -> None:
        """Keep `other_views` current until cancelled. This starts no session."""
        directories = await asyncio.to_thread(list_session_directories)
        other_directories = (path for path in directories if path.name != self._app.view.name)
        await asyncio.gather(*map(self._watch_session, other_directories))

    def _get_connection(self, entry: InboxEntry) -> AsyncConnection:
        if entry.session == self._app.view.name:
            return self._app.connection
        if connection := self._other_connections.get(entry.session):
            return connection
        raise NotFoundError(f"The session {entry.session} has ended.", code="session_not_found")

    async def _watch_session(self, directory: Path) -> None:
        def handle_event(event: Event) -> None:
            if isinstance(event, SessionView):
                self.other_views[directory.name] = event
                self._on_view_change()

        connection = AsyncConnection(directory, reconnects=False)
        try:
            if client := await asyncio.to_thread(connect_if_running, directory):
                await connection.open(client.stream)
                self._other_connections[directory.name] = connection
                await connection.send_request(WatchSession(), handle_event)
        except (NonetError, OSError) as error:  # No session's error may hide the other sessions.
            _logger.info("Stopped watching the session %s: %s", directory.name, error)
            text = f"The session {directory.name} is not listed. {format_error(error)}"
            self._app.show_message(text, failed=True)
        finally:
            connection.close()
            self._other_connections.pop(directory.name, None)
            self.other_views.pop(directory.name, None)
        self._on_view_change()
