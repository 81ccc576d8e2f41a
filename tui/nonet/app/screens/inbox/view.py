"""The inbox's body: the list, and the detail beside it or, in a narrow terminal, below it."""

lazy from collections.abc import Callable

from textual import events
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from nonet.app.context import get_app, get_widget_palette
from nonet.app.screens.inbox.rendering import ROW_HEIGHT, InboxRenderer
from nonet.app.screens.inbox.state import InboxEntry, InboxList
from nonet.config.session_directory import shorten_session_name
from nonet.presentation.diff.cells import Segments, fit_to_width
from nonet.protocol.inbox import InboxDetail

_MIN_SIDE_BY_SIDE_COLUMNS = 100
_MIN_LIST_COLUMNS, _MAX_LIST_COLUMNS = 40, 64
_MIN_DETAIL_COLUMNS = 16
_WHEEL_ROWS = 3


class InboxView(Widget):
    DEFAULT_CSS = "InboxView { height: 1fr; }"

    def __init__(
        self, items: InboxList, on_select: Callable[[int], None], on_layout: Callable[[], None]
    ) -> None:
        """`on_layout` is called when another part of the detail may have become visible."""
        super().__init__()
        self.detail: InboxDetail | None = None
        self.replies: list[str] = []
        """The replies to the questions of `detail` so far."""
        self.chosen_options: set[int] = set()
        self.placeholder = ""
        self.area_size = Size()
        """The size that it is laid out for. If that is set early, the first frame is already complete."""
        self._items, self._on_select, self._on_layout = items, on_select, on_layout
        self._detail_lines: list[Segments] = []
        self._first_row = self._first_line = 0
        self._list_region = self._detail_region = Region()
        self._lines: list[Strip] = []

    @property
    def hidden_line_count(self) -> int:
        """The number of lines of the detail that are below the visible ones."""
        return max(0, len(self._detail_lines) - self._first_line - self._detail_region.height)

    @property
    def is_end_visible(self) -> bool:
        region = self._detail_region
        return region.height > 0 and region.width >= _MIN_DETAIL_COLUMNS and not self.hidden_line_count

    def show_detail(self, detail: InboxDetail | None, *, is_new: bool) -> None:
        self.detail = detail
        if is_new:
            self.replies, self.chosen_options, self._first_line = [], set(), 0
        self.update_layout(is_detail_changed=True)

    def scroll_detail(self, *, pages: int = 0, lines: int = 0) -> None:
        self._first_line += pages * max(1, self._detail_region.height - 1) + lines
        self.update_layout()

    def update_layout(self, *, is_detail_changed: bool = False) -> None:
        width, height = self.area_size
        if width <= 0 or height <= 0:
            return
        previous_width = self._detail_region.width
        self._list_region, self._detail_region = self._divide_area(width, height)
        if is_detail_changed or self._detail_region.width != previous_width:
            self._detail_lines = self._render_detail()
        self._first_line = max(0, min(self._first_line, len(self._detail_lines) - self._detail_region.height))
        if (lines := list(map(Strip, self._compose_lines()))) != self._lines:
            self._lines = lines
            self.refresh()
        self._on_layout()

    def _divide_area(self, width: int, height: int) -> tuple[Region, Region]:
        if width >= _MIN_SIDE_BY_SIDE_COLUMNS:
            list_width = max(_MIN_LIST_COLUMNS, min(width * 3 // 8, _MAX_LIST_COLUMNS))
            return Region(0, 0, list_width, height), Region(list_width + 2, 0, width - list_width - 3, height)
        row_count = max(1, min(len(self._items.entries), height // 4 // ROW_HEIGHT))
        top = row_count * ROW_HEIGHT + 1
        return Region(0, 0, width, top - 1), Region(1, top, width - 2, max(0, height - top))

    def _create_renderer(self, width: int) -> InboxRenderer:
        return InboxRenderer(get_widget_palette(self), get_app(self).colours, width)

    def _format_name(self, entry: InboxEntry) -> str:
        is_local = entry.session == get_app(self).view.name
        return ("" if is_local else f"{shorten_session_name(entry.session)}/") + entry.item.pane.name

    def _render_detail(self) -> list[Segments]:
        if not self.detail:
            return []
        renderer = self._create_renderer(max(self._detail_region.width, _MIN_DETAIL_COLUMNS))
        heading = [] if self._detail_region.y else renderer.render_heading(self.detail.item)
        return heading + renderer.render_detail(self.detail, len(self.replies), self.chosen_options)

    def _render_list(self) -> list[Segments]:
        items, region = self._items, self._list_region
        renderer, row_count = self._create_renderer(region.width), max(1, region.height // ROW_HEIGHT)
        first_row = min(self._first_row, items.index, max(0, len(items.entries) - row_count))
        self._first_row = max(first_row, items.index - row_count + 1)
        return [
            line
            for index, entry in list(enumerate(items.entries))[self._first_row : self._first_row + row_count]
            for line in renderer.render_row(
                entry.item, self._format_name(entry), is_selected=index == items.index
            )
        ]

    def _compose_lines(self) -> list[Segments]:
        palette, (width, height) = get_widget_palette(self), self.area_size
        create_segment, region = palette.create_segment, self._detail_region

        def pad_lines(lines: list[Segments], width: int, count: int) -> list[Segments]:
            return [fit_to_width(line, width, palette.style()) for line in [*lines, *[[]] * count][:count]]

        if not self._items.entries and not self.detail:
            message = [create_segment(self.placeholder.center(width), "muted")]
            return pad_lines([*[[]] * (height // 3), message], width, height)
        rows = pad_lines(self._render_list(), self._list_region.width, self._list_region.height)
        visible_lines = self._detail_lines[self._first_line : self._first_line + region.height]
        margin = create_segment(" ")
        detail = [[margin, *line, margin] for line in pad_lines(visible_lines, region.width, region.height)]
        if region.y:
            return [*rows, [create_segment("─" * width, "border")], *detail]
        return [[*row, create_segment("│", "border"), *line] for row, line in zip(rows, detail, strict=True)]

    def render_line(self, y: int) -> Strip:
        return self._lines[y] if y < len(self._lines) else Strip.blank(self.size.width, self.rich_style)

    def on_resize(self) -> None:
        if self.size != self.area_size:
            self.area_size = self.size
            self.update_layout()

    def on_click(self, event: events.Click) -> None:
        index = self._first_row + event.y // ROW_HEIGHT
        if self._list_region.contains(event.x, event.y) and index < len(self._items.entries):
            self._on_select(index)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._handle_wheel(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._handle_wheel(event, -1)

    def _handle_wheel(self, event: events.MouseEvent, step: int) -> None:
        if self._list_region.contains(event.x, event.y):
            self._on_select(self._items.index + step)
        else:
            self.scroll_detail(lines=step * _WHEEL_ROWS)
