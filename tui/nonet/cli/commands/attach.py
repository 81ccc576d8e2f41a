"""Opens the grid."""

import contextlib
import os
import sys

import click

from nonet.cli.completion import complete_panes
from nonet.cli.options import get_session_name, session_command
from nonet.cli.requests import connect_to_session, get_session_directory
from nonet.config.user import load_config
from nonet.protocol.panes import FindPanes
from nonet.util.errors import PreconditionError
lazy from nonet.app.main import open_app


@session_command("attach")
@click.argument("pane", required=False, shell_complete=complete_panes)
def attach_session(pane: str | None) -> None:
    """Open the grid, at PANE if given.

    It attaches to the running session, else restores the saved one, else starts empty.
    """
    session = get_session_directory()
    check_terminal()
    config = load_config()
    client = connect_to_session(create=True)
    focused_pane_id = client.send_request(FindPanes(pane))[0].id if pane else ""
    result = open_app(session, client.stream, config, focused_pane_id)
    if result.next_command:
        exec_command(*result.next_command)
    attach_command = f"nonet -s {name}" if (name := get_session_name()) else "nonet"
    with contextlib.suppress(OSError):  # The terminal may have been closed.
        click.echo(
            f"Stopped. `{attach_command}` brings the session back."
            if result.stopped
            else f"Detached. The agents keep running; `{attach_command}` comes back."
        )


def exec_command(*arguments: str) -> None:
    """Replace this process with the nonet command `arguments`."""
    os.execv(sys.executable, [sys.executable, "-P", "-m", "nonet", *arguments])


def check_terminal() -> None:
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        raise PreconditionError(
            "The grid needs a terminal.",
            hint="In a script, use commands such as `nonet new` and `nonet ls`.",
            code="no_terminal",
        )
