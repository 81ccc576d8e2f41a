"""Reads an emulator's screen as rows: only the dirty ones, and with no Python loop over plain cells."""

import re
from functools import lru_cache
lazy from urllib.parse import quote

from nonet.model.terminal import Cursor
from nonet.terminal.ghostty.api import (
    Handle,
    create_handle,
    ffi,
    get_grid_reference,
    init_sized,
    lib,
    to_bytes,
)
from nonet.terminal.ghostty.emulator import Emulator
from nonet.terminal.rows import PLAIN, Cell, create_blank_row, join_cells

# A cell is 64 bits. The tests compare these with the layout that the library reports.
TAG_BITS, CONTENT_SHIFT, STYLE_SHIFT, WIDE_SHIFT, LINK_SHIFT = 0b11, 2, 26, 42, 45
_CODE_POINT_MASK, _STYLE_ID_MASK = 0x1FFFFF, 0xFFFF
_CLUSTER_TAG, _PALETTE_BLANK_TAG, _RGB_BLANK_TAG = 1, 2, 3
_RIGHT_HALF = 2
_MAX_URI_BYTES = 4096

_RUN_PATTERN = re.compile(r"(.)\1*", re.DOTALL)
_CONTROL_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SGR_ATTRIBUTES = {
    "bold": 1,
    "faint": 2,
    "italic": 3,
    "blink": 5,
    "inverse": 7,
    "invisible": 8,
    "strikethrough": 9,
    "overline": 53,
}
_CURSOR_SHAPES = {
    lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_BLOCK: 2,
    lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_UNDERLINE: 4,
    lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_BAR: 6,
}

_next_dirty = lib.ghostty_render_state_row_iterator_next_dirty
_state_get, _row_get = lib.ghostty_render_state_get, lib.ghostty_render_state_row_get
_select_cell, _cell_get = lib.ghostty_render_state_row_cells_select, lib.ghostty_render_state_row_cells_get
_RAW_CELLS, _CELLS = lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS_RAW, lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS
_STYLE = lib.GHOSTTY_RENDER_STATE_ROW_CELLS_DATA_STYLE


class RowReader:
    def __init__(self, emulator: Emulator) -> None:
        self._emulator = emulator
        self._state = create_handle("GhosttyRenderState", "render_state")
        self._iterator = create_handle("GhosttyRenderStateRowIterator", "render_state_row_iterator")
        self._cells = create_handle("GhosttyRenderStateRowCells", "render_state_row_cells")
        self._iterator_out = ffi.new("GhosttyRenderStateRowIterator*", self._iterator)
        self._cells_out = ffi.new("GhosttyRenderStateRowCells*", self._cells)
        self._number_out = ffi.new("uint16_t*")
        self._cells_view = ffi.new("GhosttyCellsView*")
        self._cursor = init_sized("GhosttyRenderStateCursor")
        self._style = init_sized("GhosttyStyle")
        self._style_bytes = ffi.buffer(self._style)
        self._rows: list[str] = []

    def read(self) -> tuple[list[str], Cursor | None]:
        """Return the rows of the viewport, in a new list, and the cursor, or None if it is hidden."""
        state, iterator, number_out = self._state, self._iterator, self._number_out
        lib.ghostty_render_state_update(state, self._emulator.handle)
        _state_get(state, lib.GHOSTTY_RENDER_STATE_DATA_ROWS, number_out)
        height = number_out[0]
        screen = self._rows = self._rows[:height] + [""] * (height - len(self._rows))
        _state_get(state, lib.GHOSTTY_RENDER_STATE_DATA_ROW_ITERATOR, self._iterator_out)
        while _next_dirty(iterator, number_out):
            screen[number_out[0]] = self._read_row(number_out[0])
        lib.ghostty_render_state_clean(state)
        cursor = self._cursor
        _state_get(state, lib.GHOSTTY_RENDER_STATE_DATA_CURSOR, cursor)
        if not (cursor.visible and cursor.viewport_has_value):
            return screen, None
        shape = _CURSOR_SHAPES.get(cursor.visual_style, 0)
        return screen, Cursor(cursor.viewport_x, cursor.viewport_y, shape and shape - cursor.blinking)

    def _read_row(self, y: int) -> str:
        cells_view = self._cells_view
        _row_get(self._iterator, _RAW_CELLS, cells_view)
        raw = ffi.buffer(cells_view.ptr, cells_view.len * 8)[:]
        row_or_template = _build_row_template(raw)
        if isinstance(row_or_template, str):
            return row_or_template
        _row_get(self._iterator, _CELLS, self._cells_out)
        if row_or_template is None:
            return self._read_row_by_cells(raw, y)
        # The library reuses style ids, so the styles can't be cached with the template.
        template, columns = row_or_template
        return template.format(*map(self._read_style, columns))

    def _read_style(self, x: int) -> str:
        _select_cell(self._cells, x)
        _cell_get(self._cells, _STYLE, self._style)
        return _format_sgr(self._style_bytes[:])

    def _read_row_by_cells(self, raw: bytes, y: int) -> str:
        cells = []
        styles = {0: PLAIN}
        for x, cell in enumerate(memoryview(raw).cast("Q")):
            tag, content = cell & TAG_BITS, cell >> CONTENT_SHIFT
            if tag == _PALETTE_BLANK_TAG:
                cells.append(Cell(" ", f"\x1b[0;{_format_palette_colour(content & 255, 40)}m"))
            elif tag == _RGB_BLANK_TAG:
                cells.append(
                    Cell(" ", "\x1b[0;48;2;{};{};{}m".format(*(content & 0xFFFFFF).to_bytes(3, "little")))
                )
            else:
                if (style := cell >> STYLE_SHIFT & _STYLE_ID_MASK) not in styles:
                    styles[style] = self._read_style(x)
                text = self._read_cluster(x) if tag == _CLUSTER_TAG else chr(content & _CODE_POINT_MASK)
                text = "" if cell >> WIDE_SHIFT & 3 == _RIGHT_HALF else _CONTROL_PATTERN.sub("", text) or " "
                cells.append(
                    Cell(text, styles[style], self._read_link(x, y) if cell >> LINK_SHIFT & 1 else "")
                )
        return join_cells(cells)

    def _read_cluster(self, x: int) -> str:
        length = ffi.new("uint32_t*")
        _select_cell(self._cells, x)
        _cell_get(self._cells, lib.GHOSTTY_RENDER_STATE_ROW_CELLS_DATA_GRAPHEMES_LEN, length)
        code_points = ffi.new("uint32_t[]", length[0])
        _cell_get(self._cells, lib.GHOSTTY_RENDER_STATE_ROW_CELLS_DATA_GRAPHEMES_BUF, code_points)
        return "".join(map(chr, code_points))

    def _read_link(self, x: int, y: int) -> str:
        ref = get_grid_reference(self._emulator.handle, lib.GHOSTTY_POINT_TAG_VIEWPORT, x, y)
        uri, length = ffi.new("uint8_t[]", _MAX_URI_BYTES), ffi.new("size_t*")
        if lib.ghostty_grid_ref_hyperlink_uri(ref, uri, len(uri), length):
            return ""
        return _quote_uri(to_bytes(uri, length[0]))


