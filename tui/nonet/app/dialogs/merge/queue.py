"""The dialog that selects the panes to merge and their order, above the merge log."""

import time
from typing import NamedTuple

from textual import on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import OptionList, Static

from nonet.app.actions import Action
from nonet.app.context import get_app
from nonet.app.dialogs.base import CLOSE, FOCUS_NEXT, Dialog
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.choice_list import ChoiceList
from nonet.model.agent import AgentState
from nonet.model.merge import MergeAttempt, MergeStatus
from nonet.presentation.merge_order import list_parents, propose_merge_order
from nonet.presentation.status import format_breakage
from nonet.protocol.views import PaneView, SessionView
from nonet.util.text import escape_control_characters, format_duration, format_list

_TOGGLE = Action("merge-queue.toggle", "space", "pick", method="toggle_pane")
_SUBMIT = Action("merge-queue.submit", "enter", "merge", method="submit")
_PICK_PROPOSED = Action("merge-queue.pick-proposed", "a", "all that fit", method="pick_proposed")
_CHECK = Action("merge-queue.check", "c", "check together", method="check_together")
_TOGGLE_BATCH = Action("merge-queue.batch", "b", "one check for all", method="toggle_batch")
_TOGGLE_KEEP_GOING = Action(
    "merge-queue.keep-going", "g", "go on after a failure", method="toggle_keep_going"
)
_UNDO = Action("merge-queue.undo", "u", "undo", method="undo")

_STATUS_COLOURS = {
    MergeStatus.LANDED: "$nonet-idle",
    MergeStatus.CONFLICT: "$nonet-blocked",
    MergeStatus.REFORMATTED: "$nonet-blocked",
    MergeStatus.FAILED: "$nonet-failed",
    MergeStatus.RUNNING: "$nonet-working",
}


class UndoRequested:
    """The dialog's result when the user asks to undo the last merge."""


class MergeRequested(NamedTuple):
    panes: list[PaneView]
    batch: bool
    keep_going: bool


class CheckRequested(NamedTuple):
    panes: list[PaneView]


