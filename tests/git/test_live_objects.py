import random
import time

import pytest

from nonet.clones.checkpoints import create_checkpoint
from nonet.git import live_objects
from nonet.git.live_lfs import get_live_lfs_directory
from nonet.git.live_objects import compact_pinned_objects, pin_preview, prune_live_objects
from nonet.git.merge_preview import compute_merge_preview
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.snapshot import take_snapshot
from nonet.review.rounds import open_review
from tests.support.clone_fixture import CloneFixture


@pytest.fixture
def lfs_pane(source):
    source.run_git("lfs", "install")
    source.commit_files("Track", {".gitattributes": "*.bin filter=lfs -text\n"})
    return CloneFixture(source)


def preview_live(pane, content):
    pane.write_file("data.bin", content)
    snapshot = take_snapshot(live := pane.clone.as_live())
    return snapshot, compute_merge_preview(live, snapshot)


def read_lfs_contents(directory):
    return sorted(path.read_text() for path in directory.glob("objects/??/??/*"))


def test_polled_diffs_of_a_growing_file_cost_about_its_growth(source, monkeypatch):
    monkeypatch.setattr(live_objects, "MIN_COMPACTION_BYTES", 300_000)
    pane, content, trees = CloneFixture(source), random.Random(1).randbytes(100_000).hex(), {}
    for index in range(10):
        pane.write_file("run.log", content := f"{content}\nline {index}")
        trees[open_review(pane.clone).snapshot.tree] = content
        compact_pinned_objects(pane.clone)

    scratch = ScratchRepository(pane.clone)
    assert sum(file.stat().st_size for file in scratch.object_directory.glob("*/*")) < 450_000
    assert {tree: scratch.run_git("show", f"{tree}:run.log").text for tree in trees} == trees


def test_live_versions_of_an_lfs_file_are_pruned(lfs_pane, monkeypatch):
    previews = [preview_live(lfs_pane, content)[1] for content in ("first", "second", "third")]
    monkeypatch.setattr(live_objects, "GRACE_SECONDS", -time.time())

    prune_live_objects(lfs_pane.clone.as_live(), previews[-1:])

    assert read_lfs_contents(get_live_lfs_directory(lfs_pane.clone)) == ["third"]
    assert read_lfs_contents(lfs_pane.path / ".git/lfs") == []


def test_reviewed_and_checkpointed_lfs_versions_are_retained(lfs_pane):
    preview_live(lfs_pane, "only displayed")
    pin_preview(lfs_pane.clone, preview_live(lfs_pane, "reviewed")[1])
    create_checkpoint(lfs_pane.clone, "turn", snapshot=preview_live(lfs_pane, "checkpointed")[0])

    assert read_lfs_contents(lfs_pane.path / ".git/lfs") == ["checkpointed", "reviewed"]
