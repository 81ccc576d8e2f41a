"""How long a failure lasts, which description of it wins, and when nonet continues by itself."""

import pytest

from nonet.agents.continuation import build_continuation
from nonet.agents.failure_tracker import RESET_MARGIN_SECONDS, FailureTracker, SavedTurnState
from nonet.model.agent import AgentState, StateDetection
from nonet.model.failure import Failure, FailureKind

LIMIT = Failure(FailureKind.USAGE_LIMIT, "You've hit your limit", resets_at=1000)
UNKNOWN = Failure(FailureKind.OTHER, "The turn failed.")
BUDGET = Failure(FailureKind.BUDGET, "It has spent $2")


@pytest.fixture
def tracker():
    return FailureTracker(SavedTurnState())


def observe_state(tracker, state, failure=None):
    detection = StateDetection(AgentState(state), "report", "", failure=failure)
    tracker.track_detection(detection, is_new_turn=state == "working")


def test_failure_lasts_until_the_next_turn(tracker):
    observe_state(tracker, "idle", LIMIT)
    observe_state(tracker, "blocked")
    observe_state(tracker, "idle")
    assert tracker.failure == LIMIT

    observe_state(tracker, "working")
    assert tracker.failure is None


@pytest.mark.parametrize("failures", [(UNKNOWN, LIMIT), (LIMIT, UNKNOWN)])
def test_more_specific_description_wins(tracker, failures):
    for failure in failures:
        tracker.record_failure(failure)
    assert tracker.failure == LIMIT


def test_report_without_a_cause_does_not_replace_the_transcripts_message(tracker):
    observe_state(tracker, "idle", UNKNOWN)
    tracker.record_failure(recorded := Failure(FailureKind.OTHER, "The model refuses."))
    observe_state(tracker, "idle", UNKNOWN)
    assert tracker.failure == recorded


def test_dismissed_failure_is_not_read_from_the_screen_again(tracker):
    observe_state(tracker, "idle", LIMIT)
    tracker.dismiss_failure()
    observe_state(tracker, "idle", LIMIT)
    assert tracker.failure is None


def test_pending_failure_outlasts_a_dialog_and_outranks_the_agents_error(tracker):
    tracker.pending_failure = BUDGET
    for state in ("working", "blocked", "working"):
        observe_state(tracker, state)
    observe_state(tracker, "idle", UNKNOWN)
    assert tracker.failure == BUDGET


@pytest.mark.parametrize(("last_state", "is_interrupted"), [("blocked", True), ("idle", False)])
def test_only_a_turn_in_progress_is_interrupted(tracker, last_state, is_interrupted):
    observe_state(tracker, "working")
    observe_state(tracker, last_state)
    tracker.expect_interruption()
    tracker.handle_process_exit()
    assert (tracker.failure is not None) == is_interrupted


def test_usage_limit_is_continued_once(tracker):
    tracker.record_failure(LIMIT)
    assert tracker.continue_time == 1000 + RESET_MARGIN_SECONDS

    tracker.state.was_auto_continued = True
    assert tracker.continue_time is None


def test_repeated_continuation_quotes_the_original_prompt_once():
    message = build_continuation(LIMIT, "Add tax")
    assert message.endswith("Add tax") and build_continuation(LIMIT, message) == message
