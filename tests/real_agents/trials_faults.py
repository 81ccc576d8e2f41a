"""What the real agents do besides turns: background work, suspension, dialogs and their environment."""

import json
import os
import time

import psutil
import pytest

from nonet.protocol.agents import SetDirectoryTrust
from nonet.protocol.panes import CreatePanes
from nonet.server.core.outer_variables import remove_outer_variables
from nonet.util import paths
from tests.real_agents.mock_model import Reply
from tests.real_agents.trials_failures import record_screen, start_agent
from tests.support.waiting import wait_until

BACKGROUND_SHELL = 'call Bash {"command":"sleep 600","run_in_background":true}'
SUBAGENT = '{"description":"Look","prompt":"go slowly","run_in_background":true}'


@pytest.fixture
def claude(nonet, real_agents, home):
    """Start claude in the pane `tax`, with permission to run commands and subagents."""
    permissions = {"defaultMode": "default", "allow": ["Bash", "Agent"]}
    (home / ".claude/settings.json").write_text(json.dumps({"permissions": permissions}))
    start_agent(nonet, real_agents, "claude")


def list_sleep_processes():
    return [process for process in psutil.process_iter(["name"]) if process.info["name"] == "sleep"]


def test_background_shell_does_not_prolong_the_turn(nonet, real_agents, claude):
    real_agents.run_turn("tax", BACKGROUND_SHELL)
    nonet.run_command("wait", "tax")
    record_screen(real_agents, "claude", "background-shell")

    real_agents.run_turn("tax", "hello")
    assert list_sleep_processes()


def test_subagent_is_working_beside_a_background_shell(nonet, real_agents, claude):
    shell_input = BACKGROUND_SHELL.removeprefix("call Bash ")
    real_agents.model.script.append(Reply([], command="shell", tool_call=("Bash", shell_input)))
    real_agents.model.script.append(Reply([], command="agent", tool_call=("Agent", SUBAGENT)))
    real_agents.send_message("tax", "begin")
    real_agents.wait_until("tax", lambda: "Waiting for 1 background agent" in nonet.read_screen("tax"))
    record_screen(real_agents, "claude", "subagent")

    nonet.run_command("wait", "tax")

    assert "finished" in nonet.read_screen("tax")


def test_orphaned_command_ends_with_its_pane(nonet, real_agents, claude):
    real_agents.run_turn("tax", 'call Bash {"command":"sleep 601 &"}')
    assert list_sleep_processes()

    nonet.run_command("rm", "tax")

    assert all(process.status() == psutil.STATUS_ZOMBIE for process in list_sleep_processes())


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode", "aider"])
def test_agent_returns_from_ctrl_z(nonet, real_agents, agent):
    start_agent(nonet, real_agents, agent)

    for _ in range(2 if agent == "gemini" else 1):
        real_agents.send_keys("tax", "\x1a")
        real_agents.wait_until_drawn("tax")

    real_agents.run_turn("tax", "hello")


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode"])
def test_message_waits_for_text_that_the_agent_put_into_its_input(nonet, real_agents, agent):
    start_agent(nonet, real_agents, agent)
    record_screen(real_agents, agent, "placeholder")
    real_agents.run_turn("tax", "earlier prompt")
    for key in ("\x1b[A", "\x01"):  # Recall it, and move to its start.
        real_agents.send_keys("tax", key)
        real_agents.wait_until_drawn("tax")
    real_agents.send_keys("tax", "\x15")  # It clears nothing here, though it usually empties the input.
    real_agents.wait_until_drawn("tax")
    record_screen(real_agents, agent, "recalled")

    real_agents.send_message("tax", "later prompt")

    real_agents.wait_for_delay_reason("tax", "isn't empty")
    real_agents.send_keys("tax", "\x0b")
    assert real_agents.wait_for_turn("tax", "later prompt").count("earlier prompt") == 1


@pytest.fixture
def alerts_path(home):
    (path := home / "alerts").touch()
    paths.create_private_directory(paths.get_config_directory())
    paths.get_config_path().write_text(f"""on_attention = 'echo "$NONET_EVENT $NONET_DETAIL" >> {path}'""")
    return path


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_trust_dialog_that_nonet_answers_raises_no_alert(alerts_path, nonet, real_agents, agent):
    nonet.send_request(SetDirectoryTrust(True))

    nonet.send_request(CreatePanes("tax", f"{agent}:2", "hello"))

    wait_until(lambda: alerts_path.read_text().count("finished has") == 2, alerts_path.read_text)
    assert "blocked" not in alerts_path.read_text()


def test_mcp_dialog_raises_an_alert(alerts_path, nonet, real_agents, source):
    source.commit_files("Add a server", {".mcp.json": json.dumps({"mcpServers": {"db": {"command": "cat"}}})})
    nonet.send_request(SetDirectoryTrust(True))

    nonet.send_request(CreatePanes("tax", "claude", "hello"))
    real_agents.resize_panes(66, 20)

    wait_until(alerts_path.read_text, lambda: nonet.run_command("explain", "tax"))
    record_screen(real_agents, "claude", "mcp")
    assert alerts_path.read_text() == "blocked needs you: New MCP server found in this project: db\n"


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode"])
def test_variables_of_an_agent_do_not_reach_the_panes_that_it_starts(nonet, real_agents, agent):
    start_agent(nonet, real_agents, agent)
    real_agents.model.script.append(Reply([], command="env -0 > env.txt"))
    real_agents.send_message("tax", "begin")
    real_agents.wait_for_state("tax", "blocked")
    real_agents.wait_until_drawn("tax")
    time.sleep(1)  # An agent ignores keys just after it has opened a dialog.
    real_agents.send_keys("tax", "\r")
    real_agents.wait_for_turn("tax", "begin")

    entries = (nonet.get_pane("tax").path / "env.txt").read_text().split("\0")[:-1]
    env = remove_outer_variables(dict(entry.split("=", 1) for entry in entries))

    changes = {name: value for name, value in env.items() if os.environ.get(name) != value}
    replaced_names = {
        "PATH",
        "PORT",
        "PWD",
        "SHELL",
        "SHLVL",
        "TERM",
        "COLORTERM",
        "_",
        "npm_config_user_agent",
    }
    assert {name: changes[name] for name in changes.keys() - replaced_names if "NONET" not in name} == {}
