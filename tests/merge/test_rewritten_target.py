"""After the user amends, rebases or resets the target, a pane's diff has only the pane's changes."""

import json
import os

import pytest

from nonet.clones.checkpoints import create_checkpoint
from nonet.clones.create import plan_clone
from nonet.clones.fork import fork_clone, get_fork_checkpoint
from nonet.clones.reset import rewind_clone
from nonet.git.merge_preview import compute_merge_preview
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.snapshot import take_snapshot
from nonet.merge.undo import undo_merge
from nonet.model.merge import MergeMode
from nonet.util.paths import StateFile
from tests.support.clone_fixture import CloneFixture, make_numbered_lines


@pytest.fixture
def source(source):
    source.commit_files("Number", {"n.txt": make_numbered_lines()})
    source.commit_files("Oops", {"secrets.txt": "hunter2\n", "notes.txt": "teh notes\n"})
    return source


def remove_secret(source, method="amend"):
    if method == "reset":
        source.run_git("reset", "--hard", "HEAD~")
        return
    source.run_git("rm", "secrets.txt")
    source.write_file("notes.txt", "the notes\n")
    if method == "orphan":
        source.run_git("checkout", "--orphan", "fresh")
        source.commit_files("Start over")
        source.run_git("branch", "-M", "main")
    else:
        source.run_git("commit", "-a", "--amend", "--no-edit")
    if method in ("prune", "orphan"):
        source.run_git("reflog", "expire", "--expire=now", "--all")
        source.run_git("gc", "--prune=now")


def list_files(source, revision="HEAD"):
    return source.run_git("ls-tree", "-r", "--name-only", revision).split()


@pytest.mark.parametrize("method", ["amend", "reset", "prune", "orphan"])
def test_merge_excludes_removed_commits(source, method):
    pane = CloneFixture(source, files={"a": "a\n"})
    remove_secret(source, method)
    expected = sorted([*list_files(source), "a"])

    assert (pane.list_changed_paths(), pane.compute_preview().conflicts) == (["a"], ())
    pane.merge_work()

    assert list_files(source) == expected


@pytest.mark.parametrize("keep_commits", [False, True])
def test_merge_message_has_only_agent_commits(source, keep_commits):
    pane = CloneFixture(source)
    pane.commit_files("Add a", {"a": "a\n"})
    remove_secret(source)
    tip = source.head

    pane.merge_work(keep_commits=keep_commits)

    assert source.run_git("log", "--format=%B", f"{tip}..").strip() == "Add a"


def test_branch_mode_excludes_removed_commits(source):
    pane = CloneFixture(source, files={"a": "a\n"})
    remove_secret(source)

    pane.merge_work(mode=MergeMode.BRANCH, branch="side")
    pane.write_file("b", "b\n")
    pane.merge_work(mode=MergeMode.BRANCH, branch="side")

    assert source.run_git("diff", "--name-only", "main", "side").split() == ["a", "b"]


@pytest.mark.parametrize("method", ["amend", "reset"])
def test_sync_rebases_clone(source, method):
    pane = CloneFixture(source)
    pane.commit_files("Add a", {"a": "a\n"})
    pane.write_file("b", "b\n")
    remove_secret(source, method)

    assert pane.sync_with_target().rebased

    assert pane.run_git("rev-parse", "HEAD~", "main").split() == [source.head] * 2
    assert (pane.run_git("log", "-1", "--format=%s"), pane.run_git("status", "--porcelain")) == (
        "Add a",
        "?? b",
    )
    assert not (pane.path / "secrets.txt").exists()


@pytest.mark.parametrize("method", ["sync", "pull"])
def test_removed_commits_that_were_synced_later_are_excluded(source, method):
    pane = CloneFixture(source, files={"a": "a\n"})
    pane.compute_preview()
    source.commit_files("Later", {"later": "l\n"})
    pane.sync_with_target() if method == "sync" else pane.run_git("pull", "nonet", "main")
    source.run_git("reset", "--hard", "HEAD~")

    assert pane.list_changed_paths() == ["a"]


def test_agent_merge_of_rewritten_target_restores_no_removed_file(source):
    pane = CloneFixture(source)
    pane.commit_files("Add a", {"a": "a\n"})
    source.run_git("rm", "secrets.txt")
    source.run_git("commit", "--amend", "--no-edit")
    pane.run_git("pull", "--no-rebase", "--no-edit", "nonet", "main")

    assert pane.list_changed_paths() == ["a"]


