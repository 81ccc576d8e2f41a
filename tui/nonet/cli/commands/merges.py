"""Commands that check, merge and sync a pane's work, and undo a merge."""

import sys
import time

import click

from nonet.cli.options import json_option, pane_argument, panes_command, read_text_argument, session_command
from nonet.cli.output import print_json, print_table, print_warning
from nonet.cli.requests import send_request
from nonet.model.merge import MergeAttempt, MergeMode, MergeOptions, MergeStatus
from nonet.protocol.merges import (
    CheckFinished,
    CheckPanes,
    CheckTogether,
    ListMerges,
    MergeFinished,
    MergePanes,
    MergeProgress,
    MergeResult,
    PaneSynced,
    ReadMergeOutput,
    RetargetPane,
    SendFailure,
    SyncPanes,
    UndoMerge,
)
from nonet.protocol.panes import FindPanes
from nonet.protocol.wire import Event
from nonet.util.errors import ExternalCommandError, NonetError, NotFoundError, PreconditionError
from nonet.util.text import escape_control_characters, format_list
lazy from nonet.presentation.json_output import build_merge_json

_STATUS_COLOURS = {MergeStatus.LANDED: "green", MergeStatus.CONFLICT: "yellow", MergeStatus.FAILED: "red"}


def _parse_positive_integer(text: str | int) -> int:
    if not (str(text).isdecimal() and 0 < int(text) < 1 << 31):
        raise ValueError(f"{text} is not a number from 1 up.")
    return int(text)


def _reject_empty_value(ctx: click.Context, option: click.Parameter, value: str | None) -> str:
    """Raise for an empty `value`. An unset shell variable must not cause a merge of unreviewed work."""
    if value == "":
        raise click.UsageError(f"{option.opts[0]} is empty.")
    return value or ""


message_option = click.option(
    "-m", "--message", "message", default="", help="The commit message; - reads standard input."
)
snapshot_option = click.option(
    "--snapshot",
    "snapshot_id",
    metavar="ID",
    callback=_reject_empty_value,
    help="Merge this snapshot, from `diff --json`.",
)
keep_commits_option = click.option(
    "--keep-commits", "keep_commits", is_flag=True, help="Keep the agent's commits; add one for the rest."
)
no_check_option = click.option(
    "--no-check", "skip_check", is_flag=True, help="Skip the project's check. Your hooks still run."
)
allow_secrets_option = click.option(
    "--allow-secrets", "allow_secrets", is_flag=True, help="Merge although it adds what looks like a secret."
)
accept_option = click.option(
    "--accept",
    "accepted_number",
    type=_parse_positive_integer,
    metavar="N",
    help="Merge attempt N with the changes that a hook made.",
)
_number_argument = click.argument("number", metavar="[N]", type=_parse_positive_integer, required=False)


def _print_progress(event: Event) -> None:
    match event:
        case MergeProgress(pane, stage, output):
            if stage and sys.stdout.isatty():
                click.secho(f"{pane}: {escape_control_characters(stage)}…", dim=True)
            click.echo(output, nl=False)
        case CheckFinished(pane, check_result):
            click.echo(f"{pane}: {check_result.detail}")
        case PaneSynced(pane, target, sync_result) if sync_result.has_markers or not sync_result.conflicts:
            click.echo(f"{pane}: {escape_control_characters(sync_result.describe(target))}")


def request_merge(request: MergePanes) -> None:
    """Send `request`, and print each result. The first failure becomes the command's error."""
    failures: list[MergeResult] = []
    unchanged: list[MergeResult] = []

    def handle_event(event: Event) -> None:
        if not isinstance(event, MergeFinished):
            _print_progress(event)
        elif not (result := event.result).succeeded and not failures:
            failures.append(result)
        elif result.attempt and result.attempt.status is MergeStatus.EMPTY and not result.attempt.url:
            unchanged.append(result)
        else:
            click.echo(escape_control_characters(result.summary))

    results = send_request(request, handle_event)
    if not results:
        raise NotFoundError("There is no pane to merge.", code="pane_not_found")
    if len(unchanged) == len(results):
        names = format_list([result.pane for result in unchanged], 99)
        raise PreconditionError(f"{names}: {unchanged[0].detail}", code="nothing_to_merge")
    for result in unchanged:
        click.echo(escape_control_characters(result.summary))
    if failures:
        raise _create_merge_error(failures[0])