@lru_cache(maxsize=64)
def _quote_uri(uri: bytes) -> str:
    return quote(uri, safe="!#$%&'()*+,/:;=?@[]")


@lru_cache(maxsize=64)
def _build_row_masks(width: int) -> tuple[int, int, int]:
    """Return masks for a row of `width` cells as one integer: special bits, code points and style ids."""
    cell_multiplier = int.from_bytes(b"\1\0\0\0\0\0\0\0" * width, "little")
    special = TAG_BITS | 3 << WIDE_SHIFT | 1 << LINK_SHIFT
    return (
        cell_multiplier * special,
        cell_multiplier * _CODE_POINT_MASK,
        cell_multiplier * (_STYLE_ID_MASK << 32),
    )


@lru_cache(maxsize=2048)
def _build_row_template(raw: bytes) -> str | tuple[str, tuple[int, ...]] | None:
    """Return the row for the cells `raw` or, if it has styles, a template and the columns of its styles.

    Return None if a cell is wide, a cluster, a link or a coloured blank. Scrolling makes every row dirty, and
    this cache makes that cheap.
    """
    width = len(raw) // 8
    special, code_points, style_ids = _build_row_masks(width)
    bits = int.from_bytes(raw, "little")
    if bits & special:
        return None
    # Turn each cell into two UTF-32 characters, its code point and its style id, so that the codec loops.
    pairs = bits >> CONTENT_SHIFT & code_points | bits << 32 - STYLE_SHIFT & style_ids
    characters = pairs.to_bytes(len(raw), "little").decode("utf-32-le", "surrogatepass")
    text, styles = characters[::2].replace("\0", " "), characters[1::2].rstrip("\0")
    if not text.isprintable():
        text = _CONTROL_PATTERN.sub(" ", text)
    end = max(len(text.rstrip(" ")), len(styles))
    tail = text[len(styles) : end] + create_blank_row(width - end)
    if not styles:
        return tail
    parts, columns = [], []
    for run in _RUN_PATTERN.finditer(styles):
        start, stop = run.span()
        if run[1] != "\0":
            columns.append(start)
        parts.append(("{}" if run[1] != "\0" else PLAIN if start else "") + _escape_braces(text[start:stop]))
    return "".join(parts) + PLAIN + _escape_braces(tail), tuple(columns)


def _escape_braces(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


@lru_cache(maxsize=4096)
def _format_sgr(packed: bytes) -> str:
    style = ffi.from_buffer("GhosttyStyle*", packed)
    codes = [str(code) for name, code in _SGR_ATTRIBUTES.items() if getattr(style, name)]
    if style.underline:
        codes.append("4" if style.underline == 1 else f"4:{style.underline}")
    codes += filter(
        None,
        (
            _format_colour(style.fg_color, 30),
            _format_colour(style.bg_color, 40),
            _format_colour(style.underline_color, 50),
        ),
    )
    return f"\x1b[0;{';'.join(codes)}m" if codes else PLAIN


def _format_colour(colour: Handle, base: int) -> str:
    if colour.tag == lib.GHOSTTY_STYLE_COLOR_PALETTE:
        code = _format_palette_colour(colour.value.palette, base)
    elif colour.tag == lib.GHOSTTY_STYLE_COLOR_RGB:
        code = f"{base + 8};2;{colour.value.rgb.r};{colour.value.rgb.g};{colour.value.rgb.b}"
    else:
        return ""
    # A terminal that has no underline colours would read the numbers after `58;` as attributes.
    return code.replace(";2;", ";2;;", code.startswith("58;2")).replace(";", ":") if base == 50 else code


def _format_palette_colour(index: int, base: int) -> str:
    if index < 16 and base != 50:
        return str(base + index if index < 8 else base + 52 + index)
    return f"{base + 8};5;{index}"
