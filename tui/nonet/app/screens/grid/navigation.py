"""Handlers of the actions that change only what is displayed."""

from nonet.app.context import AppContext
from nonet.app.grid.geometry import PANEL_FRACTIONS
from nonet.model.attention import find_next_needing_user
from nonet.protocol.terminals import OpenHistory


def focus_slot(app: AppContext, slot: int) -> None:
    app.grid.focus_pane(next(pane.id for pane in app.grid.panes if pane.slot == slot))


def focus_next_needing_user(app: AppContext) -> None:
    statuses = {pane.id: pane.status for pane in app.view.panes}
    review_ids = {pane.id for pane in app.view.panes if pane.changes.to_review}
    if pane_id := find_next_needing_user(statuses, app.grid.focus, review_ids):
        app.grid.show_terminal(pane_id, pane_id)
        app.grid.focus_pane(pane_id)


def switch_lane(app: AppContext, step: int) -> None:
    names = [lane.name for lane in app.view.lanes]
    app.grid.focus_lane(names[(names.index(app.require_focused_pane().lane) + step) % len(names)])


def toggle_zoom(app: AppContext) -> None:
    if app.grid.is_enlarged:
        app.grid.cancel_enlargement()
    else:
        app.grid.zoomed = not app.grid.zoomed
        app.grid.update()


def toggle_panel(app: AppContext) -> None:
    """Hide a visible panel. Make a hidden one automatic, and force it only if that doesn't show it."""
    grid = app.grid
    if grid.zoomed:
        grid.panel_in_zoom = not grid.panel_in_zoom
    else:
        grid.panel = False if grid.geometry.panel else None
    grid.update()
    if grid.panel is None and not (grid.geometry.panel or grid.zoomed):
        grid.panel = True
        grid.update()


def widen_panel(app: AppContext) -> None:
    """Give the panel its next width, or after the widest its first."""
    grid = app.grid
    index = (PANEL_FRACTIONS.index(grid.panel_fraction) + 1) % len(PANEL_FRACTIONS)
    grid.panel_fraction, grid.panel = PANEL_FRACTIONS[index], True if index else None
    grid.panel_in_zoom |= grid.zoomed
    grid.update()


def open_history(app: AppContext) -> None:
    app.connection.send_without_reply(OpenHistory(app.grid.focused_terminal_id))
