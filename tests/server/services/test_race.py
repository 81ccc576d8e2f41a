import pytest

from nonet.server.services.race import RaceEvent, next_race_state


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ("CHECK_PASSED", "won"),
        ("RIVAL_WON_WHILE_DONE CHECK_PASSED", "lost"),
        ("RIVAL_WON_WHILE_WORKING BECAME_IDLE", "interrupted"),
        ("RIVAL_WON_WHILE_WORKING WORK_STARTED", "lost"),
        ("RIVAL_WON_WHILE_WAITING WORK_CONTINUED", "interrupted"),
        ("RIVAL_WON_WHILE_WAITING BECAME_IDLE WORK_STARTED", "lost"),
    ],
)
def test_race_transitions(events, expected):
    state = "on"
    for name in events.split():
        state = next_race_state(state, RaceEvent[name])

    assert state == expected


@pytest.mark.parametrize("state", ["", "won", "lost"])
def test_final_states_ignore_every_event(state):
    assert {next_race_state(state, event) for event in RaceEvent} == {state}
