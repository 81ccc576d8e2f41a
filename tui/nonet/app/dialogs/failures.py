"""Handlers of the actions on failed turns."""

from nonet.app.context import AppContext
from nonet.model.addressing import ALL_PANES
from nonet.protocol.failures import ContinuePanes
from nonet.util.text import format_list


async def continue_focused_pane(app: AppContext, *, skip: bool = False) -> None:
    await _continue_panes(app, ContinuePanes(app.require_focused_pane().address, skip))


async def continue_all_panes(app: AppContext) -> None:
    await _continue_panes(app, ContinuePanes(ALL_PANES))


async def _continue_panes(app: AppContext, request: ContinuePanes) -> None:
    if names := format_list(await app.connection.send_request(request)):
        app.show_message(f"Dropped the failed turn of {names}." if request.skip else f"Continuing {names}.")
