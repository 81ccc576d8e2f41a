"""Tests in which the agent rewrites its work, and prunes every object that its refs don't reach."""

import pytest

from nonet.clones.checkpoints import create_checkpoint, read_checkpoint_patch
from nonet.clones.watcher import read_changes
from nonet.diff.file_cache import call_in_scratch_repository
from nonet.git.diff import read_blobs
from nonet.git.merge_preview import find_snapshot
from nonet.merge.pipeline import pin_snapshot
from nonet.model.review import Comment
from nonet.review.comments import save_comment
from nonet.review.rounds import open_review, open_watched_review, record_review
from tests.support.clone_fixture import CloneFixture

FILES = {"committed.py": "committed\n", "staged.py": "staged\n", "untracked.py": "untracked\n"}


@pytest.fixture
def pane(source):
    pane = CloneFixture(source)
    pane.commit_files("Work", {"committed.py": FILES["committed.py"]})
    pane.write_file("staged.py", FILES["staged.py"])
    pane.run_git("add", "staged.py")
    pane.write_file("untracked.py", FILES["untracked.py"])
    return pane


def prune_objects(pane):
    pane.run_git("reflog", "expire", "--expire=now", "--all")
    pane.run_git("gc", "--prune=now")


def rewrite_and_prune(pane):
    for name, content in FILES.items():
        pane.write_file(name, f"first\n{content}")
    pane.run_git("commit", "--all", "--amend", "-m", "Rewritten")
    prune_objects(pane)


def test_only_later_work_is_new(pane):
    record_review(pane.clone, open_review(pane.clone).preview, [])
    rewrite_and_prune(pane)
    incremental = open_review(pane.clone).incremental
    assert [(change.added, change.removed) for change in incremental.files] == [(1, 0)] * 3


def test_open_review_stays_readable(pane):
    watched = read_changes(pane.clone.as_live())
    review = open_watched_review(pane.clone, watched.snapshot, watched.preview)
    rewrite_and_prune(pane)
    blobs = call_in_scratch_repository(
        read_blobs, pane.clone, [change.new.id for change in review.full.files]
    )
    assert [content.decode() for content in blobs.values()] == list(FILES.values())


def test_review_of_pruned_live_view_shows_current_files(pane):
    watched = read_changes(pane.clone.as_live())
    rewrite_and_prune(pane)
    review = open_watched_review(pane.clone, watched.snapshot, watched.preview)
    assert [change.added for change in review.full.files] == [2, 2, 2]


def test_comments_are_relocated(pane):
    for change in open_review(pane.clone).full.files:
        save_comment(pane.clone, Comment(change.new.id, change.new, False, 0, 1, "Why?"))
    rewrite_and_prune(pane)
    comments = open_review(pane.clone).full.comments
    assert [(comment.start, comment.outdated) for comment in comments] == [(1, False)] * 3


@pytest.mark.parametrize("keep_commits", [False, True])
def test_reviewed_snapshot_merges(source, pane, keep_commits):
    snapshot_id = open_review(pane.clone).preview.snapshot
    rewrite_and_prune(pane)
    open_review(pane.clone)
    pane.merge_work(snapshot=find_snapshot(pane.clone, snapshot_id), keep_commits=keep_commits)
    assert {name: source.read_file(name) for name in FILES} == FILES


def test_queued_snapshot_merges(source, pane):
    snapshot = pin_snapshot(pane.clone)
    rewrite_and_prune(pane)
    pane.merge_work(snapshot=snapshot)
    assert {name: source.read_file(name) for name in FILES} == FILES


def test_checkpoint_after_sync_shows_only_its_turn(source, pane):
    source.commit_files("Meanwhile", {"news.py": "news\n"})
    pane.sync_with_target()
    pane.write_file("later.py", "later\n")
    prune_objects(pane)
    patch, _ = read_checkpoint_patch(pane.clone, create_checkpoint(pane.clone, "turn").id, 10_000)
    assert (patch.count(b"diff --git"), b"+later" in patch) == (1, True)
