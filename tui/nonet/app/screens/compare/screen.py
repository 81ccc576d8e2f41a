"""A group's attempts and their files, above the diff of the selected attempt."""

import asyncio
import logging
from contextlib import suppress

from textual.app import ComposeResult

from nonet.app.context import AppContext, get_app, get_connection, report_errors
from nonet.app.dialogs.base import Choice, prompt_for_choice
from nonet.app.dialogs.progress import run_with_progress_dialog
from nonet.app.dialogs.text import create_keys_dialog
from nonet.app.screen_actions import DIFF_DISPLAY_ACTIONS, DIFF_NAVIGATION_ACTIONS
from nonet.app.screens.compare import actions, handlers
from nonet.app.screens.compare.model import ComparisonModel
from nonet.app.screens.compare.tables import (
    build_attempt_rows,
    build_file_rows,
    build_reply_rows,
    build_separator,
)
from nonet.app.screens.diff_browser import BrowserScreen, OpaqueBar
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.bar import BarSegment, measure_segments, truncate_text
from nonet.app.widgets.diff.hints import Hint, build_hint, build_hint_footer, build_navigation_hints
from nonet.model.agent import AgentState
from nonet.model.diff import Comparison
from nonet.protocol.attempts import CompareAttempts, DiffAttempts, PickAttempt
from nonet.protocol.diff import ListChanges
from nonet.protocol.views import PaneView, SessionView
from nonet.util.errors import NotFoundError, PreconditionError, ServerUnavailableError
from nonet.util.text import escape_control_characters, format_count

_logger = logging.getLogger(__name__)
_MIN_RELOAD_INTERVAL_SECONDS = 0.2


async def open_compare_screen(app: AppContext) -> None:
    """Compare the focused pane's group, or else the only group, or else the one that the user chooses."""
    pane = app.require_focused_pane()
    tasks_by_group = {other.group: other.task for other in app.view.panes if other.group}
    group = pane.group or next(iter(tasks_by_group))
    if not pane.group and len(tasks_by_group) > 1:
        choices = [Choice(name, name, " ".join(task.split())) for name, task in tasks_by_group.items()]
        group = await prompt_for_choice(app, "Compare", choices) or ""
    if group:
        reply = app.connection.send_request(CompareAttempts(group))
        attempts = await run_with_progress_dialog(app, "Reading the attempts", reply)
        leading_panes = (attempt.pane for attempt in attempts if attempt.pane.attempt.is_leading)
        model = ComparisonModel()
        model.update(attempts, next(leading_panes, pane).address)
        app.push_screen(CompareScreen(group, model))


