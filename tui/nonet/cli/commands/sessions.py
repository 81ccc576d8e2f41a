"""Commands for whole sessions: layouts, the list of sessions, and stopping."""

import signal
from pathlib import Path

import click

from nonet.cli.commands.new import print_cloned_pane, select_default_session
from nonet.cli.completion import complete_layouts
from nonet.cli.options import json_option, session_command
from nonet.cli.output import print_json, print_table, print_warning
from nonet.cli.requests import get_session_directory, get_working_directory, send_request
from nonet.client.connection import stop_session
from nonet.client.sessions import list_sessions
from nonet.config.layouts import find_layout, list_layout_files, read_layout, summarize_layout
from nonet.config.session_directory import find_enclosing_repository
from nonet.protocol.session import LoadLayout, SaveLayout
from nonet.util.text import escape_control_characters, format_count
lazy from nonet.presentation.json_output import SessionJson


@click.group("layout", no_args_is_help=False)
def manage_layouts() -> None:
    """Save, load and list layouts: sessions as TOML that you can edit."""


@manage_layouts.add_command
@session_command("save")
@click.argument("name")
def save_layout(name: str) -> None:
    """Save this session's lanes and panes, and print the file's path."""
    click.echo(send_request(SaveLayout(name)))


@manage_layouts.add_command
@session_command("load")
@click.argument("name", shell_complete=complete_layouts)
@click.option("--no-prompts", "omit_prompts", is_flag=True, help="Start the agents without their prompts.")
def load_layout(name: str, omit_prompts: bool) -> None:
    """Add a layout's lanes and panes to the session.

    Existing panes with the same names are unchanged, and none is removed. Prints the new names.
    """
    layout = read_layout(find_layout(name, find_enclosing_repository(get_working_directory())))
    if repository := next(filter(None, [layout.repo, *(pane.repo for pane in layout.panes)]), None):
        select_default_session(Path(repository).expanduser())
    send_request(LoadLayout(name, not omit_prompts), print_cloned_pane, create=True)


@manage_layouts.add_command
@session_command("ls")
def list_layouts() -> None:
    """List your layouts, and those in the project's .nonet/layouts."""
    files = list_layout_files(find_enclosing_repository(get_working_directory())).values()
    rows = [
        [escape_control_characters(text) for text in (path.stem, summarize_layout(path), str(path))]
        for path in files
    ]
    if rows:
        print_table([("NAME", "PANES", "FILE"), *rows])
    else:
        print_warning("No layouts yet. Save one: nonet layout save NAME")


@click.command("sessions")
@json_option
def print_sessions(as_json: bool) -> None:
    """List all sessions, running or stopped."""
    sessions = list_sessions()
    if as_json:
        print_json(
            [
                SessionJson(
                    session.name,
                    session.source,
                    session.running,
                    session.panes,
                    session.needing_you,
                    session.problem,
                )
                for session in sessions
            ]
        )
    elif sessions:
        rows = [
            (session.name, session.summary, escape_control_characters(str(session.source or "")))
            for session in sessions
        ]
        print_table([("SESSION", "STATE", "REPOSITORY"), *rows])
    else:
        print_warning("No sessions yet. Run nonet in a git repository.")


@session_command("stop")
def stop_current_session() -> None:
    """Stop the agents and the server. The next `nonet` restores everything."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # This command may run in a pane that it terminates.
    if pane_count := stop_session(get_session_directory()):
        click.echo(f"Stopped {format_count(pane_count, 'pane')}. `nonet` brings the session back.")
    else:
        click.echo("No pane was running.")
