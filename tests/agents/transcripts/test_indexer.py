"""Incremental indexing, usage and search, on transcripts in Claude Code's format."""

import json
import os
import shutil
import time

import pytest

from nonet.agents.transcripts.formats.claude import STATUS_FILE_NAME, ClaudeFormat
from nonet.agents.transcripts.search import save_changed_paths, search_panes
from nonet.model.transcript import MAX_MATCHES_PER_PANE
from nonet.model.usage import PlanLimit
from nonet.sandbox.private_state import get_state_root
from nonet.util import untrusted_files
from nonet.util.paths import StateFile
from tests.support.errors import raises_code
from tests.support.transcripts import RESPONSE_COST_USD, ClaudeTranscript, TranscriptIndex


def append_text(transcript, text):
    with transcript.path.open("a") as file:
        file.write(text)


def search_index(index, text, prompt="", paths=()):
    [matches] = search_panes([(index.state_directory, prompt, list(paths))], text)
    return [(match.kind, match.text) for match in matches]


def test_append_parses_only_new_lines(index, transcript, monkeypatch):
    transcript.add_turn("one", "First.")
    index.update()
    transcript.add_turn("two", "Second.")
    lines, parse_line = [], ClaudeFormat.parse_line
    monkeypatch.setattr(
        ClaudeFormat,
        "parse_line",
        lambda self, line, *args: (lines.append(line), parse_line(self, line, *args)),
    )

    assert (index.update().reply, len(lines)) == ("Second.", 2)


def test_text_before_tool_call_is_no_final_reply(index, transcript):
    transcript.add_turn("one", "First.")
    transcript.add_prompt("two")
    transcript.add_response({"type": "text", "text": "Let me look."}, "tool_use")

    summary = index.update()

    assert (summary.reply, summary.is_reply_outdated, summary.turn_end_time) == ("First.", True, 0)


def test_repeated_response_counts_once(index, transcript):
    transcript.add_turn("one", "First.")
    append_text(transcript, transcript.path.read_text())

    assert index.update().usage.output_tokens == 50


def test_conversation_that_the_agent_forked_counts_once(index, transcript):
    transcript.add_turn("one", "First.")
    index.update()
    branch = ClaudeTranscript(shutil.copy(transcript.path, transcript.path.with_stem("two")))
    branch.add_turn("two", "Second.")

    assert (index.update("two").usage.output_tokens, len(index.list_entries())) == (100, 4)


def test_responses_from_before_the_pane_are_shown_but_not_counted(tmp_path, transcript):
    transcript.time = 1000
    transcript.add_turn("one", "First.")
    transcript.time = 3000
    transcript.add_turn("two", "Second.")
    index = TranscriptIndex(tmp_path / "fork", start_time=2000)

    assert (index.update().usage.output_tokens, len(index.list_entries())) == (50, 4)


def test_reused_pane_has_new_task_and_keeps_its_usage(index, transcript):
    transcript.time = 1000
    transcript.add_turn("old task", "Old.")
    transcript.time = 3000
    transcript.add_prompt("new task")

    summary = index.update(task_time=2000)

    assert (summary.task, summary.reply, summary.usage.output_tokens) == ("new task", "", 50)


def test_conversation_is_found_in_clone_without_an_observed_id(index, transcript):
    transcript.add_turn("one", "First.")

    assert index.update("", turn_time=time.time()).reply == "First."


def test_cost_is_estimated_from_price_list(index, transcript):
    transcript.add_turn("one", "First.")

    assert index.update().usage.cost_usd is None
    usage = index.update(use_prices=True).usage

    assert (usage.cost_usd, usage.is_cost_estimated, usage.context_percent) == (RESPONSE_COST_USD, True, 0.65)


def test_cost_of_unlisted_model_is_unknown(index, transcript):
    transcript.add_reply("First.")
    transcript.add_reply("Second.", model="unlisted")

    summary = index.update(use_prices=True)

    assert (summary.usage.cost_usd, summary.is_cost_unknown) == (None, True)
    assert summary.min_cost_usd == RESPONSE_COST_USD


def test_status_line_replaces_estimates_of_earlier_responses(index, transcript):
    transcript.time = time.time() - 10
    transcript.add_turn("one", "First.")
    status = {
        "session_id": "one",
        "cost": {"total_cost_usd": 1.5},
        "context_window": {"context_window_size": 2600},
        "rate_limits": {"five_hour": {"used_percentage": 42, "resets_at": 1900000000}, "other": 1},
    }
    (index.agent_directory / STATUS_FILE_NAME).write_text(json.dumps(status))

    summary = index.update()
    transcript.time += 20
    transcript.add_reply("Second.")

    assert (summary.usage.cost_usd, summary.usage.is_cost_estimated) == (1.5, False)
    assert (summary.usage.context_percent, summary.limits) == (50, (PlanLimit(300, 42, 1900000000),))
    assert index.update(use_prices=True).usage.cost_usd == 1.5 + RESPONSE_COST_USD


