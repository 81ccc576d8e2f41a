"""What nonet reads from each real agent. `--record` saves samples in tests/agents/transcripts."""

import json
import subprocess
import time

import pytest

from nonet.protocol.agents import SetDirectoryTrust
from nonet.protocol.transcripts import ReadTranscript
from nonet.util import paths
from tests.agents.transcripts.samples import save_sample
from tests.real_agents.conftest import RECORD
from tests.real_agents.mock_model import TOKENS, Reply
from tests.support import waiting

AGENTS = ["claude", "codex", "gemini", "opencode", "aider"]
CLEAR_COMMANDS = {"claude": "/clear", "codex": "/clear", "gemini": "/clear", "opencode": "/new"}
OLD_LINE, NEW_LINE = "    return sum(cart)", "    return sum(cart) * 1.2"
LONG_REPLY = "\n".join(
    [
        "## Done",
        "",
        *(f"- Checked case {number}." for number in range(60)),
        "",
        "**Breaking:** totals include tax.",
    ]
)
CONFIG = """
[agents.claude]
args = ["--allowedTools=Bash,Edit,Write,Read"]
[agents.codex]
args = ["--dangerously-bypass-approvals-and-sandbox", "-m", "gpt-5.2"]
[agents.gemini]
args = ["--yolo"]
[agents.opencode]
env = {OPENCODE_PERMISSION = '{"bash":"allow"}'}
[agents.aider]
args = ["--yes-always", "--no-auto-commits", "cart.py"]
"""


def call_tool(name, **arguments):
    return Reply([], command=name, tool_call=(name, json.dumps(arguments)))


def build_script(agent, clone):
    """Return the replies of a turn that edits `cart.py`, runs a failing test, and ends with `LONG_REPLY`."""
    path, command = str(clone / "cart.py"), "sh test.sh"
    patch = f"*** Begin Patch\n*** Update File: cart.py\n@@\n-{OLD_LINE}\n+{NEW_LINE}\n*** End Patch"
    block = f"cart.py\n```\n<<<<<<< SEARCH\n{OLD_LINE}\n=======\n{NEW_LINE}\n>>>>>>> REPLACE\n```"
    calls = {
        "claude": [
            call_tool("Read", file_path=path),
            call_tool("Edit", file_path=path, old_string=OLD_LINE, new_string=NEW_LINE),
            call_tool("Bash", command=command),
        ],
        "codex": [
            call_tool("exec_command", cmd=f"apply_patch <<'EOF'\n{patch}\nEOF"),
            call_tool("exec_command", cmd=command),
        ],
        "gemini": [
            call_tool("replace", file_path=path, old_string=OLD_LINE, new_string=NEW_LINE, instruction="Tax"),
            call_tool("run_shell_command", command=command),
        ],
        "opencode": [
            call_tool("edit", filePath=path, oldString=OLD_LINE, newString=NEW_LINE),
            call_tool("bash", command=command, description="Test"),
        ],
    }
    return [*calls[agent], Reply([LONG_REPLY])] if agent in calls else [Reply([f"{block}\n\n{LONG_REPLY}"])]


SUBAGENT_CALLS = {
    "claude": call_tool("Agent", description="Look", prompt="look around", subagent_type="general-purpose"),
    "codex": call_tool("multi_agent_v1.spawn_agent", message="look around"),
    "gemini": call_tool("invoke_agent", agent_name="generalist", prompt="look around"),
    "opencode": call_tool("task", description="Look", prompt="look around", subagent_type="general"),
}


@pytest.fixture(autouse=True)
def _allow_tools(nonet, source, real_agents, monkeypatch):
    monkeypatch.setattr(waiting, "TIMEOUT_SECONDS", 150)
    source.commit_files("Add a test", {"test.sh": "echo 1 failed; exit 3\n"})
    paths.create_private_directory(paths.get_config_directory())
    paths.get_config_path().write_text(CONFIG)
    nonet.send_request(SetDirectoryTrust(True))


def count_responses(rows):
    """Return how many of the mock's responses the usage in `rows` amounts to, by each kind of token."""
    names = {"input_tokens": "input", "cache_read_tokens": "cache_read", "output_tokens": "output"}
    return {sum(row[key] or 0 for row in rows) / TOKENS[name] for key, name in names.items()}


def wait_for_served_usage(nonet, real_agents):
    counts = real_agents.model.response_counts
    real_agents.wait_until("tax", lambda: count_responses(nonet.run_json("usage")) == {counts["turn"]})


def assert_usage_equals_ccusage(nonet, agent):
    command = ["ccusage", agent, "session", "--json", "--offline"]
    totals = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["totals"]
    [usage] = nonet.run_json("usage")
    total = sum(count or 0 for key, count in usage.items() if key.endswith("_tokens"))
    expected = totals["inputTokens"], totals["cacheReadTokens"], totals["totalTokens"]
    assert (usage["input_tokens"], usage["cache_read_tokens"], total) == expected


