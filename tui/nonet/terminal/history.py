"""Scrolls, searches and copies a pane's history. It works on a copy, so new output never moves it."""

import re
import time
lazy from collections.abc import Callable

from nonet.model.terminal import Cursor, Mouse, Size
from nonet.terminal.ghostty.browser import CellRange, ScrollbackBrowser
from nonet.terminal.ghostty.emulator import Emulator, Point
from nonet.terminal.ghostty.reader import RowReader
from nonet.terminal.keys import SHIFT, Key, is_text, parse_key
from nonet.terminal.rows import parse_cells, restyle_row
from nonet.util.text import escape_control_characters

WHEEL_ROWS = 3
DOUBLE_CLICK_SECONDS = 0.4
_MAX_QUERY_LENGTH = 200
_SELECTION_STYLE, _MATCH_STYLE, _CURRENT_MATCH_STYLE = (
    "\x1b[0;7m",
    "\x1b[0;4;38;5;16;48;5;222m",
    "\x1b[0;1;7m",
)


class ClickCounter:
    """Counts consecutive clicks on one cell, to detect double and triple clicks."""

    def __init__(self) -> None:
        self.count = 0
        self.last_press = Mouse(0, -1, -1)
        self._last_time = 0.0

    def add(self, mouse: Mouse) -> None:
        is_repeat = mouse == self.last_press and time.monotonic() - self._last_time < DOUBLE_CLICK_SECONDS
        self.count = self.count % 3 + 1 if is_repeat else 1
        self.last_press, self._last_time = mouse, time.monotonic()


