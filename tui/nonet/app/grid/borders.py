"""Draws the borders between panes, their titles, and the cards or the tab strip of hidden panes."""

from functools import cache, lru_cache
from typing import NamedTuple

from nonet.app.grid.cards import CardLine
from nonet.app.grid.geometry import Geometry, Rect
from nonet.config.themes import ANSI_COLOURS, Theme
from nonet.model.agent import AgentState
from nonet.model.attention import get_urgency_rank
from nonet.presentation.status import (
    format_change_badges,
    format_state_caption,
    get_state_colour,
    get_state_glyph,
)
from nonet.protocol.views import PaneView
from nonet.terminal.rows import BLANK, PLAIN, Cell, join_cells, parse_cells, slice_row, text_to_cells
from nonet.util.text import escape_control_characters

_BOLD, _REVERSE = "1", "7"
_MIN_COLUMNS_FOR_BADGES, _MIN_TAB_NAME_COLUMNS = 39, 12
_JUNCTIONS = {(False, False): "─", (False, True): "┬", (True, False): "┴", (True, True): "┼"}

type _Canvas = dict[tuple[int, int], Cell]


class PositionedText(NamedTuple):
    x: int
    y: int
    width: int
    row: str


@cache
def format_style(colour: str, *attributes: str) -> str:
    """Return the SGR sequence for the theme colour `colour` and `attributes`."""
    if colour in ANSI_COLOURS:
        index = ANSI_COLOURS.index(colour) - 1
        codes = [str(30 + index if index < 8 else 82 + index)] if index >= 0 else []
    else:
        codes = ["38;2", *map(str, bytes.fromhex(colour[1:]))]
    return f"\x1b[0;{';'.join([*attributes, *codes])}m" if codes or attributes else PLAIN


def draw_borders(
    geometry: Geometry, panes: list[PaneView], focus: str, labels: dict[str, str], theme: Theme
) -> list[PositionedText]:
    """Draw everything in the grid's area except the panes' screens and the text of their cards."""
    area, cells, canvas = geometry.area, geometry.cells, _draw_lines(geometry, theme)
    if focus in cells:
        _restyle_outline(canvas, cells[focus], format_style(theme.accent))
    for rects in (cells, geometry.cards):
        for pane in panes:
            if cell := rects.get(pane.id):
                label = labels.get(pane.id, "") if rects is cells else ""
                has_badges = not (geometry.panel or label) and cell.width >= _MIN_COLUMNS_FOR_BADGES
                _draw_heading(canvas, pane, cell, pane.id == focus, label, has_badges, theme)
    if geometry.strip:
        line = [cell for pane, tab in draw_tabs(panes, focus, area.width, theme) for cell in tab]
        canvas |= {
            (x, area.bottom - 1): cell for x, cell in enumerate((line + [BLANK] * area.width)[: area.width])
        }
    return _join_adjacent_cells(canvas)


def draw_card(rect: Rect, lines: list[CardLine]) -> list[PositionedText]:
    padded_lines = lines + [CardLine("", "ansi_default")] * (rect.height - len(lines))
    return [
        PositionedText(rect.x, y, rect.width, _draw_card_line(line, rect.width))
        for y, line in enumerate(padded_lines, rect.y)
    ]


@lru_cache(maxsize=256)
def _draw_card_line(line: CardLine, width: int) -> str:
    return slice_row(join_cells([BLANK, *text_to_cells(line.text, format_style(line.colour))]), 0, width)


def _draw_lines(geometry: Geometry, theme: Theme) -> _Canvas:
    area, rects = geometry.area, [*geometry.cells.values(), *geometry.cards.values()]
    vertical_points = {
        (cell.right, y) for cell in rects if cell.right < area.right for y in range(cell.y, cell.bottom)
    }
    canvas: _Canvas = {}
    for cell in rects:
        for x in range(cell.x, cell.right):
            canvas[x, cell.y - 1] = Cell(
                _JUNCTIONS[(x, cell.y - 2) in vertical_points, False], format_style(theme.border)
            )
    horizontal_points = set(canvas)
    for x, y in vertical_points | {(x, y - 1) for x, y in vertical_points}:
        if (x, y) not in canvas or (x, y + 1) in vertical_points:
            left = (x - 1, y) in horizontal_points
            right = (x + 1, y) in horizontal_points or (x + 1 == area.right and y == area.y)
            junction = _JUNCTIONS[y > area.y and (x, y - 1) in vertical_points, True]
            text = junction if left and right else "┤" if left else "├" if right else "│"
            canvas[x, y] = Cell(text, format_style(theme.border))
    return canvas


def _draw_heading(
    canvas: _Canvas, pane: PaneView, cell: Rect, focused: bool, label: str, has_badges: bool, theme: Theme
) -> None:
    """Draw the title and the badges of `pane` on the line above `cell`."""
    if not focused and (colour := _get_attention_colour(pane, theme)):
        _restyle_outline(canvas, cell._replace(height=-1), format_style(colour))
    badges = _draw_badges(pane, theme) if has_badges else []
    title = _draw_title(pane, focused, label, cell.width - 2 - len(badges), theme)
    canvas |= {(cell.x + 1 + x, cell.y - 1): part for x, part in enumerate(title)}
    canvas |= {(cell.right - 1 - len(badges) + x, cell.y - 1): part for x, part in enumerate(badges)}