@pytest.mark.parametrize("agent", AGENTS)
def test_transcript_and_usage_match_what_was_served(nonet, real_agents, home, agent):
    real_agents.start_agent("tax", agent=agent)
    real_agents.wait_until("tax", lambda: real_agents.get_observation("tax").reading)
    real_agents.wait_until_drawn("tax")
    clone = nonet.get_pane("tax").path
    real_agents.model.script.extend(build_script(agent, clone))
    real_agents.send_message("tax", "Can you please add tax?")
    real_agents.wait_until("tax", lambda: not real_agents.model.script)
    nonet.run_command("wait", "tax")

    assert nonet.run_command("transcript", "tax", "--last").endswith(f"{LONG_REPLY}\n")
    [pane] = nonet.run_json("ls")
    assert (pane["task"], pane["reply"].endswith(LONG_REPLY)) == ("Can you please add tax?", True)
    entries = nonet.send_request(ReadTranscript("tax")).entries
    assert [entry.text for entry in entries if entry.kind == "edit"] == ["cart.py"]
    if agent != "aider":  # It runs no command of its own accord, and estimates its tokens.
        assert nonet.run_json("review", "tax")["tests"] == [
            {"command": "sh test.sh", "result": "failed", "exit_code": 3}
        ]
        assert_usage_equals_ccusage(nonet, agent)
        real_agents.model.script.append(SUBAGENT_CALLS[agent])
        real_agents.send_message("tax", "delegate")
        real_agents.wait_until("tax", lambda: real_agents.find_turns("look around"))
        real_agents.send_message("tax", CLEAR_COMMANDS[agent], wait=True)
        real_agents.run_turn("tax", "after the clear")
        real_agents.wait_until_drawn("tax")
    nonet.run_command("restart", "tax")
    nonet.kill_server()
    real_agents.run_turn("tax", "after the restart")

    real_agents.wait_until("tax", lambda: nonet.run_json("transcript", "tax")[-1]["kind"] == "reply")
    if RECORD:
        save_sample(agent, home, nonet.load_record("tax").clone)
    prompts = [entry["text"] for entry in nonet.run_json("transcript", "tax") if entry["kind"] == "prompt"]
    later_prompts = ["delegate", "after the clear"] * (agent != "aider")
    assert prompts == ["Can you please add tax?", *later_prompts, "after the restart"]
    assert [match["kind"] for match in nonet.run_json("search", "totals INCLUDE")] == ["reply"]
    [usage] = nonet.run_json("usage")
    print(usage, real_agents.model.response_counts)
    if agent == "aider":
        assert usage["input_tokens"] > usage["output_tokens"] > 0
    else:
        wait_for_served_usage(nonet, real_agents)
        if agent != "codex":  # ccusage misses the response of its subagent.
            assert_usage_equals_ccusage(nonet, agent)


@pytest.mark.parametrize("agent", AGENTS[:4])
def test_fork_counts_only_its_own_usage(nonet, real_agents, agent):
    real_agents.start_agent("tax", agent=agent)
    real_agents.run_turn("tax", "think of pears")
    wait_for_served_usage(nonet, real_agents)

    nonet.run_command("fork", "tax", "copy", "--conversation")
    real_agents.run_turn("copy", "think of plums")

    wait_for_served_usage(nonet, real_agents)
    assert "think of pears" in nonet.run_command("transcript", "copy")


@pytest.mark.parametrize("agent", AGENTS)
def test_reply_shows_soon_after_turn_ends(nonet, real_agents, agent):
    real_agents.start_agent("tax", agent=agent)
    delays = []
    for number in range(5):
        real_agents.model.script.append(Reply([f"Reply {number}."]))
        real_agents.send_message("tax", f"turn {number}")
        real_agents.wait_until("tax", lambda text=f"Reply {number}.": nonet.get_pane("tax").reply == text)
        shown_time = time.time()
        real_agents.wait_for_turn("tax", f"turn {number}")
        delays.append(round(shown_time - real_agents.get_status("tax").since, 2))
    print("Seconds from the end of a turn to its reply:", delays)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_budget_interrupts_endless_turn(nonet, real_agents, agent):
    names = {"claude": ("Bash", "command"), "codex": ("exec_command", "cmd")}
    tool, argument = names.get(agent, ("run_shell_command", "command"))
    real_agents.model.script.extend(call_tool(tool, **{argument: f"sleep 0.5; echo {n}"}) for n in range(60))
    budget = {"claude": 0.007, "codex": 0.003, "gemini": 0.0005}[agent]

    nonet.run_command("new", "tax", "-a", agent, "-p", "loop", "--budget", budget)

    real_agents.wait_for_state("tax", "failed")
    [pane] = nonet.run_json("ls")
    print(pane["failure"], pane["usage"], real_agents.model.response_counts)
    assert (pane["failure"]["kind"], pane["usage"]["cost_usd"] >= budget) == ("budget", True)
    assert real_agents.model.script


def test_claude_runs_users_status_line_and_reports_cost(nonet, real_agents, home):
    settings_path = home / ".claude/settings.json"
    command = 'sed \'s/.*"display_name":"\\([^"]*\\).*/mine: \\1/\''
    status_line = {"statusLine": {"type": "command", "command": command}}
    settings_path.write_text(json.dumps(json.loads(settings_path.read_text()) | status_line))
    real_agents.start_agent("tax", agent="claude")

    real_agents.run_turn("tax", "think of pears")

    real_agents.wait_until("tax", lambda: "mine: Opus" in nonet.read_screen("tax"))
    real_agents.wait_until("tax", lambda: not nonet.run_json("usage")[0]["cost_estimated"])
    served_count = real_agents.model.response_counts.total()
    assert nonet.run_json("usage")[0]["cost_usd"] == pytest.approx(served_count * 0.0026)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_agent_that_is_started_in_a_shell_has_a_transcript(nonet, real_agents, agent):
    real_agents.start_agent("tax", agent="shell")
    real_agents.send_keys("tax", f"{agent}{' --no-daemon' * (agent == 'codex')}\r")
    real_agents.wait_for_state("tax", "blocked")
    real_agents.wait_until_drawn("tax")
    real_agents.send_keys("tax", *["\x1b[B"] * (agent == "claude"), "\r")
    real_agents.wait_for_state("tax", "idle")

    real_agents.run_turn("tax", "think of pears")

    real_agents.wait_until("tax", lambda: nonet.get_pane("tax").reply == "Noted.")
    assert nonet.get_pane("tax").task == "think of pears"
