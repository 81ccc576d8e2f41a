"""The required behaviour of each real agent in nonet. `make test-agents` runs these."""

import os
import re
import subprocess
import time

import psutil
import pytest

from nonet.config.project import PROJECT_FILE_NAME, trust_commands
from nonet.protocol.agents import SetDirectoryTrust
from nonet.protocol.panes import CreatePanes
from nonet.protocol.session import StopSession

AGENTS = ["claude", "codex", "gemini", "opencode", "aider"]
AGENTS_WITH_TRUST_DIALOG = {"claude", "codex", "gemini"}
MENU_COMMANDS = {"claude": "/model", "codex": "/model", "gemini": "/model", "opencode": "/models"}
CLEAR_COMMANDS = {"claude": "/clear", "gemini": "/clear", "opencode": "/new", "codex": "/clear"}

every_agent = pytest.mark.parametrize("agent", AGENTS)


@pytest.mark.parametrize("size", [(40, 8), (66, 16), (120, 30)], ids=lambda size: str(size[0]))
@every_agent
def test_state_is_detected_on_every_screen(nonet, real_agents, agent, size):
    nonet.send_request(CreatePanes("tax", agent, "go slowly"))
    real_agents.resize_panes(*size)
    if agent in AGENTS_WITH_TRUST_DIALOG:
        real_agents.wait_until("tax", lambda: real_agents.get_status("tax").asks_trust)
        real_agents.record_screen("tax", "trust")
        assert real_agents.model.turns == []
        nonet.send_request(SetDirectoryTrust(True))

    real_agents.wait_until(
        "tax",
        lambda: real_agents.find_turns("go slowly") and real_agents.get_status("tax").state == "working",
    )
    real_agents.record_screen("tax", "working")
    real_agents.wait_for_turn("tax", "go slowly")
    real_agents.record_screen("tax", "idle")

    real_agents.send_message("tax", "create one.txt")
    real_agents.wait_for_state("tax", "blocked")
    if agent == "claude":  # so soon after input, it reports the dialog a while before it draws it
        real_agents.wait_until("tax", lambda: "proceed?" in nonet.read_screen("tax"))
    real_agents.record_screen("tax", "permission")
    real_agents.send_message("tax", "after the dialog", now=True)
    real_agents.wait_for_delay_reason("tax", "asking you something")
    print("Asks:", real_agents.get_status("tax").detail)
    assert not (nonet.get_pane("tax").path / "one.txt").exists()
    real_agents.send_keys("tax", *["y"] * (agent == "aider"), "\r")
    real_agents.wait_for_turn("tax", "after the dialog")
    assert [file["path"] for file in nonet.run_json("diff", "tax")["files"]] == ["one.txt"]

    real_agents.run_turn("tax", "quote some dialogs")
    real_agents.record_screen("tax", "quote")

    real_agents.send_keys("tax", "mine")
    real_agents.send_message("tax", "after the draft")
    real_agents.wait_for_delay_reason("tax", "draft")
    real_agents.record_screen("tax", "draft")
    real_agents.send_keys("tax", *"\x7f" * 4)
    assert "mine" not in real_agents.wait_for_turn("tax", "after the draft")

    if agent in MENU_COMMANDS:
        real_agents.send_message("tax", MENU_COMMANDS[agent], wait=True)
        real_agents.send_message("tax", "after the menu")
        real_agents.wait_until(
            "tax", lambda: re.search("menu|asking|unknown", real_agents.get_status("tax").delay_reason)
        )
        real_agents.record_screen("tax", "menu")
        real_agents.send_keys("tax", "\x1b")
        real_agents.wait_for_turn("tax", "after the menu")

    nonet.run_command("restart", "tax")
    assert "after the dialog" in real_agents.run_turn("tax", "after the restart")


@every_agent
def test_text_with_special_characters_arrives_as_one_message(nonet, real_agents, agent):
    nonet.send_request(SetDirectoryTrust(True))
    real_agents.start_agent("tax", agent=agent)
    long_text = "".join(f"line {number} of a long and naïve text\n" for number in range(3000)) + "the end"

    for text in ("-rf \"a\" 'b' $(c) `d`", "one\n\n  two\nthree?", "ends with $HOME", "日本語で", long_text):
        real_agents.run_turn("tax", text)
    real_agents.send_message("tax", "before\x1b[201~\rafter")
    real_agents.wait_for_turn("tax", "before␛[201~\nafter")

    assert len(real_agents.model.turns) == 6


@pytest.mark.parametrize("agent", AGENTS[:4])
def test_now_steers_a_working_agent(nonet, real_agents, agent):
    nonet.send_request(SetDirectoryTrust(True))
    real_agents.start_agent("tax", agent=agent)
    real_agents.send_message("tax", "go slowly", wait=True)

    real_agents.send_message("tax", "go left", now=True, wait=True)

    assert real_agents.get_status("tax").state == "working"
    real_agents.wait_until("tax", lambda: "go left" in str(real_agents.model.turns))


