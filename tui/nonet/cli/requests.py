"""Sends a command's requests to its session."""

from pathlib import Path
lazy from collections.abc import Callable

from nonet.cli.options import get_session_name
from nonet.cli.output import print_warning
from nonet.cli.spinner import Spinner
from nonet.client.connection import Client, connect_or_start
from nonet.config.session_directory import resolve_session_directory
from nonet.protocol.panes import WarningEvent
from nonet.protocol.wire import Event, Request
from nonet.util.errors import NotFoundError


def get_working_directory() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise NotFoundError(
            "The working directory has been moved or deleted.",
            hint="Change to another one.",
            code="working_directory_missing",
        ) from None


def get_session_directory() -> Path:
    return resolve_session_directory(get_session_name(), get_working_directory())


def connect_to_session(*, create: bool = False) -> Client:
    """Connect to the command's session. One that `--session` names must exist, unless `create` is set."""
    directory = get_session_directory()
    if get_session_name() and not create and not directory.is_dir():
        raise NotFoundError(
            f"No session is called {directory.name}.",
            hint="`nonet sessions` lists them.",
            code="session_not_found",
        )
    return connect_or_start(directory)


def send_request[T](
    request: Request[T], on_event: Callable[[Event], object] | None = None, *, create: bool = False
) -> T:
    """Send `request` on a new connection, and return its reply. Warnings are printed, not passed on."""

    def handle_event(event: Event) -> None:
        spinner.stop()
        if isinstance(event, WarningEvent):
            print_warning(event.text)
        elif on_event:
            on_event(event)
        spinner.start()

    with Spinner() as spinner, connect_to_session(create=create) as client:
        return client.send_request(request, handle_event)
