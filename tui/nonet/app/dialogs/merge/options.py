"""The dialog that prompts for the commit message and the options of one pane's merge."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from nonet.app.actions import Action
from nonet.app.dialogs.base import CANCEL, Dialog
from nonet.app.screen_actions import NEW_LINE
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.fields import TextBox
from nonet.app.widgets.option_row import RadioRow
from nonet.model.changes import FileChange
from nonet.model.clone import Snapshot
from nonet.model.merge import MergeDefaults, MergeMode, MergeOptions
from nonet.presentation.summaries import wrap_line
from nonet.util.text import escape_control_characters, format_count

_MERGE = Action("merge.submit", "enter", "land", method="submit")
_CHANGE_OPTION = Action("merge.options", "tab left right", "options", key_label="Tab ←→")
_MAX_CHECK_CHARACTERS = 39


class MergeSummary(NamedTuple):
    """What the dialog shows above the message."""

    files: list[FileChange]
    exclusions: str
    """A description of what is left out. Empty if the whole snapshot is merged."""
    warnings: list[str]
    reply: str = ""
    """The start of the agent's last reply, as one printable line."""


class MergeDialog(Dialog[MergeOptions]):
    DEFAULT_CSS = """
    MergeDialog > #box { width: 84; }
    MergeDialog TextArea { height: auto; min-height: 4; max-height: 35vh; margin-bottom: 1; }
    MergeDialog Horizontal { height: auto; }
    MergeDialog .label { width: 9; color: $nonet-muted; }
    MergeDialog RadioRow { width: 1fr; }
    MergeDialog #no-check { width: 1fr; color: $nonet-muted; }
    MergeDialog #reply { margin-bottom: 1; color: $nonet-muted; }
    MergeDialog #summary { margin-bottom: 1; }
    """
    BINDINGS = build_bindings(_MERGE, priority=True)
    hints = (_MERGE, NEW_LINE, _CHANGE_OPTION, CANCEL)

    def __init__(
        self, pane_name: str, defaults: MergeDefaults, snapshot: Snapshot, summary: MergeSummary
    ) -> None:
        super().__init__()
        self.heading = f"Merge {pane_name}"
        self._defaults, self._snapshot, self._summary = defaults, snapshot, summary
        lines = defaults.message.split("\n")
        self._default_message = "\n".join(escape_control_characters(line.expandtabs()) for line in lines)
        self._message_box = TextBox(self._default_message)
        mode_labels = {
            MergeMode.MERGE: f"on {defaults.target}",
            MergeMode.BRANCH: f"on branch {defaults.branch}",
            MergeMode.PR: f"update #{defaults.pull_request}" if defaults.pull_request else "pull request",
        }
        self._mode_row = RadioRow(
            {mode: mode_labels[mode] for mode in defaults.available_modes}, defaults.mode
        )
        commits = format_count(defaults.commit_count, "commit")
        self._commits_row = RadioRow({False: "squash into one", True: f"keep the agent's {commits}"}, False)
        command = " ".join(defaults.check.removeprefix("set -e\n").split())
        if len(command) > _MAX_CHECK_CHARACTERS:
            command = f"{command[:_MAX_CHECK_CHARACTERS]}…"
        self._check_row = RadioRow({True: f"run {command}", False: "skip"}, True)

    def compose_body(self) -> ComposeResult:
        yield Static(_format_summary(self._summary), id="summary")
        columns, rows = self.app.size
        if lines := wrap_line(self._summary.reply, min(columns, 84) - 8, min(rows // 10, 4)):
            yield Static(Content("\n".join(f"│ {line}" for line in lines)), id="reply")
        yield self._message_box
        yield Horizontal(Static("Land", classes="label"), self._mode_row)
        if self._defaults.commit_count and not self._summary.exclusions:
            yield Horizontal(Static("Commits", classes="label"), self._commits_row)
        if self._defaults.check:
            yield Horizontal(Static("Check", classes="label"), self._check_row)
        else:
            note = Static(" none: `check` in .nonet.toml would test each merge first", id="no-check")
            yield Horizontal(Static("Check", classes="label"), note)

    def on_mount(self) -> None:
        self._message_box.move_cursor((0, len(self._message_box.document.get_line(0))))

    def action_submit(self) -> None:
        message = self._message_box.text
        if not message.strip():
            self.show_error("The commit needs a message.")
            return
        # The default message describes the agent's commits. If they are kept, the last commit needs another.
        if message == self._default_message:
            message = ""
        mode, keep_commits, run_check = self._mode_row.value, self._commits_row.value, self._check_row.value
        self.dismiss(MergeOptions(mode, "", self._snapshot, message, keep_commits, run_check))


def _format_summary(summary: MergeSummary) -> Content:
    if summary.exclusions:
        text = f"Leaving out {summary.exclusions}, which will stay in the pane."
        first_line = Content.styled(text, "$nonet-blocked")
    else:
        first_line = Content.assemble(
            format_count(len(summary.files), "file"),
            (f" +{sum(change.added for change in summary.files):,}", "$nonet-added"),
            (f" -{sum(change.removed for change in summary.files):,}", "$nonet-removed"),
        )
    warnings = (
        Content.styled(f"⚠ {escape_control_characters(text)}", "$nonet-blocked") for text in summary.warnings
    )
    return Content("\n").join([first_line, *warnings])
