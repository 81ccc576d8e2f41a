r"""Rows: one line of a screen, as a string that can be written to a terminal unchanged.

A row starts and ends in the default style, covers its full width, and holds only

    ESC [ 0 ; … m                a complete style
    ESC ] 8 ; ; URI ESC \        the start of a link, or with no URI its end
    ESC [ n X  TEXT  ESC [ c G   a character of n cells or of several code points, then a move to column c
    ESC [ n X                    at the very end: n blank cells
    any other character          one cell

Terminals disagree on the width of emoji. The move to a column aligns the following cells regardless.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple
lazy from collections.abc import Iterable

PLAIN = "\x1b[m"

_TOKEN_PATTERN = re.compile(
    r"(\x1b\[[\d;:]*m)|\x1b\]8;;(.*?)\x1b\\|\x1b\[(\d+)X(?:([^\x1b]+)\x1b\[\d+G)?|([^\x1b]+)"
)
_JOINED_EMOJI_PATTERN = re.compile("[\u200d\U0001f3fb-\U0001f3ff]")
_COLUMN_MOVE_PATTERN = re.compile(r"\x1b\[(\d+)G")


class Cell(NamedTuple):
    text: str
    """Empty in the right half of a wide character."""
    style: str = PLAIN
    link: str = ""


BLANK = Cell(" ")


def create_blank_row(width: int) -> str:
    return f"\x1b[{width}X" if width else ""


def parse_cells(row: str) -> list[Cell]:
    cells: list[Cell] = []
    style, link = PLAIN, ""
    for token in _TOKEN_PATTERN.finditer(row):
        new_style, new_link, width, cluster, text = token.groups()
        if text:
            cells += [Cell(char, style, link) for char in text]
        elif new_style:
            style = new_style
        elif new_link is not None:
            link = new_link
        elif cluster:
            cells += [Cell(cluster, style, link), Cell("", style, link)][: int(width)]
        else:
            cells += [BLANK] * int(width)
    return cells


def join_cells(cells: list[Cell]) -> str:
    """Return the row for `cells`. Half of a wide character becomes a space."""
    end = len(cells)
    while end and cells[end - 1] == BLANK:
        end -= 1
    parts = []
    style, link = PLAIN, ""
    for x, cell in enumerate(cells[:end]):
        if not cell.text and x and cells[x - 1].text:
            continue
        if cell.style != style:
            parts.append(style := cell.style)
        if cell.link != link:
            parts.append(_format_link(link := cell.link))
        width = 2 if cell.text and x + 1 < end and not cells[x + 1].text else 1
        if width == 2 or len(cell.text) > 1:
            parts.append(f"\x1b[{width}X{cell.text}\x1b[{x + width + 1}G")
        else:
            parts.append(cell.text or " ")
    return (
        "".join(parts)
        + (_format_link("") if link else "")
        + (PLAIN if style != PLAIN else "")
        + create_blank_row(len(cells) - end)
    )


def _format_link(uri: str) -> str:
    return f"\x1b]8;;{uri}\x1b\\"


@lru_cache(maxsize=512)
def slice_row(row: str, start: int, end: int) -> str:
    """Return the columns of `row` from `start` up to `end` as a row, padded with blanks."""
    cells = parse_cells(row)
    cells += [BLANK] * (end + 1 - len(cells))
    if not cells[end].text:
        cells[end - 1] = cells[end - 1]._replace(text=" ")
    return join_cells(cells[start:end])


def truncate_edge_emoji(row: str) -> str:
    """Cut each joined emoji near the end of `row` to its first part.

    A terminal that draws every part separately would otherwise overflow the row.
    """
    if row.isascii() or not _JOINED_EMOJI_PATTERN.search(row):
        return row
    cells = parse_cells(row)
    return join_cells(
        [
            cell._replace(text=cell.text[0])
            if _JOINED_EMOJI_PATTERN.search(cell.text) and x + 2 * len(cell.text) > len(cells)
            else cell
            for x, cell in enumerate(cells)
        ]
    )


def restyle_row(row: str, spans: Iterable[tuple[int, int, str]]) -> str:
    """Return `row` with a style applied to each (start column, end column, style) of `spans`."""
    cells = parse_cells(row)
    for start, end, style in spans:
        cells[start:end] = [cell._replace(style=style) for cell in cells[start:end]]
    return join_cells(cells)


def get_row_text(row: str) -> str:
    return "".join(cell.text for cell in parse_cells(row))


def position_row(row: str, x: int, y: int) -> str:
    """Return the output that draws `row` at the zero-based column `x` and line `y`."""
    if x and not row.isascii():
        row = _COLUMN_MOVE_PATTERN.sub(lambda move: f"\x1b[{int(move[1]) + x}G", row)
    return f"\x1b[{y + 1};{x + 1}H{row}"


def text_to_cells(text: str, style: str = PLAIN) -> list[Cell]:
    """Return the cells for the printable `text`."""
    if text.isascii():
        return [Cell(char, style) for char in text]
    cells = []
    for cluster in map(str, unicodedata.iter_graphemes(text)):
        cells.append(Cell(cluster, style))
        if unicodedata.east_asian_width(cluster[0]) in "WF" or "\ufe0f" in cluster:
            cells.append(Cell("", style))
    return cells
