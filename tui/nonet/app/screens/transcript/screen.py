"""A pane's transcript, with Markdown rendered and tool calls folded. It follows a running turn."""

import re
lazy from collections.abc import Awaitable, Callable

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.app import ComposeResult
from textual.strip import Strip
from textual.widget import Widget

from nonet.app.actions import Action
from nonet.app.context import AppContext, get_app, get_connection, get_widget_palette, report_errors
from nonet.app.dialogs.progress import run_with_progress_dialog
from nonet.app.dialogs.search import prompt_for_search_match
from nonet.app.screens.diff_browser import OpaqueBar
from nonet.app.screens.transcript.document import LinePosition, TranscriptDocument
from nonet.app.textual_adapter import TransientScreen, build_bindings
from nonet.app.widgets.bar import BarSegment, justify_segments, measure_segments, truncate_text
from nonet.app.widgets.diff.hints import build_hint, build_hint_footer
from nonet.model.transcript import Entry, EntryKind, TranscriptPage
from nonet.presentation.diff.cells import Segments, fit_to_width
from nonet.presentation.transcript import TranscriptRenderer, format_single_line
from nonet.presentation.usage import format_usage
from nonet.protocol.transcripts import ReadTranscript
from nonet.protocol.views import SessionView
from nonet.util.multiline import escape_lines

_PAGE_ENTRIES = 150
_WHEEL_LINES = 3
_MATCH_MARGIN_LINES = 3
_MAX_TEXT_COLUMNS = 140

_FOLD = Action("transcript.fold", "enter z", "unfold", method="toggle_fold")
_PREVIOUS_PROMPT = Action(
    "transcript.previous-prompt", "[", "prompt", method="go_to_prompt(-1)", key_label="[ ]"
)
_SEARCH = Action("transcript.search", "/", "search", method="search")
_COPY = Action("transcript.copy", "y", "copy", method="copy")
_CLOSE = Action("transcript.close", "q escape", "close", method="close")
_MOVE = Action("transcript.down", "j down", "move", method="move(1)", key_label="↑↓")
_OTHER_ACTIONS = (
    Action("transcript.up", "k up", "previous line", method="move(-1)"),
    Action("transcript.page-down", "space pagedown ctrl+f", "page down", method="scroll_pages(1)"),
    Action("transcript.page-up", "b pageup ctrl+b", "page up", method="scroll_pages(-1)"),
    Action("transcript.half-down", "ctrl+d", "half a page down", method="scroll_pages(0.5)"),
    Action("transcript.half-up", "ctrl+u", "half a page up", method="scroll_pages(-0.5)"),
    Action("transcript.first", "g home", "top", method="go_to_start"),
    Action("transcript.last", "G end", "bottom", method="go_to_end"),
    Action("transcript.next-prompt", "]", "next prompt", method="go_to_prompt(1)"),
)


async def open_transcript(
    app: AppContext, name: str, address: str, entry_id: int | None = None, highlight: str = ""
) -> None:
    """Open the transcript of the pane at `address`: at its end, or at `entry_id` with `highlight` marked."""
    request = ReadTranscript(address, count=_PAGE_ENTRIES, entry_id=entry_id, allow_preview=entry_id is None)
    page = await run_with_progress_dialog(app, "Reading the transcript", app.connection.send_request(request))
    app.push_screen(TranscriptScreen(name, address, page, is_at_end=entry_id is None, highlight=highlight))


async def open_focused_transcript(app: AppContext) -> None:
    pane = app.require_focused_pane()
    await open_transcript(app, pane.name, pane.address)


async def search_transcripts(app: AppContext) -> None:
    """Search all panes, and open the transcript at the chosen match."""
    if not (choice := await prompt_for_search_match(app)):
        return
    if not choice.result.is_removed:
        app.grid.focus_pane(choice.result.address.removeprefix("@"))
    if choice.match.entry_id:
        await open_transcript(
            app, choice.result.pane, choice.result.address, choice.match.entry_id, choice.text
        )
    elif choice.result.is_removed:
        app.show_message(f"{choice.result.pane} is in the trash. `nonet restore` brings it back.")


class _TranscriptView(Widget):
    DEFAULT_CSS = "_TranscriptView { height: 1fr; }"
    ALLOW_SELECT = False

    def __init__(self, render_row: Callable[[int], Segments]) -> None:
        super().__init__()
        self._render_row = render_row

    def render_line(self, y: int) -> Strip:
        return Strip(fit_to_width(self._render_row(y), self.size.width, get_widget_palette(self).style()))


