"""A file tree beside a diff, with the keys for reading it. It is read-only, so any screen can embed it."""

from bisect import bisect_left, bisect_right
lazy from collections.abc import Callable, Iterable

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.message import Message

from nonet.app.context import get_connection, report_errors
from nonet.app.screen_actions import DIFF_ACTIONS
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.diff.document import Document, RowPosition
from nonet.app.widgets.diff.loader import DiffLoader
from nonet.app.widgets.diff.search import SearchBar
from nonet.app.widgets.diff.tree import FileTree
from nonet.app.widgets.diff.view import DiffView
from nonet.model.changes import FileChange
from nonet.model.diff import Comparison, LineReference
from nonet.presentation.diff.section import Row, RowKind, Section

_MIN_COLUMNS_FOR_TREE = 120
_MIN_COLUMNS_FOR_SPLIT = 160
_HORIZONTAL_SCROLL_CELLS = 16


class DiffBrowser(Horizontal, can_focus=True):
    DEFAULT_CSS = """
    DiffBrowser { height: 1fr; }
    DiffBrowser FileTree { border-right: solid $nonet-border; }
    """
    # With priority, a key needn't bubble up through every widget, and Tab never moves the focus.
    BINDINGS = build_bindings(*DIFF_ACTIONS, priority=True)

    class LinePressed(Message):
        """Enter or a double click on a line of code or a comment."""

    def __init__(self) -> None:
        super().__init__()
        self.view, self.file_tree = DiffView(), FileTree()
        self.search = SearchBar(self.view, self.go_to)
        self.decorate_section: Callable[[Section], None] = lambda section: None
        """Applies the screen's state, such as comments and viewed marks, to a section."""
        self.ignore_space = self._is_empty = False
        self._split_choice: bool | None = None
        self._tree_choice: bool | None = None

    @property
    def document(self) -> Document:
        return self.view.document

    def compose(self) -> ComposeResult:
        yield self.file_tree
        yield self.view
        yield self.search

    async def show_comparison(self, pane: str, old: str, new: str, changes: list[FileChange]) -> None:
        previous = self.document
        comparison = Comparison(old, new, self.ignore_space)
        document = previous.create_successor(pane, comparison, changes)
        split = self._is_split()
        for section in document.sections:
            section.split = split
            self.decorate_section(section)
            if section.diff or section.viewed or section.comments:
                with previous.preserve_position():
                    section.update_layout()
        document.top = document.cursor = RowPosition(document.top.file)
        if pane == previous.pane and previous.sections:
            await self._restore_cursor(previous, document)
        await self.view.show_document(document)
        self.file_tree.set_document(document.sections)
        self._is_empty = not document.sections
        self.file_tree.display = bool(self._get_tree_width()) and not self._is_empty
        self.search.clear_matches()

    async def _restore_cursor(self, previous: Document, document: Document) -> None:
        if (file := document.files.get(previous.section.change.path)) is None:
            return
        await DiffLoader(get_connection(self), document).read_files([file])
        row = document.sections[file].find_row_index(previous.section.get_line_reference(previous.cursor.row))
        lines_above = next(
            (
                y
                for y, (position, _) in enumerate(previous.get_visible_lines())
                if position == previous.cursor
            ),
            0,
        )
        document.jump_to(RowPosition(file, row), lines_above)

    def update_layout(self, sections: Iterable[Section]) -> None:
        """Lay out `sections` again after a change to their attributes, and redraw."""
        with self.document.preserve_position():
            for section in sections:
                section.update_layout()
        self.view.redraw()
        self.file_tree.refresh()

    async def go_to(self, file: int, reference: LineReference | None = None) -> None:
        section = self.document.sections[file]
        await self._load_files([file])
        if reference and section.is_collapsed:
            section.folded = False
            self.update_layout([section])
        self._jump_to(RowPosition(file, section.find_row_index(reference)), None if reference else 0)

    async def _load_files(self, files: Iterable[int]) -> None:
        await report_errors(self, self.view.loader.read_files(files))
        self.view.redraw()

    def _jump_to(self, position: RowPosition, lines_above: int | None = None) -> None:
        self.document.jump_to(position, lines_above)
        self.view.handle_move()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self.document.sections) and self.screen.focused is self

    def _get_tree_width(self) -> int:
        width = self.app.size.width
        is_shown = self._tree_choice if self._tree_choice is not None else width >= _MIN_COLUMNS_FOR_TREE
        return is_shown * max(32, min(44, width // 5))

    def _is_split(self) -> bool:
        width = self.app.size.width - self._get_tree_width()
        return self._split_choice if self._split_choice is not None else width >= _MIN_COLUMNS_FOR_SPLIT

    def on_mount(self) -> None:
        self.on_resize()

    def on_resize(self) -> None:
        self.file_tree.styles.width = self._get_tree_width()
        self.file_tree.display = bool(self._get_tree_width()) and not self._is_empty
        split = self._is_split()
        changed = [section for section in self.document.sections if section.split != split]
        for section in changed:
            section.split = split
        self.update_layout(changed)

    def on_diff_view_moved(self) -> None:
        self.file_tree.highlight_file(self.document.cursor.file)

    async def on_file_tree_chosen(self, event: FileTree.Chosen) -> None:
        await self.go_to(event.file)

    def on_diff_view_pressed(self, event: DiffView.Pressed) -> None:
        if event.is_double_click != (
            self.document.get_row(self.document.cursor).kind in (RowKind.HEADER, RowKind.GAP)
        ):
            self.action_press()

    def _move_cursor(self, rows: int) -> None:
        self.document.move_cursor(rows)
        self.view.handle_move()

    def action_down(self) -> None:
        self._move_cursor(1)

    def action_up(self) -> None:
        self._move_cursor(-1)

    def _scroll_pages(self, page_count: float) -> None:
        document = self.document
        previous_top = document.top, document.top_line
        self.view.scroll_lines(int(page_count * (document.height - 2)))
        if previous_top == (document.top, document.top_line):
            self._move_cursor(int(page_count * document.height))

    def action_page_down(self) -> None:
        self._scroll_pages(1)

    def action_page_up(self) -> None:
        self._scroll_pages(-1)

    def action_half_down(self) -> None:
        self._scroll_pages(0.5)

    def action_half_up(self) -> None:
        self._scroll_pages(-0.5)

    def action_first(self) -> None:
        self._jump_to(RowPosition(0), 0)

    async def action_last(self) -> None:
        files = range(len(self.document.sections))
        await self._load_files(files[-3:])
        self._jump_to(
            RowPosition(files[-1], self.document.sections[-1].row_count - 1), self.document.height - 2
        )

    async def action_next_file(self) -> None:
        await self.go_to(min(self.document.cursor.file + 1, len(self.document.sections) - 1))

    async def action_previous_file(self) -> None:
        file, row = self.document.cursor
        await self.go_to(max(0, file - (not row)))

    async def action_next_hunk(self) -> None:
        await self._go_to_hunk(1)

    async def action_previous_hunk(self) -> None:
        await self._go_to_hunk(-1)

    async def _go_to_hunk(self, step: int) -> None:
        """Jump `step` hunks. A file without visible hunks is a stop too, so that none is missed."""
        document = self.document
        cursor = document.cursor
        files = [file for file in (cursor.file, cursor.file + step) if 0 <= file < len(document.sections)]
        await self._load_files(files)
        stops = [
            RowPosition(file, row)
            for file in sorted(files)
            for row in document.sections[file].get_hunk_rows() or [0]
        ]
        index = bisect_right(stops, cursor) if step > 0 else bisect_left(stops, cursor) - 1
        if 0 <= index < len(stops):
            self._jump_to(stops[index])

    def action_search(self) -> None:
        self.search.open()

    async def action_next_match(self) -> None:
        await self._go_to_match(1)

    async def action_previous_match(self) -> None:
        await self._go_to_match(-1)

    async def _go_to_match(self, step: int) -> None:
        if self.search.text:
            self.search.go_to_match(step)
        else:
            await self._go_to_hunk(step)

    def action_press(self) -> None:
        row = self.document.get_row(self.document.cursor)
        if row.kind is RowKind.HEADER:
            self.action_fold()
        elif row.kind is RowKind.GAP:
            self._open_gap(row)
        else:
            self.post_message(self.LinePressed())

    def _open_gap(self, gap: Row) -> None:
        section = self.document.section
        hidden_line = section.open_gap(gap)
        self.update_layout([section])
        if hidden_line:  # stay on the rest of the gap, so that the next Enter reveals more
            self.document.set_cursor(
                RowPosition(self.document.cursor.file, section.find_row_index(hidden_line)), extend=False
            )
            self.view.redraw()

    def action_fold(self) -> None:
        section = self.document.section
        section.folded = not section.is_collapsed
        self.update_layout([section])

    def action_whole_file(self) -> None:
        section = self.document.section
        whole = [range(section.diff.lines if section.diff else 0)]
        section.revealed, section.folded = [] if section.revealed == whole else whole, False
        self.update_layout([section])

    def action_split(self) -> None:
        self._split_choice = not self._is_split()
        self.on_resize()

    def action_tree(self) -> None:
        self._tree_choice = not self.file_tree.display
        self.on_resize()

    def action_wrap(self) -> None:
        self.view.wrap, self.view.horizontal_offset = not self.view.wrap, 0
        self.view.redraw()

    def action_right(self) -> None:
        self.view.scroll_sideways(_HORIZONTAL_SCROLL_CELLS)

    def action_left(self) -> None:
        self.view.scroll_sideways(-_HORIZONTAL_SCROLL_CELLS)

    async def action_ignore_space(self) -> None:
        self.ignore_space = not self.ignore_space
        document = self.document
        changes = [section.change for section in document.sections]
        await report_errors(
            self,
            self.show_comparison(document.pane, document.comparison.old, document.comparison.new, changes),
        )
