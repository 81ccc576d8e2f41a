"""Commands that list, read, rearrange and remove panes."""

import sys
import time

import click

from nonet.cli.completion import complete_removed_panes
from nonet.cli.options import json_option, pane_argument, panes_command, session_command
from nonet.cli.output import format_diffstat, print_json, print_table, print_warning
from nonet.cli.requests import send_request
from nonet.model.addressing import ALL_PANES
from nonet.model.agent import AgentState
from nonet.protocol.panes import (
    MovePane,
    ReadLog,
    ReadScreen,
    RemovePanes,
    RenamePane,
    RestartPanes,
    RestorePane,
)
from nonet.protocol.session import ListPanes
from nonet.protocol.views import PaneView
from nonet.protocol.wire import Event
from nonet.util.text import escape_control_characters, format_count
lazy from nonet.presentation.json_output import LogEntryJson, build_pane_json
lazy from nonet.presentation.pull_requests import format_link, format_status
lazy from nonet.presentation.status import format_breakage, format_reset_time, format_stack_note
lazy from nonet.protocol.adoption import DescribeAdoptable
lazy from nonet.protocol.trash import PaneRemoved, RemoveLanded

_STATE_COLOURS = {
    AgentState.WORKING: "cyan",
    AgentState.BLOCKED: "yellow",
    AgentState.IDLE: "green",
    AgentState.FAILED: "red",
}


@session_command("ls")
@json_option
def list_panes(as_json: bool) -> None:
    """List the panes, with their states and changes."""
    panes = send_request(ListPanes(with_full_text=as_json)).panes
    if as_json:
        print_json([build_pane_json(pane) for pane in panes])
    elif panes:
        print_table([("SLOT", "NAME", "AGENT", "STATE", "CHANGES", ""), *map(_format_pane_row, panes)])
    else:
        print_warning(send_request(DescribeAdoptable()) or "No panes yet. Start one: nonet new")


def format_state(pane: PaneView) -> str:
    return click.style(pane.status.state, _STATE_COLOURS.get(pane.status.state))


def format_changes(pane: PaneView) -> str:
    changes = pane.changes
    if changes.files and not changes.landed:
        return format_diffstat(changes.files, changes.added, changes.removed)
    return "landed" if changes.landed else "-"


def _format_pull_request(pane: PaneView) -> str:
    if (status := pane.pull_request) is None:
        return ""
    return f"{format_link(status) if sys.stdout.isatty() else f'#{status.number}'} {format_status(status)}"


def _format_pane_row(pane: PaneView) -> tuple[str, ...]:
    status, changes = pane.status, pane.changes
    conflicting_names = ", ".join(conflict.other for conflict in changes.conflicts)
    notes = [
        status.detail,
        status.failure.kind.label if status.failure and status.state is not AgentState.FAILED else "",
        format_reset_time(status) if status.failure else "",
        format_stack_note(pane),
        changes.problem,
        f"{status.queued_count} queued" if status.queued_count else "",
        f"{format_count(status.failed_count, 'message')} failed" if status.failed_count else "",
        f"check {changes.check}" if changes.check else "",
        pane.attempt.summary,
        f"conflicts with {conflicting_names}" if conflicting_names else "",
        format_breakage(pane),
    ]
    return (
        f"{pane.lane}:{pane.slot}",
        pane.name,
        escape_control_characters(pane.program),
        format_state(pane),
        format_changes(pane),
        "; ".join(filter(None, [_format_pull_request(pane), *map(escape_control_characters, notes)])),
    )


@session_command("read")
@pane_argument
@click.option("--history", "include_history", is_flag=True, help="Start with the scrollback.")
def read_screen(pane: str, include_history: bool) -> None:
    """Print a pane's screen as text. A removed pane keeps its last one."""
    click.echo(send_request(ReadScreen(pane, include_history)))


@panes_command("restart")
@click.option("--fresh", "fresh", is_flag=True, help="Start a new conversation.")
def restart_panes(panes: str, fresh: bool) -> None:
    """Restart the agent, in the same clone and conversation."""
    send_request(RestartPanes(panes, fresh))


@session_command("rename")
@pane_argument
@click.argument("name")
def rename_pane(pane: str, name: str) -> None:
    """Rename a pane. The path of its clone doesn't change."""
    send_request(RenamePane(pane, name))


@session_command("move")
@pane_argument
@click.argument("destination", metavar="LANE[:N]")
def move_pane(pane: str, destination: str) -> None:
    """Move a pane to a lane, which may be new, or to a slot.

    If the slot is taken, the two panes swap.
    """
    send_request(MovePane(pane, destination))


@panes_command("rm", required=False)
@click.option(
    "--landed",
    "only_landed",
    is_flag=True,
    help="Only panes whose work has all landed; without PANES, all such.",
)
def remove_panes(panes: str | None, only_landed: bool) -> None:
    """Stop the agent and move its clone to the trash."""

    def print_removed_pane(event: Event) -> None:
        if isinstance(event, PaneRemoved):
            click.echo(f"Removed {event.name}. To bring it back: nonet restore {event.name}")

    if only_landed:
        if not send_request(RemoveLanded(panes or ALL_PANES), print_removed_pane):
            print_warning("No pane was removed: none is idle with all its work landed.")
    elif panes is None:
        raise click.UsageError("Give PANES, --all or --landed.", click.get_current_context())
    else:
        for name in send_request(RemovePanes(panes)):
            print_removed_pane(PaneRemoved(name))


@session_command("restore")
@click.argument("name", shell_complete=complete_removed_panes)
def restore_pane(name: str) -> None:
    """Restore a removed pane, with all its files.

    Prints its name, which gains a number if another pane has taken it.
    """
    click.echo(send_request(RestorePane(name)))


@session_command("log")
@pane_argument
@json_option
def show_log(pane: str, as_json: bool) -> None:
    """Show a pane's prompts, changes of state and merges."""
    entries = send_request(ReadLog(pane))
    if as_json:
        print_json([LogEntryJson(entry.time, entry.kind, entry.text) for entry in entries])
        return
    for entry in entries:
        timestamp = click.style(time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.time)), dim=True)
        click.echo(
            f"{timestamp}  {entry.kind:10} {escape_control_characters(' '.join(entry.text.split()))}".rstrip()
        )
