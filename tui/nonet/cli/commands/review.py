"""`nonet review`: the functions of the review screen, for scripts and for agents that review each other."""

import os
import re

import click

from nonet.cli.options import json_option, pane_argument, session_command
from nonet.cli.output import print_json
from nonet.cli.requests import send_request
from nonet.model.account import AgentAccount
from nonet.model.changes import ChangeStatus
from nonet.model.diff import Comparison
from nonet.model.review import Comment, Review
from nonet.presentation.json_output import ReviewJson, build_review_json
from nonet.protocol.review import FindFlags, FinishRound, OpenReview, SaveComment, SendComments
from nonet.protocol.transcripts import ReadAccount
from nonet.util.errors import InvalidArgumentError, PreconditionError
from nonet.util.multiline import escape_lines
from nonet.util.text import escape_control_characters, format_count


@session_command("review")
@pane_argument
@click.option(
    "-c",
    "--comment",
    "comments",
    nargs=2,
    multiple=True,
    metavar="LOCATION TEXT",
    help="Add a comment on PATH, PATH:12 or PATH:12-14. May be repeated.",
)
@click.option("--send", "send", is_flag=True, help="Send the comments to the agent, as one message.")
@click.option("--done", "mark_reviewed", is_flag=True, help="Mark the work as reviewed, as --send does too.")
@json_option
def review_pane(
    pane: str, comments: tuple[tuple[str, str], ...], send: bool, mark_reviewed: bool, as_json: bool
) -> None:
    """Show a pane's flags, comments, test runs and reply; add comments, or send them."""
    review = send_request(OpenReview(pane))
    reload_request = OpenReview(pane, review.snapshot, review.preview)
    for comment in [_parse_comment(review, location, text) for location, text in comments]:
        send_request(SaveComment(pane, comment))
    if send:
        review = send_request(reload_request)
        if not (comment_ids := [comment.id for comment in review.unsent_comments]):
            raise PreconditionError(
                "There is no comment to send.", hint="Add one with --comment.", code="no_comments"
            )
        send_request(SendComments(pane, review.preview, comment_ids, review.message))
    elif mark_reviewed:
        send_request(FinishRound(pane, review.preview))
    review = send_request(reload_request)
    flags = review.flags + send_request(FindFlags(pane, Comparison(review.preview.base, review.preview.tree)))
    account = send_request(ReadAccount(pane))
    (print_json if as_json else _print_review)(build_review_json(review, flags, account))
    if not as_json:
        _print_account(account)


def _print_account(account: AgentAccount) -> None:
    for run in account.test_runs:
        click.echo(f"$ {escape_control_characters(' '.join(run.command.split()))}: {run.result}")
    if account.test_warning:
        click.echo(f"{click.style('⚑', 'yellow')} {account.test_warning}")
    for heading, text in account.list_replies():
        click.echo(f"\n{click.style(heading, bold=True)}\n{escape_lines(text)}")


def _print_review(review: ReviewJson) -> None:
    click.echo(f"{format_count(len(review.unreviewed), 'file')} to review")
    for flag in review.flags:
        click.echo(f"{click.style('⚑', 'yellow')} {escape_control_characters(flag.path)}: {flag.reason}")
    for comment in review.comments:
        state = "sent" if comment.sent else "not sent yet"
        click.echo(f"✎ {comment.location} ({state}): {escape_control_characters(comment.text)}")


def _parse_comment(review: Review, location: str, text: str) -> Comment:
    """Build a comment on `location`, which is PATH, PATH:LINE or PATH:FIRST-LAST."""
    if not text.strip():
        raise InvalidArgumentError(
            f"The comment on {escape_control_characters(location)} is empty.", code="empty_comment"
        )
    path, start, end = location, 0, 0
    if match := re.fullmatch(r"(.+):([1-9]\d{0,8})(?:-([1-9]\d{0,8}))?", location):
        path, start, end = match[1], int(match[2]) - 1, int(match[3] or match[2])
    change = review.get_file(os.fsencode(os.path.normpath(path)))
    if end and change.binary:
        raise InvalidArgumentError(
            f"{escape_control_characters(path)} has no lines.",
            hint="Comment on the whole file.",
            code="binary_file",
        )
    is_old_side = bool(end) and change.status is ChangeStatus.DELETED
    return Comment.create(change, is_old_side, start, end, text)
