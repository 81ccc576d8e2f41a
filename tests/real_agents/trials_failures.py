"""Each kind of failure with the real agents: its detection, the held queue, and `continue`."""

import os
import time

import pytest

from nonet.agents.detection.screen_patterns import matches_screen
from nonet.config.profiles import load_profiles
from nonet.protocol.agents import SetDirectoryTrust
from nonet.protocol.session import StopSession
from tests.agents.recordings import FAULT_RECORDINGS_DIRECTORY, save_recording
from tests.real_agents.conftest import RECORD
from tests.real_agents.mock_errors import MockError

# An agent retries the other kinds for minutes, or compacts its conversation.
FAILURE_KINDS = {
    "claude": ["usage_limit", "rate_limit", "auth", "context", "server", "other"],
    "codex": ["usage_limit", "rate_limit", "auth", "context", "other"],
    "gemini": ["usage_limit", "auth", "context", "other"],
    "opencode": ["usage_limit", "rate_limit", "auth", "server", "other"],
    "aider": ["auth", "context", "other"],
}
every_agent = pytest.mark.parametrize("agent", FAILURE_KINDS)


def start_agent(nonet, real_agents, agent, size=(66, 20)):
    nonet.send_request(SetDirectoryTrust(True))
    real_agents.start_agent("tax", agent=agent)
    real_agents.resize_panes(*size)
    real_agents.wait_until_drawn("tax")
    input_pattern = load_profiles({})[agent].input
    real_agents.wait_until("tax", lambda: matches_screen(real_agents.get_observation("tax"), input_pattern))


def record_screen(real_agents, agent, scenario):
    if RECORD:
        observation = real_agents.get_observation("tax")
        save_recording(agent, real_agents.columns, scenario, observation, FAULT_RECORDINGS_DIRECTORY)


def fail_turn(real_agents, error):
    real_agents.model.error = error
    real_agents.send_message("tax", f"try {error.kind}")
    real_agents.send_message("tax", f"after {error.kind}")
    real_agents.wait_for_state("tax", "failed")


@every_agent
def test_each_failure_holds_the_queue_until_continue(nonet, real_agents, agent):
    start_agent(nonet, real_agents, agent)
    for kind in FAILURE_KINDS[agent]:
        fail_turn(real_agents, MockError(kind))
        real_agents.wait_until("tax", lambda kind=kind: real_agents.get_status("tax").failure.kind == kind)
        real_agents.wait_until_drawn("tax")
        record_screen(real_agents, agent, kind)
        print(real_agents.get_status("tax").failure)
        assert nonet.run_unchecked("wait", "tax").returncode == 1
        assert real_agents.get_status("tax").queued_count == 1

        real_agents.model.error = None
        nonet.run_command("continue", "tax")
        assert "was cut off" in real_agents.wait_for_turn("tax", f"after {kind}")


@every_agent
def test_failure_is_detected_in_a_tiny_pane(nonet, real_agents, agent):
    start_agent(nonet, real_agents, agent)
    real_agents.run_turn("tax", "hello")
    real_agents.resize_panes(40, 8)
    real_agents.wait_until_drawn("tax")

    fail_turn(real_agents, MockError("other"))

    real_agents.wait_until("tax", lambda: "The mock refuses" in real_agents.get_status("tax").failure.message)
    assert real_agents.get_status("tax").queued_count == 1


@every_agent
def test_retry_wait_is_working(nonet, real_agents, agent):
    start_agent(nonet, real_agents, agent)
    real_agents.run_turn("tax", "hello")  # opencode is slow to begin its first turn.
    real_agents.model.error = MockError("server", retry_after_seconds=20)
    real_agents.send_message("tax", "first")
    real_agents.send_message("tax", "second")
    real_agents.wait_until("tax", lambda: real_agents.model.rejected_requests)
    if agent not in ("codex", "gemini"):  # These two don't say that they retry this error.
        real_agents.wait_until("tax", lambda: "Retrying" in real_agents.get_status("tax").detail)
        record_screen(real_agents, agent, "retry")

    for size in ((66, 20), (40, 8)):
        real_agents.resize_panes(*size)
        assert "Timed out" in nonet.run_unchecked("wait", "tax", "--timeout", "3").stderr
    assert real_agents.get_status("tax").queued_count == 1


@pytest.mark.parametrize("agent", ["claude", "codex"])  # The others are told no reset time.
def test_usage_limit_is_continued_once_after_its_reset(nonet, real_agents, agent):
    os.environ["CLAUDE_CODE_OAUTH_TOKEN"] = os.environ.pop(
        "ANTHROPIC_API_KEY"
    )  # Only a plan has a reset time.
    start_agent(nonet, real_agents, agent)
    fail_turn(real_agents, MockError("usage_limit", resets_in_seconds=4))
    real_agents.wait_until(
        "tax", lambda: 0 < (real_agents.get_status("tax").failure.resets_at or 0) < time.time() + 5
    )

    real_agents.model.error = None

    assert real_agents.wait_for_turn("tax", "after usage_limit").count("was cut off") == 1


@every_agent
def test_stopped_turn_returns_as_interrupted(nonet, real_agents, agent):
    start_agent(nonet, real_agents, agent)
    real_agents.run_turn("tax", "remember pears")
    real_agents.send_message("tax", "go slowly")
    real_agents.send_message("tax", "after the stop")
    real_agents.wait_until("tax", lambda: real_agents.find_turns("go slowly"))

    nonet.send_request(StopSession())
    real_agents.attach()

    real_agents.wait_for_state("tax", "failed")
    real_agents.wait_until_drawn("tax")
    assert real_agents.get_status("tax").failure.kind == "interrupted"
    nonet.run_command("continue", "--all")
    assert "remember pears" in real_agents.wait_for_turn("tax", "after the stop")
