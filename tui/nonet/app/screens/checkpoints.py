"""A pane's checkpoints, newest first, above the diff of the selected one."""

import time

from textual.app import ComposeResult
from textual.content import Content

from nonet.app.actions import Action
from nonet.app.context import AppContext, get_app, get_connection, report_errors
from nonet.app.dialogs.base import prompt_for_confirmation
from nonet.app.dialogs.fork import fork_pane
from nonet.app.dialogs.progress import run_with_progress_dialog
from nonet.app.screens.diff_browser import BrowserScreen
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.bar import BarSegment
from nonet.app.widgets.choice_list import ChoiceList
from nonet.app.widgets.diff.hints import build_hint, build_hint_footer, build_navigation_hints
from nonet.model.clone import Checkpoint
from nonet.model.diff import Comparison
from nonet.protocol.checkpoints import ListCheckpoints, RewindPane
from nonet.protocol.diff import ListChanges
from nonet.protocol.views import PaneView
from nonet.util.text import escape_control_characters, format_count, format_duration

_OLDER = Action("checkpoints.older", "j down", "older", method="move_cursor('down')")
_NEWER = Action("checkpoints.newer", "k", "newer", method="move_cursor('up')")
_READ = Action("checkpoints.read", "enter", "read the diff", method="focus_diff")
_REWIND = Action("checkpoints.rewind", "r", "rewind to here", method="rewind")
_FORK = Action("checkpoints.fork", "f", "fork from here", method="fork")
_BACK = Action("checkpoints.back", "q escape", "back to the list", method="go_back")


async def open_checkpoints_screen(app: AppContext) -> None:
    pane = app.require_focused_pane()
    reply = app.connection.send_request(ListCheckpoints(pane.address, for_diff=True))
    checkpoints = await run_with_progress_dialog(app, "Reading the checkpoints", reply)
    app.push_screen(CheckpointsScreen(pane, checkpoints))


class CheckpointsScreen(BrowserScreen):
    DEFAULT_CSS = """
    CheckpointsScreen OptionList, CheckpointsScreen OptionList:focus {
        height: auto; max-height: 30%; padding: 0;
        background: $nonet-background; background-tint: transparent;
        border: none; border-bottom: solid $nonet-border; scrollbar-size-vertical: 1;
        text-wrap: nowrap; text-overflow: ellipsis;
    }
    """
    AUTO_FOCUS = "OptionList"
    BINDINGS = build_bindings(_OLDER, _NEWER, _READ, _REWIND, _FORK, _BACK)

    def __init__(self, pane: PaneView, checkpoints: list[Checkpoint]) -> None:
        super().__init__()
        self._pane, self._checkpoints = pane, checkpoints[::-1]
        self._list = ChoiceList(*_format_rows(self._checkpoints))

    @property
    def _selected_checkpoint(self) -> Checkpoint:
        return self._checkpoints[self._list.highlighted or 0]

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self._list, self.browser, self.footer_bar)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self._checkpoints) or action == _BACK.method

    def on_resize(self) -> None:
        self._update_bars()

    def on_descendant_focus(self) -> None:
        self._update_bars()

    def _update_bars(self) -> None:
        app = get_app(self)
        name = BarSegment(f" {self._pane.name}", app.colours.accent, bold=True)
        count = BarSegment(f"  {format_count(len(self._checkpoints), 'checkpoint')}", app.colours.muted)
        self.title_bar.set_lines([[name, count]])
        hints = [build_hint(app, action, action.label) for action in (_REWIND, _FORK)]
        if self.is_diff_focused:
            hints += build_navigation_hints(app)
        else:
            hints.insert(0, build_hint(app, _READ, _READ.label))
        back_hint = build_hint(app, _BACK, _BACK.label if self.is_diff_focused else "close")
        self.footer_bar.set_lines([build_hint_footer(hints, back_hint, self.size.width)])

    def on_option_list_option_highlighted(self) -> None:
        self.run_worker(report_errors(self, self._show_diff(self._selected_checkpoint)), exclusive=True)

    async def _show_diff(self, checkpoint: Checkpoint) -> None:
        address, comparison = self._pane.address, Comparison(checkpoint.before, checkpoint.tree)
        changes = await get_connection(self).send_request(ListChanges(address, comparison))
        is_first = checkpoint.reason == "start"
        self.browser.view.placeholder = "Where the task began" if is_first else "No file changed"
        await self.browser.show_comparison(address, comparison.old, comparison.new, changes)

    def on_option_list_option_selected(self) -> None:
        self.action_focus_diff()

    def action_focus_diff(self) -> None:
        if self._selected_checkpoint.files:
            self.browser.focus()

    async def action_move_cursor(self, direction: str) -> None:
        await self._list.run_action(f"cursor_{direction}")

    def action_rewind(self) -> None:
        get_app(self).start_task(self._rewind_to(self._selected_checkpoint))

    async def _rewind_to(self, checkpoint: Checkpoint) -> None:
        app = get_app(self)
        text = (
            f"Its files go back to checkpoint {checkpoint.id}. The conversation, its commits and ignored "
            "files stay. The files as they are now get a checkpoint first."
        )
        if await prompt_for_confirmation(app, f"Rewind {self._pane.name}?", text, "rewind"):
            reply = app.connection.send_request_to_completion(RewindPane(self._pane.address, checkpoint.id))
            backup = await run_with_progress_dialog(app, "Rewinding", reply)
            if self.is_active:
                await self.dismiss()
            app.show_message(
                f"Rewound to checkpoint {checkpoint.id}. Checkpoint {backup.id} takes that back."
            )

    def action_fork(self) -> None:
        get_app(self).start_task(self._fork_from(self._selected_checkpoint))

    async def _fork_from(self, checkpoint: Checkpoint) -> None:
        if await fork_pane(get_app(self), self._pane, checkpoint.id):
            await self.dismiss()

    def action_go_back(self) -> None:
        if self.browser.search.display:
            self.browser.search.action_close()
        elif self.focused is self._list or not self._checkpoints:
            self.dismiss()
        else:
            self._list.focus()


def _format_numbers(checkpoint: Checkpoint) -> tuple[str, str, str, str]:
    """Return the id of `checkpoint`, and its counts of files, added lines and removed lines."""
    if not checkpoint.files:
        return checkpoint.id, "", "", ""
    files = format_count(checkpoint.files, "file")
    return checkpoint.id, files, f"+{checkpoint.added:,}", f"-{checkpoint.removed:,}"


def _format_rows(checkpoints: list[Checkpoint]) -> list[Content]:
    numbers = list(map(_format_numbers, checkpoints))
    widths = [max(map(len, column)) for column in zip(*numbers, strict=True)]
    return [
        Content.assemble(
            (f" {id:>{widths[0]}}", "bold"),
            (f"  {format_duration(time.time() - checkpoint.time):>3} ago", "$nonet-muted"),
            (f"  {checkpoint.label:14}", "" if checkpoint.reason == "turn" else "$nonet-muted"),
            (f" {files:>{widths[1]}}", "$nonet-muted"),
            (f" {added:>{widths[2]}}", "$nonet-added"),
            (f" {removed:{widths[3]}}", "$nonet-removed"),
            f"  {escape_control_characters(checkpoint.note)}",
        )
        for checkpoint, (id, files, added, removed) in zip(checkpoints, numbers, strict=True)
    ]
