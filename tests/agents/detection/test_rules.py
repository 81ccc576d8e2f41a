"""State detection and readiness for a message, on recorded screens and on synthetic observations."""

import pytest
from msgspec.structs import replace

from nonet.agents.delivery.readiness import DeliveryContext, find_delivery_delay
from nonet.agents.detection.rules import detect_state, get_seconds_until_state_change
from nonet.agents.detection.screen_patterns import split_cursor_line
from nonet.agents.user_input import UnsentInput
from nonet.config.profiles import Profile, compile_screen_pattern, load_profiles
from nonet.model.agent import ScreenObservation, StatusReport
from tests.agents.recordings import load_recordings

PROFILES = load_profiles({})
EXPECTED_STATES = {
    "trust": {"blocked"},
    "login": {"blocked"},
    "permission": {"blocked"},
    "working": {"working"},
    "idle": {"idle"},
    "quote": {"idle"},
    "draft": {"idle"},
    "menu": {"idle", "blocked", "unknown"},
}
RECORDINGS = list(load_recordings())


def parametrize_recordings(*scenarios):
    """Run a test once per agent, with its recordings of `scenarios` (by default all) at every width."""
    cases = {}
    for agent, _, scenario, observation in RECORDINGS:
        if not scenarios or scenario in scenarios:
            cases.setdefault(agent, []).append((scenario, observation))
    parameters = [pytest.param(PROFILES[agent], screens, id=agent) for agent, screens in cases.items()]
    return pytest.mark.parametrize(("profile", "screens"), parameters)


def test_every_tested_agent_is_recorded_at_three_widths():
    recorded = {(agent, columns) for agent, columns, scenario, _ in RECORDINGS if scenario == "quote"}
    tested_agents = [name for name, profile in PROFILES.items() if profile.tried]
    assert recorded == {(agent, columns) for agent in tested_agents for columns in (40, 66, 120)}


@parametrize_recordings()
def test_state_of_recorded_screens(profile, screens):
    for scenario, observation in screens:
        assert detect_state(observation, profile).state in EXPECTED_STATES[scenario], observation


@parametrize_recordings()
def test_state_without_reports_is_correct_or_unknown(profile, screens):
    for scenario, observation in screens:
        state = detect_state(replace(observation, reports=[]), profile).state
        assert state in {*EXPECTED_STATES[scenario], "unknown"}, observation


@pytest.mark.parametrize("steer", [False, True])
@parametrize_recordings()
def test_message_is_sent_only_to_an_empty_input(profile, screens, steer):
    can_steer = steer and profile.name != "aider"  # aider reads no input while it works
    for scenario, observation in screens:
        context = DeliveryContext(
            observation=observation,
            detection=detect_state(observation, profile),
            unsent_input=UnsentInput(),
            input_pattern=profile.input,
            input_seen=True,
        )
        is_ready = scenario in ("idle", "quote") or (scenario == "working" and can_steer)
        assert (find_delivery_delay(context, steer=steer) is None) == is_ready, observation


@parametrize_recordings("permission")
def test_permission_dialog_has_a_question(profile, screens):
    for _, observation in screens:
        assert detect_state(observation, profile).detail, observation


@parametrize_recordings("trust")
def test_trust_dialog_is_recognized(profile, screens):
    for _, observation in screens:
        names = [detect_state(observation, profile).detail, *(report.id for report in observation.reports)]
        assert any(map(compile_screen_pattern(profile.trust_dialog).search, names)), observation


@pytest.mark.parametrize(
    ("observation", "plain_state", "agent_state"),
    [
        (ScreenObservation(age=0.5), "starting", "starting"),
        (ScreenObservation(age=60, quiet=1.9), "working", "working"),
        (ScreenObservation(age=60, quiet=2), "idle", "unknown"),
        (ScreenObservation(age=60), "idle", "unknown"),
        (ScreenObservation(age=60, progress=3), "working", "working"),
        (ScreenObservation(age=60, progress=3, quiet=0, reports=[StatusReport("done")]), "idle", "idle"),
        (
            ScreenObservation(reports=[StatusReport("blocked", "startup/trust"), StatusReport("idle")]),
            "blocked",
            "blocked",
        ),
        (ScreenObservation(reports=[StatusReport("done"), StatusReport("working", "task")]), "idle", "idle"),
        (ScreenObservation(age=60, reports=[StatusReport("done", "task")]), "idle", "unknown"),
    ],
)
def test_most_reliable_signal_determines_the_state(observation, plain_state, agent_state):
    assert detect_state(observation, None).state == plain_state
    assert detect_state(observation, Profile("mine", "mine")).state == agent_state


def test_no_timer_is_needed_once_a_program_is_quiet():
    assert get_seconds_until_state_change(ScreenObservation(age=60, quiet=0.5)) == 1.5
    assert get_seconds_until_state_change(ScreenObservation(age=60, quiet=2)) is None


def test_error_report_is_a_failure_with_its_text():
    detection = detect_state(ScreenObservation(reports=[StatusReport("error", text="rate limit")]), None)
    assert (detection.state, detection.failure.message) == ("idle", "rate limit")


def test_the_cursor_counts_cells_not_characters():
    assert split_cursor_line(ScreenObservation(lines=["> 日本語"], cursor=(6, 0))) == ("> 日本", "語")
    assert split_cursor_line(ScreenObservation(lines=[">"], cursor=(2, 0))) == ("> ", "")