def _get_attention_colour(pane: PaneView, theme: Theme) -> str | None:
    return {AgentState.BLOCKED: theme.blocked, AgentState.FAILED: theme.failed}.get(
        pane.status.displayed_state
    )


def _restyle_outline(canvas: _Canvas, cell: Rect, line_style: str) -> None:
    edge = [(x, y) for x in range(cell.x - 1, cell.right + 1) for y in (cell.y - 1, cell.bottom)]
    edge += [(x, y) for x in (cell.x - 1, cell.right) for y in range(cell.y, cell.bottom)]
    canvas |= {point: Cell(canvas[point].text, line_style) for point in edge if point in canvas}


def _draw_title(pane: PaneView, focused: bool, label: str, width: int, theme: Theme) -> list[Cell]:
    """Draw the title of `pane` in at most `width` cells. The state is truncated last."""
    highlight_colour = theme.accent if focused else _get_attention_colour(pane, theme)
    name_style = (
        format_style(highlight_colour, _BOLD, _REVERSE)
        if highlight_colour
        else format_style("ansi_default", _BOLD)
    )
    name = text_to_cells(f" {pane.slot} {pane.name} ", name_style)
    state_text = " ".join(filter(None, (get_state_glyph(pane), format_state_caption(pane))))
    state = text_to_cells(
        " " * bool(highlight_colour) + f"{state_text} ", format_style(get_state_colour(pane, theme), _BOLD)
    )
    if label:
        extra = text_to_cells(f" {escape_control_characters(label)} ", format_style(theme.blocked, _REVERSE))
        extra = extra[-max(width - 12, 1) :]
    else:
        mark = "sandbox " * pane.sandbox
        program = f"{escape_control_characters(pane.program)} " * (pane.program != pane.name)
        options = (text_to_cells(text, format_style(theme.muted)) for text in (program + mark, mark))
        extra = next((cells for cells in options if len(name) + len(state) + len(cells) <= width), [])
    name = _truncate_name(name, max(width - len(state) - len(extra), 4), name_style)
    return parse_cells(slice_row(join_cells(line := name + state + extra), 0, max(min(width, len(line)), 0)))


def _draw_badges(pane: PaneView, theme: Theme) -> list[Cell]:
    """Draw the badges that the side panel shows when it is visible."""
    badges = format_change_badges(pane, theme) + [(" ◆", theme.accent)] * pane.changes.to_review
    cells = [cell for text, colour in badges for cell in text_to_cells(text, format_style(colour))]
    return [*cells, BLANK] if cells else []


def _truncate_name(name: list[Cell], width: int, name_style: str) -> list[Cell]:
    """Truncate `name`, which ends in a space, to `width` cells."""
    if len(name) <= width:
        return name
    return parse_cells(slice_row(join_cells(name), 0, width - 2)) + text_to_cells("… ", name_style)


def draw_tabs(
    panes: list[PaneView], focus: str, width: int, theme: Theme
) -> list[tuple[PaneView, list[Cell]]]:
    """Draw each pane's slot and state, and as many names as fit, the most urgent first."""
    spare_columns = width - 4 * len(panes)
    max_name_columns = max(width // len(panes) - 4, _MIN_TAB_NAME_COLUMNS)
    tabs = {}
    for pane in sorted(panes, key=lambda pane: (get_urgency_rank(pane.status), pane.id != focus)):
        attributes = (_REVERSE,) if pane.id == focus else ()
        text_style = format_style(theme.accent if attributes else "ansi_default", *attributes)
        glyph_style = text_style if attributes else format_style(get_state_colour(pane, theme), _BOLD)
        tabs[pane.id] = [
            *text_to_cells(f" {pane.slot}", text_style),
            Cell(get_state_glyph(pane), glyph_style),
            Cell(" ", text_style),
        ]
        name = _truncate_name(text_to_cells(f"{pane.name} ", text_style), max_name_columns, text_style)
        if len(name) <= spare_columns:
            tabs[pane.id] += name
            spare_columns -= len(name)
    return [(pane, tabs[pane.id]) for pane in panes]


def _join_adjacent_cells(canvas: _Canvas) -> list[PositionedText]:
    """Join the horizontally adjacent cells of `canvas` into rows."""
    pieces = []
    for x, y in canvas:
        if (x - 1, y) not in canvas:
            line: list[Cell] = []
            while cell := canvas.get((x + len(line), y)):
                line.append(cell)
            pieces.append(PositionedText(x, y, len(line), _join_line(tuple(line))))
    return pieces


@lru_cache(maxsize=128)
def _join_line(cells: tuple[Cell, ...]) -> str:
    """Cache `join_cells`: a change of focus leaves most lines as they were."""
    return join_cells(list(cells))
