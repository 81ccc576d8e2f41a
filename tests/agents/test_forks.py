"""Copying a conversation for a fork, and handing one over. tests/real_agents resumes the copies."""

import json
import os

from nonet.agents.conversations.forks import AgentLocation, ConversationFork, copy_conversation
from nonet.agents.conversations.handoff import MAX_CONVERSATION_BYTES, build_handoff_prompt
from nonet.agents.conversations.locations import get_claude_project_directory
from nonet.config.profiles import load_profiles
from nonet.model.transcript import Entry, EntryKind


def test_copy_has_the_forks_paths_and_ends_at_its_time(tmp_path):
    original, copy = (
        AgentLocation(load_profiles({})["claude"], os.environ, path, path, path / "state")
        for path in (tmp_path / "shop", tmp_path / "fork")
    )
    records = [
        {"uuid": "1", "sessionId": "old", "text": f"{tmp_path}/shop/a {tmp_path}/shop-2/a {tmp_path}/shop."},
        {"type": "cost-state"},
        {"uuid": "2", "timestamp": "1970-01-01T00:01:00.000Z"},
    ]
    directory = get_claude_project_directory(original.clone_path, os.environ)
    directory.mkdir(parents=True)
    (directory / "old.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))

    new_id = copy_conversation(ConversationFork("old", 30, original, copy))

    content = (get_claude_project_directory(copy.clone_path, os.environ) / f"{new_id}.jsonl").read_text()
    expected_text = f"{tmp_path}/fork/a {tmp_path}/shop-2/a {tmp_path}/fork."
    assert json.loads(content) == {"uuid": "1", "sessionId": new_id, "text": expected_text}


def test_handoff_keeps_the_last_request_behind_many_commands():
    commands = [Entry(EntryKind.COMMAND, f"make step-{number}", exit_code=0) for number in range(5000)]

    prompt = build_handoff_prompt("claude", "Add tax", [Entry(EntryKind.PROMPT, "Round it"), *commands])

    assert all(text in prompt for text in ("Add tax", "> Round it", "step-4999"))
    assert len(prompt) < MAX_CONVERSATION_BYTES + 1000


def test_another_agent_takes_over_a_failed_pane_with_its_queue(nonet, agents, home):
    agents.configure(settings='agents.other = { command = "scripted", prompt = ["--", "{prompt}"] }')
    (home / "outage").touch()
    agents.start_agent("tax", prompt="Add tax", state="failed")
    agents.send_message("tax", "And a test")
    (home / "outage").unlink()

    nonet.run_command("fork", "tax", "next", "--conversation", "-a", "other")

    nonet.wait_for_pane("next", lambda pane: len(agents.read_received_messages("next")) == 2)
    handoff, queued = agents.read_received_messages("next")
    assert ("Add tax" in handoff, queued, nonet.get_pane("next").task) == (True, "And a test", "Add tax")
    assert agents.get_status("tax").queued_count == 0
