"""The focused pane's files and diff, for the side panel."""

import logging
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.strip import Strip
from textual.widget import Widget

from nonet.app.context import get_connection, get_widget_palette, redirect_errors
from nonet.app.widgets.diff.document import Document, RowPosition
from nonet.app.widgets.diff.loader import DiffLoader
from nonet.app.widgets.diff.tree import format_file_line
from nonet.app.widgets.diff.view import DiffView
from nonet.model.diff import Comparison, LineReference
from nonet.protocol.diff import ListChanges
from nonet.protocol.views import PaneView
from nonet.util.text import escape_control_characters, format_count

_MAX_LISTED_FILES = 8

_logger = logging.getLogger(__name__)


class _FileList(Widget):
    """Lists the files around the one at the top of the diff."""

    ALLOW_SELECT = False

    def __init__(self, view: DiffView) -> None:
        super().__init__()
        self._view = view
        self.styles.height = 0

    def _get_listed_range(self) -> range:
        document, height = self._view.document, self.size.height
        total = len(document.sections)
        if total <= height:
            return range(total)
        start = max(0, min(document.top.file - 2, total - height + 1))
        return range(start, start + height - 1)

    def render_line(self, y: int) -> Strip:
        palette = get_widget_palette(self, opaque=False)
        listed, sections = self._get_listed_range(), self._view.document.sections
        if y >= len(listed):
            remainder_label = f"   and {format_count(len(sections) - len(listed), 'more file')}" * (
                len(sections) > len(listed)
            )
            return Strip([palette.create_segment(remainder_label, "muted")]).adjust_cell_length(
                self.size.width, palette.style()
            )
        section = sections[listed[y]]
        return Strip(
            format_file_line(
                palette,
                section,
                escape_control_characters(section.change.path),
                0,
                self.size.width,
                "background",
            )
        )

    def on_click(self, event: events.Click) -> None:
        if event.y < len(listed := self._get_listed_range()):
            self._view.document.jump_to(RowPosition(listed[event.y]), lines_above=0)
            self._view.handle_move()


class PanelDiff(Vertical):
    """The side panel's diff, which scrolls to the agent's latest change."""

    def __init__(self) -> None:
        super().__init__()
        self._view = DiffView(compact=True)
        self._file_list = _FileList(self._view)
        self._requested: tuple[str, Comparison] | None = None
        self._is_loading = False

    def compose(self) -> ComposeResult:
        yield self._file_list
        yield self._view

    def show_pane(self, pane: PaneView | None) -> None:
        """Show the diff of `pane`. It loads only if the pane or its changes differ from those shown."""
        self._requested = (
            (pane.address, Comparison(pane.changes.base, pane.changes.tree))
            if pane
            else ("", Comparison("", ""))
        )
        document = self._view.document
        if not self._is_loading and self._requested != (document.pane, document.comparison):
            self._is_loading = True
            self.run_worker(self._load_latest())

    async def _load_latest(self) -> None:
        """Load the latest request, one at a time, so that continuous writes can't starve the display."""
        try:
            while requested := self._requested:
                self._requested = None
                if requested != (self._view.document.pane, self._view.document.comparison):
                    # The pane list already shows that a pane is removed or unreadable.
                    with redirect_errors(partial(_logger.debug, "Cannot load the side panel's diff: %s")):
                        await self._load_comparison(*requested)
        finally:
            self._is_loading = False

    async def _load_comparison(self, pane: str, comparison: Comparison) -> None:
        files = (
            await get_connection(self).send_request(ListChanges(pane, comparison)) if comparison.new else []
        )
        previous = self._view.document
        document = previous.create_successor(pane, comparison, files)
        reused_sections = set(previous.sections)
        changed_files = [
            file for file, section in enumerate(document.sections) if section not in reused_sections
        ]
        for file in changed_files:
            document.sections[file].is_compact = True
        if changed_files and pane == previous.pane:
            await _scroll_to_change(
                DiffLoader(get_connection(self), document), document, changed_files[0], previous
            )
        self._view.placeholder = "No changes" if comparison.new else ""
        await self._view.show_document(document)
        list_height = min(len(files), _MAX_LISTED_FILES, max(2, self.size.height // 3))
        self._file_list.styles.height = list_height if len(files) > 1 else 0
        self._file_list.styles.margin = (0, 0, int(len(files) > 1), 0)
        self._file_list.refresh()

    def on_diff_view_moved(self, event: DiffView.Moved) -> None:
        event.stop()
        self._file_list.refresh()


async def _scroll_to_change(loader: DiffLoader, document: Document, file: int, previous: Document) -> None:
    """Scroll to the first hunk of `file` that `previous` lacks, or to the end of one that has grown."""
    file_margin = previous.height // 4
    await loader.read_files(
        range(max(0, file - file_margin), min(len(document.sections), file + file_margin + 1))
    )
    section = document.sections[file]
    previous_index = previous.files.get(section.change.path)
    diff = None if previous_index is None else previous.sections[previous_index].diff
    previous_hunk_lengths = (
        {(hunk.old, hunk.old_count): hunk.new_count for hunk in diff.hunks} if diff else {}
    )
    row = previous.top.row + previous.height // 2 if previous_index == previous.top.file else 0
    for hunk in section.diff.hunks if section.diff else ():
        if (length := previous_hunk_lengths.get((hunk.old, hunk.old_count))) != hunk.new_count:
            line = hunk.new if length is None else max(hunk.new, hunk.new_end - 1)
            row = section.find_row_index(LineReference(False, line))
            break
    row = min(row, section.row_count - 1)
    document.top = document.cursor = RowPosition(file, max(0, row - max(1, previous.height // 2)))
    # The file list above may grow, and a header may wrap.
    document.height = max(1, previous.height - _MAX_LISTED_FILES // 2)
    document.fill_window()
