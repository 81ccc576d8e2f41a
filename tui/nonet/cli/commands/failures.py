"""The command that resumes failed turns."""

import click

from nonet.cli.options import panes_command
from nonet.cli.output import print_warning
from nonet.cli.requests import send_request
from nonet.protocol.failures import ContinuePanes


@panes_command("continue")
@click.option("--skip", "skip", is_flag=True, help="Drop the failed turn, and go on with the queue.")
def continue_panes(panes: str, skip: bool) -> None:
    """Resume a failed or interrupted turn, then the queue.

    Prints the panes that had such a turn, and leaves the others alone. A stopped agent is started first.

    \b
      nonet continue --all     # after an outage or a reboot
    """
    names = send_request(ContinuePanes(panes, skip))
    for name in names:
        click.echo(name)
    if not names:
        print_warning("Nothing to continue: no such pane has a failed turn.")
