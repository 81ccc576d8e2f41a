import pytest

from nonet.model.agent import AgentState, AgentStatus
from nonet.server.core.turn import is_turn_end


@pytest.mark.parametrize(
    ("previous", "current", "has_exit_code", "expected"),
    [
        ("working", "idle", False, True),
        ("blocked", "idle", False, True),
        ("working", "unknown", False, True),
        ("working", "blocked", False, False),
        ("starting", "idle", False, False),
        ("working", "exited", True, True),
        ("working", "exited", False, False),
        ("exited", "exited", True, False),
    ],
)
def test_state_change_ends_turn(previous, current, has_exit_code, expected):
    statuses = AgentStatus(AgentState(previous)), AgentStatus(AgentState(current))

    assert is_turn_end(*statuses, has_exit_code=has_exit_code) is expected


def test_delivery_confirmed_after_short_turn_ends_turn():
    previous, current = AgentStatus(AgentState.IDLE, queued_count=1), AgentStatus(AgentState.IDLE)

    assert is_turn_end(previous, current, has_exit_code=False)
