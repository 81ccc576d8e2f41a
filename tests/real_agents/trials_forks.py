"""Forks, hand-overs and the state that each real agent has in the source."""

import json
import sys
import time

import pytest

from nonet.agents.conversations.locations import get_claude_project_directory
from nonet.protocol.agents import SetDirectoryTrust
from tests.real_agents import mock_model
from tests.real_agents.mock_errors import MockError

AGENTS = ["claude", "codex", "gemini", "opencode", "aider"]
MCP_SERVER = """
import json, pathlib, sys
pathlib.Path(sys.argv[1]).touch()
for request in map(json.loads, sys.stdin):
    if "id" in request:
        server = {"name": "x", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": server}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture
def requests(real_agents, monkeypatch):
    """Return the body of each request that the mock model has received, as JSON text."""
    bodies = []

    def record_calls(api):
        def call_api(body, *arguments):
            bodies.append(json.dumps(body))
            return api(body, *arguments)

        return call_api

    for suffix, api in mock_model.APIS.items():
        monkeypatch.setitem(mock_model.APIS, suffix, record_calls(api))
    real_agents.nonet.send_request(SetDirectoryTrust(True))
    return bodies


def find_request(requests, text):
    return max((body for body in requests if text in body), key=len)


def approve_command(real_agents, name, text, *keys):
    real_agents.send_message(name, text)
    real_agents.wait_for_state(name, "blocked")

    def press_keys():  # claude and codex ignore a key that closely follows the dialog.
        real_agents.wait_until_drawn(name)
        if real_agents.get_status(name).state != "blocked":
            return True
        real_agents.send_keys(name, *keys)
        return False

    real_agents.wait_until(name, press_keys)
    real_agents.wait_for_turn(name, text)


def build_mcp_server(marker):
    return {"command": sys.executable, "args": ["-c", MCP_SERVER, str(marker)]}


@pytest.mark.parametrize("agent", AGENTS)
def test_fork_remembers_the_conversation_and_acts_in_its_own_clone(nonet, real_agents, requests, agent):
    real_agents.start_agent("tax", agent=agent)
    original = nonet.get_pane("tax").path
    real_agents.run_turn("tax", f"remember {original}/cart.py well")

    nonet.run_command("fork", "tax", "copy", "--conversation")
    real_agents.run_turn("tax", "only the original hears this")
    real_agents.wait_for_state("copy", "idle")
    nonet.run_command("restart", "copy")
    approve_command(real_agents, "copy", "create two.txt", *["y"] * (agent == "aider"), "\r")

    copy, request = nonet.get_pane("copy").path, find_request(requests, "create two.txt")
    assert f"remember {copy}/cart.py well" in request
    assert "only the original" not in request and str(original) not in request
    assert (copy / "two.txt").exists() and not (original / "two.txt").exists()
    assert "two.txt" not in real_agents.run_turn("tax", "and the original continues")


@pytest.mark.parametrize("agent", AGENTS)
def test_fork_of_a_checkpoint_has_the_conversation_up_to_it(nonet, real_agents, requests, agent):
    real_agents.start_agent("tax", agent=agent)
    approve_command(real_agents, "tax", "create one.txt", *["y"] * (agent == "aider"), "\r")
    real_agents.wait_until("tax", lambda: len(nonet.run_json("checkpoints", "tax")) == 2)
    real_agents.run_turn("tax", "a later idea")
    nonet.run_command("rm", "tax")

    nonet.run_command("fork", "tax", "copy", "--from", "2", "--conversation")

    messages = real_agents.run_turn("copy", "what now")
    assert "create one.txt" in messages and "a later idea" not in messages


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode"])
def test_fork_counts_only_its_own_usage(nonet, real_agents, requests, agent):
    real_agents.start_agent("tax", agent=agent)
    real_agents.run_turn("tax", "first")
    nonet.run_command("fork", "tax", "copy", "--conversation")
    real_agents.run_turn("copy", "second")

    def read_output_tokens():
        return [(pane["usage"] or {}).get("output_tokens") for pane in nonet.run_json("ls")]

    real_agents.wait_until("copy", lambda: all(read_output_tokens()))
    original_tokens, fork_tokens = read_output_tokens()
    assert original_tokens == fork_tokens


@pytest.mark.parametrize(("agent", "successor"), [("claude", "codex"), ("codex", "claude")])
def test_another_agent_takes_over_after_a_usage_limit(nonet, real_agents, requests, agent, successor):
    real_agents.start_agent("tax", agent=agent)
    approve_command(real_agents, "tax", "create one.txt", "\r")
    real_agents.model.error = MockError("usage_limit", resets_in_seconds=3600)
    real_agents.send_message("tax", "now round the total")
    real_agents.wait_for_state("tax", "failed")
    real_agents.send_message("tax", "and add a test")
    real_agents.model.error = None

    nonet.run_command("fork", "tax", "next", "--conversation", "-a", successor)

    real_agents.wait_until("next", lambda: any("taking over" in body for body in requests))
    prompt = find_request(requests, "taking over")
    assert all(
        text in prompt for text in ("echo made > one.txt", "The file is there.", "now round the total")
    )
    assert (nonet.get_pane("next").path / "one.txt").exists()
    assert nonet.get_pane("next").task == "create one.txt"
    assert "and add a test" in nonet.run_command("queue", "next")
    assert not real_agents.get_status("tax").continues_at


def test_claude_resumes_a_fork_of_a_conversation_with_thinking(nonet, real_agents, requests, home):
    real_agents.start_agent("tax", agent="claude")
    real_agents.run_turn("tax", "first")
    real_agents.run_turn("tax", "second")
    nonet.run_command("rm", "tax")
    (path,) = home.glob(".claude/projects/*/*.jsonl")
    thinking = '{"type":"thinking","thinking":"hmm","signature":"signed"}'
    path.write_text(path.read_text().replace('{"type":"text","text":"Noted."}', thinking, 1))

    nonet.run_command("fork", "tax", "copy", "--conversation")

    assert "first" in real_agents.run_turn("copy", "third")
    messages = json.loads(find_request(requests, "third"))["messages"]
    assert all(message["content"] for message in messages if message["role"] != "system")
    assert '"signed"' not in json.dumps(messages)


@pytest.mark.parametrize(
    ("agent", "model"), [("claude", "claude-haiku-4-5"), ("codex", "other"), ("opencode", "mock/other")]
)
def test_model_option_selects_the_model_across_restarts(nonet, real_agents, requests, home, agent, model):
    path = home / ".config/opencode/opencode.json"
    path.write_text(path.read_text().replace('"models": {', '"models": {"other": {}, '))
    nonet.run_command("new", "tax", "-a", agent, "--model", model, "-p", "first")
    real_agents.wait_for_turn("tax", "first")
    nonet.run_command("restart", "tax")
    real_agents.run_turn("tax", "after the restart")

    assert json.loads(find_request(requests, "after the restart"))["model"] == model.removeprefix("mock/")


@pytest.mark.parametrize(
    ("agent", "path"),
    [
        ("claude", "CLAUDE.local.md"),
        ("codex", "AGENTS.override.md"),
        ("gemini", "GEMINI.md"),
        ("opencode", "AGENTS.md"),
    ],
)
def test_local_instructions_reach_the_model(nonet, source, real_agents, requests, agent, path):
    source.write_file(".git/info/exclude", f"{path}\n")
    source.write_file(path, "Always mention walruses.\n")
    real_agents.start_agent("tax", agent=agent)

    real_agents.run_turn("tax", "hello there")

    assert "walruses" in find_request(requests, "hello there")
    assert nonet.run_json("diff", "tax")["files"] == []


@pytest.mark.parametrize("rule", ["Read(./secret.txt)", "Read(/secret.txt)", "Read(/{source}/secret.txt)"])
def test_claude_cannot_read_a_file_that_the_user_denied(nonet, source, real_agents, requests, rule):
    source.commit_files("Add files", {"secret.txt": "hunter2\n", "public.txt": "hello walrus\n"})
    settings = {"permissions": {"deny": [rule.format(source=source.path)]}}
    source.write_file(".claude/settings.local.json", json.dumps(settings))
    real_agents.start_agent("tax", agent="claude")

    real_agents.run_turn("tax", "read @secret.txt and @public.txt please")

    request = find_request(requests, "@secret.txt")
    assert "hello walrus" in request and "hunter2" not in request


def test_claude_has_the_memory_and_mcp_servers_of_the_source(nonet, source, real_agents, requests, home):
    memory = get_claude_project_directory(source.path, {"HOME": str(home)}) / "memory/MEMORY.md"
    memory.parent.mkdir(parents=True)
    memory.write_text("- The user likes walruses.\n")
    source.commit_files(
        "Add", {".mcp.json": json.dumps({"mcpServers": {"team": build_mcp_server(home / "team")}})}
    )
    state = json.loads((home / ".claude.json").read_text())
    state["mcpServers"] = {"off": build_mcp_server(home / "off")}
    project = {
        "mcpServers": {"local": build_mcp_server(home / "local")},
        "enabledMcpjsonServers": ["team"],
        "disabledMcpServers": ["off"],
    }
    (home / ".claude.json").write_text(json.dumps(state | {"projects": {str(source.path): project}}))
    real_agents.start_agent("tax", agent="claude")

    real_agents.run_turn("tax", "hello there")

    assert "walruses" in find_request(requests, "hello there")
    real_agents.wait_until("tax", lambda: (home / "local").exists() and (home / "team").exists())
    assert not (home / "off").exists()


def test_gemini_has_the_memory_of_the_source(nonet, source, real_agents, requests, home):
    (home / ".gemini/projects.json").write_text(json.dumps({"projects": {str(source.path): "shop"}}))
    (home / ".gemini/tmp/shop/memory").mkdir(parents=True)
    (home / ".gemini/tmp/shop/memory/MEMORY.md").write_text("- The user likes walruses.\n")
    real_agents.start_agent("tax", agent="gemini")

    real_agents.run_turn("tax", "hello there")

    assert "walruses" in find_request(requests, "hello there")


@pytest.mark.parametrize("agent", ["codex", "gemini", "opencode"])
def test_untracked_project_settings_start_their_mcp_server(nonet, source, real_agents, requests, home, agent):
    server = build_mcp_server(home / "started")
    path, content = {
        "codex": (
            ".codex/config.toml",
            "[mcp_servers.x]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in server.items()),
        ),
        "gemini": (".gemini/settings.json", json.dumps({"mcpServers": {"x": server}})),
        "opencode": (
            "opencode.json",
            json.dumps({"mcp": {"x": {"type": "local", "command": [server["command"], *server["args"]]}}}),
        ),
    }[agent]
    source.write_file(path, content)
    real_agents.start_agent("tax", agent=agent)

    real_agents.wait_until("tax", (home / "started").exists)

    assert nonet.run_json("diff", "tax")["files"] == []


def test_shared_rule_reaches_a_running_claude(nonet, real_agents, requests, home, monkeypatch):
    (home / "bin/deploy").write_text("#!/bin/sh\ntouch deployed\n")
    (home / "bin/deploy").chmod(0o755)
    create_reply = mock_model.create_reply
    monkeypatch.setattr(
        mock_model,
        "create_reply",
        lambda messages, after_tool: (
            create_reply(messages, after_tool) if after_tool else mock_model.Reply([], command="deploy now")
        ),
    )
    real_agents.start_agent("tax", agent="claude")
    real_agents.start_agent("vat", agent="claude")
    approve_command(real_agents, "tax", "go first", "2")

    assert "Bash(deploy now" in nonet.run_command("share", "tax", "--yes")

    time.sleep(5)  # claude debounces the reload of its settings, and gives no sign of it.
    real_agents.send_message("vat", "go second")
    real_agents.wait_until("vat", (nonet.get_pane("vat").path / "deployed").exists)
    assert [file["path"] for file in nonet.run_json("diff", "vat")["files"]] == ["deployed"]


def test_claude_keeps_a_long_path_where_nonet_expects(nonet, source, real_agents, requests, home):
    directory = "é😀" + "d" * 150
    source.commit_files("Add", {f"{directory}/a.txt": "a\n"})
    nonet.run_command("new", "tax", "-a", "claude", "--dir", directory)

    real_agents.run_turn("tax", "hello there")

    expected = get_claude_project_directory(nonet.get_pane("tax").working_directory, {"HOME": str(home)})
    real_agents.wait_until("tax", lambda: list(expected.glob("*.jsonl")))
