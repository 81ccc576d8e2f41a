"""Commands with which the user tries a pane's work before merging it."""

import click

from nonet.cli.completion import complete_panes
from nonet.cli.options import pane_argument, session_command
from nonet.cli.output import print_warning
from nonet.cli.requests import send_request
from nonet.protocol.trials import ApplyWork, StartDevServer, StopDevServer, UnapplyWork, WaitForDevServer

_LISTEN_TIMEOUT_SECONDS = 10


@session_command("apply")
@click.argument("pane", default="", shell_complete=complete_panes)
@click.option(
    "--snapshot", "snapshot_id", default="", metavar="ID", help="Apply this one, from `diff --json`."
)
@click.option("--undo", is_flag=True, help="Remove the applied work again.")
@click.option(
    "--keep-edited", is_flag=True, help="With --undo: skip files whose later edits overlap the work."
)
def apply_work(pane: str, snapshot_id: str, undo: bool, keep_edited: bool) -> None:
    """Put a pane's work into your own working tree, uncommitted.

    It replaces any work that is applied, and is refused where your own work is in the way. --undo restores
    the files exactly, and keeps the edits that you have made since. Applied work can be merged as usual.
    """
    if undo and snapshot_id:
        raise click.UsageError("--undo takes no --snapshot.")
    if undo:
        click.echo(send_request(UnapplyWork(pane, keep_edited)).describe())
    elif keep_edited or not pane:
        raise click.UsageError(
            "--keep-edited needs --undo." if keep_edited else "Name a PANE, or pass --undo."
        )
    else:
        click.echo(send_request(ApplyWork(pane, snapshot_id=snapshot_id)).describe())


@session_command("dev")
@pane_argument
@click.option("--stop", is_flag=True, help="End it.")
def run_dev_server(pane: str, stop: bool) -> None:
    """Run the project's `dev` command in a pane's clone.

    It runs in the background, and starts again after `nonet stop` or `restore`. Prints its URL if it listens
    within ten seconds.
    """
    if stop:
        was_running = send_request(StopDevServer(pane))
        click.echo(f"Stopped the dev server of {pane}." if was_running else f"{pane} runs no dev server.")
        return
    send_request(StartDevServer(pane))
    if url := send_request(WaitForDevServer(pane, _LISTEN_TIMEOUT_SECONDS)):
        click.echo(url)
    else:
        print_warning("It is running, but doesn't listen yet. `nonet ls --json` has its URL once it does.")
