"""`nonet events`."""

import click

from nonet.cli.options import session_command
from nonet.cli.requests import connect_to_session, get_session_directory
from nonet.client.connection import Client, ConnectionLostError, connect_if_running
from nonet.presentation.json_output import build_event_json, encode_json
from nonet.protocol.events import PaneEvent, SubscribeToEvents
from nonet.protocol.wire import Event


def _print_event(event: Event) -> None:
    if isinstance(event, PaneEvent):
        click.echo(encode_json(build_event_json(event)))


@session_command("events")
def stream_events() -> None:
    """Print each change to a pane as a line of JSON, until the session stops.

    A line has `time`, `event`, and all that `ls --json` has for the pane. It begins with a `present` line for
    each pane, so that a script misses nothing.

    \b
      nonet events | jq -r 'select(.state == "blocked") | .name'
    """
    client: Client | None = connect_to_session()
    while client:
        try:
            with client:
                client.send_request(SubscribeToEvents(), _print_event)
            return
        except ConnectionLostError:  # a crash or an upgrade
            client = connect_if_running(get_session_directory())
