"""Computes the position and size of each pane."""

from itertools import pairwise
from typing import NamedTuple
lazy from collections.abc import Iterable, Iterator

from nonet.model.session import Arrangement
from nonet.model.terminal import Size

_MIN_PANE_SIZE = Size(40, 8)
_MIN_PANE_SIZE_IN_THREE_COLUMNS = Size(39, 8)
"""120 columns is a common width, in which three panes and two borders leave 39 columns for each."""
_MIN_READABLE_SIZE = Size(72, 24)
"""In a smaller pane, an agent's permission dialog hides its command or its diff."""
_MIN_CARD_COLUMNS, _MAX_CARD_COLUMNS, _MAX_CARD_ROWS = 28, 56, 7
_MIN_LARGE_COLUMNS, _MIN_LARGE_COLUMNS_WITH_PANEL = 60, 100
_MIN_SINGLE_PANE_COLUMNS = 80
_MIN_COLUMNS_FOR_PANEL = 100
PANEL_FRACTIONS = (1 / 5, 1 / 3, 1 / 2)
"""The widths of the side panel, as parts of the screen's."""

# By pane count: the alternative numbers of panes in each row, in order of preference.
_ROW_LAYOUTS = {
    1: [[1]],
    2: [[2], [1, 1]],
    3: [[3], [2, 1], [1, 1, 1]],
    4: [[2, 2]],
    5: [[3, 2], [2, 2, 1]],
    6: [[3, 3], [2, 2, 2]],
    7: [[3, 2, 2]],
    8: [[3, 3, 2]],
    9: [[3, 3, 3]],
}


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    def contains_point(self, x: int, y: int) -> bool:
        return self.x <= x < self.right and self.y <= y < self.bottom


class Geometry(NamedTuple):
    area: Rect
    """The area of panes and borders: the screen without the header, the footer and the panel."""
    cells: dict[str, Rect]
    """Each visible pane's screen, by pane id. Its title is in the row above."""
    panel: int = 0
    """The panel's width."""
    strip: bool = False
    """Whether the area's last row is a tab strip, because some panes are hidden."""
    cards: dict[str, Rect] = {}
    """In the `large` arrangement, the text area of each pane's card. Its title is in the row above."""


