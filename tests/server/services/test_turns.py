import pytest

from nonet.model.agent import AgentState
from nonet.model.session import AttemptState
from nonet.server.core.phase import PanePhase
from nonet.server.services.backlog import select_admitted_panes
from nonet.server.services.messages import has_reached_state


@pytest.mark.parametrize("final_state", ["idle", "unknown"])
async def test_end_of_turn_creates_checkpoint(server, final_state):
    pane = server.open_pane("tax")

    server.set_states(pane, "working", final_state)
    await server.services.checkpoints.wait_for_checkpoints(pane)

    assert server.worker.get_arguments("create_checkpoint") == [(pane.clone, "turn", "")]


@pytest.mark.parametrize(
    ("states", "is_pending"), [(["idle"], True), (["unknown"], False), (["idle", "working"], False)]
)
async def test_check_is_pending_only_while_attempt_is_done(server, states, is_pending):
    pane = server.open_pane("tax", attempt=AttemptState(checked=True))

    server.set_states(pane, "working", *states)

    assert pane.record.attempt.check_pending is is_pending


@pytest.mark.parametrize(
    ("state", "queued_count", "phase", "expected"),
    [
        ("idle", 0, PanePhase.RUNNING, True),
        ("idle", 1, PanePhase.RUNNING, False),
        ("exited", 1, PanePhase.EXITED, True),
        ("exited", 0, PanePhase.RESTARTING, False),
    ],
)
async def test_wait_ignores_intermediate_states(server, state, queued_count, phase, expected):
    pane = server.open_pane("tax")
    server.assign_status(pane, state, queued_count=queued_count)
    pane.phase = phase

    assert has_reached_state(pane, [AgentState(state)]) is expected


@pytest.mark.parametrize(("state", "admitted_count"), [("working", 1), ("unknown", 1), ("idle", 2)])
async def test_backlog_admits_oldest_panes_up_to_limit(server, state, admitted_count):
    running = server.open_pane("running", prompt="task")
    server.assign_status(running, state)
    queued = [server.open_pane(f"queued{index}", backlog=True, created=index) for index in range(3)]
    for pane in queued:
        pane.phase = PanePhase.QUEUED

    assert select_admitted_panes([running, *reversed(queued)], 2) == queued[:admitted_count]
