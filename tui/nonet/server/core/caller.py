"""What a service knows about the client that sent a request."""

from dataclasses import dataclass
from pathlib import Path
lazy from collections.abc import Callable

from nonet.protocol.wire import Event

type EventReporter = Callable[[Event], None]


@dataclass(frozen=True, slots=True)
class Caller:
    env: dict[str, str]
    cwd: Path
    pid: int
    """0 if the client has exited or is in another pid namespace."""
    is_attached: bool
    """True for an app, and False for a command."""
    report_event: EventReporter
    """Sends the client an event as progress of its request."""