@pytest.mark.parametrize("is_synced", [False, True])
def test_changes_that_amend_removed_from_merge_stay_removed(source, is_synced):
    pane = CloneFixture(source, files={"n.txt": make_numbered_lines(l5="tpyo"), "debug.log": "x\n"})
    pane.merge_work()
    if is_synced:
        pane.sync_with_target()
    source.run_git("rm", "debug.log")
    source.write_file("n.txt", make_numbered_lines(l5="typo"))
    source.run_git("commit", "-a", "--amend", "-m", "Better words")
    pane.write_file("a", "a\n")

    assert (pane.list_changed_paths(), pane.compute_preview().conflicts) == (["a"], ())


def test_amended_merge_that_the_first_release_recorded_stays_merged(source):
    pane = CloneFixture(source, files={"a": "a\n", "debug.log": "x\n"})
    pane.merge_work()
    [path] = (pane.clone.state_directory / StateFile.MERGE_RECORDS).glob("*.json")
    saved = json.loads(path.read_text())
    del saved["data"]["authorships"], saved["data"]["paths"]
    path.write_text(json.dumps(saved))

    source.run_git("rm", "debug.log")
    source.run_git("commit", "--amend", "--no-edit")

    assert pane.compute_preview().empty


def test_merge_amended_twice_with_syncs_leaves_empty_diff(source):
    pane = CloneFixture(source, files={"n.txt": make_numbered_lines(l5="first")})
    pane.merge_work()
    for text in ("second", "third"):
        pane.sync_with_target()
        source.write_file("n.txt", make_numbered_lines(l5=text))
        source.run_git("commit", "-a", "--amend", "--no-edit")

    assert pane.compute_preview().empty


def test_undo_returns_work_only_to_its_pane(source):
    author, other = CloneFixture(source, "author", {"a": "a\n"}), CloneFixture(source, "other", {"b": "b\n"})
    author.merge_work()
    author.sync_with_target()
    other.sync_with_target()

    undo_merge(source.path, os.environ)

    assert (author.list_changed_paths(), other.list_changed_paths()) == (["a"], ["b"])
    author.sync_with_target()
    assert author.list_changed_paths() == ["a"]


def test_rival_merged_after_undo_is_not_treated_as_rewrite(source, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_DATE", "@1700000000 +0000")
    first = CloneFixture(source, "first", {"n.txt": make_numbered_lines(l1="first")})
    second = CloneFixture(source, "second", {"n.txt": make_numbered_lines(l20="second")})
    first.merge_work()
    undo_merge(source.path, os.environ)
    second.merge_work()

    assert first.list_changed_paths() == ["n.txt"]


def test_manually_pulled_commits_return_to_pane_after_reset(source):
    pane = CloneFixture(source)
    pane.commit_files("Add a", {"a": "a\n"})
    pane.compute_preview()
    source.run_git("pull", "--ff-only", str(pane.path), "HEAD")
    pane.commit_files("Add b", {"b": "b\n"})
    pane.compute_preview()
    source.run_git("reset", "--hard", "HEAD~")

    assert pane.list_changed_paths() == ["a", "b"]


def test_start_branch_removed_from_target_counts_as_pane_work(source):
    source.run_git("branch", "feature")
    source.run_git("reset", "--hard", "HEAD~")

    assert CloneFixture(source, start="feature").list_changed_paths() == ["notes.txt", "secrets.txt"]


@pytest.mark.parametrize("method", ["amend", "reset"])
def test_rewind_past_sync_restores_no_removed_file(source, method):
    pane = CloneFixture(source)
    pane.commit_files("Add a", {"a": "a\n"})
    before_rewrite = create_checkpoint(pane.clone, "turn")
    remove_secret(source, method)
    pane.sync_with_target()
    pane.commit_files("Add b", {"b": "b\n"})

    rewind_clone(pane.clone, before_rewrite.id)

    assert pane.list_changed_paths() == ["a"]


def test_fork_excludes_removed_commits(source, tmp_path):
    pane = CloneFixture(source, files={"a": "a\n"})
    remove_secret(source, "prune")
    pane.compute_preview()
    clone = plan_clone(source.path, "idea", "idea", tmp_path / "state/idea")

    fork_clone(pane.clone, get_fork_checkpoint(pane.clone), clone)

    result = compute_merge_preview(clone, take_snapshot(clone))
    assert [change.path for change in ScratchRepository(clone).diff_trees(result.base, result.tree)] == [b"a"]
