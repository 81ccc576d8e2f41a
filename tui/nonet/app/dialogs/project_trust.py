"""Approving a project's commands, and proposing its `.nonet.toml`."""

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from nonet.app.actions import Action
from nonet.app.context import AppContext
from nonet.app.dialogs.base import CANCEL, DECLINE, Dialog, prompt_for_confirmation
from nonet.app.dialogs.progress import run_with_progress_dialog
from nonet.app.textual_adapter import build_bindings
from nonet.protocol.project import (
    ProjectCommands,
    ProposeProject,
    ReadProjectCommands,
    TrustCommands,
    TrustRequested,
    WriteProject,
)
from nonet.util.errors import NotFoundError, PreconditionError
from nonet.util.text import escape_control_characters

# Not Enter, which may have been meant for the pane or the dialog before this one.
_APPROVE = Action("project-trust.approve", "y", "approve", method="approve")


class _ApprovalDialog(Dialog[bool]):
    DEFAULT_CSS = """
    _ApprovalDialog VerticalScroll {
        height: auto; max-height: 50vh; margin-top: 1; scrollbar-size-vertical: 1;
    }
    _ApprovalDialog .command { padding-left: 2; }
    """
    BINDINGS = build_bindings(_APPROVE, DECLINE)
    hints = (_APPROVE, CANCEL.with_label("not now"))

    def __init__(self, project: ProjectCommands) -> None:
        super().__init__()
        self.heading, self._commands = f"Run the commands of {project.source.name}?", project.commands

    def compose_body(self) -> ComposeResult:
        yield Static("They run here, as you. If their text changes, nonet asks again.")
        with VerticalScroll():
            for command in sorted(self._commands, key=lambda command: command.trusted):
                note = " approved before" if command.trusted else ""
                yield Static(
                    Content.assemble((command.purpose, "bold $nonet-accent"), (note, "$nonet-muted"))
                )
                lines = map(escape_control_characters, command.text.split("\n"))
                yield Static(Content("\n".join(lines)), classes="command")

    def action_approve(self) -> None:
        self.dismiss(True)


async def _prompt_for_approval(app: AppContext, project: ProjectCommands) -> bool:
    if is_approved := bool(await app.push_screen_wait(_ApprovalDialog(project))):
        texts = [command.text for command in project.commands]
        await app.connection.send_request(TrustCommands(project.source, texts))
    return is_approved


async def ensure_trusted(app: AppContext, address: str) -> bool:
    """Return whether the project of the pane at `address` is approved, after prompting if it is not."""
    project = await app.connection.send_request(ReadProjectCommands(address))
    return all(command.trusted for command in project.commands) or await _prompt_for_approval(app, project)


async def review_project_commands(app: AppContext) -> None:
    pane = app.grid.pane
    project = await app.connection.send_request(ReadProjectCommands(pane.address if pane else ""))
    if not project.commands:
        raise NotFoundError(
            f"{project.source.name} has no commands to approve.",
            hint="`nonet init` proposes some.",
            code="no_commands",
        )
    if await _prompt_for_approval(app, project):
        app.show_message("Approved.")


def handle_trust_requested(app: AppContext, event: TrustRequested) -> None:
    if app.grid.pane and app.grid.pane.id == event.pane and not app.has_modal_screen:
        app.start_task(review_project_commands(app))


async def propose_project_file(app: AppContext, address: str = "", reason: str = "") -> bool:
    """Offer a `.nonet.toml` for the project of the pane at `address`. Return whether it is ready for use."""
    reply = app.connection.send_request(ProposeProject(address))
    proposal = await run_with_progress_dialog(app, "Reading the project", reply)
    if proposal.file.exists():
        raise PreconditionError(
            f"{reason}{proposal.file} exists already.",
            hint="`nonet init` prints what it would propose.",
            code="file_exists",
        )
    heading = f"{reason}Write {proposal.file.name} in {proposal.file.parent.name}?"
    if not await prompt_for_confirmation(app, heading, proposal.text, "write"):
        return False
    await app.connection.send_request(WriteProject(proposal))
    project = await app.connection.send_request(ReadProjectCommands(address))
    return not project.commands or await _prompt_for_approval(app, project)


async def ensure_check_configured(app: AppContext, address: str) -> bool:
    """Like `ensure_trusted`, but offer `init` if the project has no check."""
    project = await app.connection.send_request(ReadProjectCommands(address))
    if any(command.purpose == "check" for command in project.commands):
        return await ensure_trusted(app, address)
    return await propose_project_file(app, address, "There is no check. ")
