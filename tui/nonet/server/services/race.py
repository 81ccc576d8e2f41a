"""The state machine of one attempt in a race."""

from enum import Enum, auto

from nonet.model.session import RaceState


class RaceEvent(Enum):
    CHECK_PASSED = auto()
    RIVAL_WON_WHILE_WORKING = auto()
    RIVAL_WON_WHILE_DONE = auto()
    RIVAL_WON_WHILE_WAITING = auto()
    """The attempt is starting or shows a dialog, so an interrupt key could be lost or answer the dialog."""
    WORK_STARTED = auto()
    """The agent went from idle to working, because it received a message."""
    WORK_CONTINUED = auto()
    """The agent became working from any other state."""
    BECAME_IDLE = auto()
    """The agent is idle, and its queue is empty."""


_TRANSITIONS: dict[tuple[RaceState, RaceEvent], RaceState] = {
    ("on", RaceEvent.CHECK_PASSED): "won",
    ("on", RaceEvent.RIVAL_WON_WHILE_WORKING): "interrupted",
    ("on", RaceEvent.RIVAL_WON_WHILE_DONE): "lost",
    ("on", RaceEvent.RIVAL_WON_WHILE_WAITING): "outrun",
    ("outrun", RaceEvent.WORK_STARTED): "interrupted",
    ("outrun", RaceEvent.WORK_CONTINUED): "interrupted",
    # In the next two, the user starts any further turn, so nonet must not interrupt it.
    ("outrun", RaceEvent.BECAME_IDLE): "lost",
    ("interrupted", RaceEvent.WORK_STARTED): "lost",
}


def next_race_state(state: RaceState, event: RaceEvent) -> RaceState:
    """Return the state after `event`. On entering `interrupted`, the caller must interrupt the agent."""
    return _TRANSITIONS.get((state, event), state)