class MergeQueueDialog(Dialog[MergeRequested | CheckRequested | MergeAttempt | UndoRequested]):
    """Its result is the panes to merge or to check together, an attempt to show, or a request to undo."""

    DEFAULT_CSS = """
    MergeQueueDialog > #box { width: 110; }
    MergeQueueDialog OptionList { max-height: 30vh; }
    MergeQueueDialog OptionList:blur > .option-list--option-highlighted {
        background: $nonet-surface; text-style: none;
    }
    MergeQueueDialog .heading { color: $nonet-muted; text-style: bold; margin: 1 0 0 1; }
    MergeQueueDialog #options { margin: 1 0 0 1; }
    MergeQueueDialog .empty { color: $nonet-muted; margin-left: 1; }
    """
    BINDINGS = build_bindings(_SUBMIT, priority=True) + build_bindings(
        _TOGGLE,
        _PICK_PROPOSED,
        _CHECK,
        _TOGGLE_BATCH,
        _TOGGLE_KEEP_GOING,
        _UNDO,
        Action("merge-queue.down", "j", "next", method="focused.cursor_down"),
        Action("merge-queue.up", "k", "previous", method="focused.cursor_up"),
        Action("merge-queue.close", "q", "close", method="cancel"),
    )
    heading = "Merge queue"

    def __init__(self, view: SessionView, attempts: list[MergeAttempt]) -> None:
        super().__init__()
        proposed, others = propose_merge_order(
            [pane for pane in view.panes if pane.changes.files and not pane.here]
        )
        self._panes = [*proposed, *others]
        self._is_batch, self._keeps_going = True, False
        self._option_line = Static(self._format_options(), id="options")
        self._attempts = attempts[::-1]
        self._selected_ids: list[str] = []
        self._pane_list = ChoiceList(*map(self._format_pane_row, self._panes))
        self._attempt_list = ChoiceList(*map(self._format_attempt_row, self._attempts))

    def compose_body(self) -> ComposeResult:
        yield self._pane_list if self._panes else Static("No pane has work to merge.", classes="empty")
        if len(self._panes) > 1:
            yield self._option_line
        if self._attempts:
            yield Static("Log", classes="heading")
            yield self._attempt_list

    def on_mount(self) -> None:
        get_app(self).view_changed.subscribe(self, self._handle_view_change)
        self._update_hints()

    def on_descendant_focus(self) -> None:
        self._update_hints()

    def _update_hints(self) -> None:
        is_in_panes = bool(self._panes) and not self._attempt_list.has_focus
        hints = (
            [_TOGGLE, _PICK_PROPOSED, _SUBMIT]
            if is_in_panes
            else [_SUBMIT.with_label("show")]
            if self._attempts
            else []
        )
        if self._panes and self._attempts:
            hints.append(FOCUS_NEXT.with_label("log" if is_in_panes else "panes"))
        if self._attempts:
            hints.append(_UNDO)
        self.set_hints([*hints, CLOSE])

    def _handle_view_change(self, view: SessionView) -> None:
        current_panes = {pane.id: pane for pane in view.panes}
        self._panes = [current_panes.get(pane.id, pane) for pane in self._panes]
        self._update_pane_rows()

    def _update_pane_rows(self) -> None:
        for index, pane in enumerate(self._panes):
            self._pane_list.replace_option_prompt_at_index(index, self._format_pane_row(pane))

    def _format_options(self) -> Content:
        boxes = ((_TOGGLE_BATCH, self._is_batch), (_TOGGLE_KEEP_GOING, self._keeps_going))
        labels = [(action.keys, f"{'■' if is_on else '□'} {action.label}") for action, is_on in boxes]
        return Content("  ").join(
            Content.assemble((f"{key} ", "bold $nonet-accent"), (label, "$nonet-muted"))
            for key, label in (*labels, (_CHECK.keys, _CHECK.label))
        )

    def _format_pane_row(self, pane: PaneView) -> Content:
        changes, name_width = pane.changes, max(len(other.name) for other in self._panes)
        destinations = {
            other.id: escape_control_characters(other.parent or other.target) for other in self._panes
        }
        destination = (
            f"{'on' if pane.parent else ' →'} {destinations[pane.id]:{max(map(len, destinations.values()))}}"
        )
        position = str(self._selected_ids.index(pane.id) + 1) if pane.id in self._selected_ids else "·"
        conflicts = escape_control_characters(format_list([conflict.other for conflict in changes.conflicts]))
        badges = [
            (pane.status.state is AgentState.WORKING, "◐ working", "$nonet-working"),
            (pane.status.state is AgentState.BLOCKED, "▲ needs you", "$nonet-blocked"),
            (pane.status.failure is not None, "✗ failed", "$nonet-failed"),
            (bool(changes.breaks_with), f"⚠ {format_breakage(pane)}", "$nonet-failed"),
            (changes.to_review, "◆ not reviewed", "$nonet-accent"),
            (changes.check == "passed", "✔ check", "$nonet-idle"),
            (changes.check == "failed", "✘ check", "$nonet-failed"),
            (bool(changes.conflicts), f"⚠ {conflicts}", "$nonet-blocked"),
        ]
        return Content.assemble(
            (f"{position:>2} ", "bold $nonet-accent"),
            f"{pane.name:{name_width}}",
            (f" {destination}", "$nonet-muted"),
            (f"{f'+{changes.added}':>7}", "$nonet-added"),
            (f" {f'-{changes.removed}':6}", "$nonet-removed"),
            Content("  ").join(Content.styled(text, style) for applies, text, style in badges if applies),
        )

    def _format_attempt_row(self, attempt: MergeAttempt) -> Content:
        name_width = max(len(other.pane) for other in self._attempts)
        return Content.assemble(
            (f"{format_duration(time.time() - attempt.time):>3} ", "$nonet-muted"),
            f"{attempt.pane:{name_width}}  ",
            (f"{attempt.status:12}", _STATUS_COLOURS.get(attempt.status, "$nonet-muted")),
            escape_control_characters(attempt.detail.removeprefix("Landed ")),
        )

    @on(OptionList.OptionSelected)
    def _handle_click(self) -> None:
        if self._attempt_list.has_focus:
            self.action_submit()
        else:
            self.action_toggle_pane()

    def action_toggle_pane(self) -> None:
        if self._pane_list.has_focus and (index := self._pane_list.highlighted) is not None:
            pane = self._panes[index]
            if pane.id in self._selected_ids:  # Its children can't land without it.
                stack = [other for other in self._panes if pane in (other, *list_parents(other, self._panes))]
                self._select_ids([id for id in self._selected_ids if id not in {other.id for other in stack}])
            else:
                stack = [*list_parents(pane, self._panes), pane]
                self._select_ids([*self._selected_ids, *(other.id for other in stack)])

    def _select_ids(self, pane_ids: list[str]) -> None:
        self._selected_ids = list(dict.fromkeys(pane_ids))
        self._update_pane_rows()
        self.show_error("")

    def _list_selected_panes(self) -> list[PaneView]:
        panes = {pane.id: pane for pane in self._panes}
        return [panes[pane_id] for pane_id in self._selected_ids]

    def action_pick_proposed(self) -> None:
        proposed_ids = [pane.id for pane in propose_merge_order(self._panes)[0]]
        self._select_ids([] if proposed_ids == self._selected_ids else proposed_ids)
        if self._panes and not proposed_ids:
            self.show_error("Each is working, conflicts, fails the check or has a rival. Pick with Space.")

    def action_toggle_batch(self) -> None:
        self._is_batch = not self._is_batch
        self._option_line.update(self._format_options())

    def action_toggle_keep_going(self) -> None:
        self._keeps_going = not self._keeps_going
        self._option_line.update(self._format_options())

    def action_check_together(self) -> None:
        if panes := self._list_selected_panes():
            self.dismiss(CheckRequested(panes))
        elif self._panes:
            self.show_error("Pick the panes to check with Space, or all that fit with a.")

    def action_submit(self) -> None:
        if self._attempt_list.has_focus and self._attempt_list.highlighted is not None:
            self.dismiss(self._attempts[self._attempt_list.highlighted])
        elif self._selected_ids:
            self.dismiss(MergeRequested(self._list_selected_panes(), self._is_batch, self._keeps_going))
        elif self._panes:
            self.show_error("Pick the panes with Space, in the order in which they should land.")

    def action_undo(self) -> None:
        self.dismiss(UndoRequested())
