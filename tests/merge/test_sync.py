"""Merging the target into a clone."""

import pytest

from nonet.clones.checkpoints import list_checkpoints
from nonet.clones.reset import rewind_clone
from nonet.git.scratch_repository import ScratchRepository
from nonet.merge.sync import retarget_clone
from nonet.model.merge import MergeStatus
from tests.support.clone_fixture import CloneFixture, capture_state, commit_project_file, make_numbered_lines
from tests.support.clones import plan_test_clone
from tests.support.errors import raises_code
from tests.support.repository import Repository


@pytest.fixture
def source(source):
    source.commit_files("Number", {"n.txt": make_numbered_lines(), ".gitignore": "*.log\n"})
    return source


def test_sync_preserves_committed_staged_and_unstaged_changes(source):
    pane = CloneFixture(source)
    old_head = pane.commit_files("Pane", {"committed": "c\n"})
    pane.write_file("staged", "as staged\n")
    pane.run_git("add", "staged")
    for name, content in {
        "staged": "edited\n",
        "n.txt": make_numbered_lines(l1="pane"),
        "new": "n\n",
        "a.log": "l\n",
    }.items():
        pane.write_file(name, content)
    status = pane.run_git("status", "--porcelain", "--ignored")
    source.commit_files("Upstream", {"n.txt": make_numbered_lines(l20="user"), "upstream": "t\n"})

    assert pane.sync_with_target().commit_count == 1

    assert (pane.read_file("n.txt"), pane.read_file("upstream")) == (
        make_numbered_lines(l1="pane", l20="user"),
        "t\n",
    )
    assert (pane.run_git("status", "--porcelain", "--ignored"), pane.run_git("show", ":staged")) == (
        status,
        "as staged",
    )
    assert pane.run_git("rev-parse", "HEAD^1", "HEAD^2", "main").split() == [
        old_head,
        source.head,
        source.head,
    ]
    assert list_checkpoints(pane.clone)[-1].reason == "sync"
    assert pane.sync_with_target().commit_count == 0
    pane.run_git("fsck", "--strict")


@pytest.mark.parametrize("is_committed", [False, True])
def test_clone_is_clean_after_merge_and_sync(source, is_committed):
    pane = CloneFixture(source, files={"n.txt": make_numbered_lines(l1="first")})
    if is_committed:
        pane.commit_files("First")
    pane.write_file("n.txt", make_numbered_lines(l1="second"))
    pane.merge_work()
    source.commit_files("Upstream", {"n.txt": make_numbered_lines(l1="user")})

    pane.sync_with_target()

    assert (pane.read_file("n.txt"), pane.run_git("status", "--porcelain")) == (
        make_numbered_lines(l1="user"),
        "",
    )


def create_conflicting_pane(source, is_committed):
    pane = CloneFixture(source, files={"n.txt": make_numbered_lines(l1="pane"), "logo": b"\0pane"})
    if is_committed:
        pane.commit_files("Pane")
    source.commit_files("Upstream", {"n.txt": make_numbered_lines(l1="user"), "logo": b"\0user"})
    return pane


@pytest.mark.parametrize("is_committed", [False, True])
def test_conflict_markers_are_written_only_with_resolve(source, is_committed):
    pane = create_conflicting_pane(source, is_committed)
    before = capture_state(pane)

    preview = ScratchRepository(pane.clone).run_git(
        "cat-file", "blob", f"{pane.compute_preview().tree}:n.txt"
    )
    assert preview.text.startswith(
        "<<<<<<< main [nonet]\nuser\n=======\npane\n>>>>>>> this pane's work [nonet]\n"
    )
    assert (pane.sync_with_target().conflicts, capture_state(pane)) == ((b"logo", b"n.txt"), before)
    assert pane.sync_with_target(resolve=True).conflicts == (b"logo", b"n.txt")
    assert pane.read_file("n.txt").startswith(
        "<<<<<<< this pane's work [nonet]\npane\n=======\nuser\n>>>>>>> main [nonet]\n2\n"
    )
    assert pane.read_file("logo") == "\0pane"


def test_sync_markers_block_merge_until_resolved(source):
    pane = create_conflicting_pane(source, is_committed=True)
    pane.sync_with_target(resolve=True)

    pane.commit_files("Commit the markers")
    assert pane.compute_preview().conflicts == (b"n.txt",)
    assert pane.attempt_merge().status is MergeStatus.CONFLICT

    pane.write_file("n.txt", make_numbered_lines(l1="both"))
    pane.write_file("docs.md", "<<<<<<< HEAD\nis how a conflict starts\n")
    pane.merge_work()
    assert source.read_file("n.txt") == make_numbered_lines(l1="both")


def test_obstructing_ignored_file_blocks_sync(source):
    pane = CloneFixture(source, files={"a.log": "the agent's\n"})
    source.write_file("a.log", "tracked\n")
    source.run_git("add", "-f", "a.log")
    source.commit_files("Track a log")
    before = capture_state(pane)

    with raises_code("worktree_obstructed", mentioning="a.log"):
        pane.sync_with_target()
    assert capture_state(pane) == before


def test_rewind_restores_files_from_before_sync(source):
    pane = CloneFixture(source, files={"n.txt": make_numbered_lines(l1="pane")})
    source.commit_files("Upstream", {"n.txt": make_numbered_lines(l1="user")})
    pane.sync_with_target(resolve=True)

    rewind_clone(pane.clone, list_checkpoints(pane.clone)[-1].id)

    assert pane.read_file("n.txt") == make_numbered_lines(l1="pane")


def test_submodule_is_updated_in_clone_and_check_clone(source, tmp_path):
    Repository.create(tmp_path / "lib", {"x": "old\n"})
    source.run_git("-c", "protocol.file.allow=always", "submodule", "add", str(tmp_path / "lib"), "lib")
    commit_project_file(source, 'check = "cat lib/x"')
    pane = CloneFixture(source, files={"a": "1\n"})
    assert pane.merge_work().log.read_text() == "old\n"
    Repository(source.path / "lib").commit_files("Change", {"x": "new\n"})
    source.commit_files("Move lib")

    pane.sync_with_target()

    assert (pane.read_file("lib/x"), pane.list_changed_paths()) == ("new\n", [])
    pane.write_file("a", "2\n")
    assert pane.merge_work().log.read_text() == "new\n"


def test_retargeted_clone_merges_into_new_target(source):
    source.run_git("branch", "next")
    pane = CloneFixture(source, files={"a": "a\n"})

    pane.clone = retarget_clone(pane.clone, "next")
    pane.merge_work()

    assert source.read_committed_file("a", "next") == "a\n"
    assert not (source.path / "a").exists()


def test_retarget_to_misspelt_branch_suggests_name(source):
    source.run_git("branch", "next")

    with raises_code("branch_not_found", mentioning="next?"):
        retarget_clone(plan_test_clone(source), "nxet")
