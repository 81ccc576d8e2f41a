"""The search bar below a diff."""

from bisect import bisect_left, bisect_right
lazy from collections.abc import Awaitable, Callable

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Label

from nonet.app.actions import Action
from nonet.app.context import get_connection, report_errors
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.diff.document import Document, RowPosition
from nonet.app.widgets.diff.view import DiffView
from nonet.model.diff import MAX_MATCHES, LineReference, SearchMatch, compile_search_pattern
from nonet.protocol.diff import SearchDiff


class SearchBar(Horizontal):
    DEFAULT_CSS = """
    SearchBar { dock: bottom; height: 1; display: none; background: $surface; padding: 0 1; }
    SearchBar Input {
        width: 1fr; background: $surface !important; color: $nonet-text !important;
        background-tint: transparent !important; opacity: 100% !important;
    }
    SearchBar Label { color: $nonet-muted; }
    """
    BINDINGS = build_bindings(
        Action("search.submit", "enter", "find", method="submit"),
        Action("search.close", "escape", "cancel", method="close"),
        priority=True,
    )

    def __init__(self, view: DiffView, go_to: Callable[[int, LineReference | None], Awaitable[None]]) -> None:
        super().__init__()
        self._view, self._go_to = view, go_to
        self._input = Input(placeholder="Search code and paths", compact=True, max_length=200, disabled=True)
        self._input.cursor_blink = False
        self._status = Label(markup=False)
        self._matches: list[SearchMatch] | None = None
        self.text = ""

    def compose(self) -> ComposeResult:
        yield Label("/")
        yield self._input
        yield self._status

    def open(self) -> None:
        self.display, self._input.disabled = True, False
        self.screen.set_focus(self._input)

    def action_close(self) -> None:
        self.display = False
        self._input.clear()
        self._highlight_text("")
        self._focus_browser()

    def _focus_browser(self) -> None:
        self.screen.set_focus(self.query_ancestor("DiffBrowser", Horizontal))
        self._input.disabled = True

    def clear_matches(self) -> None:
        self._matches = None
        self._status.update("")

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._highlight_text(self._input.value)

    def _highlight_text(self, text: str) -> None:
        if text != self.text:
            self.text = text
            self.clear_matches()
            self._view.search = compile_search_pattern(text) if text else None
            self._view.redraw()

    def action_submit(self) -> None:
        self._highlight_text(self._input.value)
        if self.text:
            self._focus_browser()
            self.go_to_match(0)
        else:
            self.action_close()

    def go_to_match(self, step: int) -> None:
        """Jump to the next match (`step` 1), the previous one (-1), or the first from the cursor on (0)."""
        self.run_worker(report_errors(self, self._search_and_jump(step)), exclusive=self._matches is None)

    async def _search_and_jump(self, step: int) -> None:
        document, text = self._view.document, self.text
        if (matches := self._matches) is None:
            self._status.update("Searching…")
            changes = [section.change for section in document.sections]
            matches = await get_connection(self).send_request(
                SearchDiff(document.pane, document.comparison, changes, text)
            )
            if (document, text) != (self._view.document, self.text):
                return
            self._matches = matches
        if not matches:
            self._status.update("No match")
            return
        index = _find_nearest_match(document, matches, step)
        self._status.update(f"{index + 1:,} of {len(matches):,}{'+' * (len(matches) == MAX_MATCHES)}")
        await self._go_to(document.files[matches[index].path], matches[index].line_reference)


def _find_nearest_match(document: Document, matches: list[SearchMatch], step: int) -> int:
    def get_position(match: SearchMatch) -> RowPosition:
        file, section = document.files[match.path], document.section
        if file != document.cursor.file or not match.line_reference:
            return RowPosition(file)
        return RowPosition(file, 1 if section.is_collapsed else section.find_row_index(match.line_reference))

    # In the split view, the order of a hunk's rows differs from the order of its lines.
    order = sorted(range(len(matches)), key=lambda index: get_position(matches[index]))
    bisect = bisect_right if step > 0 else bisect_left
    offset = bisect(order, document.cursor, key=lambda index: get_position(matches[index])) - (step < 0)
    return order[offset % len(order)]
