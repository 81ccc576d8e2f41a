"""Sends a request that creates panes, without waiting for their clones: each pane's title shows that."""

import asyncio
from typing import Any

from nonet.app.context import AppContext
from nonet.protocol.panes import PaneAdded, WarningEvent
from nonet.protocol.wire import Event, Request
from nonet.util.errors import InternalError, NonetError


async def add_and_focus(app: AppContext, request: Request[Any]) -> None:
    """Send `request`, and focus the first pane that it adds. A later error is shown, not raised."""
    first_pane_id: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def handle_event(event: Event) -> None:
        if isinstance(event, PaneAdded) and not first_pane_id.done():
            first_pane_id.set_result(event.id)
        elif isinstance(event, WarningEvent):
            app.show_message(event.text)

    async def send_request() -> None:
        try:
            await app.connection.send_request(request, handle_event)
        except (NonetError, InternalError) as error:
            if first_pane_id.done():
                raise
            first_pane_id.set_exception(error)
        if not first_pane_id.done():
            first_pane_id.set_result("")

    worker = app.start_task(send_request())
    try:
        pane_id = await first_pane_id
    except asyncio.CancelledError:
        worker.cancel()
        raise
    app.grid.zoomed = False
    app.grid.focus_pane(pane_id)