def test_error_is_failure_until_next_prompt(index, transcript):
    message = {"content": [{"type": "text", "text": "Prompt is too long"}]}
    transcript.append_record("assistant", message=message, isApiErrorMessage=True, apiErrorStatus=400)
    assert index.update().failure.kind == "context"

    transcript.add_prompt("again")

    assert index.update().failure is None


def test_unknown_record_without_usage_is_skipped(index, transcript):
    transcript.add_turn("one", "First.")
    transcript.append_record("weather", origin="north", message="sunny")

    assert (index.update().problem, index.update().reply) == ("", "First.")


def test_half_surrogate_pair_is_replaced(index, transcript):
    transcript.add_turn("one", "Cut \ud83d, whole \U0001f600, literal \\ud83d")

    assert index.update().reply == "Cut \ufffd, whole \U0001f600, literal \\ud83d"


@pytest.mark.parametrize(
    "line", ['{"type":"assistant","mess', "[" * 100_000, json.dumps("x" * 200_000)], ids=len
)
def test_unreadable_line_makes_usage_and_reply_unknown(index, transcript, monkeypatch, line):
    monkeypatch.setattr(untrusted_files, "MAX_LINE_BYTES", 150_000)
    transcript.add_turn("one", "First.")
    append_text(transcript, f"{line}\n")

    summary = index.update()

    assert (summary.usage, summary.reply, "one.jsonl" in summary.problem) == (None, "", True)


@pytest.mark.parametrize("create", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("target")])
def test_special_file_is_not_read(index, transcript, create):
    ClaudeTranscript(transcript.path.with_name("target")).add_turn("secret", "Secret.")
    create(transcript.path)

    summary = index.update()

    assert (summary.entry_count, "one.jsonl" in summary.problem) == (0, True)


def test_rewritten_file_replaces_entries_and_keeps_usage(index, transcript):
    transcript.add_turn("one", "First.")
    index.update()
    transcript.path.unlink()
    transcript.add_turn("a longer prompt", "Second.")

    assert index.update().usage.output_tokens == 100
    assert [entry.text for entry in index.list_entries()] == ["a longer prompt", "Second."]


def test_index_outlives_agents_files(index, transcript):
    transcript.add_turn("one", "First.")
    expected = index.update()
    transcript.path.unlink()

    assert index.update() == expected


def test_damaged_index_is_rebuilt(index, transcript):
    transcript.add_turn("one", "First.")
    (index.state_directory / StateFile.TRANSCRIPT).write_text("junk" * 1000)

    with raises_code("corrupt_file"):
        index.update()

    assert index.update().reply == "First."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("STRASSE", [("reply", "Die Straße")]),
        ("école", [("prompt", "ÉCOLE at 100%")]),
        ("0%", [("prompt", "ÉCOLE at 100%")]),
        ("a_1", []),
        ("cart", [("path", "src/cart.py")]),
        ("output", []),
        (".txt", [("path", "live.txt"), ("path", "merged.txt")]),
        ("queued", [("prompt", "A queued task")]),
    ],
)
def test_search_is_literal_and_ignores_case(index, transcript, text, expected):
    transcript.add_turn("ÉCOLE at 100%", "One line\nDie Straße\nA at 1")
    transcript.add_edit("/shop/src/cart.py", "a", "b")
    transcript.add_command("cat cart", "output")
    index.update()
    save_changed_paths(index.state_directory, [b"merged.txt", b"src/cart.py"])

    assert search_index(index, text, "A queued task", [b"live.txt"]) == expected


def test_search_stops_after_the_newest_matches(index, transcript):
    for number in range(60):
        transcript.add_prompt(f"match {number}")
    index.update()

    matches = search_index(index, "match")

    assert (len(matches), matches[0]) == (MAX_MATCHES_PER_PANE + 1, ("prompt", "match 59"))


@pytest.mark.parametrize("is_linked_outside", [False, True])
def test_sandboxed_agent_is_read_only_from_its_own_state(index, transcript, home, is_linked_outside):
    transcript.add_turn("one", "The user's.")
    projects = get_state_root(index.agent_directory) / home.relative_to("/") / ".claude/projects"
    projects.parent.mkdir(parents=True)
    if is_linked_outside:
        projects.symlink_to(home / ".claude/projects")
    else:
        ClaudeTranscript(projects / "-shop/one.jsonl").add_turn("one", "The sandbox's.")

    assert index.update().reply == ("" if is_linked_outside else "The sandbox's.")
