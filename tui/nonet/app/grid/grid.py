"""One app's view of the session: the focus, the zoom, the side panel, and the resulting geometry."""

import asyncio
from functools import partial
lazy from collections.abc import Callable

from nonet.app.grid.borders import PositionedText, draw_borders, draw_card, draw_tabs
from nonet.app.grid.cards import build_card
from nonet.app.grid.geometry import (
    PANEL_FRACTIONS,
    Geometry,
    Rect,
    choose_enlargement,
    compute_geometry,
    find_neighbour,
)
from nonet.app.grid.painter import GridPainter
from nonet.app.outer_terminal.terminal import OuterTerminal
from nonet.client.async_connection import AsyncConnection
from nonet.config.themes import Theme
from nonet.model.agent import AgentState
from nonet.model.session import Lane
from nonet.presentation.status import (
    format_change_badges,
    format_state_caption,
    get_seconds_until_age_changes,
    get_state_glyph,
)
from nonet.protocol.terminals import ActivityEvent, Frame, SetViewport
from nonet.protocol.views import PaneView, SessionView


class Grid:
    def __init__(self, outer_terminal: OuterTerminal, connection: AsyncConnection, theme: Theme) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.view = SessionView("")
        self.theme = theme
        self.focus = ""
        self.zoomed = False
        self.panel: bool | None = None
        """Whether the side panel is shown, or None to decide by the available width."""
        self.panel_in_zoom = False
        self.panel_fraction = PANEL_FRACTIONS[0]
        self.is_enlarged = False
        """Whether the focused pane is shown alone, because it is blocked and its cell is too small."""
        self.is_covered = False
        self.has_terminal_focus = True
        self.geometry = Geometry(Rect(0, 0, 0, 0), {})
        self.focused_terminal_id = ""
        """The id of the terminal that receives keys."""
        self.painter = GridPainter(outer_terminal)
        self._outer_terminal, self._connection = outer_terminal, connection
        self._last_focus_by_lane: dict[str, str] = {}
        self._companion_ids: dict[str, str] = {}
        """By pane id, the terminal of the shell or the dev server that it shows in place of its own."""
        self._activity: dict[str, list[str]] = {}
        self._unenlarged_block: tuple[str, float] | None = None
        """The pane id and the start time of the blocked state that the user chose to see in its cell."""
        self._arranged_cells: dict[str, Rect] = {}
        """The cells without any enlargement, in which the focus moves."""
        self._rects: dict[str, Rect] = {}
        self._borders: list[PositionedText] = []
        self._sent_viewport: SetViewport | None = None
        self._border_inputs: object = None
        self._age_timer: asyncio.TimerHandle | None = None
        connection.subscribe(SessionView, self.set_view)
        connection.subscribe(Frame, self._handle_frame)
        connection.subscribe(ActivityEvent, self._handle_activity)

    @property
    def pane(self) -> PaneView | None:
        return next((pane for pane in self.view.panes if pane.id == self.focus), None)

    @property
    def lane(self) -> Lane | None:
        pane = self.pane
        return next((lane for lane in self.view.lanes if pane and lane.name == pane.lane), None)

    @property
    def panes(self) -> list[PaneView]:
        """Return the panes of the visible lane."""
        lane = self.lane
        return [pane for pane in self.view.panes if lane and pane.lane == lane.name]

    @property
    def history_label(self) -> str:
        """Return the focused terminal's history label, which is empty unless it shows its history."""
        screen = self.painter.screens.get(self.focused_terminal_id)
        return screen.label if screen else ""

    def get_terminal_id(self, pane: PaneView) -> str:
        return self._companion_ids.get(pane.id, pane.id)

    def show_terminal(self, pane_id: str, terminal_id: str) -> None:
        """Show `terminal_id` in the cell of a pane: that of its shell or dev server, or `pane_id` itself."""
        self._companion_ids[pane_id] = terminal_id
        self.set_view(self.view)

    def cancel_enlargement(self) -> None:
        """Return the focused pane to its cell for as long as it stays blocked and focused."""
        self._unenlarged_block = (self.focus, self.pane.status.since) if self.pane else None
        self.update()

    def set_view(self, view: SessionView) -> None:
        ids = [pane.id for pane in view.panes]
        if self.focus not in ids:
            removed_pane = self.pane
            nearest_panes = (
                sorted(self.panes, key=lambda pane: abs(pane.slot - removed_pane.slot))
                if removed_pane
                else []
            )
            candidates = [*(pane.id for pane in nearest_panes), view.focus, *ids]
            self.focus, self.zoomed = next((id for id in candidates if id in ids), ""), False
        self.view = view
        self._companion_ids = {
            pane.id: terminal_id
            for pane in view.panes
            if (terminal_id := self._companion_ids.get(pane.id))
            and terminal_id in (pane.shell, pane.dev_server and pane.dev_server.terminal)
        }
        self.update()

    def focus_pane(self, id: str) -> None:
        if any(pane.id == id for pane in self.view.panes):
            if id != self.focus:
                self.focus, self._unenlarged_block = id, None
            self.update()

    def focus_lane(self, name: str) -> None:
        ids = [pane.id for pane in self.view.panes if pane.lane == name]
        last_id = self._last_focus_by_lane.get(name, "")
        self.focus_pane(last_id if last_id in ids else ids[0])

    def focus_towards(self, dx: int, dy: int) -> None:
        """Focus the neighbour in the direction (`dx`, `dy`). If only one pane is visible, cycle."""
        if len(self._arranged_cells) > 1:
            self.focus_pane(find_neighbour(self._arranged_cells, self.focus, dx, dy) or self.focus)
        else:
            ids = [pane.id for pane in self.panes]
            self.focus_pane(ids[(ids.index(self.focus) + dx + dy) % len(ids)])

    def find_pane_at(self, x: int, y: int) -> PaneView | None:
        """Return the pane whose screen, card, title or tab is at (`x`, `y`), if any."""
        geometry = self.geometry
        if geometry.strip and y == geometry.area.bottom - 1:
            for pane, tab in draw_tabs(self.panes, self.focus, geometry.area.width, self.theme):
                if (x := x - len(tab)) < 0:
                    return pane
            return None
        ids = [
            id
            for id, cell in (*geometry.cells.items(), *geometry.cards.items())
            if cell.contains_point(x, y) or cell.contains_point(x, y + 1)
        ]
        return next((pane for pane in self.panes if pane.id in ids), None)

    def update(self) -> None:
        """Recompute the geometry, send the viewport to the server, and redraw the borders."""
        panes, lane, pane = self.panes, self.lane, self.pane
        if lane:
            self._last_focus_by_lane[lane.name] = self.focus
        self._update_geometry(panes, lane, pane)
        self.focused_terminal_id = self.get_terminal_id(pane) if pane else ""
        cells = self.geometry.cells
        rects = self._rects = {self.get_terminal_id(p): cells[p.id] for p in panes if p.id in cells}
        sizes = {id: rect.size for id, rect in rects.items()}
        viewport = SetViewport(
            sizes, self.focused_terminal_id, self.focus, self.is_covered, self.has_terminal_focus
        )
        if lane and lane.arrangement == "large" and cells and not self.zoomed:
            # Every pane has the large size already, so moving the focus resizes none.
            size = self._arranged_cells[self.focus].size
            viewport.hidden_sizes = {self.get_terminal_id(p): size for p in panes}
            viewport.cards = list(self.geometry.cards)
        if viewport != self._sent_viewport:
            self._sent_viewport = viewport
            self._connection.send_without_reply(viewport)
        self._draw_borders(panes, rects)
        self._schedule_age_refresh()
        self.on_change()

    def _update_geometry(self, panes: list[PaneView], lane: Lane | None, pane: PaneView | None) -> None:
        compute = partial(
            compute_geometry,
            self._outer_terminal.size,
            [pane.id for pane in panes],
            self.focus,
            lane.arrangement if lane else "grid",
            panel_fraction=self.panel_fraction,
        )
        geometry = compute(zoomed=self.zoomed, panel=self.panel_in_zoom if self.zoomed else self.panel)
        self._arranged_cells = geometry.cells
        self.geometry, self.is_enlarged = geometry, False
        if pane and self._should_enlarge(pane) and (cell := geometry.cells.get(pane.id)):
            candidates = (compute(zoomed=True, panel=panel) for panel in (bool(geometry.panel), False))
            if enlarged := choose_enlargement(cell, candidates):
                self.geometry, self.is_enlarged = enlarged, True

    def _should_enlarge(self, pane: PaneView) -> bool:
        is_cancelled = self._unenlarged_block == (pane.id, pane.status.since)
        shows_agent = pane.id not in self._companion_ids
        return pane.status.state is AgentState.BLOCKED and shows_agent and not (self.zoomed or is_cancelled)

    def handle_reconnect(self) -> None:
        self._sent_viewport = None
        self.update()

    def _draw_borders(self, panes: list[PaneView], rects: dict[str, Rect]) -> None:
        screens = self.painter.screens
        labels = {
            pane.id: "shell" if terminal_id == pane.shell else "dev"
            for pane in panes
            if (terminal_id := self._companion_ids.get(pane.id))
        }
        labels |= {
            p.id: screen.label
            for p in panes
            if (screen := screens.get(self.get_terminal_id(p))) and screen.label
        }
        titles = [(p.name, p.slot, p.program, get_state_glyph(p), format_state_caption(p)) for p in panes]
        badges = (
            []
            if self.geometry.panel
            else [(format_change_badges(p, self.theme), p.changes.to_review) for p in panes]
        )
        if (
            border_inputs := (self.geometry, rects, self.focus, labels, titles, badges, self.theme)
        ) != self._border_inputs:
            self._border_inputs = border_inputs
            self._borders = draw_borders(self.geometry, panes, self.focus, labels, self.theme)
        self.painter.set_layout(rects, self._borders + self._draw_cards(panes), self.focused_terminal_id)
        self._outer_terminal.set_motion_reporting(
            any(screen.tracks_mouse_motion for screen in self.painter.screens.values())
        )

    def _draw_cards(self, panes: list[PaneView]) -> list[PositionedText]:
        return [
            piece
            for pane in panes
            if (rect := self.geometry.cards.get(pane.id))
            for piece in draw_card(
                rect, build_card(pane, self._activity.get(pane.id, []), rect.size, self.theme)
            )
        ]

    def _schedule_age_refresh(self) -> None:
        if self._age_timer:
            self._age_timer.cancel()
        seconds = get_seconds_until_age_changes(self.view.panes)
        self._age_timer = (
            asyncio.get_running_loop().call_later(seconds + 0.1, self.update) if seconds else None
        )

    def _handle_frame(self, frame: Frame) -> None:
        if self.painter.apply_frame(frame.patches):
            self.update()

    def _handle_activity(self, event: ActivityEvent) -> None:
        self._activity = {
            id: lines for id, lines in (self._activity | event.lines).items() if id in self.geometry.cards
        }
        self._draw_borders(self.panes, self._rects)
