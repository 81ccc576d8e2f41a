"""Children and forks, whose work builds on another pane's unmerged work."""

import os

import pytest
from msgspec.structs import replace

from nonet.clones.checkpoints import create_checkpoint
from nonet.clones.create import plan_clone
from nonet.clones.fork import fork_clone, get_fork_checkpoint
from nonet.clones.repair import repair_clone
from nonet.clones.reset import reuse_clone, rewind_clone
from nonet.git.clone_conflicts import find_clone_conflicts
from nonet.git.merge_preview import narrow_snapshot
from nonet.git.scratch_repository import ScratchRepository
from nonet.merge.completion import has_landed_completely
from nonet.merge.undo import undo_merge
from nonet.model.merge import MergeStatus
from nonet.util.filesystem import remove_directory
from tests.support.clone_fixture import CloneFixture
from tests.support.clone_fixture import make_numbered_lines as lines


@pytest.fixture
def parent(source):
    source.commit_files("Shared", {"shared": lines()})
    return CloneFixture(source, "api", {"api": lines(), "shared": lines(l2="api")})


@pytest.fixture
def child(source, parent):
    return CloneFixture(source, "ui", {"ui": "ui\n"}, parent=parent)


def merge_without(pane, path):
    snapshot, preview = pane.take_snapshot(), pane.compute_preview()
    tree = ScratchRepository(pane.clone).take_paths(preview.tree, [path], preview.base)
    pane.merge_work(snapshot=narrow_snapshot(pane.clone, snapshot, preview, tree))


def remove_parent(child):
    child.clone, child.parents = replace(child.clone, open_parent_ids=()), []


def create_fork(source, origin):
    fork = CloneFixture.__new__(CloneFixture)
    fork.clone = plan_clone(source.path, "fork", "fork", origin.clone.state_directory.with_name("fork"))
    fork_clone(origin.clone, get_fork_checkpoint(origin.clone), fork.clone)
    fork.path, fork.name, fork.prompt, fork.parents = fork.clone.path, "fork", "", []
    fork.write_file("fork", "fork\n")
    return fork


def test_child_has_uncommitted_work_of_parent_and_shows_only_its_own(child):
    assert child.read_file("shared") == lines(l2="api")
    assert child.run_git("status", "--porcelain") == "?? ui"
    assert child.list_changed_paths() == ["ui"]


def test_child_is_refused_before_its_parent(child):
    attempt = child.attempt_merge()
    assert attempt.status is MergeStatus.REFUSED and "stacked on api" in attempt.detail


def test_child_lands_without_conflict_after_parent_rewords_and_lands(source, parent, child):
    child.commit_files("Add the UI")
    parent.write_file("shared", lines(l2="reworded"))
    (parent.path / "api").unlink()
    parent.merge_work()

    assert child.merge_work().subject == "Add the UI"
    assert source.read_file("shared") == lines(l2="reworded")
    assert not (source.path / "api").exists()


@pytest.mark.parametrize("is_synced", [False, True])
def test_undo_moves_child_back_onto_parent(source, parent, child, is_synced):
    child.write_file("api", lines(l9="ui"))
    parent.merge_work()
    assert child.compute_preview().parent_id == ""
    if is_synced:
        assert child.sync_with_target().unstacked

    undo_merge(source.path, os.environ)

    preview = child.compute_preview()
    assert (preview.parent_id, preview.conflicts) == ("api", ())
    assert child.list_changed_paths() == ["api", "ui"]


def test_sync_brings_in_parent_and_target_and_keeps_commits(source, parent, child):
    child.commit_files("Add the UI")
    child.write_file("draft", "draft\n")
    parent.write_file("shared", lines(l2="reworded"))
    source.commit_files("User", {"user": "user\n"})

    assert child.sync_with_target().parent == "api"

    assert (child.read_file("shared"), child.read_file("user")) == (lines(l2="reworded"), "user\n")
    assert child.run_git("log", "--format=%s", "-3").split("\n") == [
        "Add the UI",
        "Unmerged work of api",
        "User",
    ]
    assert child.list_changed_paths() == ["draft", "ui"]
    assert not child.sync_with_target().rebased


def test_sync_labels_conflict_with_name_of_parent(parent, child):
    parent.write_file("shared", lines(l2="reworded"))
    child.write_file("shared", lines(l2="ui"))
    assert child.sync_with_target(resolve=True).conflicts == (b"shared",)
    assert ">>>>>>> api [nonet]" in child.read_file("shared")


