"""Commands that list what needs the user, and answer an agent's request."""

import click

from nonet.cli.options import json_option, pane_argument, session_command
from nonet.cli.output import print_json, print_warning
from nonet.cli.requests import send_request
from nonet.model.approval import Answer
from nonet.presentation.inbox import build_inbox_json, format_detail_text, format_item_age, list_row_details
from nonet.protocol.inbox import AnswerRequest, InboxDetail, ListInbox
from nonet.util.text import escape_control_characters


@session_command("inbox")
@json_option
def list_inbox(as_json: bool) -> None:
    """List what needs you, most urgent first.

    Each entry has the whole permission request, question, failure or reply. One that `nonet answer` can
    answer has a request id.
    """
    details = send_request(ListInbox())
    if as_json:
        print_json(list(map(build_inbox_json, details)))
    elif details:
        click.echo("\n\n".join(map(_format_entry, details)))
    else:
        print_warning("Nothing needs you.")


def _format_entry(detail: InboxDetail) -> str:
    item, pane = detail.item, detail.item.pane
    fields = [click.style(pane.name, bold=True), item.kind, format_item_age(item)]
    fields += [text for text, _ in list_row_details(pane)]
    if item.request_id:
        fields.append(f"--request {item.request_id}")
    lines = [f"Task: {' '.join(pane.task.split())}"] if pane.task else []
    lines += format_detail_text(detail).expandtabs(4).split("\n")
    return "\n".join(
        ["  ".join(fields), *(f"  {escape_control_characters(line)}".rstrip() for line in lines)]
    )


@session_command("answer")
@pane_argument
@click.argument("decision", type=click.Choice(["allow", "deny"], case_sensitive=False))
@click.option("--request", "request_id", metavar="ID", required=True, help="The id that `nonet inbox` shows.")
@click.option("--reason", "reason", metavar="TEXT", default="", help="With deny: tell the agent why.")
@click.option(
    "--reply", "replies", metavar="TEXT", multiple=True, help="With allow: answer a question. One for each."
)
@click.option("--always", is_flag=True, help="With allow: let every sandbox of the source reach that name.")
def answer_request(
    pane: str, decision: str, request_id: str, reason: str, replies: tuple[str, ...], always: bool
) -> None:
    """Allow an agent's request once, or deny it.

    Nothing is sent, and the status is 1, if the request has changed or has been answered. Only you can
    answer: the command is refused in an agent's pane.

    \b
      nonet answer tax allow --request 5f3a9c01
      nonet answer tax deny --request 5f3a9c01 --reason "Use the staging database"
    """
    if reason and decision == "allow":
        raise click.UsageError("--reason goes with deny.")
    if always and decision == "deny":
        raise click.UsageError("--always goes with allow.")
    "".join([request_id, reason, *replies]).encode()  # Raises if the command line wasn't UTF-8.
    send_request(AnswerRequest(pane, request_id, Answer(decision == "allow", reason, list(replies), always)))