class CompareScreen(BrowserScreen):
    """The cursor is in one of three sections: the attempt table, the file table or the diff."""

    AUTO_FOCUS = ""
    BINDINGS = build_bindings(*actions.DECISION_ACTIONS, *actions.GENERAL_ACTIONS, *actions.NUMBER_ACTIONS)

    def __init__(self, group: str, model: ComparisonModel) -> None:
        super().__init__()
        self._group, self._model = group, model
        self._tables = OpaqueBar(self.handle_click, "tables")
        self._is_in_file_table = False
        self._reload_requested = asyncio.Event()
        self._diff_key: object = None
        """Identifies the diff that is displayed or being loaded."""

    @property
    def _selected_pane(self) -> PaneView:
        return self._model.selected_attempt.pane

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self._tables, self.browser, self.footer_bar)

    def on_mount(self) -> None:
        get_app(self).view_changed.subscribe(self, self._handle_view_change)
        self.run_worker(self._run_reload_loop())
        self._update_display()

    def on_unmount(self) -> None:
        get_app(self).view_changed.unsubscribe(self)

    def _handle_view_change(self, view: SessionView) -> None:
        panes = {pane.id: pane for pane in view.panes if pane.group == self._group}
        if panes != {attempt.pane.id: attempt.pane for attempt in self._model.attempts}:
            self._reload_requested.set()

    async def _run_reload_loop(self) -> None:
        while True:
            # The elapsed time of a working attempt changes every second, without an event.
            states = {attempt.pane.status.state for attempt in self._model.attempts}
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._reload_requested.wait(), 1 if AgentState.WORKING in states else None
                )
            self._reload_requested.clear()
            await report_errors(self, self._reload_attempts())
            await asyncio.sleep(_MIN_RELOAD_INTERVAL_SECONDS)

    async def _reload_attempts(self) -> None:
        try:
            self._model.update(await get_connection(self).send_request(CompareAttempts(self._group)))
        except (NotFoundError, PreconditionError, ServerUnavailableError) as error:
            # The group is being removed, or the server is restarting.
            _logger.debug("Group %s was not reloaded: %s", self._group, error)
        else:
            self._update_display()

    def on_screen_resume(self) -> None:
        """Close if a merge has removed the rivals, which leaves nothing to compare."""
        pane_count = sum(pane.group == self._group for pane in get_app(self).view.panes)
        if self._diff_key and pane_count < 2:
            self.dismiss()

    def on_resize(self) -> None:
        self._update_display()

    def on_descendant_focus(self) -> None:
        self._update_display()

    def _update_display(self) -> None:
        app, width = get_app(self), self.app.size.width
        title = [
            BarSegment(f" {self._group}", app.colours.accent, bold=True),
            BarSegment(f"  {format_count(len(self._model.attempts), 'attempt')}  ", app.colours.muted),
        ]
        task = escape_control_characters(self._selected_pane.task.partition("\n")[0])
        title.append(BarSegment(truncate_text(task, width - measure_segments(title) - 1), app.colours.text))
        self.title_bar.set_lines([title])
        self._tables.set_lines(self._build_tables())
        back_label = "back" if self.is_diff_focused or self._is_in_file_table else "close"
        right = build_hint(app, actions.HELP, "keys") + build_hint(app, actions.BACK, back_label)
        self.footer_bar.set_lines([build_hint_footer(self._build_hints(), right, width)])
        self._request_diff()

    def _build_tables(self) -> list[list[BarSegment]]:
        model, theme, (width, height) = self._model, get_app(self).colours, self.app.size
        in_diff = self.is_diff_focused
        in_files = self._is_in_file_table and not in_diff
        max_rows = 1 if in_diff else max(height * 2 // 5, 1)
        lines = build_attempt_rows(model, theme, width, max_rows, has_cursor=not (in_files or in_diff))
        if not in_diff:
            lines += build_reply_rows(model, theme, width, max(height // 12, 1))
            max_rows = max(height * (3 if in_files else 2) // 5 - len(lines) - 1, 2)
            lines += build_file_rows(model, theme, width, max_rows, has_cursor=in_files)
        pane, base = self._selected_pane, model.base_attempt
        base_name = base.pane.name if base else escape_control_characters(pane.target)
        label = BarSegment(
            f" {base_name} → {pane.name} ", theme.accent if in_diff else theme.muted, bold=in_diff
        )
        marks = f"{format_count(len(model.marked_paths), 'file')} marked" if model.marked_paths else ""
        return [*lines, build_separator([label], marks, theme, width)]

    def _build_hints(self) -> list[Hint]:
        app = get_app(self)
        if self.is_diff_focused:
            return build_navigation_hints(app)
        if self._is_in_file_table:
            section_hints = [(actions.NEXT_SECTION, "diff"), (actions.MARK, "mark")]
        else:
            is_base = self._model.base_address == self._selected_pane.address
            base_label = "against the target" if is_base else "diff from here"
            section_hints = [(actions.NEXT_SECTION, "files"), (actions.TOGGLE_BASE, base_label)]
        return [
            build_hint(app, actions.PICK, "pick", is_primary=True),
            *(build_hint(app, action, label) for action, label in section_hints),
            build_hint(app, actions.COMBINE, "combine"),
            build_hint(app, actions.REVIEW, "review"),
            build_hint(app, actions.CRITIQUE, "second review"),
            build_hint(app, actions.CHECK, "check"),
            build_hint(app, actions.GO_TO_PANE, "go to pane"),
        ]

    def _request_diff(self) -> None:
        """Load the selected attempt's diff if it has changed, unless the user is reading the diff."""
        pane, base_attempt = self._selected_pane, self._model.base_attempt
        base = base_attempt.pane if base_attempt else None
        key = pane.id, pane.changes.base, pane.changes.tree, base and (base.id, base.changes.tree)
        if key != self._diff_key and not self.is_diff_focused:
            self._diff_key = key
            self.run_worker(report_errors(self, self._show_diff(pane, base)), group="diff", exclusive=True)

    async def _show_diff(self, pane: PaneView, base: PaneView | None) -> None:
        if base and base.source != pane.source:
            self._model.base_address = ""
            self._update_display()
            return
        if base:
            comparison = await get_connection(self).send_request(DiffAttempts(base.address, pane.address))
            changes = await get_connection(self).send_request(ListChanges(pane.address, comparison))
        else:
            comparison = Comparison(pane.changes.base, pane.changes.tree)
            changes = self._model.selected_attempt.files
        self.browser.view.placeholder = "They are the same" if base else "No changes"
        await self.browser.show_comparison(pane.address, comparison.old, comparison.new, changes)
        await self._scroll_to_file()

    async def _scroll_to_file(self) -> None:
        file_index = self.browser.document.files.get(self._model.selected_path or b"")
        if self._is_in_file_table and file_index is not None:
            await self.browser.go_to(file_index)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in (actions.BACK.method, actions.HELP.method, "select") or not self.is_diff_focused

    async def action_select(self, attempt_index: int | None, file_index: int | None = None) -> None:
        """Move the cursor to `attempt_index` and `file_index`. None leaves that coordinate unchanged."""
        model = self._model
        if self.browser.search.display or (attempt_index or 0) >= len(model.attempts):
            return
        self.set_focus(None)
        if attempt_index is not None:
            model.move_cursor(attempt_step=attempt_index - model.attempt_index)
        if file_index is not None:
            self._is_in_file_table = True
            model.move_cursor(file_step=file_index - model.file_index)
        self._update_display()
        await self._scroll_to_file()

    async def action_move_row(self, step: int) -> None:
        if self._is_in_file_table:
            self._model.move_cursor(file_step=step)
        else:
            self._model.move_cursor(attempt_step=step)
        self._update_display()
        await self._scroll_to_file()

    def action_move_attempt(self, step: int) -> None:
        self._model.move_cursor(attempt_step=step)
        self._update_display()

    async def action_focus_next_section(self) -> None:
        if not self._is_in_file_table and self._model.paths:
            self._is_in_file_table = True
            await self._scroll_to_file()
        elif self.browser.document.sections:
            self.set_focus(self.browser)
        self._update_display()

    def action_go_back(self) -> None:
        if self.browser.search.display:
            self.browser.search.action_close()
        elif self.is_diff_focused:
            self.set_focus(None)
        elif self._is_in_file_table:
            self._is_in_file_table = False
        else:
            self.dismiss()
            return
        self._update_display()

    def action_toggle_base(self) -> None:
        model, address = self._model, self._selected_pane.address
        model.base_address = "" if model.base_address == address else address
        if model.base_address:
            model.move_cursor(attempt_step=1 if model.attempt_index + 1 < len(model.attempts) else -1)
        self._update_display()

    def action_toggle_marks(self) -> None:
        model = self._model
        changes = model.changes_by_attempt[model.attempt_index]
        if paths := [path for path in changes if not self._is_in_file_table or path == model.selected_path]:
            model.toggle_marks(paths)
            self._update_display()
        else:
            subject = "that file" if changes else "any file"
            get_app(self).show_message(f"{self._selected_pane.name} hasn't changed {subject}.")

    async def action_pick(self) -> None:
        await report_errors(self, handlers.pick_attempt(get_app(self), self._selected_pane))

    async def action_review(self) -> None:
        await report_errors(self, handlers.open_attempt_review(get_app(self), self._selected_pane))

    async def action_unpick(self) -> None:
        request = PickAttempt(self._selected_pane.address, picked=False)
        await report_errors(self, get_connection(self).send_request(request))

    def action_check(self) -> None:
        get_app(self).start_task(handlers.check_attempts(get_app(self), self._model))

    def action_critique(self) -> None:
        get_app(self).start_task(handlers.start_critique(get_app(self), self._selected_pane))

    def action_combine(self) -> None:
        get_app(self).start_task(self._combine_and_close())

    async def _combine_and_close(self) -> None:
        if await handlers.combine_attempts(get_app(self), self._model):
            self.dismiss()

    def action_go_to_pane(self) -> None:
        get_app(self).grid.focus_pane(self._selected_pane.id)
        self.dismiss()

    def action_show_help(self) -> None:
        keymap = get_app(self).keymap
        if self.is_diff_focused:
            dialog = create_keys_dialog(
                keymap, {"Move": DIFF_NAVIGATION_ACTIONS}, {"Look": DIFF_DISPLAY_ACTIONS}
            )
        else:
            dialog = create_keys_dialog(
                keymap, {"Decide": actions.DECISION_ACTIONS}, {"Around": actions.GENERAL_ACTIONS}
            )
        self.app.push_screen(dialog)