def _create_merge_error(result: MergeResult) -> NonetError:
    match result.attempt:
        case MergeAttempt(status=MergeStatus.REFUSED, has_secrets=True):
            hint = "Remove it, or if it is no secret, add --allow-secrets."
            return PreconditionError(result.summary, hint=hint, code="contains_secret")
        case MergeAttempt(status=MergeStatus.CONFLICT, pane=pane, mode=mode):
            fetch_option = " --fetch" if mode is MergeMode.PR else ""
            hint = f"Hand it to the agent: nonet sync {pane}{fetch_option} --resolve"
            return PreconditionError(result.summary, hint=hint, code="conflict")
        case MergeAttempt(status=MergeStatus.FAILED, number=number):
            hint = f"Nothing of it landed. Its output: nonet merges {number}"
            return ExternalCommandError(result.summary, hint=hint, code="check_failed")
        case MergeAttempt(status=MergeStatus.REFORMATTED, number=number):
            hint = f"To land it with the change shown above, run this again with --accept {number}."
            return PreconditionError(result.summary, hint=hint, code="reformatted")
    return PreconditionError(result.summary, code=result.error_code or "merge_refused")


@panes_command("merge")
@message_option
@snapshot_option
@keep_commits_option
@click.option(
    "--branch",
    "branch",
    metavar="NAME",
    callback=_reject_empty_value,
    help="Merge into this branch, new or not, instead of the target.",
)
@click.option("--batch", "batch", is_flag=True, help="Check them together, once; bisect a failure.")
@click.option("--keep-going", "keep_going", is_flag=True, help="Go on after a pane that fails.")
@click.option(
    "--stack", "with_parents", is_flag=True, help="Land their unmerged parents first, in one batch."
)
@no_check_option
@allow_secrets_option
@accept_option
def merge_panes(
    panes: str,
    message: str,
    snapshot_id: str,
    keep_commits: bool,
    branch: str,
    batch: bool,
    keep_going: bool,
    with_parents: bool,
    skip_check: bool,
    allow_secrets: bool,
    accepted_number: int | None,
) -> None:
    """Merge each pane's work into its target, as one commit.

    Panes are merged in the order given, parents first, and the first failure stops the rest. Each is checked
    on the new tip; with --batch, only the final tree is checked, and the target moves once.
    Your uncommitted changes are preserved, or the merge is refused. `nonet undo` reverts a merge.
    """
    options = MergeOptions(
        mode=MergeMode.BRANCH if branch else MergeMode.MERGE,
        branch=branch,
        message=read_text_argument(message),
        keep_commits=keep_commits,
        check=not skip_check,
        accept=accepted_number or 0,
        allow_secrets=allow_secrets,
    )
    request_merge(
        MergePanes(
            panes,
            options,
            snapshot_id,
            batch=batch or with_parents,
            keep_going=keep_going,
            with_parents=with_parents,
        )
    )


@panes_command("check")
@click.option(
    "--together",
    "together",
    is_flag=True,
    help="Check their combined result, and name the smallest set that fails.",
)
@click.option("--send", "send", is_flag=True, help="Run nothing; send the last failure to the agent.")
def check_panes(panes: str, together: bool, send: bool) -> None:
    """Run the project's check on the result that a merge would have.

    The check is the `check` command in .nonet.toml. A merge of the same files doesn't run it again.
    """
    if send:
        for pane in send_request(FindPanes(panes)):
            click.echo(send_request(SendFailure(pane.address)))
    elif together:
        _check_together(panes)
    else:
        _check_separately(panes)