class HistoryView:
    def __init__(self, emulator_copy: Emulator, on_copy: Callable[[str], None], *, by_mouse: bool) -> None:
        self._emulator = emulator_copy
        self._reader, self._browser = RowReader(emulator_copy), ScrollbackBrowser(emulator_copy)
        self._on_copy = on_copy
        self._is_mouse_mode = by_mouse
        self.finished = False
        self._query = ""
        self._query_input: str | None = None
        self._match_count = 0
        self._reset_position()

    def _reset_position(self) -> None:
        self._size = self._emulator.size
        self._top_row = self._max_top_row = self._emulator.history_rows
        x, y = self._emulator.cursor
        self._cursor = Point(self._top_row + y, x)
        self._anchor: Point | None = None
        self._get_unit_range: Callable[[Point], CellRange] = _get_cell_range
        self._match: tuple[int, CellRange] | None = None

    def close(self) -> None:
        self._browser.close()
        self._emulator.close()

    def resize(self, size: Size) -> None:
        scroll_offset = self._max_top_row - self._top_row
        self._emulator.resize(size)
        self._reset_position()
        self._query = ""
        self._scroll_viewport(-scroll_offset)

    @property
    def label(self) -> str:
        """Return the scroll position or the search status, for the pane's border."""
        if self._query_input is not None:
            return f"search: {self._query_input}▏"
        if self._query:
            return f"{self._query}: {f'{self._match[0]}/{self._match_count}' if self._match else 'not found'}"
        return f"history {self._max_top_row - self._top_row}/{self._max_top_row}"

    def read(self) -> tuple[list[str], Cursor | None]:
        screen = self._read_visible_rows()
        highlights = (
            [(span, _MATCH_STYLE) for span in self._browser.list_visible_matches()] if self._query else []
        )
        if self._query and self._match:
            highlights.append((self._match[1], _CURRENT_MATCH_STYLE))
        if selection := self._get_selection():
            highlights.append((selection, _SELECTION_STYLE))
        spans: dict[int, list[tuple[int, int, str]]] = {}
        for (first, last), style in highlights:
            for y in range(max(first.y, self._top_row), min(last.y + 1, self._top_row + len(screen))):
                start, end = first.x if y == first.y else 0, last.x + 1 if y == last.y else self._size.columns
                spans.setdefault(y - self._top_row, []).append((start, end, style))
        screen = [restyle_row(row, spans[y]) if y in spans else row for y, row in enumerate(screen)]
        return screen, None if self._is_mouse_mode else Cursor(
            self._cursor.x, self._cursor.y - self._top_row, 2
        )

    def _read_visible_rows(self) -> list[str]:
        self._browser.scroll_to(self._top_row)
        return self._reader.read()[0]

    def handle_key(self, data: bytes) -> bool:
        """Handle the input frame `data`. Return False if it closed the history and is for the program."""
        chars = [char.encode() for char in data.decode(errors="replace")] if is_text(data) else [data]
        for key in filter(None, map(parse_key, chars)):
            if self._query_input is not None:
                self._edit_query(self._query_input, key)
            elif self._is_mouse_mode and key.name not in ("escape", "pageup", "pagedown"):
                # Text that is typed after scrolling with the wheel is meant for the program.
                self.finished = True
                return False
            else:
                self._run_key_command((key.to_us_layout() if key.latin else key).name)
        return True

    def handle_paste(self, text: str) -> bool:
        """Append `text` to the search query. Return False if no query is being typed: see `handle_key`."""
        if self._query_input is None:
            self.finished = True
            return False
        self._query_input = (self._query_input + escape_control_characters(text.strip()))[:_MAX_QUERY_LENGTH]
        return True

    def enable_keyboard(self) -> None:
        self._is_mouse_mode = False

    def _run_key_command(self, key_name: str) -> None:
        y, x = self._cursor
        page_rows = self._size.rows
        match key_name:
            case "up" | "k" | "down" | "j":
                self._move_cursor(Point(y + (1 if key_name in ("down", "j") else -1), x))
            case "left" | "h" | "right" | "l":
                self._move_cursor(Point(y, x + (1 if key_name in ("right", "l") else -1)))
            case "pageup" | "ctrl+b" | "pagedown" | "ctrl+f":
                self._scroll_with_cursor(page_rows if key_name in ("pagedown", "ctrl+f") else -page_rows)
            case "ctrl+u" | "ctrl+d":
                self._scroll_with_cursor(page_rows // 2 if key_name == "ctrl+d" else -(page_rows // 2))
            case "g" | "G":
                self._move_cursor(Point(0 if key_name == "g" else self._max_top_row + page_rows, 0))
            case "0" | "home" | "$" | "end":
                self._move_cursor(
                    Point(y, 0 if key_name in ("0", "home") else len(self._get_cursor_line().rstrip()) - 1)
                )
            case "w" | "e" | "b":
                self._move_by_word(key_name)
            case "v" | "space" | "V":
                self._anchor = None if self._anchor else self._cursor
                self._get_unit_range = self._browser.get_line_range if key_name == "V" else _get_cell_range
            case "y" | "enter":
                self._copy_selection()
                self.finished = True
            case "/" | "?":
                self._query_input = ""
            case "n" | "N":
                self._go_to_match(older=key_name == "n")
            case "escape" if self._anchor or self._query:
                self._anchor, self._query = None, ""
            case "escape" | "q" | "ctrl+c":
                self.finished = True

    def _edit_query(self, query: str, key: Key) -> None:
        self._query_input = None
        if key.name == "enter":
            self._query = query or self._query
            self._match_count = self._browser.count_matches(self._query)
            self._go_to_match(older=True)
        elif key.name == "backspace":
            self._query_input = query[:-1]
        elif key.name not in ("escape", "ctrl+c"):
            self._query_input = (query + (key.text if key.modifiers <= SHIFT else ""))[:_MAX_QUERY_LENGTH]

    def _go_to_match(self, *, older: bool) -> None:
        self._match = self._browser.go_to_next_match(older=older) if self._query else None
        if self._match:
            first = self._match[1][0]
            if not self._top_row <= first.y < self._top_row + self._size.rows:
                self._scroll_viewport(first.y - self._size.rows // 2 - self._top_row)
            self._move_cursor(first)

    def handle_mouse(self, mouse: Mouse, clicks: ClickCounter) -> None:
        """Handle `mouse`: the wheel scrolls, a drag or a repeated click selects, and a release copies."""
        if mouse.wheel:
            self._scroll_viewport(mouse.wheel * WHEEL_ROWS)
        elif mouse.button != 1:
            return
        elif mouse.released:
            self._copy_selection()
            self._anchor = None
        else:
            if mouse.pressed or not self._anchor:
                self._move_cursor(Point(self._top_row + clicks.last_press.y, clicks.last_press.x))
                self._anchor = self._cursor if mouse.moved or clicks.count > 1 else None
                self._get_unit_range = (
                    _get_cell_range,
                    self._browser.get_word_range,
                    self._browser.get_line_range,
                )[clicks.count - 1]
            self._move_cursor(Point(self._top_row + mouse.y, mouse.x))
        self.finished = self._is_mouse_mode and self._top_row == self._max_top_row and not self._anchor

    def _get_selection(self) -> CellRange | None:
        if self._anchor is None:
            return None
        first, last = sorted((self._anchor, self._cursor))
        return self._get_unit_range(first)[0], self._get_unit_range(last)[1]

    def _copy_selection(self) -> None:
        if (selection := self._get_selection()) and (text := self._emulator.get_text(*selection)):
            self._on_copy(text)

    def _get_cursor_line(self) -> str:
        """Return the text of the cursor's row, with one character for each cell."""
        return "".join(
            (cell.text or "x")[0]
            for cell in parse_cells(self._read_visible_rows()[self._cursor.y - self._top_row])
        )

    def _move_by_word(self, key_name: str) -> None:
        y, x = self._cursor
        stops = [
            word.end() - 1 if key_name == "e" else word.start()
            for word in re.finditer(r"\S+", self._get_cursor_line())
        ]
        if key_name == "b":
            self._move_cursor(
                max((Point(y, stop) for stop in stops if stop < x), default=Point(y - 1, self._size.columns))
            )
        else:
            self._move_cursor(min((Point(y, stop) for stop in stops if stop > x), default=Point(y + 1, 0)))

    def _scroll_with_cursor(self, row_count: int) -> None:
        y, x = self._cursor
        self._scroll_viewport(row_count)
        self._move_cursor(Point(y + row_count, x))

    def _scroll_viewport(self, row_count: int) -> None:
        self._top_row = min(max(self._top_row + row_count, 0), self._max_top_row)
        y, x = self._cursor
        self._cursor = Point(min(max(y, self._top_row), self._top_row + self._size.rows - 1), x)

    def _move_cursor(self, target: Point) -> None:
        y = min(max(target.y, 0), self._max_top_row + self._size.rows - 1)
        self._cursor = Point(y, min(max(target.x, 0), self._size.columns - 1))
        self._top_row = min(max(self._top_row, y - self._size.rows + 1), y)


def _get_cell_range(point: Point) -> CellRange:
    return point, point
