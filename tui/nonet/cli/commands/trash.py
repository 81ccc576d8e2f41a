"""Commands for the trash."""

import math
import sys
import time

import click

from nonet.cli.completion import complete_removed_panes
from nonet.cli.options import json_option, session_command
from nonet.cli.output import print_json, print_table, print_warning
from nonet.cli.requests import send_request
from nonet.model.trash import DEFAULT_MIN_AGE_DAYS
from nonet.protocol.trash import DeletionResult, DeletionStarted, FreeTrash, ListTrash
from nonet.protocol.wire import Event
from nonet.util.errors import PreconditionError
from nonet.util.text import escape_control_characters, format_duration, format_list, format_size
lazy from nonet.presentation.json_output import TrashEntryJson


@session_command("trash")
@json_option
def list_trash(as_json: bool) -> None:
    """List the removed panes, which `restore` brings back."""
    entries = send_request(ListTrash())
    if as_json:
        print_json([TrashEntryJson(entry.name, entry.time, entry.task) for entry in entries])
    elif entries:
        rows = (
            (
                entry.name,
                f"{format_duration(time.time() - entry.time)} ago",
                escape_control_characters(entry.task[:60]),
            )
            for entry in entries
        )
        print_table([("NAME", "REMOVED", "TASK"), *rows])
    else:
        print_warning("The trash is empty.")


@session_command("gc")
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=complete_removed_panes)
@click.option(
    "--older-than",
    "min_age_days",
    type=click.FloatRange(min=0),
    metavar="DAYS",
    help="Free the clones that were removed at least DAYS ago; 0 frees all.",
)
@click.option("-n", "--dry-run", "dry_run", is_flag=True, help="Only print what would be freed.")
def collect_garbage(names: tuple[str, ...], min_age_days: float | None, dry_run: bool) -> None:
    """Free removed panes' clones: those named, or those 30 days in the trash.

    Only their ignored files are lost: commits, branches, stashes and checkpoints stay in the vault, and
    `restore` still works. A clone with work that the vault can't hold is named and kept.
    """
    if min_age_days is None:
        min_age_days = 0 if names else DEFAULT_MIN_AGE_DAYS
    elif math.isnan(min_age_days):
        raise click.BadParameter("nan is not a number of days.", param_hint="--older-than")
    verb = "Would free" if dry_run else "Freed"

    def print_result(event: Event) -> None:
        if isinstance(event, DeletionStarted) and sys.stderr.isatty():
            click.secho(f"{event.name} ({event.index} of {event.total})…", dim=True, err=True)
        elif isinstance(event, DeletionResult):
            label = event.name if event.failed else f"{event.name} ({format_size(event.size)})"
            reason = escape_control_characters(event.retention_reason)
            click.echo(f"Kept {label}: {reason}." if reason else f"{verb} {label}.")

    results = send_request(
        FreeTrash(dry_run, min_age_days, [name for argument in names for name in argument.split(",")]),
        print_result,
    )
    retained = [entry for entry in results if entry.retention_reason]
    failed_names = [entry.name for entry in retained if entry.failed or (names and not min_age_days)]
    if freed_sizes := [entry.size for entry in results if not entry.retention_reason]:
        click.echo(f"{verb} {format_size(sum(freed_sizes))} in all.")
    elif not failed_names:
        click.echo("Nothing to free.")
    if failed_names:
        raise PreconditionError(
            f"Can't free {format_list(failed_names)}.",
            hint="Fix the cause above, and run `nonet gc` again.",
            code="gc_failed",
        )
    if not names and any(time.time() - entry.removed_at < min_age_days * 86400 for entry in retained):
        print_warning("To free the newer clones too: nonet gc --older-than 0")
