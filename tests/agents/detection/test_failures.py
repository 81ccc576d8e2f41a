"""The classification of errors, and failures and faults on screens that real agents drew."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nonet.agents.delivery.readiness import DeliveryContext, find_delivery_delay
from nonet.agents.detection.rules import detect_state
from nonet.agents.user_input import UnsentInput
from nonet.config.profiles import load_profiles
from nonet.model.agent import ScreenObservation, StatusReport
from nonet.model.failure import MAX_FAILURE_MESSAGE_LENGTH, FailureKind, classify_failure
from tests.agents.recordings import FAULT_RECORDINGS_DIRECTORY, load_recordings

PROFILES = load_profiles({})
NOON = datetime(2027, 1, 8, 12).timestamp()


def parametrize_faults(*scenarios, excluded_agents=()):
    return pytest.mark.parametrize(
        ("profile", "scenario", "observation"),
        [
            pytest.param(PROFILES[agent], scenario, observation, id=f"{agent}-{scenario}")
            for agent, _, scenario, observation in load_recordings(FAULT_RECORDINGS_DIRECTORY)
            if scenario in scenarios and agent not in excluded_agents
        ],
    )


@parametrize_faults(*FailureKind, excluded_agents=["opencode"])  # Only its transcript marks an error.
def test_kind_of_recorded_failure(profile, scenario, observation):
    assert detect_state(observation, profile).failure.kind == scenario


def test_no_other_recorded_screen_shows_a_failure():
    recordings = load_recordings()
    assert [entry[:3] for entry in recordings if detect_state(entry[3], PROFILES[entry[0]]).failure] == []


@parametrize_faults("retry")
def test_retry_wait_is_working(profile, scenario, observation):
    detection = detect_state(observation, profile)
    assert (detection.state, detection.detail) == ("working", "Retrying after an error")


@parametrize_faults("background-shell", "subagent", "mcp")
def test_state_of_claude_beside_a_turn(profile, scenario, observation):
    expected_states = {"background-shell": "idle", "subagent": "working", "mcp": "blocked"}
    assert detect_state(observation, profile).state == expected_states[scenario]


@pytest.mark.parametrize(("task_id", "state"), [("b4s024io5", "idle"), ("ab2819bca508bc012", "working")])
def test_background_shell_is_idle_unless_a_subagent_runs(task_id, state):
    reports = [StatusReport("working", task_id), StatusReport("working", text="1 shell still running")]
    assert detect_state(ScreenObservation(reports=reports), PROFILES["claude"]).state == state


@parametrize_faults("placeholder", "recalled")
def test_message_waits_for_text_after_the_cursor_unless_it_is_a_placeholder(profile, scenario, observation):
    context = DeliveryContext(
        observation=observation,
        detection=detect_state(observation, profile),
        unsent_input=UnsentInput(),
        input_pattern=profile.input,
        input_seen=True,
        placeholder_pattern=profile.placeholder,
    )
    assert (find_delivery_delay(context, steer=False) is None) == (scenario == "placeholder")


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Credit balance is too low", "usage_limit"),
        ("429 You exceeded your current quota, please check your plan", "usage_limit"),
        ("You've hit your 5-hour limit · resets 3:01pm (UTC)", "usage_limit"),
        ("You have reached your rate limit", "rate_limit"),
        ("API Error: 529 Overloaded", "server"),
        ("stream disconnected before completion", "server"),
        ("OAuth token has expired. Please run /login", "auth"),
        ("The gateway at localhost:429 refuses", "other"),
    ],
)
def test_kind_of_error_text(text, kind):
    assert classify_failure(text).kind == kind


@pytest.mark.parametrize(
    ("reset", "hours"),
    [
        ("Try again at 4:30 PM.", 4.5),
        ("resets 9am", 21),
        ("resets 3pm (Asia/Tokyo)", None),
        ("Try again at Jan 9th, 2027 4:30 PM.", None),
        ("resets 99:99pm", None),
    ],
)
def test_reset_time_is_parsed_only_if_it_is_unambiguous(reset, hours):
    failure = classify_failure(f"You've hit your usage limit. {reset}", now=NOON)
    assert failure.resets_at == (hours and NOON + hours * 3600 + 60)


@given(st.text())
def test_message_is_one_short_line(text):
    message = classify_failure(text, now=NOON).message
    assert 0 < len(message) <= MAX_FAILURE_MESSAGE_LENGTH and not {"\n", "\r", "\x1b"} & set(message)