def _check_together(panes: str) -> None:
    results = send_request(CheckTogether(panes), _print_progress)
    for result in results:
        if not result.failing_sets:
            click.echo(result.describe())
    if failures := [result for result in results if result.failing_sets]:
        names = failures[0].failing_sets[0]
        raise ExternalCommandError(
            " ".join(result.describe() for result in failures),
            hint=f"Hand it to the agent: nonet check {names[-1]} --send" if names else "Its output is above.",
            code="check_failed",
        )


def _check_separately(panes: str) -> None:
    failed_panes = []

    def handle_event(event: Event) -> None:
        _print_progress(event)
        if isinstance(event, CheckFinished) and not event.result.passed:
            failed_panes.append(event.pane)

    send_request(CheckPanes(panes), handle_event)
    if failed_panes:
        raise ExternalCommandError(
            f"The check failed for {format_list(failed_panes)}.",
            hint="Its output is above.",
            code="check_failed",
        )


@panes_command("sync")
@click.option("--fetch", "fetch", is_flag=True, help="Fetch the target from its remote first.")
@click.option(
    "--resolve", "resolve", is_flag=True, help="On a conflict, write the markers and message the agent."
)
def sync_panes(panes: str, fetch: bool, resolve: bool) -> None:
    """Bring the target's new commits into the clone.

    Uncommitted work stays uncommitted. On a conflict, that pane is left unchanged.
    """
    conflicts: list[PaneSynced] = []

    def handle_event(event: Event) -> None:
        _print_progress(event)
        if isinstance(event, PaneSynced) and event.result.conflicts and not event.result.has_markers:
            conflicts.append(event)

    send_request(SyncPanes(panes, fetch, resolve), handle_event)
    if conflicts:
        message = " ".join(f"{event.pane}: {event.result.describe(event.target)}" for event in conflicts)
        raise PreconditionError(message, hint="Add --resolve to hand it to the agent.", code="conflict")


@session_command("retarget")
@pane_argument
@click.argument("branch")
def retarget_pane(pane: str, branch: str) -> None:
    """Change the branch that a pane merges into, such as next or origin/main."""
    send_request(RetargetPane(pane, branch))


@session_command("undo")
@_number_argument
def undo_merge(number: int | None) -> None:
    """Undo the last merge, or the whole of the last batch. Repeat it to undo earlier ones.

    The work appears in its pane's diff again. Works while the merge is still its branch's tip and has not
    been pushed. N selects a merge from `nonet merges`, such as one on another branch.
    """
    for attempt in send_request(UndoMerge(number or 0)):
        click.echo(escape_control_characters(f"{attempt.pane}: {attempt.detail}"))


@session_command("merges")
@_number_argument
@click.option(
    "-n", "limit", type=_parse_positive_integer, default=30, metavar="COUNT", help="How many to list."
)
@json_option
def list_merges(number: int | None, limit: int, as_json: bool) -> None:
    """List the merge attempts, or print the output of the check and hooks in attempt N."""
    if number:
        click.echo(send_request(ReadMergeOutput(number)))
        return
    attempts = send_request(ListMerges(limit))
    if as_json:
        print_json(list(map(build_merge_json, attempts)))
    elif attempts:
        print_table([("N", "WHEN", "PANE", "OUTCOME", ""), *map(_format_merge_row, attempts)])
    else:
        print_warning("Nothing has been merged here yet.")


def _format_merge_row(attempt: MergeAttempt) -> tuple[str, ...]:
    timestamp = time.strftime("%m-%d %H:%M", time.localtime(attempt.time))
    status = click.style(attempt.status, _STATUS_COLOURS.get(attempt.status))
    return str(attempt.number), timestamp, attempt.pane, status, escape_control_characters(attempt.detail)
