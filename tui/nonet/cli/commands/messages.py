"""Commands that send messages to panes, manage their queues, and wait for their states."""

import math
import re
import sys
import time

import click

from nonet.cli.options import PanesCommand, json_option, pane_argument, panes_command, session_command
from nonet.cli.output import print_json, print_table, print_warning
from nonet.cli.requests import connect_to_session, get_session_directory, send_request
from nonet.cli.spinner import Spinner
from nonet.client.connection import ConnectionLostError, connect_if_running
from nonet.model.agent import AgentState
from nonet.model.message import MAX_MESSAGE_BYTES, DeliveryStage, Message, sanitize_message_text
from nonet.protocol.messages import CancelMessages, EditMessage, ReadQueue, SendMessage, WaitForState
from nonet.util.errors import NotFoundError, ServerUnavailableError, format_suggestion
from nonet.util.text import escape_control_characters, format_count, format_duration
lazy from nonet.presentation.json_output import build_message_json


def _read_message_text(argument: str) -> str:
    """Return the sanitized `argument`, or standard input if it is `-`."""
    if argument == "-":
        data = sys.stdin.buffer.read(MAX_MESSAGE_BYTES + 1)
        argument = data.decode(errors="replace" if len(data) > MAX_MESSAGE_BYTES else "strict")
    argument.encode()  # Raises if the command line wasn't UTF-8.
    return sanitize_message_text(argument)


class _SendCommand(PanesCommand):
    """Parses `"- fix this"` as TEXT, since no option has a space in its name."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        text_args = [] if "--" in args else [arg for arg in args if re.match(r"-[^=]*\s", arg)]
        if text_args:
            args = [*(arg for arg in args if arg not in text_args), "--", *text_args]
        return super().parse_args(ctx, args)


@panes_command("send", cls=_SendCommand)
@click.argument("text")
@click.option("--now", "now", is_flag=True, help="Steer an agent that is working, ahead of other messages.")
@click.option("--wait", "wait", is_flag=True, help="Return once it is delivered; status 1 if it fails.")
def send_message(panes: str, text: str, now: bool, wait: bool) -> None:
    """Queue a message, which is delivered once the agent is idle.

    It is never sent into a dialog, or appended to text that you have typed. A plain command receives it
    immediately. If there are agents, --all excludes shells and plain commands. A TEXT of - reads standard
    input. Put -- before a single word that starts with a dash.

    \b
      nonet send tax "Now add a test"
      git log -3 | nonet send --all -
    """
    for receipt in send_request(SendMessage(panes, _read_message_text(text), now, wait)):
        if receipt.delay_reason:
            print_warning(f"Queued for {receipt.pane}: {receipt.delay_reason}.")


@session_command("queue")
@pane_argument
@click.argument("message_id", metavar="[ID]", type=int, required=False)
@click.option("--cancel", "cancel", is_flag=True, help="Remove message ID, or all, from the queue.")
@click.option(
    "--edit", "new_text", metavar="TEXT", help="Replace the text of message ID; - reads standard input."
)
@click.option("--retry", "retry", is_flag=True, help="Queue the failed message ID again.")
@click.option("--delivered", "include_delivered", is_flag=True, help="Also list the recently delivered ones.")
@json_option
def manage_queue(
    pane: str,
    message_id: int | None,
    cancel: bool,
    new_text: str | None,
    retry: bool,
    include_delivered: bool,
    as_json: bool,
) -> None:
    """List a pane's pending and failed messages, with the reasons.

    With an ID alone, print that message.
    """
    if cancel + (new_text is not None) + retry > 1:
        raise click.UsageError("Give only one of --cancel, --edit and --retry.")
    if cancel:
        print_warning(f"Cancelled {format_count(send_request(CancelMessages(pane, message_id)), 'message')}.")
    elif new_text is not None or retry:
        if message_id is None:
            raise click.UsageError("Give the ID of the message.")
        send_request(
            EditMessage(pane, message_id, None if new_text is None else _read_message_text(new_text))
        )
    elif message_id is not None:
        texts = {message.id: message.text for message in send_request(ReadQueue(pane))}
        if message_id not in texts:
            raise NotFoundError(
                f"There is no message {message_id}.",
                hint=f"`nonet queue {pane}` lists them.",
                code="message_not_found",
            )
        click.echo(texts[message_id])
    else:
        messages = send_request(ReadQueue(pane))
        if not include_delivered:
            messages = [message for message in messages if message.stage is not DeliveryStage.DELIVERED]
        _print_messages(messages, as_json)


def _print_messages(messages: list[Message], as_json: bool) -> None:
    if as_json:
        print_json(list(map(build_message_json, messages)))
    elif messages:
        print_table([("ID", "STATE", "AGE", "MESSAGE", ""), *map(_format_message_row, messages)])
    else:
        print_warning("No message is queued.")


def _format_message_row(message: Message) -> tuple[str, ...]:
    age = format_duration(time.time() - message.time)
    return str(message.id), message.state, age, message.format_summary(), message.reason


def _parse_states(ctx: click.Context, option: click.Parameter, text: str) -> list[AgentState]:
    names = [name.strip().lower() for name in text.split(",")]
    for name in names:
        if name not in AgentState:
            hint = format_suggestion(name, AgentState) or f" Choose from {', '.join(AgentState)}."
            raise click.BadParameter(f"{escape_control_characters(name)} is not a state.{hint}")
    return [AgentState(name) for name in names]


def _validate_timeout(ctx: click.Context, option: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not (math.isfinite(seconds) and 0 <= seconds < 1e9):
        raise click.BadParameter("Give a number of seconds, from 0 up.")
    return seconds


@panes_command("wait")
@click.option(
    "--for",
    "states",
    default="idle,blocked,exited",
    metavar="STATE,...",
    callback=_parse_states,
    show_default=True,
    help="The states that end the wait.",
)
@click.option("--any", "any_pane", is_flag=True, help="Return as soon as one pane is in such a state.")
@click.option(
    "--timeout",
    "timeout",
    type=float,
    metavar="SECONDS",
    callback=_validate_timeout,
    help="Fail after this time.",
)
def wait_for_panes(panes: str, states: list[AgentState], any_pane: bool, timeout: float | None) -> int:
    """Block until panes are idle, blocked, exited or failed, and print their states.

    A pane isn't idle here until the turn of the last message sent to it has ended. A failed pane always ends
    the wait, with status 1 unless --for names `failed`. The status is also 1 after a timeout.
    """
    start_time, results = time.monotonic(), None
    with Spinner():
        client, session = connect_to_session(), get_session_directory()
        while results is None:
            remaining_seconds = timeout and max(timeout - int(time.monotonic() - start_time), 0)
            try:
                with client:
                    results = client.send_request(WaitForState(panes, states, any_pane, remaining_seconds))
            except ConnectionLostError:  # The agents survive a restart of the server, so continue to wait.
                if not (next_client := connect_if_running(session)):
                    raise ServerUnavailableError(
                        "The session was stopped during the wait.",
                        hint="`nonet` restores it.",
                        code="session_stopped",
                    ) from None
                client = next_client
    for result in results:
        click.echo(f"{result.pane} {result.state}")
        if result.failure:
            print_warning(
                f"{result.pane}: {result.failure.summary} (`nonet continue {result.pane}` resumes it)"
            )
        if result.failed:
            print_warning(
                f"{format_count(result.failed, 'message')} failed. See `nonet queue {result.pane}`."
            )
    return int(AgentState.FAILED not in states and any(result.failure for result in results))
