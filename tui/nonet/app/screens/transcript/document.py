"""The loaded entries of a transcript, their rendered lines, and the cursor and viewport in them."""

from itertools import islice
from typing import NamedTuple
lazy from collections.abc import Callable, Iterator

from nonet.model.transcript import Entry, TranscriptPage
from nonet.presentation.diff.cells import Segments

_MAX_LOADED_ENTRIES = 5_000
_MAX_RENDERED_ENTRIES = 500


class LinePosition(NamedTuple):
    entry: int
    line: int = 0


class TranscriptDocument:
    """Only the entries that are visited are rendered. One that isn't loaded yet is a blank line."""

    def __init__(self, render_entry: Callable[[Entry, bool], list[Segments]]) -> None:
        self.entries: dict[int, Entry] = {}
        self.entry_count = 0
        self.height = 1
        self.cursor = self.top = LinePosition(0)
        self._render_entry = render_entry
        self._lines: dict[int, list[Segments]] = {}
        self._unfolded: set[int] = set()

    def add_page(self, page: TranscriptPage, *, is_replacement: bool = False) -> None:
        if is_replacement or len(self.entries) > _MAX_LOADED_ENTRIES:
            self.entries.clear()
            self._lines.clear()
        self.entry_count = page.total_count
        for index, entry in enumerate(page.entries, page.start):
            if self.entries.get(index) != entry:
                self.entries[index] = entry
                self._lines.pop(index, None)
        self._clamp_positions()

    def clear_rendered_lines(self) -> None:
        self._lines.clear()
        self._clamp_positions()

    def get_lines(self, index: int) -> list[Segments]:
        if not (entry := self.entries.get(index)):
            return [[]]
        if index not in self._lines:
            if len(self._lines) > _MAX_RENDERED_ENTRIES:
                self._lines.clear()
            self._lines[index] = self._render_entry(entry, index in self._unfolded) or [[]]
        return self._lines[index]

    @property
    def last_position(self) -> LinePosition:
        index = max(self.entry_count - 1, 0)
        return LinePosition(index, len(self.get_lines(index)) - 1)

    def list_visible_positions(self) -> list[LinePosition]:
        return list(islice(self._iterate_positions(self.top, 1), self.height))

    def toggle_fold(self) -> None:
        self._unfolded ^= {index := self.cursor.entry}
        self._lines.pop(index, None)
        self.top = min(self.top, LinePosition(index))
        self.set_cursor(LinePosition(index, len(self.get_lines(index)) - 1))  # Scroll its output into view.
        self.set_cursor(LinePosition(index))

    def move_cursor(self, line_count: int) -> None:
        self.set_cursor(self._offset_position(self.cursor, line_count))

    def scroll(self, line_count: int) -> None:
        """Move the viewport and the cursor together, as far as the document goes."""
        last_top = self._offset_position(self.last_position, 1 - self.height)
        self.top = min(self._offset_position(self.top, line_count), last_top)
        self.move_cursor(line_count)

    def set_cursor(self, position: LinePosition) -> None:
        self.cursor = position
        self.top = max(min(self.top, position), self._offset_position(position, 1 - self.height))

    def jump_to(self, position: LinePosition, *, margin: int = 0) -> None:
        """Put the cursor at `position`, with `margin` lines above it unless the document ends first."""
        last_top = self._offset_position(self.last_position, 1 - self.height)
        self.top = min(self._offset_position(position, -margin), last_top)
        self.set_cursor(position)

    def _clamp_positions(self) -> None:
        def clamp_position(position: LinePosition) -> LinePosition:
            index = min(position.entry, max(self.entry_count - 1, 0))
            return LinePosition(index, min(position.line, len(self.get_lines(index)) - 1))

        self.top = clamp_position(self.top)
        self.set_cursor(clamp_position(self.cursor))

    def _offset_position(self, position: LinePosition, line_count: int) -> LinePosition:
        positions = self._iterate_positions(position, 1 if line_count > 0 else -1)
        return [position, *islice(positions, abs(line_count) + 1)][-1]

    def _iterate_positions(self, start: LinePosition, step: int) -> Iterator[LinePosition]:
        for index in range(start.entry, self.entry_count if step > 0 else -1, step):
            lines = range(len(self.get_lines(index)))
            for line in lines[start.line :: step] if index == start.entry else lines[::step]:
                yield LinePosition(index, line)
