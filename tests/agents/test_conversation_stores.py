import hashlib
import json
import os

import pytest

from nonet.agents.conversations.resolver import find_resumable_id, record_observation
from nonet.agents.conversations.store import Conversation, StoredConversation, select_conversation_id
from nonet.config.profiles import load_profiles

PROFILES = load_profiles({})


def find_id(agent, conversation, home):
    return find_resumable_id(
        PROFILES[agent], conversation, directory=home, state_directory=home, env=os.environ
    )


@pytest.mark.parametrize(("turn_at", "expected_id"), [(0, ""), (1, "first")])
def test_claude_resumes_only_a_conversation_that_had_a_turn(home, turn_at, expected_id):
    assert find_id("claude", Conversation("first", turn_at=turn_at), home) == expected_id


def test_claude_resumes_the_id_that_its_hook_reported(home):
    (home / "conversation").write_text('{"session_id":"second","source":"clear"}')
    assert find_id("claude", Conversation("first", turn_at=1), home) == "second"


def test_codex_completes_the_id_prefix_from_its_title(home):
    full_id, conversation = "01a2e6fc-7498-7900-9753-194754fe10cc", Conversation()
    record_observation(conversation, PROFILES["codex"], f"⠋ {full_id[:29]}...", is_new_turn=True)
    assert find_id("codex", conversation, home) == ""

    (directory := home / ".codex/sessions/2027/01/05").mkdir(parents=True)
    (directory / f"rollout-2027-01-05T17-53-54-{full_id}.jsonl").touch()

    assert find_id("codex", conversation, home) == full_id


def test_gemini_resumes_the_conversation_that_followed_a_clear(home):
    (chats := home / ".gemini/tmp/shop/chats").mkdir(parents=True)
    for name, directory, modified_at in (
        ("first", home, 50),
        ("second", home, 101),
        ("other", home / "x", 101),
    ):
        header = {"sessionId": name, "projectHash": hashlib.sha256(bytes(directory)).hexdigest()}
        (chats / f"{name}.jsonl").write_text(json.dumps(header | {"startTime": "1970-01-01T00:00:01Z"}))
        os.utime(chats / f"{name}.jsonl", (modified_at, modified_at))

    assert find_id("gemini", Conversation("first", turn_at=100), home) == "second"


def test_opencode_resumes_the_listed_session_that_matches_its_title(home):
    sessions = [
        {"id": title.lower(), "title": title, "directory": str(home), "created": 1000, "updated": 1 << 50}
        for title in ("Tax", "Docs")
    ]
    (home / "bin/opencode").write_text(f"#!/bin/sh\necho '{json.dumps(sessions)}'")
    (home / "bin/opencode").chmod(0o755)
    conversation = Conversation()
    record_observation(conversation, PROFILES["opencode"], "OC | Docs", is_new_turn=True)

    assert find_id("opencode", conversation, home) == "docs"


@pytest.mark.parametrize(
    ("conversation", "expected_id"),
    [
        pytest.param(Conversation(turn_at=100, title="OC | Write the..."), "b", id="by title"),
        pytest.param(Conversation(turn_at=100, idle_at=105, title="OpenCode"), "a", id="by time"),
        pytest.param(Conversation(turn_at=100, title="OpenCode"), "", id="ambiguous"),
    ],
)
def test_selection_between_two_active_conversations(conversation, expected_id):
    candidates = [
        StoredConversation("a", 99, 105, "Add sales tax"),
        StoredConversation("b", 99, 300, "Write the docs"),
    ]
    assert select_conversation_id(candidates, conversation) == expected_id
