"""Chooses the issue, pull request or branch that a new pane starts from."""

import re

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input, Static

from nonet.app.actions import Action
from nonet.app.context import AppContext, get_connection, redirect_errors
from nonet.app.dialogs.base import CANCEL, DECLINE, Choice, ChoiceDialog, Dialog
from nonet.app.dialogs.pane_creation import add_and_focus
from nonet.app.dialogs.progress import run_with_progress_dialog
from nonet.app.textual_adapter import build_bindings
from nonet.model.pull_request import StartKind, StartPoint
from nonet.protocol.panes import CreatePanes
from nonet.protocol.pull_requests import ListStartPoints
from nonet.util.errors import NotAllowedError
from nonet.util.text import escape_control_characters

_KIND_LABELS: dict[StartKind, str] = {"issue": "issue", "pull_request": "pull request", "branch": "branch"}
_MAX_LABEL_CHARACTERS = 36
_LIST_ROWS = 12
_SANDBOX = Action("untrusted.sandbox", "s", "start in a sandbox", method="choose(True)")
_TRUST = Action("untrusted.trust", "y", "I have read it: trust it", method="choose(False)")

NO_START_POINT = StartPoint("branch", "")


def format_start_point(start: StartPoint) -> str:
    reference = start.reference if start.kind == "branch" else f"#{start.reference.rpartition('/')[2]}"
    return escape_control_characters(f"{_KIND_LABELS[start.kind]} {reference}")


def _create_choice(start: StartPoint) -> Choice[StartPoint]:
    if start is NO_START_POINT:
        return Choice(start, "the current branch", "a new task")
    label = format_start_point(start)
    short_label = label if len(label) <= _MAX_LABEL_CHARACTERS else f"{label[: _MAX_LABEL_CHARACTERS - 1]}…"
    return Choice(
        start, short_label, start.title, f"{label} {start.reference if '://' in start.reference else ''}"
    )


class _StartPointDialog(ChoiceDialog[StartPoint]):
    """Opens with the branches, and adds the forge's items when they arrive."""

    def __init__(self, branches: list[StartPoint]) -> None:
        self._starts = branches
        super().__init__("Start from", list(map(_create_choice, [*branches, NO_START_POINT])), _LIST_ROWS)
        self._note = Static(Content.styled("Reading issues and pull requests…", "$nonet-muted"))

    def compose_body(self) -> ComposeResult:
        yield from super().compose_body()
        yield self._note

    def on_mount(self) -> None:
        self.run_worker(self._load_from_forge())

    async def _load_from_forge(self) -> None:
        with redirect_errors(self.show_error):
            self._starts = (
                await get_connection(self).send_request(ListStartPoints(from_forge=True)) + self._starts
            )
            self._update_choices(self.query_one(Input).value)
        self._note.display = False

    def on_input_changed(self, event: Input.Changed) -> None:
        event.prevent_default()
        self._update_choices(event.value)

    def _update_choices(self, query: str) -> None:
        """Offer a typed number too: the forge lists only the items that were updated last."""
        starts = [*self._starts, NO_START_POINT]
        match = re.fullmatch(r"#?(\d{1,9})", query.strip())
        if match and not any(start.reference.endswith(f"/{match[1]}") for start in starts):
            starts += [StartPoint("issue", match[1]), StartPoint("pull_request", match[1])]
        self.set_choices(list(map(_create_choice, starts)), query)


async def choose_start_point(app: AppContext) -> StartPoint | None:
    branches = await app.connection.send_request(ListStartPoints())
    return await app.push_screen_wait(_StartPointDialog(branches))


class _UntrustedDialog(Dialog[bool]):
    """Its result is whether to use a sandbox."""

    BINDINGS = build_bindings(_SANDBOX, _TRUST, DECLINE)
    heading = "A stranger's pull request"
    hints = (_SANDBOX, _TRUST, CANCEL)

    def __init__(self, reason: str) -> None:
        super().__init__()
        self._reason = reason

    def compose_body(self) -> ComposeResult:
        note = (
            "In a sandbox the agent gets none of your ignored files, and no setup, check or hook runs "
            "until you approve the code."
        )
        yield Static(Content(f"{escape_control_characters(self._reason)}\n\n{note}"))

    def action_choose(self, use_sandbox: bool) -> None:
        self.dismiss(use_sandbox)


async def create_from_start_point(app: AppContext, request: CreatePanes, start: StartPoint) -> bool:
    """Create the panes of `request` from `start`. Return False if the user declines a stranger's code."""
    request, label = replace(request, start_point=start), f"Reading {format_start_point(start)}"
    try:
        await run_with_progress_dialog(app, label, add_and_focus(app, request))
    except NotAllowedError as error:
        if error.code != "untrusted_pull_request":
            raise
        if (use_sandbox := await app.push_screen_wait(_UntrustedDialog(error.message))) is None:
            return False
        request = replace(request, sandbox=use_sandbox, trusts_code=not use_sandbox)
        await run_with_progress_dialog(app, label, add_and_focus(app, request))
    return True
