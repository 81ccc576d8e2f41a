"""The dialog that shows a running merge or check, and offers the next step after a failure."""

from enum import Enum, auto

from rich.highlighter import Highlighter
from rich.text import Text
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Log, Static

from nonet.app.actions import Action
from nonet.app.context import get_connection
from nonet.app.dialogs.base import CANCEL, CLOSE, SCROLL, Dialog
from nonet.app.dialogs.merge.operation import MAX_OUTPUT_LINES, MergeOperation
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.spinner import SpinnerLine
from nonet.model.merge import MergeStatus
from nonet.protocol.merges import CancelMerges
from nonet.util.text import escape_control_characters

_OUTPUT_DELAY_SECONDS = 1
"""The output is hidden for this long, so that a quick check that passes doesn't flash it."""

_STOP = Action("merge-progress.stop", "c ctrl+c", "cancel", method="stop")
_SEND_TO_AGENT = Action(
    "merge-progress.send", "s", "send the output to the agent", method="choose('SEND_TO_AGENT')"
)
_ACCEPT_HOOK_CHANGE = Action(
    "merge-progress.accept", "a", "accept this change, and land", method="choose('ACCEPT_HOOK_CHANGE')"
)
_ALLOW_SECRETS = Action(
    "merge-progress.allow-secrets", "y", "land it anyway", method="choose('ALLOW_SECRETS')"
)


class NextStep(Enum):
    SEND_TO_AGENT = auto()
    ACCEPT_HOOK_CHANGE = auto()
    ALLOW_SECRETS = auto()


class _PatchHighlighter(Highlighter):
    def highlight(self, text: Text) -> None:
        for pattern, style in ((r"^\+.*", "green"), (r"^-.*", "red"), (r"^(diff|@@) .*", "bold")):
            text.highlight_regex(pattern, style)


class MergeProgressDialog(Dialog[NextStep]):
    DEFAULT_CSS = """
    MergeProgressDialog > #box { width: 84; }
    MergeProgressDialog.output > #box { width: 130; height: 85%; }
    MergeProgressDialog Log {
        display: none; height: 1fr; margin-top: 1; padding: 0 1; overflow: auto auto; scrollbar-size: 1 1;
        background: $nonet-background; color: $nonet-text;
        &:focus { background-tint: transparent; }
    }
    MergeProgressDialog.output Log { display: block; }
    """
    BINDINGS = build_bindings(_STOP, priority=True) + build_bindings(
        _SEND_TO_AGENT,
        _ACCEPT_HOOK_CHANGE,
        _ALLOW_SECRETS,
        Action("merge-progress.hide", "q", "hide", method="cancel"),
        Action("merge-progress.close", "enter", "close", method="close_if_finished"),
    )

    def __init__(self, operation: MergeOperation) -> None:
        super().__init__()
        self.heading, self._operation = operation.heading, operation
        self._result_lines, self._spinner = Static(), SpinnerLine(operation.stage)
        self._output_log = Log(max_lines=MAX_OUTPUT_LINES, auto_scroll=False)
        self._written_line_count, self._is_output_due = 0, False

    def compose_body(self) -> ComposeResult:
        yield from (self._result_lines, self._spinner, self._output_log)

    def on_mount(self) -> None:
        self._operation.on_change = lambda: self.call_later(self._update_display)
        self._output_log.anchor()
        self.call_later(self._update_display)
        self.set_timer(_OUTPUT_DELAY_SECONDS, self._reveal_output)

    def on_unmount(self) -> None:
        self._operation.on_change = None

    def _reveal_output(self) -> None:
        self._is_output_due = True
        self._update_display()

    def _update_output(self) -> None:
        lines, total_line_count = self._operation.output_lines, self._operation.total_line_count
        new_line_count, self._written_line_count = (
            total_line_count - self._written_line_count,
            total_line_count,
        )
        if new_line_count >= len(lines):
            self._output_log.clear().anchor()
        self.set_class(bool(lines), "output")
        if new_line_count and lines:
            self._output_log.write_lines(list(lines)[-new_line_count:])
            self._output_log.focus()

    def _update_display(self) -> None:
        operation, next_steps = self._operation, self._list_next_steps()
        if operation.addresses and operation.has_succeeded:
            self.dismiss(None)
            return
        if self._is_output_due or operation.is_finished:
            self._update_output()
        lines = [
            Content.assemble(
                ("✔ ", "$nonet-idle") if result.succeeded else ("✘ ", "$nonet-failed"),
                escape_control_characters(result.summary),
            )
            for result in operation.results
        ]
        if NextStep.ALLOW_SECRETS in next_steps:
            lines.append(
                Content.styled("\nLand it anyway? A secret stays in the history.", "bold $nonet-blocked")
            )
        self._spinner.label, self._spinner.display = operation.stage, not operation.is_finished
        self._result_lines.display = bool(lines)
        self._result_lines.update(Content("\n").join(lines))
        if self._failure_status is MergeStatus.REFORMATTED:
            self._output_log.highlight, self._output_log.highlighter = True, _PatchHighlighter()
            self._output_log.notify_style_update()
        scroll_hints = [SCROLL] if self.has_class("output") else []
        if operation.is_finished:
            self.set_hints([*next_steps.values(), *scroll_hints, CLOSE])
        else:
            self.set_hints([_STOP, *scroll_hints, CANCEL.with_label("hide, and let it run")])

    @property
    def _failure_status(self) -> MergeStatus | None:
        failure = self._operation.failure
        return failure.attempt.status if failure and failure.attempt else None

    def _list_next_steps(self) -> dict[NextStep, Action]:
        failure, status = self._operation.failure, self._failure_status
        if not (failure and self._operation.is_finished):
            return {}
        if status is MergeStatus.CONFLICT:
            return {NextStep.SEND_TO_AGENT: _SEND_TO_AGENT.with_label("sync, and have the agent resolve it")}
        if status is MergeStatus.FAILED or failure.is_failed_check:
            return {NextStep.SEND_TO_AGENT: _SEND_TO_AGENT}
        if failure.needs_approval and status is MergeStatus.REFORMATTED:
            return {NextStep.ACCEPT_HOOK_CHANGE: _ACCEPT_HOOK_CHANGE}
        return {NextStep.ALLOW_SECRETS: _ALLOW_SECRETS} if failure.needs_approval else {}

    def action_choose(self, step_name: str) -> None:
        if NextStep[step_name] in self._list_next_steps():
            self.dismiss(NextStep[step_name])

    def action_close_if_finished(self) -> None:
        if self._operation.is_finished:
            self.dismiss(None)

    def action_stop(self) -> None:
        if not self._operation.is_finished:
            get_connection(self).send_without_reply(CancelMerges(self._operation.addresses))