class TranscriptScreen(TransientScreen[None]):
    DEFAULT_CSS = """
    TranscriptScreen {
        background: $nonet-background !important; color: $nonet-text !important; overflow: hidden;
        #title, #footer { height: 1; background: $nonet-surface; }
    }
    """
    BINDINGS = build_bindings(_FOLD, _PREVIOUS_PROMPT, _SEARCH, _COPY, _CLOSE, _MOVE, *_OTHER_ACTIONS)

    def __init__(
        self, name: str, address: str, page: TranscriptPage, *, is_at_end: bool, highlight: str
    ) -> None:
        super().__init__()
        self._pane_name, self._address, self._first_page = name, address, page
        self._is_at_end, self._highlight = is_at_end, highlight
        self._document = TranscriptDocument(self._render_entry)
        self._visible_positions: list[LinePosition] = []
        self._pane_signature: object = None
        self._is_loading = False
        self._title_bar, self._footer_bar = (OpaqueBar(self._run_method, id) for id in ("title", "footer"))
        self._view = _TranscriptView(self._render_row)

    def compose(self) -> ComposeResult:
        yield from (self._title_bar, self._view, self._footer_bar)

    def on_mount(self) -> None:
        app, document, page = get_app(self), self._document, self._first_page
        app.view_changed.subscribe(self, self._handle_view_change)
        self._pane_signature = self._get_pane_signature(app.view)
        document.height = max(self.app.size.height - 2, 1)
        document.add_page(page)
        if self._is_at_end:
            document.set_cursor(document.last_position)
        else:
            self._jump_to_match(page.start)
        if page.is_preview:
            self._start_loading(self._load_end(is_replacement=True))
        self._update_display()

    def on_unmount(self) -> None:
        get_app(self).view_changed.unsubscribe(self)

    def on_resize(self) -> None:
        document = self._document
        was_at_end = document.cursor == document.last_position
        document.height = max(self.app.size.height - 2, 1)
        document.clear_rendered_lines()
        if was_at_end:
            document.jump_to(document.last_position)
        self._update_display()

    def _run_method(self, method: str) -> None:
        self.app.call_later(self.app.run_action, method, self)

    def _render_entry(self, entry: Entry, is_unfolded: bool) -> list[Segments]:
        width = min(self.app.size.width - 2, _MAX_TEXT_COLUMNS)
        renderer = TranscriptRenderer(get_app(self).colours, get_widget_palette(self), width)
        return renderer.render_entry(entry, is_unfolded=is_unfolded)

    def _render_row(self, y: int) -> Segments:
        if y >= len(self._visible_positions):
            return []
        position = self._visible_positions[y]
        marker = get_widget_palette(self).create_segment(
            "▌" if position == self._document.cursor else " ", "accent"
        )
        return [marker, *_mark_text(self._document.get_lines(position.entry)[position.line], self._highlight)]

    def _update_display(self) -> None:
        app, document, width = get_app(self), self._document, self.app.size.width
        self._visible_positions = document.list_visible_positions()
        self._view.refresh()
        pane = next((pane for pane in app.view.panes if pane.address == self._address), None)
        right = [BarSegment(f" {format_usage(pane.usage) if pane else 'removed'} ", app.colours.muted)]
        left = [BarSegment(f" {truncate_text(self._pane_name, width // 3)}  ", app.colours.accent, bold=True)]
        task = truncate_text(
            format_single_line(pane.task if pane else ""), width - measure_segments(left + right)
        )
        self._title_bar.set_lines(
            [justify_segments([*left, BarSegment(task, app.colours.text)], right, width)]
        )
        hints = [
            build_hint(app, action, action.label)
            for action in (_MOVE, _PREVIOUS_PROMPT, _FOLD, _SEARCH, _COPY)
        ]
        progress = BarSegment(f"{document.cursor.entry + 1:,}/{document.entry_count:,} ", app.colours.muted)
        self._footer_bar.set_lines(
            [build_hint_footer(hints, [progress, *build_hint(app, _CLOSE, "close")], width)]
        )
        start, end = document.top.entry - document.height, document.top.entry + 2 * document.height
        nearby = range(max(start, 0), min(end, document.entry_count))
        missing = next((index for index in nearby if index not in document.entries), None)
        if missing is not None and not self._is_loading:
            self._start_loading(
                self._load_page(missing - _PAGE_ENTRIES // 2 * (missing < document.top.entry), missing)
            )

    def _start_loading(self, loading: Awaitable[None]) -> None:
        async def await_loading() -> None:
            await loading
            self._is_loading = False  # After an error it stays set, which prevents endless retries.
            self._update_display()
            self._handle_view_change(get_app(self).view)

        self._is_loading = True
        self.run_worker(report_errors(self, await_loading()))

    async def _load_page(self, start: int, required_index: int) -> None:
        """Load entries from `start`. A page of large entries may end before `required_index`."""
        for index in (max(start, 0), required_index):
            if required_index not in self._document.entries:
                request = ReadTranscript(self._address, index, _PAGE_ENTRIES)
                self._document.add_page(await get_connection(self).send_request(request))

    async def _load_end(self, *, is_replacement: bool = False) -> None:
        document = self._document
        page = await get_connection(self).send_request(ReadTranscript(self._address, count=_PAGE_ENTRIES))
        was_at_end = document.cursor == document.last_position
        if is_replacement:  # The preview counted from the start of the part that it had read.
            shift = page.total_count - document.entry_count
            document.cursor, document.top = (
                position._replace(entry=max(position.entry + shift, 0))
                for position in (document.cursor, document.top)
            )
        document.add_page(page, is_replacement=is_replacement)
        if was_at_end:
            document.set_cursor(document.last_position)

    def _get_pane_signature(self, view: SessionView) -> object:
        panes = (pane for pane in view.panes if pane.address == self._address)
        return [(pane.entry_count, pane.usage, pane.reply, pane.status.state) for pane in panes]

    def _handle_view_change(self, view: SessionView) -> None:
        if not self._is_loading and (signature := self._get_pane_signature(view)) != self._pane_signature:
            self._pane_signature = signature
            self._start_loading(self._load_end())

    def _jump_to_match(self, index: int) -> None:
        lines = ("".join(segment.text for segment in line) for line in self._document.get_lines(index))
        text = self._highlight.casefold()
        line = next(
            (number for number, line in enumerate(lines) if line.strip() and text in line.casefold()), 0
        )
        self._document.jump_to(LinePosition(index, line), margin=_MATCH_MARGIN_LINES)

    def action_move(self, line_count: int) -> None:
        self._document.move_cursor(line_count)
        self._update_display()

    def action_scroll_pages(self, page_count: float) -> None:
        self._document.scroll(int(page_count * max(self._document.height - 1, 2)))
        self._update_display()

    def on_mouse_scroll_down(self) -> None:
        self._document.scroll(_WHEEL_LINES)
        self._update_display()

    def on_mouse_scroll_up(self) -> None:
        self._document.scroll(-_WHEEL_LINES)
        self._update_display()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._view and event.screen_y <= len(self._visible_positions):
            self._document.set_cursor(position := self._visible_positions[event.screen_y - 1])
            self.action_move(0) if position.line else self.action_toggle_fold()

    def action_go_to_start(self) -> None:
        self._document.jump_to(LinePosition(0))
        self._update_display()

    async def action_go_to_end(self) -> None:
        last_index = self._document.entry_count - 1
        await report_errors(self, self._load_page(last_index + 1 - _PAGE_ENTRIES, last_index))
        self._document.jump_to(self._document.last_position)
        self._update_display()

    async def action_go_to_prompt(self, step: int) -> None:
        await report_errors(self, self._go_to_prompt(step))

    async def _go_to_prompt(self, step: int) -> None:
        document = self._document
        for index in range(document.cursor.entry + step, document.entry_count if step > 0 else -1, step):
            await self._load_page(index if step > 0 else index + 1 - _PAGE_ENTRIES, index)
            if (entry := document.entries.get(index)) and entry.kind is EntryKind.PROMPT:
                document.jump_to(LinePosition(index, 1), margin=1)
                break
        self._update_display()

    def action_toggle_fold(self) -> None:
        entry = self._document.entries.get(self._document.cursor.entry)
        if entry and entry.kind in (EntryKind.COMMAND, EntryKind.EDIT, EntryKind.TOOL):
            self._document.toggle_fold()
        self._update_display()

    def action_copy(self) -> None:
        if entry := self._document.entries.get(self._document.cursor.entry):
            get_app(self).terminal.copy_to_clipboard(escape_lines(entry.text, keep_tabs=True).encode())

    def action_search(self) -> None:
        get_app(self).start_task(self._search_pane())

    async def _search_pane(self) -> None:
        choice = await prompt_for_search_match(get_app(self), self._address, self._highlight)
        if choice and choice.match.entry_id:
            request = ReadTranscript(self._address, count=_PAGE_ENTRIES, entry_id=choice.match.entry_id)
            self._document.add_page(page := await get_connection(self).send_request(request))
            self._highlight = choice.text
            self._jump_to_match(page.start)
            self._update_display()

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()


def _mark_text(line: Segments, text: str) -> Segments:
    """Return `line` with each occurrence of `text` in reverse video."""
    if not text:
        return line
    return [
        Segment(part, (segment.style or Style()) + Style(reverse=True) if index % 2 else segment.style)
        for segment in line
        for index, part in enumerate(re.split(f"({re.escape(text)})", segment.text, flags=re.IGNORECASE))
    ]
