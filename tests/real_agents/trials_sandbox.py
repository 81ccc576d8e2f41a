"""The real agents in sandboxes: their private state, their requests, and conversations from 0.1.0."""

import pytest

from nonet.model.approval import Answer
from nonet.protocol.agents import SetDirectoryTrust
from nonet.protocol.inbox import AnswerRequest
from nonet.protocol.panes import CreatePanes
from nonet.util.filesystem import remove_directory
from nonet.util.paths import SANDBOX_STATE_DIRECTORY_NAME

AGENTS = ["claude", "codex", "gemini", "opencode", "aider"]


def list_files(home):
    return {path for path in home.rglob("*") if path.is_file()}


def start_sandboxed_agent(nonet, real_agents, agent):
    nonet.send_request(SetDirectoryTrust(True))
    nonet.send_request(CreatePanes("box", agent, sandbox=True))
    real_agents.resize_panes(100, 30)
    real_agents.run_turn("box", "remember this")


@pytest.mark.parametrize("agent", AGENTS)
def test_whole_loop_leaves_the_users_state_unchanged(nonet, real_agents, home, agent):
    files = list_files(home)
    start_sandboxed_agent(nonet, real_agents, agent)
    real_agents.wait_until("box", lambda: (pane := nonet.get_pane("box")).reply and pane.usage)
    assert not (request := nonet.get_pane("box").request), request

    if agent != "aider":
        real_agents.send_message("box", "create one.txt")
        real_agents.wait_until(
            "box", lambda: (request := nonet.get_pane("box").request) and request.can_answer
        )
        nonet.send_request(AnswerRequest("box", nonet.get_pane("box").request.id, Answer(True)))
        real_agents.wait_for_turn("box", "create one.txt")
        assert (nonet.get_pane("box").path / "one.txt").exists()

    nonet.run_command("restart", "box")
    assert "remember this" in real_agents.run_turn("box", "after the restart")
    nonet.run_command("fork", "box", "--conversation")
    assert "after the restart" in real_agents.run_turn("box-fork", "in the fork")
    assert list_files(home) == files


@pytest.mark.parametrize("agent", AGENTS[:4])
def test_conversation_in_the_users_state_moves_into_the_sandbox(nonet, real_agents, home, agent):
    start_sandboxed_agent(nonet, real_agents, agent)
    root = nonet.load_record("box").clone.state_directory / SANDBOX_STATE_DIRECTORY_NAME
    nonet.run_command("stop")
    private_home = root / home.relative_to("/")
    for file in list_files(private_home):  # 0.1.0 wrote these to the user's home.
        if not (path := home / file.relative_to(private_home)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            file.rename(path)
    remove_directory(root)

    nonet.run_command("restart", "box")

    real_agents.wait_for_state("box", "idle")
    assert "remember this" in real_agents.run_turn("box", "after the upgrade")
