"""States, messages, failures and resumption of copilot, Pi and Crush."""

import re
import subprocess

import pytest

from nonet.protocol.agents import SetDirectoryTrust
from nonet.protocol.panes import CreatePanes
from tests.real_agents.mock_errors import MockError
from tests.real_agents.mock_model import Reply
from tests.real_agents.trials_failures import record_screen

every_agent = pytest.mark.parametrize("agent", ["copilot", "pi", "crush"])
MENU_KEYS = {"copilot": ["/model", "\r"], "pi": ["/model", "\r"], "crush": ["\x10"]}


@pytest.fixture(autouse=True)
def pi_settings(source):
    """Pi asks for trust only in a project that has settings for it."""
    source.commit_files("Configure Pi", {".pi/settings.json": "{}\n"})


def start_agent(nonet, real_agents, agent, prompt, size=(66, 16)):
    """Start `agent`, and pass the dialog that it shows in a new directory."""
    nonet.send_request(CreatePanes("tax", agent, prompt))
    real_agents.resize_panes(*size)
    real_agents.wait_for_state("tax", "blocked")
    real_agents.record_screen("tax", "trust")
    assert real_agents.model.turns == []
    if agent == "crush":  # It offers to write an AGENTS.md.
        real_agents.send_keys("tax", "n")
    else:
        assert real_agents.get_status("tax").asks_trust
        nonet.send_request(SetDirectoryTrust(True))


@pytest.mark.parametrize("size", [(40, 12), (66, 16), (120, 30)], ids=lambda size: str(size[0]))
@every_agent
def test_state_is_detected_on_every_screen(nonet, real_agents, agent, size):
    start_agent(nonet, real_agents, agent, "go slowly", size)
    real_agents.wait_until(
        "tax",
        lambda: real_agents.find_turns("go slowly") and real_agents.get_status("tax").state == "working",
    )
    real_agents.record_screen("tax", "working")
    real_agents.wait_for_turn("tax", "go slowly")
    real_agents.record_screen("tax", "idle")

    real_agents.send_message("tax", "create one.txt")
    if agent == "copilot":  # The others run this command without asking.
        real_agents.wait_for_state("tax", "blocked")
        real_agents.record_screen("tax", "permission")
        print("Asks:", real_agents.get_status("tax").detail)
        real_agents.send_keys("tax", "\r")
    real_agents.wait_for_turn("tax", "create one.txt")
    assert [file["path"] for file in nonet.run_json("diff", "tax")["files"]] == ["one.txt"]

    real_agents.run_turn("tax", "quote some dialogs")
    real_agents.record_screen("tax", "quote")

    real_agents.send_keys("tax", "mine")
    real_agents.send_message("tax", "after the draft")
    real_agents.wait_for_delay_reason("tax", "draft")
    real_agents.record_screen("tax", "draft")
    real_agents.send_keys("tax", *"\x7f" * 4)
    assert "mine" not in real_agents.wait_for_turn("tax", "after the draft")

    for key in MENU_KEYS[agent]:
        real_agents.send_keys("tax", key)
        real_agents.wait_until_drawn("tax")
    real_agents.send_message("tax", "after the menu")
    real_agents.wait_until(
        "tax", lambda: re.search("menu|asking|unknown", real_agents.get_status("tax").delay_reason)
    )
    real_agents.record_screen("tax", "menu")
    real_agents.send_keys("tax", "\x1b")
    real_agents.wait_for_turn("tax", "after the menu")


@every_agent
def test_messages_failure_and_restart(nonet, real_agents, agent):
    start_agent(nonet, real_agents, agent, "remember pears")
    real_agents.wait_for_turn("tax", "remember pears")
    for text in ("-rf \"a\" 'b' $(c) `d`", "one\n\n  two\nthree?", "日本語で", "a long line " * 30 + "ends"):
        real_agents.run_turn("tax", text)

    real_agents.model.error = MockError("auth")
    real_agents.send_message("tax", "try auth")
    real_agents.send_message("tax", "after the failure")
    real_agents.wait_for_state("tax", "failed")
    real_agents.wait_until_drawn("tax")
    record_screen(real_agents, agent, "auth")
    assert real_agents.get_status("tax").failure.kind == "auth"
    real_agents.model.error = None
    nonet.run_command("continue", "tax")
    assert "was cut off" in real_agents.wait_for_turn("tax", "after the failure")

    nonet.run_command("restart", "tax")
    if agent == "crush" and b"--continue" not in subprocess.check_output(["crush", "--help"]):
        real_agents.wait_for_state("tax", "blocked")
        real_agents.send_keys("tax", "n")
        real_agents.wait_until("tax", lambda: "none to resume" in real_agents.get_status("tax").detail)
    else:
        assert "remember pears" in real_agents.run_turn("tax", "after the restart")


@every_agent
def test_now_steers_a_working_agent(nonet, real_agents, agent):
    start_agent(nonet, real_agents, agent, "go slowly")
    real_agents.wait_until("tax", lambda: real_agents.find_turns("go slowly"))

    real_agents.send_message("tax", "go left", now=True, wait=True)

    real_agents.wait_until("tax", lambda: "go left" in str(real_agents.model.turns))


@pytest.mark.parametrize(("agent", "clear_command"), [("copilot", "/clear"), ("pi", "/new")])
def test_transcript_and_resumption_follow_a_new_conversation(nonet, real_agents, agent, clear_command):
    start_agent(nonet, real_agents, agent, "forget apples", (40, 12))
    real_agents.wait_for_turn("tax", "forget apples")
    real_agents.send_message("tax", clear_command, wait=True)
    real_agents.model.script += [Reply([], command="echo pears; exit 3"), Reply(["It has failed."])]
    real_agents.send_message("tax", "think of pears")
    if agent == "copilot":
        real_agents.wait_until(
            "tax", lambda: not real_agents.model.script or real_agents.get_status("tax").state == "blocked"
        )
        real_agents.wait_until_drawn("tax")
        real_agents.send_keys("tax", "\r")
    real_agents.wait_for_turn("tax", "think of pears")
    assert nonet.run_command("transcript", "tax", "--last") == "It has failed.\n"

    nonet.run_command("restart", "tax")
    messages = real_agents.run_turn("tax", "after the restart")
    assert "pears" in messages and "apples" not in messages

    real_agents.model.error = MockError("auth")  # Its message doesn't fit the pane.
    real_agents.send_message("tax", "try auth")
    real_agents.send_message("tax", "after the failure")
    real_agents.wait_for_state("tax", "failed")
    assert real_agents.get_status("tax").queued_count == 1
