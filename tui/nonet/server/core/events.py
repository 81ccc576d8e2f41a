"""The signals with which a service informs the services above it."""

from nonet.model.agent import AgentStatus
from nonet.model.transcript import TranscriptSummary
from nonet.protocol.terminals import Notice
from nonet.protocol.wire import Event
from nonet.server.core.pane import Pane
from nonet.server.core.turn import Turn
from nonet.util.signal import Signal


class SessionEvents:
    """No listener may depend on whether another listener of the same signal has run."""

    def __init__(self) -> None:
        self.pane_opened: Signal[Pane] = Signal()
        """A pane was created, restored or loaded. Its clone may not exist yet."""
        self.pane_closed: Signal[Pane] = Signal()
        self.status_changed: Signal[Pane, AgentStatus] = Signal()
        """The second argument is the previous status."""
        self.turn_ended: Signal[Pane, Turn] = Signal()
        """Follows the `status_changed` of the same transition."""
        self.transcript_changed: Signal[Pane, TranscriptSummary] = Signal()
        """`Pane.transcript` changed, which may be shortly after `turn_ended`. Passes the previous summary."""
        self.base_changed: Signal[Pane] = Signal()
        """The commit that a pane's work would land on has changed, or is known for the first time."""
        self.pane_merged: Signal[Pane] = Signal()
        self.commands_trusted: Signal[()] = Signal()
        self.session_changed: Signal[()] = Signal()
        """Something in the `SessionView` may have changed."""
        self.notification: Signal[Event] = Signal()
        """An event for every attached app."""

    def notify_failure(self, text: str) -> None:
        self.notification(Notice(text, failed=True))