@every_agent
def test_panes_in_one_directory_resume_separate_conversations(nonet, real_agents, agent):
    nonet.send_request(SetDirectoryTrust(True))
    for name in ("one", "two"):
        real_agents.start_agent(name, agent=agent, here=True)
    real_agents.run_turn("one", "forget apples")
    if agent in CLEAR_COMMANDS:
        real_agents.send_message("one", CLEAR_COMMANDS[agent], wait=True)
    real_agents.run_turn("one", "think of pears")
    real_agents.run_turn("two", "think of plums")

    for name in ("one", "two"):  # With SIGKILL, the agent can't print its conversation id.
        real_agents.wait_until_drawn(name)
        program = psutil.Process(nonet.get_pane(name).pid)
        for process in [*program.children(recursive=True), program]:
            process.kill()
        real_agents.wait_for_state(name, "exited")
    nonet.run_command("restart", "--all")
    one, two = real_agents.run_turn("one", "first again"), real_agents.run_turn("two", "second again")
    assert "pears" in one and "plums" not in one and ("apples" in one) == (agent not in CLEAR_COMMANDS)
    assert "plums" in two and "pears" not in two

    nonet.send_request(StopSession())
    real_agents.attach()
    assert "first again" in real_agents.run_turn("one", "after the stop")
    nonet.run_command("restart", "two", "--fresh")
    assert "plums" not in real_agents.run_turn("two", "anew")


@every_agent
def test_restart_without_a_conversation_starts_a_new_one(nonet, real_agents, agent):
    nonet.send_request(SetDirectoryTrust(True))
    real_agents.start_agent("tax", agent=agent)

    nonet.run_command("restart", "tax")

    real_agents.wait_for_state("tax", "idle")
    assert "none to resume" in real_agents.get_status("tax").detail
    real_agents.run_turn("tax", "hello")


@every_agent
def test_agent_started_in_a_shell_is_identified(nonet, real_agents, agent):
    real_agents.start_agent("sh", agent="shell")

    real_agents.send_message("sh", f"{agent} {'--no-gitignore' * (agent == 'aider')}")

    real_agents.wait_until("sh", lambda: real_agents.get_status("sh").foreground_agent == agent)
    real_agents.wait_for_state("sh", "blocked" if agent in AGENTS_WITH_TRUST_DIALOG else "idle")


@pytest.mark.parametrize("agent", sorted(AGENTS_WITH_TRUST_DIALOG))
def test_a_first_prompt_waits_behind_a_trust_dialog_that_the_user_answers(nonet, real_agents, agent):
    real_agents.start_agent("tax", agent=agent, prompt="hello", state="blocked")
    for key in ["\x1b[B"] * (agent == "claude") + ["\r"]:
        real_agents.wait_until_drawn("tax")
        real_agents.send_keys("tax", key)
    real_agents.wait_for_turn("tax", "hello")


@pytest.mark.parametrize("agent", ["codex", "gemini"])  # with no network, claude exits before its login
def test_a_first_prompt_waits_behind_the_login(nonet, real_agents, home, agent):
    for name in (".codex/config.toml", ".gemini/settings.json"):
        (home / name).unlink()
    for name in ("OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"):
        del os.environ[name]
    nonet.send_request(SetDirectoryTrust(True))

    nonet.send_request(CreatePanes("tax", agent, "hello"))
    real_agents.resize_panes(66, 16)

    real_agents.wait_for_state("tax", "blocked")
    real_agents.record_screen("tax", "login")
    print("Asks:", real_agents.get_status("tax").detail)
    assert real_agents.get_status("tax").queued_count == 1


def test_a_hundred_messages_each_in_a_full_grid(nonet, real_agents):
    nonet.send_request(SetDirectoryTrust(True))
    busy_script = "while :; do seq 1 6; sleep 0.05; done"
    for number in range(7):
        nonet.create_pane(f"busy{number}", "sh", "-c", busy_script)
    for agent in ("claude", "codex"):
        real_agents.start_agent(agent, agent=agent)
    real_agents.resize_panes(66, 16)
    start_time = time.time()

    for number in range(100):
        for agent in ("claude", "codex"):
            real_agents.send_message(agent, f"{agent} message {number}.")
    subprocess.run(["nonet", "wait", "claude,codex", "--timeout", "900"], cwd=nonet.directory, check=True)

    received = re.findall(
        r"(\w+) message (\d+)\.$", "\n".join(turn[-1] for turn in real_agents.model.turns), re.MULTILINE
    )
    for agent in ("claude", "codex"):
        numbers = [int(number) for name, number in received if name == agent]
        print(f"{agent}: {len(numbers)} received in {real_agents.get_status(agent).since - start_time:.0f} s")
        assert numbers == list(range(100))
        assert not real_agents.get_status(agent).failed_count


@every_agent
def test_a_race_in_sandboxes(nonet, real_agents, source, agent):
    source.commit_files("Check", {PROJECT_FILE_NAME: 'check = "true"\n'})
    trust_commands(source.path, "true")
    nonet.send_request(CreatePanes("fix", f"{agent}:2", race=True, sandbox=True))
    real_agents.resize_panes(100, 30)
    if agent in AGENTS_WITH_TRUST_DIALOG:
        real_agents.wait_until(
            "fix-1",
            lambda: real_agents.get_status("fix-1").asks_trust and real_agents.get_status("fix-2").asks_trust,
        )
        nonet.send_request(SetDirectoryTrust(True))
    real_agents.run_turn("fix-2", "remember this")

    real_agents.send_message("fix-1", "create one.txt")
    real_agents.wait_for_state("fix-1", "blocked")
    real_agents.wait_until_drawn("fix-1")
    real_agents.send_message("fix-2", "go slowly")
    real_agents.wait_until("fix-2", lambda: real_agents.find_turns("go slowly"))
    real_agents.send_keys("fix-1", *["y"] * (agent == "aider"), "\r")
    real_agents.wait_until("fix-2", lambda: nonet.get_pane("fix-2").attempt.race == "interrupted")
    real_agents.wait_for_state("fix-2", "idle")
    assert "of 133" not in nonet.read_screen("fix-2"), "The turn was not interrupted."

    nonet.run_command("restart", "fix-2")
    assert "remember this" in real_agents.run_turn("fix-2", "after the restart")
