"""`nonet pr`."""

import click

from nonet.cli.commands import merges
from nonet.cli.options import json_option, pane_argument, read_text_argument, session_command
from nonet.cli.output import confirm_action, print_json, print_warning
from nonet.cli.requests import send_request
from nonet.model.merge import MergeMode, MergeOptions
from nonet.model.pull_request import PullRequestStatus, PullRequestText
from nonet.presentation.pull_requests import format_status
from nonet.protocol.merges import MergePanes
from nonet.protocol.pull_requests import ProposePullRequest, ReadFeedback, RefreshPullRequest, SendFeedback
from nonet.util.errors import ExternalCommandError, OperationCancelledError, PreconditionError
from nonet.util.text import escape_control_characters
lazy from nonet.presentation.json_output import build_pull_request_json

_PUSH_PARAMETERS = "message snapshot_id keep_commits title body is_draft should_edit accepted_number".split()


@session_command("pr")
@pane_argument
@click.option("--title", "title", metavar="TEXT", help="The title of a new pull request.")
@click.option("--body", "body", metavar="TEXT", help="Its description; - reads standard input.")
@click.option("-e", "--edit", "should_edit", is_flag=True, help="Edit the title and the body first.")
@click.option("--draft", "is_draft", is_flag=True, help="Open it as a draft.")
@merges.message_option
@merges.snapshot_option
@merges.keep_commits_option
@merges.no_check_option
@merges.allow_secrets_option
@merges.accept_option
@click.option("--status", "should_show_status", is_flag=True, help="Only show its checks and reviews.")
@json_option
@click.option(
    "--feedback", "should_send", is_flag=True, help="Only send its comments and failures to the agent."
)
@click.option("-y", "--yes", "assume_yes", is_flag=True, help="With --feedback: send without asking.")
@click.pass_context
def publish_pull_request(
    context: click.Context,
    pane: str,
    title: str | None,
    body: str | None,
    should_edit: bool,
    is_draft: bool,
    message: str,
    snapshot_id: str,
    keep_commits: bool,
    skip_check: bool,
    allow_secrets: bool,
    accepted_number: int | None,
    should_show_status: bool,
    as_json: bool,
    should_send: bool,
    assume_yes: bool,
) -> None:
    """Commit to the pane's branch, push it, and open a pull request.

    Run it again to add the pane's new work as a commit. Needs gh, the GitHub CLI.
    """
    has_push_option = any(context.params[name] for name in _PUSH_PARAMETERS)
    if should_show_status + should_send + has_push_option > 1:
        raise click.UsageError("--status, --feedback and the options of a push exclude each other.")
    if (as_json and not should_show_status) or (assume_yes and not should_send):
        raise click.UsageError("--json needs --status, and --yes needs --feedback.")
    if should_show_status:
        return _print_status(pane, as_json)
    if should_send:
        return _send_feedback(pane, assume_yes)
    message = read_text_argument(message)
    text = PullRequestText(title, body and read_text_argument(body), is_draft)
    options = MergeOptions(
        mode=MergeMode.PR,
        message=message,
        keep_commits=keep_commits,
        check=not skip_check,
        accept=accepted_number or 0,
        allow_secrets=allow_secrets,
        text=_edit_text(pane, text, message) if should_edit else text,
    )
    return merges.request_merge(MergePanes(pane, options, snapshot_id))


def _edit_text(pane: str, text: PullRequestText, message: str) -> PullRequestText:
    if (proposed := send_request(ProposePullRequest(pane, message=message))) is None:
        raise PreconditionError(
            f"{pane} has an open pull request, whose text is edited on the forge.",
            hint="Leave out --edit.",
            code="pull_request_exists",
        )
    initial_text = f"{text.title or proposed.title}\n\n{proposed.body if text.body is None else text.body}\n"
    edited_text = click.edit(initial_text, extension=".md", require_save=False) or ""
    title, _, body = edited_text.strip().partition("\n")
    if not title:
        raise OperationCancelledError("The text is empty, so nothing was pushed.")
    return PullRequestText(title, body.strip(), text.is_draft)


def _check_current(status: PullRequestStatus) -> None:
    if status.problem:
        raise ExternalCommandError(status.problem, code="status_stale")


def _print_status(pane: str, as_json: bool) -> None:
    status = send_request(RefreshPullRequest(pane))
    if as_json:
        print_json(build_pull_request_json(status))
    else:
        for line in (f"#{status.number} {status.title}", status.url, format_status(status)):
            click.echo(escape_control_characters(line))
        if feedback := send_request(ReadFeedback(pane)).text.partition("\n\n")[2]:
            click.echo(f"\n{feedback}\n")
            print_warning(f"To send that to the agent: nonet pr {pane} --feedback")
    _check_current(status)


def _send_feedback(pane: str, assume_yes: bool) -> None:
    _check_current(status := send_request(RefreshPullRequest(pane)))
    if not (message := send_request(ReadFeedback(pane))).keys:
        print_warning(f"#{status.number} has no new feedback: {format_status(status)}.")
        return
    click.echo(f"{message.text}\n")
    if not assume_yes:
        confirm_action(f"Send this to {pane}?", "Nothing was sent.")
    send_request(SendFeedback(pane, message))
    remainder = f" {message.omitted_count} more didn't fit: run this again." * bool(message.omitted_count)
    print_warning(f"It is on its way to {pane}.{remainder}")