def compute_geometry(
    screen: Size,
    pane_ids: list[str],
    focus: str,
    arrangement: Arrangement = "grid",
    *,
    zoomed: bool = False,
    panel: bool | None = None,
    panel_fraction: float = PANEL_FRACTIONS[0],
) -> Geometry:
    """Lay out `pane_ids` on `screen`.

    If they don't fit, hide the side panel, unless `panel` is set. If they still don't fit, or with `zoomed`,
    show only `focus`.
    """
    body = Rect(0, 1, screen.columns, max(screen.rows - 2, 0))
    if not pane_ids:
        return Geometry(body._replace(height=0), {})
    width = min(max(int(screen.columns * panel_fraction), 30), int(300 * panel_fraction), screen.columns // 2)
    if panel is None and (zoomed or screen.columns < _MIN_COLUMNS_FOR_PANEL):
        panel = False
    for panel_width in () if zoomed else {None: (width, 0), True: (width,), False: (0,)}[panel]:
        area = body._replace(width=body.width - panel_width)
        pane_area = area._replace(width=area.width - bool(panel_width))
        if arrangement == "large" and len(pane_ids) > 1:
            min_columns = _MIN_LARGE_COLUMNS_WITH_PANEL if panel_width and not panel else _MIN_LARGE_COLUMNS
            for large, *cards in _generate_large_layouts(pane_area, len(pane_ids), min_columns):
                return Geometry(
                    area, {focus: large}, panel_width, cards=dict(zip(pane_ids, cards, strict=True))
                )
        else:
            for cells in _generate_even_layouts(pane_area, len(pane_ids)):
                return Geometry(area, dict(zip(pane_ids, cells, strict=True)), panel_width)
    panel_width = width if (body.width - width > _MIN_SINGLE_PANE_COLUMNS if panel is None else panel) else 0
    area, strip = body._replace(width=body.width - panel_width), len(pane_ids) > 1 and not panel_width
    cell = Rect(0, 2, area.width - bool(panel_width), area.height - 1 - strip)
    if cell.width < 2 or cell.height < 1:
        return Geometry(body._replace(height=0), {})
    return Geometry(area, {focus: cell}, panel_width, strip)


def choose_enlargement(cell: Rect, candidates: Iterable[Geometry]) -> Geometry | None:
    """Return the first of `candidates` that shows most of an agent's dialog, or None if `cell` does."""

    def measure_readable_area(rect: Rect) -> int:
        return min(rect.width, _MIN_READABLE_SIZE.columns) * min(rect.height, _MIN_READABLE_SIZE.rows)

    best, best_area = None, measure_readable_area(cell)
    for geometry in candidates:
        if (area := sum(map(measure_readable_area, geometry.cells.values()))) > best_area:
            best, best_area = geometry, area
    return best


def _generate_even_layouts(area: Rect, pane_count: int) -> Iterator[list[Rect]]:
    for row_layout in _ROW_LAYOUTS[pane_count]:
        # Up to six panes have an alternative layout with two columns.
        min_size = _MIN_PANE_SIZE_IN_THREE_COLUMNS if pane_count > 6 else _MIN_PANE_SIZE
        if _meet_min_size(cells := _split_into_cells(area, row_layout), min_size):
            yield cells


def _generate_large_layouts(area: Rect, pane_count: int, min_columns: int) -> Iterator[list[Rect]]:
    """Yield a pane of at least `min_columns`, followed by a column of `pane_count` cards, if they fit."""
    width = min(max(area.width * 3 // 10, _MIN_CARD_COLUMNS), _MAX_CARD_COLUMNS)
    large = Rect(area.x, area.y + 1, area.width - width - 1, area.height - 1)
    height = min(area.height, pane_count * (_MAX_CARD_ROWS + 1))
    *cards, last = _split_into_cells(Rect(large.right + 1, area.y, width, height), [1] * pane_count)
    if large.width >= min_columns and height >= 2 * pane_count:
        yield [large, *cards, last._replace(height=area.bottom - last.y)]


def _split_into_cells(area: Rect, row_layout: list[int]) -> list[Rect]:
    return [
        Rect(left, top + 1, right - left - 1, bottom - top - 1)
        for column_count, (top, bottom) in zip(
            row_layout, _split_range(area.y, area.height, len(row_layout)), strict=True
        )
        for left, right in _split_range(area.x, area.width + 1, column_count)
    ]


def _split_range(start: int, length: int, parts: int) -> Iterator[tuple[int, int]]:
    return pairwise(start + length * part // parts for part in range(parts + 1))


def _meet_min_size(cells: list[Rect], min_size: Size) -> bool:
    return all(cell.width >= min_size.columns and cell.height >= min_size.rows for cell in cells)


def find_neighbour(cells: dict[str, Rect], pane: str, dx: int, dy: int) -> str | None:
    """Return the pane that shares the longest edge with `pane` in the direction (`dx`, `dy`), if any."""
    origin = cells[pane]

    def measure_shared_edge(other: Rect) -> int:
        if dx:
            touches = other.x == origin.right + 1 if dx > 0 else other.right + 1 == origin.x
            return touches * (min(origin.bottom, other.bottom) - max(origin.y, other.y))
        touches = other.y == origin.bottom + 1 if dy > 0 else other.bottom + 1 == origin.y
        return touches * (min(origin.right, other.right) - max(origin.x, other.x))

    best = max(cells, key=lambda id: measure_shared_edge(cells[id]))
    return best if measure_shared_edge(cells[best]) > 0 else None
