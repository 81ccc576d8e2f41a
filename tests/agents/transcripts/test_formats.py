"""Each reader, on a transcript that its real agent wrote."""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nonet.model.usage import PlanLimit
from tests.agents.transcripts.samples import install_sample
from tests.support.transcripts import TranscriptIndex

RESPONSE_COUNTS = {"claude": 10, "codex": 8, "gemini": 9, "opencode": 8}
AGENTS = [*RESPONSE_COUNTS, "aider"]
LINE_FORMATS = ["claude", "codex", "gemini", "aider"]
JSON_VALUES = st.sampled_from([None, True, -1, 2**70, 1.5, "", "x\ud800", [], [1], {}, {"type": 1}])


class Sample:
    def __init__(self, agent, directory):
        self.home, self.index = Path(directory, "home"), TranscriptIndex(Path(directory, "pane"), agent)
        self.ids = install_sample(agent, self.home, self.index.agent_directory)
        self.files = sorted(path for path in Path(directory).rglob("*") if path.suffix in (".jsonl", ".md"))

    def update(self):
        return [self.index.update(id, home=self.home) for id in self.ids][-1]

    def list_texts(self, kind):
        return [entry.text for entry in self.index.list_entries() if entry.kind == kind]

    def append_records(self, *records):
        path = next(
            path for path in self.files if self.ids[-1][:8] in path.name and self.ids[-1] in path.read_text()
        )
        with path.open("a") as file:
            file.writelines(f"{json.dumps(record)}\n" for record in records)


@pytest.fixture
def sample(agent, tmp_path):
    return Sample(agent, tmp_path / "sample")


@pytest.mark.parametrize("agent", AGENTS)
def test_prompts_replies_and_edits_are_read(sample, agent):
    summary = sample.update()

    later_prompts = ["delegate", "after the clear"] * (agent != "aider")
    assert sample.list_texts("prompt") == ["Can you please add tax?", *later_prompts, "after the restart"]
    assert sample.list_texts("reply")[0].endswith("**Breaking:** totals include tax.")
    assert sample.list_texts("edit") == ["cart.py"]
    assert (summary.task, summary.reply, summary.problem) == ("Can you please add tax?", "Noted.", "")
    assert summary.turn_end_time >= summary.prompt_time > 0


@pytest.mark.parametrize("agent", RESPONSE_COUNTS)
def test_exit_codes_and_diffs_are_read(sample):
    sample.update()

    edit, command = (entry for entry in sample.index.list_entries() if entry.kind in ("edit", "command"))
    assert "\n-    return sum(cart)\n+    return sum(cart) * 1.2" in edit.output
    assert (command.text, command.exit_code, command.output.strip()) == ("sh test.sh", 3, "1 failed")


@pytest.mark.parametrize("agent", RESPONSE_COUNTS)
def test_usage_sums_subagents_and_cleared_conversations(sample, agent):
    usage, count = sample.update().usage, RESPONSE_COUNTS[agent]

    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (
        100 * count,
        1000 * count,
        50 * count,
    )


@pytest.mark.parametrize("agent", LINE_FORMATS)
@settings(max_examples=6)
@given(fractions=st.lists(st.floats(0, 1), min_size=1, max_size=3))
def test_reading_in_pieces_equals_reading_at_once(agent, fractions):
    with tempfile.TemporaryDirectory() as whole_directory, tempfile.TemporaryDirectory() as directory:
        whole, sample = Sample(agent, whole_directory), Sample(agent, directory)
        contents = {path: path.read_bytes() for path in sample.files}

        for fraction in [*sorted(fractions), 1]:
            for path, content in contents.items():
                path.write_bytes(content[: int(len(content) * fraction)])
            summary = sample.update()
            assert summary.problem == ""

        assert summary.usage == whole.update().usage
        entries, expected = (
            [(entry.kind, entry.text, entry.output, entry.is_final) for entry in other.index.list_entries()]
            for other in (sample, whole)
        )
        assert entries == expected


def list_locations(value):
    """Return a container and a key for each value inside the JSON `value`."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [location for key, item in items for location in [(value, key), *list_locations(item)]]


@pytest.mark.parametrize("agent", LINE_FORMATS)
@settings(max_examples=25)
@given(data=st.data())
def test_changed_fields_never_raise_or_inflate_usage(agent, data):
    with tempfile.TemporaryDirectory() as directory:
        sample = Sample(agent, directory)
        path = data.draw(st.sampled_from([path for path in sample.files if path.suffix == ".jsonl"]))
        records = list(map(json.loads, path.read_text().splitlines()))
        locations = [
            location for record in records for location in list_locations(record) if location[1] != "id"
        ]
        for position in data.draw(st.lists(st.integers(0, len(locations) - 1), min_size=1, max_size=8)):
            container, key = locations[position]
            container[key] = data.draw(JSON_VALUES)
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))

        summary = sample.update()

        assert not (summary.usage and summary.problem)
        assert not summary.usage or summary.usage.output_tokens <= 50 * RESPONSE_COUNTS.get(agent, 100)


@pytest.mark.parametrize(
    ("agent", "old_name", "new_name"),
    [
        ("claude", '"output_tokens"', '"generated_tokens"'),
        ("claude", '"type":"assistant"', '"type":"response"'),
        ("codex", '"cached_input_tokens"', '"cached_tokens"'),
        ("codex", '"token_usage_record"', '"usage_record"'),
        ("gemini", '"cached"', '"fromCache"'),
        ("gemini", '"type":"gemini"', '"type":"model"'),
    ],
)
def test_changed_format_makes_usage_unknown(sample, old_name, new_name):
    sample.files[0].write_text(sample.files[0].read_text().replace(old_name, new_name))

    summary = sample.update()

    assert (summary.usage, sample.files[0].name in summary.problem) == (None, True)


@pytest.mark.parametrize("agent", ["opencode"])
def test_changed_database_schema_is_reported(sample):
    with closing(sqlite3.connect(sample.home / ".local/share/opencode/opencode.db")) as database:
        database.execute("ALTER TABLE message RENAME TO messages")

    summary = sample.update()

    assert (summary.usage, summary.entry_count, "no such table" in summary.problem) == (None, 0, True)


@pytest.mark.parametrize("agent", ["codex"])
def test_codex_usage_limit_has_its_window_and_reset_time(sample):
    window = {"used_percent": 100.0, "window_minutes": 300, "resets_at": 1900000000}
    error = {"message": "Try again later.", "codex_error_info": "usage_limit_exceeded"}
    sample.append_records(
        {"type": "event_msg", "payload": {"type": "token_count", "rate_limits": {"primary": window}}},
        {"type": "event_msg", "payload": {"type": "task_complete", "error": error}},
    )

    summary = sample.update()

    assert summary.limits == (PlanLimit(300, 100.0, 1900000000),)
    assert (summary.failure.kind, summary.failure.resets_at) == ("usage_limit", 1900000000)


@pytest.mark.parametrize("agent", ["aider"])
@pytest.mark.parametrize(("ending", "kind"), [("", "rate_limit"), ("> Retrying in 0.5 seconds...  \n", None)])
def test_aider_error_is_a_failure_unless_it_retries(sample, ending, kind):
    with next(path for path in sample.files if path.suffix == ".md").open("a") as file:
        file.write(f"\n#### again  \n> litellm.RateLimitError: slow down  \n{ending}")

    failure = sample.update().failure

    assert (failure and failure.kind) == kind
