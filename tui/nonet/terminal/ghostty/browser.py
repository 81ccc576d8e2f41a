"""Scrolls, searches and selects in an emulator that receives no more output."""

from nonet.terminal.ghostty.api import (
    Handle,
    create_handle,
    ffi,
    get_grid_reference,
    init_sized,
    lib,
    scroll_viewport,
)
from nonet.terminal.ghostty.emulator import Emulator, Point

type CellRange = tuple[Point, Point]
"""The first and the last cell, inclusive."""


class ScrollbackBrowser:
    def __init__(self, emulator: Emulator) -> None:
        self._terminal = emulator.handle
        self._search = create_handle("GhosttySearch", "search", emulator.handle)
        no_scroll = ffi.new("GhosttySearchScroll*", lib.GHOSTTY_SEARCH_SCROLL_NONE)
        lib.ghostty_search_set(self._search, lib.GHOSTTY_SEARCH_OPT_SELECT_SCROLL, no_scroll)

    def close(self) -> None:
        """Free the search. Call this before closing the emulator."""
        ffi.release(self._search)

    def scroll_to(self, top_row: int) -> None:
        scroll_viewport(
            self._terminal, ffi.new("NonetScroll*", [lib.GHOSTTY_SCROLL_VIEWPORT_ROW, top_row])[0]
        )

    def get_word_range(self, point: Point) -> CellRange:
        return self._select_range(lib.ghostty_terminal_select_word, "GhosttyTerminalSelectWordOptions", point)

    def get_line_range(self, point: Point) -> CellRange:
        return self._select_range(lib.ghostty_terminal_select_line, "GhosttyTerminalSelectLineOptions", point)

    def _select_range(self, select: Handle, options_type: str, point: Point) -> CellRange:
        options, selection = init_sized(options_type), init_sized("GhosttySelection")
        ref = get_grid_reference(self._terminal, lib.GHOSTTY_POINT_TAG_SCREEN, point.x, point.y)
        options.ref = ref[0]
        return (
            (point, point) if select(self._terminal, options, selection) else self._to_cell_range(selection)
        )

    def count_matches(self, query: str) -> int:
        """Start a case-insensitive search for `query`, and return the number of matches."""
        query_bytes = ffi.new("uint8_t[]", query.encode())
        string = ffi.new("GhosttyString*", [query_bytes, len(query_bytes) - 1])
        lib.ghostty_search_set(self._search, lib.GHOSTTY_SEARCH_OPT_NEEDLE, string)
        lib.ghostty_search_run(self._search)
        return self._get_search_number(lib.GHOSTTY_SEARCH_DATA_TOTAL_MATCHES)

    def go_to_next_match(self, *, older: bool) -> tuple[int, CellRange] | None:
        """Select the next match, and return its number (1 is the newest) and cells, or None."""
        option = lib.GHOSTTY_SEARCH_OPT_SELECT_NEXT if older else lib.GHOSTTY_SEARCH_OPT_SELECT_PREV
        selection = init_sized("GhosttySelection")
        lib.ghostty_search_set(self._search, option, ffi.NULL)
        if lib.ghostty_search_get(self._search, lib.GHOSTTY_SEARCH_DATA_SELECTED_MATCH, selection):
            return None
        return self._get_search_number(lib.GHOSTTY_SEARCH_DATA_SELECTED_INDEX) + 1, self._to_cell_range(
            selection
        )

    def list_visible_matches(self) -> list[CellRange]:
        lib.ghostty_search_feed(self._search)
        matches = ffi.new("GhosttySelectionBuffer*")
        lib.ghostty_search_get(self._search, lib.GHOSTTY_SEARCH_DATA_VIEWPORT_MATCHES, matches)
        selections = ffi.new("GhosttySelection[]", matches.len)
        matches.ptr, matches.cap = selections, len(selections)
        lib.ghostty_search_get(self._search, lib.GHOSTTY_SEARCH_DATA_VIEWPORT_MATCHES, matches)
        return [self._to_cell_range(selection) for selection in selections]

    def _get_search_number(self, data_id: int) -> int:
        out = ffi.new("size_t*")
        lib.ghostty_search_get(self._search, data_id, out)
        return int(out[0])

    def _to_cell_range(self, selection: Handle) -> CellRange:
        first, last = sorted(map(self._to_point, (selection.start, selection.end)))
        return first, last

    def _to_point(self, ref: Handle) -> Point:
        out = ffi.new("GhosttyPointCoordinate*")
        lib.ghostty_terminal_point_from_grid_ref(
            self._terminal, ffi.addressof(ref), lib.GHOSTTY_POINT_TAG_SCREEN, out
        )
        return Point(out.y, out.x)
