"""The stream of events about a session's panes."""

from nonet.protocol.views import PaneView
from nonet.protocol.wire import Event, Request


class PaneEvent(Event):
    time: float
    kind: str
    """docs/scripting.md lists them."""
    pane: PaneView
    """The view after the event."""


class SubscribeToEvents(Request[None]):
    """Report each pane as it is, and then every change. Reply only when the session stops."""
