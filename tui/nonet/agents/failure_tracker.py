"""Remembers the failure of a pane's last turn until the next turn starts."""

import msgspec
from msgspec.structs import replace

from nonet.model.agent import AgentState, StateDetection
from nonet.model.failure import UNKNOWN_CAUSE_MESSAGE, Failure, FailureKind

RESET_MARGIN_SECONDS = 5.0  # The provider's clock may differ from this machine's.

_INTERRUPTION = Failure(FailureKind.INTERRUPTED, "The agent was stopped in the middle of its turn.")


class SavedTurnState(msgspec.Struct, omit_defaults=True):
    is_active: bool = msgspec.field(default=False, name="active")
    """The agent has signalled the start of a turn, and not its end."""
    failure: Failure | None = None
    is_dismissed: bool = msgspec.field(default=False, name="dismissed")
    """The user has dismissed the failure, which the agent may still display."""
    was_auto_continued: bool = msgspec.field(default=False, name="auto_continued")
    """nonet has continued after a usage limit, and no turn has succeeded since."""


class FailureTracker:
    def __init__(self, state: SavedTurnState) -> None:
        self.state = state
        self.pending_failure: Failure | None = None
        """The failure with which the current turn will end, because nonet is interrupting it."""

    @property
    def failure(self) -> Failure | None:
        return self.state.failure

    @property
    def continue_time(self) -> float | None:
        """When nonet continues the failed turn by itself, or None if it doesn't."""
        failure = self.failure
        if not failure or failure.kind is not FailureKind.USAGE_LIMIT or self.state.was_auto_continued:
            return None
        return failure.resets_at and failure.resets_at + RESET_MARGIN_SECONDS

    def track_detection(self, detection: StateDetection, *, is_new_turn: bool) -> None:
        state = self.state
        if is_new_turn:
            state.failure, state.is_dismissed = None, False
        if detection.state is AgentState.WORKING and detection.is_signalled:
            state.is_active = True
        elif detection.state in (AgentState.IDLE, AgentState.UNKNOWN) or detection.failure:
            state.is_active = False
            self._apply_pending_failure()
        if detection.failure and _get_specificity(detection.failure) > _get_specificity(self.failure):
            self.record_failure(detection.failure)

    def record_failure(self, failure: Failure) -> None:
        """Set `failure`. It replaces an earlier description of the same one, unless it is less specific."""
        current = self.failure
        if self.state.is_dismissed or (current and not current.kind.is_reported_by_agent):
            return
        if current and _get_specificity(failure) < _get_specificity(current):
            failure = current
        self.state.failure = replace(failure, resets_at=failure.resets_at or (current and current.resets_at))

    def expect_interruption(self) -> None:
        """Fail the active turn, if there is one, however the agent reacts to its termination."""
        if self.state.is_active:
            self.pending_failure = self.pending_failure or _INTERRUPTION

    def handle_process_exit(self) -> None:
        self._apply_pending_failure()
        self.state.is_active = False

    def dismiss_failure(self) -> None:
        self.state.failure, self.state.is_dismissed, self.state.was_auto_continued = None, True, False

    def reset(self) -> None:
        self.state.failure, self.state.is_dismissed, self.state.was_auto_continued = None, False, False

    def _apply_pending_failure(self) -> None:
        if self.pending_failure:
            self.state.failure, self.pending_failure = self.pending_failure, None


def _get_specificity(failure: Failure | None) -> int:
    if failure is None:
        return 0
    return 1 if failure.message == UNKNOWN_CAUSE_MESSAGE else 2 if failure.kind is FailureKind.OTHER else 3
