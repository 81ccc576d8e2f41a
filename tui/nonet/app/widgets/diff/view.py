"""The widget that shows a `Document`, and loads the rows near its viewport."""

import logging
lazy import re

from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from nonet.app.context import get_app, get_connection, get_widget_palette, redirect_errors
from nonet.app.widgets.diff.document import Document, RowPosition
from nonet.app.widgets.diff.loader import HIGHLIGHT_TIMEOUT_SECONDS, DiffLoader
from nonet.model.diff import Comparison
from nonet.presentation.diff.cells import Segments, fit_to_width
from nonet.presentation.diff.palette import Palette
from nonet.presentation.diff.renderer import DiffRenderer

_WHEEL_LINES = 3
_MAX_CACHED_ROWS = 1000

_logger = logging.getLogger(__name__)


class DiffView(Widget):
    """`compact` is for the side panel: the terminal's background, no numbers or cursor; only changes wrap."""

    DEFAULT_CSS = "DiffView { width: 1fr; height: 1fr; }"
    ALLOW_SELECT = False

    class Moved(Message):
        """The viewport or the cursor may have moved."""

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, DiffView.Moved)

    class Pressed(Message):
        """The row under the cursor was clicked."""

        def __init__(self, is_double_click: bool) -> None:
            super().__init__()
            self.is_double_click = is_double_click

    def __init__(self, *, compact: bool = False) -> None:
        super().__init__()
        self.compact, self.wrap, self.horizontal_offset = compact, not compact, 0
        self.search: re.Pattern[str] | None = None
        self.placeholder = ""
        self.document = Document("", Comparison("", ""), [])
        self._row_cache: dict[tuple[RowPosition, bool], list[Segments]] = {}
        self._renderer: DiffRenderer | None = None
        self._is_loading = self._has_scrolled = False
        self._drag_target: str | None = None

    @property
    def palette(self) -> Palette:
        return get_widget_palette(self, opaque=not self.compact)

    def on_mount(self) -> None:
        self.loader = DiffLoader(get_connection(self), self.document)
        self.app.theme_changed_signal.subscribe(self, lambda _: self.redraw())

    def on_unmount(self) -> None:
        self.app.theme_changed_signal.unsubscribe(self)

    def on_resize(self) -> None:
        self.redraw()

    async def show_document(self, document: Document) -> None:
        """Replace the document with `document` once its first screen has text, to avoid flicker."""
        loader = DiffLoader(get_connection(self), document)
        document.height = self.size.height or self.app.size.height
        # The first screen doesn't wait for a lexer to be imported.
        highlight_timeout = HIGHLIGHT_TIMEOUT_SECONDS if self.document.sections else 0
        while await loader.load_next_batch(0, highlight_timeout, colour=False):
            pass
        document.measure_row = lambda position: len(self._render_row(position))
        self.document, self.loader = document, loader
        self.redraw()

    def redraw(self) -> None:
        """Render all rows again. Call this after a change to their appearance or layout."""
        self._row_cache.clear()
        self._renderer = DiffRenderer(
            self.palette,
            max(10, self.size.width - 1),
            self.wrap,
            not self.compact,
            self.horizontal_offset,
            self.search,
        )
        self.document.height = self.size.height or self.document.height
        if not self.compact:
            self.document.scroll_to_cursor()
        self.handle_move()

    def handle_move(self) -> None:
        """Refresh, and load missing rows. Call this after moving the viewport or the cursor."""
        self._has_scrolled = True
        self.refresh()
        self.post_message(self.Moved())
        document = self.document
        if not self._is_loading and self.loader.find_missing_lines(
            document.get_nearby_rows(document.height // 2), colour=True
        ):
            self._is_loading = True
            self.run_worker(self._load_nearby_rows())

    async def _load_nearby_rows(self) -> None:
        with redirect_errors(self._show_load_error):
            while True:
                if await self.loader.load_next_batch(0):
                    self.redraw()
                    continue
                document, self._has_scrolled = self.document, False
                has_loaded = await self.loader.load_next_batch(document.height * 3 // 2)
                self._row_cache.clear()
                if self._has_scrolled:  # possibly onto the rows that were just loaded
                    self.redraw()
                elif not has_loaded:
                    break
        self._is_loading = False

    def _show_load_error(self, text: str) -> None:
        if self.compact:  # the side panel's pane may have just been removed
            _logger.debug("Cannot load the side panel's rows: %s", text)
        else:
            get_app(self).show_message(text, failed=True)

    def _render_row(self, position: RowPosition, is_selected: bool = False) -> list[Segments]:
        if (lines := self._row_cache.get((position, is_selected))) is None:
            if len(self._row_cache) > _MAX_CACHED_ROWS:
                self._row_cache.clear()
            assert self._renderer
            section = self.document.sections[position.file]
            lines = self._row_cache[position, is_selected] = self._renderer.render_row(
                section, section.get_row(position.row), is_selected
            )
        return lines

    def _get_viewport_lines(self) -> list[tuple[RowPosition, int]]:
        """Return the lines on screen, with the first one replaced by its file's pinned header."""
        viewport_lines = self.document.get_visible_lines()
        if viewport_lines and viewport_lines[0][0].row and len(viewport_lines) > 1:
            file = viewport_lines[0][0].file
            if viewport_lines[1][0].file == file:
                viewport_lines[0] = RowPosition(file), 0
        return viewport_lines

    def render_lines(self, crop: Region) -> list[Strip]:
        # Renders whole frames, bypassing Textual's cache of styled lines: a diff has no border or padding.
        document, palette, (width, height) = self.document, self.palette, self.size
        lines = [
            self._render_row(position, not self.compact and document.is_selected(position))[line]
            for position, line in self._get_viewport_lines()
        ]
        thumb = self._get_thumb_range(len(lines) == height)
        lines += [fit_to_width([], max(10, width - 1), palette.style())] * (height - len(lines))
        if not document.sections and height:
            placeholder = palette.create_segment(self.placeholder.center(width - 1), "muted")
            lines[height // 3] = fit_to_width([placeholder], max(10, width - 1), palette.style())
        scrollbar_cells = palette.create_segment(" "), palette.create_segment("▐", "border")
        return [
            Strip([*lines[y], scrollbar_cells[y in thumb]], max(11, width)).crop(crop.x, crop.right)
            for y in crop.line_range
        ]

    def _get_thumb_range(self, is_full: bool) -> range:
        above, total = self.document.get_scroll_position()
        height = self.size.height
        if not above and not is_full:
            return range(0)
        length = max(1, min(height - 1, height * height // max(1, total)))
        start = min(height - length, round((height - length) * above / max(1, total - height)))
        return range(start, start + length)

    def scroll_lines(self, lines: int) -> None:
        self.document.scroll(lines)
        self.handle_move()

    def scroll_sideways(self, cells: int) -> None:
        if not self.wrap:
            self.horizontal_offset = max(0, self.horizontal_offset + cells)
            self.redraw()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_lines(_WHEEL_LINES)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_lines(-_WHEEL_LINES)

    def _get_position_at(self, y: int) -> RowPosition:
        viewport_lines = self._get_viewport_lines()
        return (
            viewport_lines[max(0, min(y, len(viewport_lines) - 1))][0]
            if viewport_lines
            else self.document.cursor
        )

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button != 1 or not self.document.sections:
            return
        self.capture_mouse()
        if event.x >= self.size.width - 1:
            self._drag_target = "scrollbar"
            self._drag_scrollbar(event.y)
        elif not self.compact:
            self._drag_target = "rows"
            self.document.set_cursor(self._get_position_at(event.y), extend=event.shift)
            self.handle_move()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if not self.document.sections:  # The diff can be replaced in the middle of a drag.
            self.on_mouse_up()
        elif self._drag_target == "scrollbar":
            self._drag_scrollbar(event.y)
        elif self._drag_target:
            self.document.scroll((event.y >= self.size.height - 1) - (event.y <= 0))
            if (position := self._get_position_at(event.y)) != self.document.cursor:
                self.document.set_cursor(position, extend=True)
            self.handle_move()

    def _drag_scrollbar(self, y: int) -> None:
        fraction = y / max(1, self.size.height - 1)
        self.document.jump_to(
            self.document.get_position_at_fraction(fraction),
            lines_above=int(fraction * (self.size.height - 2)),
        )
        self.handle_move()

    def on_mouse_up(self) -> None:
        self.release_mouse()
        self._drag_target = None

    def on_click(self, event: events.Click) -> None:
        if (
            event.button == 1
            and event.x < self.size.width - 1
            and self.document.sections
            and not self.document.selection_anchor
        ):
            self.post_message(self.Pressed(is_double_click=event.chain == 2))
