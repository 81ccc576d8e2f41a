"""The definition of the end of a turn."""

from dataclasses import dataclass

from nonet.model.agent import AgentState, AgentStatus
from nonet.model.attention import is_new_failure

ACTIVE_STATES = (AgentState.WORKING, AgentState.BLOCKED)


@dataclass(frozen=True)
class Turn:
    start_time: float
    end_time: float
    message: str
    """A summary of the message that started it, if nonet delivered one."""
    has_queued_messages: bool


def is_turn_end(previous: AgentStatus, current: AgentStatus, *, has_exit_code: bool) -> bool:
    """Return whether the change from `previous` to `current` ends a turn.

    `has_exit_code` says that the pane's program was launched and has ended by itself.
    """
    match current.state:
        case AgentState.IDLE:
            # A short turn can end before the delivery of its message is confirmed, or go unobserved.
            is_queue_drained = previous.queued_count > 0 and not (current.queued_count or previous.failure)
            return previous.state in ACTIVE_STATES or is_queue_drained
        case AgentState.FAILED:
            return previous.state in ACTIVE_STATES or is_new_failure(previous, current)
        case AgentState.UNKNOWN:  # An agent without detection rules is never idle; its output just stops.
            return previous.state is AgentState.WORKING
        case AgentState.EXITED:  # Some agents exit when their task is complete.
            return has_exit_code and previous.state is not AgentState.EXITED
    return False
