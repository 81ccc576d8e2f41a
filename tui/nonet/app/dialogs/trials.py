"""Actions with which the user tries a pane's work: its dev server, and applying it to the working tree."""

from nonet.app.context import AppContext
from nonet.app.dialogs.base import prompt_for_confirmation
from nonet.app.dialogs.progress import run_with_progress_dialog
from nonet.app.dialogs.project_trust import ensure_trusted
from nonet.model.clone import Snapshot
from nonet.protocol.trials import ApplyWork, StartDevServer, StopDevServer, UnapplyWork
from nonet.protocol.views import PaneView
from nonet.util.errors import NotAllowedError, PreconditionError


async def apply_work(app: AppContext, pane: PaneView, snapshot: Snapshot | None = None) -> None:
    reply = app.connection.send_request(ApplyWork(pane.address, snapshot))
    app.show_message((await run_with_progress_dialog(app, "Applying", reply)).describe())


async def unapply_work(app: AppContext, pane: PaneView | None) -> None:
    address = pane.address if pane else ""
    try:
        result = await app.connection.send_request(UnapplyWork(address))
    except PreconditionError as error:
        if error.code != "applied_work_edited":
            raise
        heading = "Remove the work from the other files only?"
        if not await prompt_for_confirmation(app, heading, error.message, "remove"):
            return
        result = await app.connection.send_request(UnapplyWork(address, keep_edited=True))
    app.show_message(result.describe())


async def toggle_dev_server(app: AppContext) -> None:
    """Start the focused pane's dev server. Once it runs, switch between its output and the agent."""
    pane, grid = app.require_focused_pane(), app.grid
    server = pane.dev_server
    if server and grid.get_terminal_id(pane) != server.terminal:
        grid.show_terminal(pane.id, server.terminal)
    elif server and server.exit_code is None:
        grid.show_terminal(pane.id, pane.id)
    else:
        try:
            await app.connection.send_request(StartDevServer(pane.address))
        except NotAllowedError as error:
            if error.code != "not_trusted":
                raise
            if not await ensure_trusted(app, pane.address):
                return
            await app.connection.send_request(StartDevServer(pane.address))
        shortcut = app.keymap.format_shortcut("dev") or "The same action"
        app.show_message(f"Started the dev server of {pane.name}. {shortcut} shows or hides its output.")


async def stop_dev_server(app: AppContext) -> None:
    pane = app.require_focused_pane()
    await app.connection.send_request(StopDevServer(pane.address))
    app.show_message(f"Stopped the dev server of {pane.name}.")