def test_rewind_undoes_sync_with_parent(parent, child):
    checkpoint = create_checkpoint(child.clone, "turn")
    parent.write_file("later", "later\n")
    child.sync_with_target()

    rewind_clone(child.clone, checkpoint.id)

    assert child.take_snapshot().tree == checkpoint.tree
    assert child.list_changed_paths() == ["ui"]


def test_child_moves_to_target_when_parent_lands_in_part(source, parent, child):
    merge_without(parent, b"api")
    child.merge_work()
    assert not (source.path / "api").exists()


def test_child_stays_on_the_remainder_that_it_edits(parent, child):
    child.write_file("api", lines(l9="ui"))
    merge_without(parent, b"api")
    preview = child.compute_preview()
    assert (preview.parent_id, preview.conflicts) == ("api", ())


def test_child_inherits_work_of_removed_parent(source, parent, child):
    remove_directory(parent.path)
    remove_parent(child)
    assert child.merge_work().subject == "ui"
    assert source.run_git("show", "--format=", "--name-only").split() == ["api", "shared", "ui"]


def test_child_inherits_undone_merge_of_removed_parent(source, parent, child):
    parent.merge_work()
    child.sync_with_target()
    remove_parent(child)
    undo_merge(source.path, os.environ)
    assert child.list_changed_paths() == ["api", "shared", "ui"]


@pytest.mark.parametrize("deleted_path", [".", ".git"])
def test_child_without_checkpoint_is_rebuilt_on_its_base(child, deleted_path):
    head = child.head
    remove_directory(child.path / deleted_path)
    repair_clone(child.clone)
    assert (child.head, child.read_file("api")) == (head, lines())


def test_next_task_of_reused_parent_is_not_the_base_landing(parent, child):
    reuse_clone(parent.clone, "other")
    remove_parent(child)
    parent.write_file("other", "other\n")
    parent.merge_work()
    assert child.list_changed_paths() == ["api", "shared", "ui"]


def test_rewound_parent_changes_nothing_in_child(parent, child):
    preview = child.compute_preview()
    rewind_clone(parent.clone, "1")
    assert child.compute_preview() == preview
    assert "no longer has the work" in child.attempt_merge().detail


def test_child_without_work_has_not_landed(source, parent):
    child = CloneFixture(source, "ui", parent=parent)
    parent.merge_work()
    assert not has_landed_completely(child.clone)


def test_child_of_parent_that_conflicts_with_target_has_no_conflict(source, parent):
    source.commit_files("User", {"shared": lines(l2="user")})
    child = CloneFixture(source, "ui", {"ui": "ui\n"}, parent=parent)
    assert child.read_file("shared") == lines(l2="api")
    assert (child.compute_preview().conflicts, child.list_changed_paths()) == ((), ["ui"])


def test_radar_counts_only_own_work_of_child(source, parent, child):
    other = CloneFixture(source, "other", {"shared": lines(l2="other")})
    parent.write_file("api", lines(l3="reworded"))

    def list_pairs():
        previews = [(pane.clone, pane.compute_preview()) for pane in (parent, child, other)]
        return [(conflict.one, conflict.other) for conflict in find_clone_conflicts(previews)]

    assert list_pairs() == [("api", "other")]
    child.write_file("api", lines(l3="ui"))
    assert list_pairs() == [("api", "ui"), ("api", "other")]


def test_fork_has_no_conflict_after_origin_rewords_and_lands(source, parent):
    fork = create_fork(source, parent)
    assert fork.list_changed_paths() == ["api", "fork", "shared"]
    parent.write_file("shared", lines(l2="reworded"))
    parent.merge_work()

    assert fork.list_changed_paths() == ["fork"]
    assert not fork.sync_with_target().conflicts
    assert fork.run_git("status", "--porcelain") == "?? fork"


def test_fork_keeps_what_its_origin_left_out_of_a_merge(source, parent):
    fork = create_fork(source, parent)
    parent.write_file("shared", lines(l2="reworded"))
    merge_without(parent, b"api")
    assert (fork.compute_preview().conflicts, fork.list_changed_paths()) == ((), ["api", "fork"])


def test_fork_keeps_the_work_that_its_origin_rewound(source, parent):
    fork = create_fork(source, parent)
    rewind_clone(parent.clone, "1")
    parent.write_file("shared", lines(l9="another approach"))
    parent.merge_work()
    assert fork.list_changed_paths() == ["api", "fork", "shared"]
