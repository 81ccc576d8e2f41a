"""The files of a diff as one sequence of rows, with a cursor and a viewport."""

from itertools import islice
from typing import NamedTuple
lazy from collections.abc import Callable, Iterator
lazy from contextlib import contextmanager

from nonet.model.changes import FileChange
from nonet.model.diff import Comparison
from nonet.presentation.diff.section import Row, RowKind, Section


class RowPosition(NamedTuple):
    file: int
    row: int = 0


class Document:
    """The viewport is anchored to the row `top`: rows outside it aren't measured, and can't move it."""

    def __init__(self, pane: str, comparison: Comparison, sections: list[Section]) -> None:
        self.pane, self.comparison, self.sections = pane, comparison, sections
        self.files = {section.change.path: index for index, section in enumerate(sections)}
        self.top = self.cursor = RowPosition(0)
        self.top_line = 0
        """The number of the top row's screen lines that are above the viewport."""
        self.selection_anchor: RowPosition | None = None
        """The end of the selection opposite the cursor, or None without a selection."""
        self.height = 1
        self.measure_row: Callable[[RowPosition], int] = lambda position: 1
        """Returns a row's height in screen lines."""

    def create_successor(self, pane: str, comparison: Comparison, changes: list[FileChange]) -> Document:
        """Return a document for `comparison` that reuses unchanged sections and the position."""
        is_compatible = pane == self.pane and comparison.ignore_space == self.comparison.ignore_space
        reusable_sections = {section.change: section for section in self.sections if is_compatible}
        document = Document(
            pane, comparison, [reusable_sections.get(change) or Section(change) for change in changes]
        )
        if pane == self.pane and self.sections:
            section = self.sections[self.top.file]
            if (file := document.files.get(section.change.path)) is not None:
                row = self.top.row if document.sections[file] is section else 0
                document.top = document.cursor = RowPosition(file, row)
        return document

    @property
    def section(self) -> Section:
        return self.sections[self.cursor.file]

    def get_row(self, position: RowPosition) -> Row:
        return self.sections[position.file].get_row(position.row)

    def iterate_rows(self, start: RowPosition, step: int = 1) -> Iterator[RowPosition]:
        """Yield every row from `start` on: downwards if `step` is 1, upwards if it is -1."""
        file, row = start
        while 0 <= file < len(self.sections):
            for index in range(row, self.sections[file].row_count if step > 0 else -1, step):
                yield RowPosition(file, index)
            file += step
            row = self.sections[file].row_count - 1 if step < 0 <= file else 0

    def _iterate_screen_lines(self, step: int = 1) -> Iterator[tuple[RowPosition, int]]:
        """Yield the row and the line within it for each screen line, from the top of the viewport."""
        for position in self.iterate_rows(self.top, step):
            lines = range(self.measure_row(position))
            if position == self.top:
                lines = (
                    lines[min(self.top_line, len(lines) - 1) :] if step > 0 else lines[: self.top_line + 1]
                )
            for line in lines[::step]:
                yield position, line

    def get_visible_lines(self) -> list[tuple[RowPosition, int]]:
        return list(islice(self._iterate_screen_lines(), self.height))

    def get_nearby_rows(self, margin: int) -> list[RowPosition]:
        """Return the rows in the viewport, and up to `margin` rows on each side of it."""
        below = islice(self.iterate_rows(self.top), self.height + margin)
        return [*below, *islice(self.iterate_rows(self.top, -1), 1, margin + 1)]

    def get_selection(self) -> list[RowPosition]:
        """Return the selected rows, which are all in the cursor's file."""
        first, last = sorted((self.cursor, self.selection_anchor or self.cursor))
        return [RowPosition(first.file, row) for row in range(first.row, last.row + 1)]

    def is_selected(self, position: RowPosition) -> bool:
        anchor = self.selection_anchor or self.cursor
        return min(self.cursor, anchor) <= position <= max(self.cursor, anchor)

    def scroll(self, line_count: int) -> None:
        """Move the viewport by `line_count` lines, and move the cursor if it would be outside."""
        previous_top = self.top, self.top_line
        self._move_viewport(line_count)
        if line_count > 0:
            self.fill_window()
            self.top, self.top_line = max(previous_top, (self.top, self.top_line))
        if visible_rows := self._get_uncovered_rows():
            self._set_cursor(min(max(self.cursor, visible_rows[0]), visible_rows[-1]))

    def fill_window(self) -> None:
        """Scroll up until the viewport has no empty lines past the last row."""
        self._move_viewport(len(self.get_visible_lines()) - self.height)

    def _move_viewport(self, line_count: int) -> None:
        if traversed := list(
            islice(self._iterate_screen_lines(1 if line_count > 0 else -1), abs(line_count) + 1)
        ):
            self.top, self.top_line = traversed[-1]

    def _get_uncovered_rows(self) -> list[RowPosition]:
        """Return the rows in the viewport, except one that is under its file's pinned header."""
        positions = [position for position, _ in self.get_visible_lines()]
        return positions[1:] if self.top.row and len(positions) > 1 else positions

    def move_cursor(self, row_count: int) -> None:
        """Move the cursor by `row_count` rows, skipping the blank rows between files."""
        following_rows = islice(self.iterate_rows(self.cursor, 1 if row_count > 0 else -1), 1, None)
        stops = (
            position
            for position in following_rows
            if position.row < self.sections[position.file].row_count - 1
        )
        if traversed := list(islice(stops, abs(row_count))):
            self._set_cursor(traversed[-1])
            self.scroll_to_cursor(margin=min(3, self.height // 4))

    def _set_cursor(self, position: RowPosition) -> None:
        if self.selection_anchor and position.file != self.selection_anchor.file:
            position = RowPosition(
                self.selection_anchor.file,
                0
                if position < self.selection_anchor
                else self.sections[self.selection_anchor.file].row_count - 1,
            )
        self.cursor = position._replace(row=min(position.row, self.sections[position.file].row_count - 2))

    def jump_to(self, position: RowPosition, lines_above: int | None = None) -> None:
        """Move the cursor to `position`, and scroll so that `lines_above` lines are above it.

        Without `lines_above`, don't scroll if the row is already in the upper part of the viewport.
        """
        self.selection_anchor = None
        self._set_cursor(position)
        if lines_above is None and self.cursor in self._get_uncovered_rows()[: self.height * 3 // 4]:
            return
        self.top, self.top_line = self.cursor, 0
        self._move_viewport(-(self.height // 4 if lines_above is None else lines_above))

    def set_cursor(self, position: RowPosition, *, extend: bool) -> None:
        """Move the cursor to the visible row `position`. With `extend`, extend the selection to it."""
        self.selection_anchor = (self.selection_anchor or self.cursor) if extend else None
        self._set_cursor(position)

    def scroll_to_cursor(self, margin: int = 0) -> None:
        """Scroll the minimum that shows the cursor's row and `margin` lines around it."""
        if not self.sections:
            return
        current_top = self.top, self.top_line
        self.top, self.top_line = self.cursor, 0
        self._move_viewport(-max(margin, bool(self.cursor.row)))
        max_top = self.top, self.top_line
        self.top, self.top_line = self.cursor, 0
        self._move_viewport(-max(0, self.height - margin - self.measure_row(self.cursor)))
        self.top, self.top_line = min(max(current_top, (self.top, self.top_line)), max_top)

    @contextmanager
    def preserve_position(self) -> Iterator[None]:
        """Preserve the lines at the top of the viewport and at the cursor across a change of layout."""
        positions = (self.top, self.cursor) if self.sections else ()
        anchors = [
            (self.get_row(position), self.sections[position.file].get_line_reference(position.row))
            for position in positions
        ]
        yield
        new_positions = []
        for position, (row, reference) in zip(positions, anchors, strict=True):
            section = self.sections[position.file]
            if row.kind is RowKind.BLANK or section.get_row(position.row) == row:
                new_positions.append(RowPosition(position.file, min(position.row, section.row_count - 1)))
            else:
                new_positions.append(RowPosition(position.file, section.find_row_index(reference)))
        if new_positions:
            if new_positions[1] != self.cursor:
                self.selection_anchor = None
            self.top = new_positions[0]
            self._set_cursor(new_positions[1])

    def get_scroll_position(self) -> tuple[int, int]:
        """Return the number of rows above the viewport, and the total. Unloaded files are estimated."""
        sizes = [section.row_count for section in self.sections]
        return sum(sizes[: self.top.file]) + self.top.row, sum(sizes)

    def get_position_at_fraction(self, fraction: float) -> RowPosition:
        rows = int(max(0, min(1, fraction)) * (self.get_scroll_position()[1] - 1))
        for file, section in enumerate(self.sections):
            if rows < section.row_count:
                return RowPosition(file, rows)
            rows -= section.row_count
        return RowPosition(0)
