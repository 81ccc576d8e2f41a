"""Commands for a project's `.nonet.toml`."""

import click

from nonet.cli.completion import complete_panes
from nonet.cli.options import session_command
from nonet.cli.output import is_interactive, print_warning
from nonet.cli.requests import send_request
from nonet.model.addressing import ALL_PANES
from nonet.protocol.panes import FindPanes
from nonet.protocol.project import (
    ProjectCommands,
    ProposeProject,
    ReadProjectCommands,
    TrustCommands,
    WriteProject,
)
from nonet.util.errors import OperationCancelledError, PreconditionError
from nonet.util.text import escape_control_characters


@session_command("init")
@click.option("-w", "--write", "write", is_flag=True, help="Write the file without asking.")
def init_project(write: bool) -> None:
    """Propose a .nonet.toml based on the project's files.

    Reads package.json, pyproject.toml, Cargo.toml, go.mod, the Makefile, and ignored files such as .env.
    """
    proposal = send_request(ProposeProject())
    path_text = escape_control_characters(str(proposal.file))
    if proposal.file.exists() and write:
        raise PreconditionError(
            f"{path_text} exists already.", hint="Edit it, or delete it first.", code="path_exists"
        )
    click.echo(proposal.text, nl=False)
    if proposal.file.exists():
        print_warning(f"{path_text} exists already, and is unchanged.")
    elif write or (is_interactive() and click.confirm(f"\nWrite this to {path_text}?")):
        send_request(WriteProject(proposal))
        print_warning(f"Wrote {path_text}. To approve its commands: nonet trust")
    else:
        print_warning("Nothing was written. To write it: nonet init --write")


@session_command("trust")
@click.argument("pane", default="", shell_complete=complete_panes)
@click.option(
    "-y",
    "--yes",
    "assume_yes",
    is_flag=True,
    help="Approve without asking, as happens with no terminal.",
)
def trust_project(pane: str, assume_yes: bool) -> None:
    """Print this project's commands, and approve them.

    These are `setup` and `check` in .nonet.toml, and what its layouts start. Approval is for the exact text.
    It covers the other repositories of this session's panes too.

    With PANE, it covers that pane's repository, and the code of a stranger's pull request in that pane.
    """
    if pane:
        _approve_commands(send_request(ReadProjectCommands(pane)), assume_yes)
        return
    current_project = send_request(ReadProjectCommands())
    panes_by_source = {
        view.source: view
        for view in send_request(FindPanes(ALL_PANES))
        if view.source != current_project.source
    }
    projects = [
        project
        for project in (
            current_project,
            *(
                send_request(ReadProjectCommands(view.address, with_code=False))
                for view in panes_by_source.values()
            ),
        )
        if project.commands
    ]
    if not projects:
        print_warning("This project has no commands to approve. `nonet init` proposes some.")
    for project in projects:
        if panes_by_source:
            click.echo(f"In {escape_control_characters(str(project.source))}:")
        _approve_commands(project, assume_yes)


def _approve_commands(project: ProjectCommands, assume_yes: bool) -> None:
    for entry in project.commands:
        click.secho(f"{entry.purpose}{' (approved before)' * entry.trusted}:", bold=True)
        for line in entry.text.split("\n"):
            click.echo(f"  {escape_control_characters(line)}")
    must_confirm = (
        is_interactive() and not assume_yes and not all(entry.trusted for entry in project.commands)
    )
    if must_confirm and not click.confirm("Let nonet run these on this machine?"):
        raise OperationCancelledError("Nothing was approved.")
    send_request(TrustCommands(project.source, [entry.text for entry in project.commands]))
    click.echo("Approved.")
