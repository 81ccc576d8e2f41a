"""The transcripts of copilot and Pi, as each wrote it against the mock model, without the system prompt."""

from pathlib import Path

import pytest

from tests.support.transcripts import TranscriptIndex

PATHS_BY_AGENT = {
    "copilot": ".copilot/session-state/one/events.jsonl",
    "pi": ".pi/agent/sessions/--shop--/2027_one.jsonl",
}


@pytest.fixture(params=PATHS_BY_AGENT)
def index(request, home, tmp_path):
    (path := home / PATHS_BY_AGENT[request.param]).parent.mkdir(parents=True)
    (Path(__file__).with_name("single_files") / f"{request.param}.jsonl").copy(path)
    return TranscriptIndex(tmp_path / "pane", request.param)


def test_entries(index):
    index.update()

    assert [(entry.kind, entry.text, entry.exit_code) for entry in index.list_entries()[:3]] == [
        ("prompt", "think of pears", None),
        ("command", "echo pears; exit 3", 3),
        ("reply", "It has failed.", None),
    ]


def test_last_turn_has_failed(index):
    assert index.update().failure.kind == "auth"


def test_usage_equals_three_responses_of_the_mock(index):
    usage = index.update().usage

    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (300, 3000, 150)
