"""Every release must load these samples without loss. Never edit one: a new format gets a new directory.

In `complete/`, written by 0.1.0, no field has its default, and each value of an enumeration is on some line.
"""

import json
import tomllib
from pathlib import Path

import pytest

from nonet.agents.delivery.queue import MessageQueue
from nonet.agents.directory_trust import DirectoryTrust
from nonet.agents.supervisor import SavedAgentState
from nonet.config.layouts import format_layout, read_layout
from nonet.config.session_files import SessionWriter, load_session
from nonet.git.clone_metadata import CloneMetadata
from nonet.git.merge_records import MergeRecord
from nonet.merge.check_clone import SetupRecord
from nonet.model.clone import Checkpoint
from nonet.model.merge import CheckResult, MergeAttempt
from nonet.model.pull_request import PullRequestRecord
from nonet.model.session import Session
from nonet.protocol.messages import MessageHistory
from nonet.protocol.panes import LogEntry
from nonet.review.store import SavedReview
from nonet.sandbox.mark import SandboxMarker
from nonet.util import storage

SAMPLE_DIRECTORY = Path(__file__).parent
TYPE_BY_FILE_STEM = {
    "agent": SavedAgentState,
    "baseline": str,
    "check": CheckResult,
    "checkpoint": Checkpoint,
    "clone": CloneMetadata,
    "folder-trust": DirectoryTrust,
    "landed": MergeRecord,
    "log": LogEntry,
    "merge": MergeAttempt,
    "messages": MessageQueue,
    "notebook": MessageHistory,
    "ports": dict[str, int],
    "pull-request": PullRequestRecord,
    "review": SavedReview,
    "sandboxed": SandboxMarker,
    "session": Session,
    "set-up": SetupRecord,
    "trusted": list[str],
}


def contains_all(loaded, saved):
    """Return whether `loaded` has every value of `saved`. It may have additional fields."""
    if isinstance(saved, dict):
        return all(key in loaded and contains_all(loaded[key], value) for key, value in saved.items())
    if isinstance(saved, list):
        return len(loaded) == len(saved) and all(map(contains_all, loaded, saved, strict=True))
    return loaded == saved


@pytest.mark.parametrize("sample", sorted(SAMPLE_DIRECTORY.rglob("*.json*")), ids=lambda path: path.name)
def test_saved_file_loads_without_loss(sample):
    for line in sample.read_bytes().splitlines():
        loaded = storage.serialize(storage.deserialize(line, TYPE_BY_FILE_STEM[sample.stem], sample))
        assert contains_all(json.loads(loaded)["data"], json.loads(line)["data"])


def test_saved_layout_loads_without_loss():
    layout = read_layout(SAMPLE_DIRECTORY / "1/layout.toml")
    panes = [(lane.name, pane.name, pane.argv, pane.prompt) for lane in layout.lanes for pane in lane.panes]
    assert panes == [("main", "tax", ["cat"], "Add sales tax"), ("bugs", "copy", ["cat"], "")]


def test_every_layout_key_survives_a_round_trip():
    sample = SAMPLE_DIRECTORY / "1/complete/layout.toml"
    assert contains_all(tomllib.loads(format_layout(read_layout(sample))), tomllib.loads(sample.read_text()))


@pytest.mark.parametrize(
    "line", (SAMPLE_DIRECTORY / "1/complete/session.jsonl").read_bytes().splitlines(), ids=len
)
def test_moving_trash_to_pane_files_preserves_the_session(line, tmp_path):
    (tmp_path / "session.json").write_bytes(line)
    expected, writer = load_session(tmp_path), SessionWriter(tmp_path)
    writer.write_files(writer.plan_writes(expected))
    assert load_session(tmp_path) == expected
