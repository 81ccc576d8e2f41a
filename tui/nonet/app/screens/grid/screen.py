"""The grid's screen: header, footer and side panel, around the area in which the panes are painted."""

from rich.segment import Segment
from rich.style import Style
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.geometry import Region
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget

from nonet.app.context import AppContext
from nonet.app.grid.geometry import Rect
from nonet.app.screens.grid.footer import build_footer
from nonet.app.screens.grid.header import build_header
from nonet.app.screens.grid.panel import build_pane_list
from nonet.app.textual_adapter import PANE_AREA_PLACEHOLDER
from nonet.app.widgets.bar import Bar
lazy from nonet.app.screens.grid.welcome import build_welcome
lazy from nonet.app.widgets.diff.panel import PanelDiff


class PaneArea(Widget):
    def render_line(self, y: int) -> Strip:
        return Strip([Segment(PANE_AREA_PLACEHOLDER * self.size.width, Style())], self.size.width)


class GridScreen(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    GridScreen {
        background: ansi_default; color: ansi_default; layout: horizontal; overflow: hidden;
        &:ansi { background: ansi_default; color: ansi_default; }
        #header { dock: top; height: 1; }
        #footer { dock: bottom; height: 1; }
        PaneArea, #welcome { width: 1fr; height: 100%; }
        #panel { height: 100%; }
        PanelDiff { height: 1fr; }
    }
    """

    def __init__(self, app: AppContext) -> None:
        super().__init__(id="_default")
        self.is_prefix_pending = False
        self._app_context = app
        self._header, self._footer = Bar(self._handle_click, "header"), Bar(self._handle_click, "footer")
        self._pane_list, self._welcome = Bar(self._handle_click, "panes"), Bar(self._handle_click, "welcome")
        self._pane_area = PaneArea()
        self._panel = Vertical(self._pane_list, id="panel")
        self._diff: PanelDiff | None = None
        self._last_area: Rect | None = None

    def compose(self) -> ComposeResult:
        yield from (self._header, self._pane_area, self._welcome, self._panel, self._footer)

    async def mount_diff(self) -> None:
        await self._panel.mount(diff := PanelDiff())
        self._diff = diff
        self.refresh_from_grid()

    @property
    def pane_area_region(self) -> Region:
        return self._pane_area.region

    def refresh_from_grid(self) -> None:
        app = self._app_context
        grid, geometry, size = app.grid, app.grid.geometry, app.terminal.size
        self._header.set_lines([build_header(grid, size.columns)])
        self._footer.set_lines([build_footer(app, size.columns, is_prefix_pending=self.is_prefix_pending)])
        self._pane_area.display, self._welcome.display = bool(geometry.cells), not grid.view.panes
        self._panel.display, self._panel.styles.width = bool(geometry.panel), geometry.panel
        if geometry.panel:
            self._pane_list.set_lines(build_pane_list(grid))
        if self._diff:
            self._diff.show_pane(grid.pane if geometry.panel and not grid.is_covered else None)
        if not grid.view.panes:
            self._welcome.set_lines(build_welcome(app, size.columns, size.rows - 2))
        if geometry.area != self._last_area:  # Panes may have been painted where a widget now is.
            self._last_area = geometry.area
            self.refresh()

    def _handle_click(self, target: str) -> None:
        app = self._app_context
        match target.split(":", 1):
            case ["pane", pane_id]:
                app.grid.focus_pane(pane_id)
            case ["lane", name]:
                app.grid.focus_lane(name)
            case ["action", name]:
                app.start_task(app.perform_action(name))
            case ["to-review", _]:
                app.grid.focus_pane(next((pane.id for pane in app.view.panes if pane.changes.to_review), ""))
                app.start_task(app.perform_action("review"))
