"""Tests of the merge preview, before and after work has been merged."""

import itertools
import os
import shutil
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nonet.git.clone_conflicts import find_clone_conflicts
from nonet.git.merge_preview import find_snapshot, narrow_snapshot
from nonet.git.scratch_repository import ScratchRepository, TreeEntry
from nonet.model.merge import MergeStatus
from tests.support.clone_fixture import CloneFixture, make_numbered_lines, write_script
from tests.support.errors import raises_code
from tests.support.repository import Repository


@pytest.fixture
def source(source):
    source.commit_files("Number", {"n.txt": make_numbered_lines()})
    return source


def test_preview_has_only_the_panes_changes(source):
    pane = CloneFixture(source)
    pane.commit_files("Add a", {"a": "a\n"})
    source.commit_files("Theirs", {"theirs": "t\n"})
    pane.run_git("pull", "--rebase", "nonet", "main")
    pane.write_file("b", "b\n")
    source.commit_files("More", {"more": "m\n"})

    assert pane.list_changed_paths() == ["a", "b"]


def test_preview_writes_no_object_into_the_source(source):
    pane = CloneFixture(source, files={"n.txt": make_numbered_lines(l1="pane")})
    source.commit_files("Theirs", {"n.txt": make_numbered_lines(l20="user")})
    before = sorted(source.path.rglob("*"))

    assert pane.list_changed_paths() == ["n.txt"]
    assert sorted(source.path.rglob("*")) == before


def test_preview_uses_only_the_merge_drivers_of_the_source(source, tmp_path):
    source.commit_files("Log", {".gitattributes": "log merge=union\n", "log": "start\n"})
    pane = CloneFixture(source, files={"log": "start\npane\n", "n.txt": make_numbered_lines(l1="pane")})
    write_script(tmp_path / "driver", f"touch {tmp_path}/ran")
    pane.run_git("config", "merge.own.driver", str(tmp_path / "driver"))
    pane.write_file(".gitattributes", "* merge=own\n")
    source.commit_files("Theirs", {"log": "start\nuser\n", "n.txt": make_numbered_lines(l1="user")})

    assert pane.compute_preview().conflicts == (b"n.txt",)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("committed", [False, True])
def test_successive_merges_apply_only_new_work(source, committed):
    pane = CloneFixture(
        source, files={"n.txt": make_numbered_lines(l5="first"), "gone": "soon\n", "kept": "k\n"}
    )
    if committed:
        pane.commit_files("First")
    pane.merge_work()
    assert pane.compute_preview().empty
    source.commit_files("Theirs", {"kept": "the user's\n"})

    pane.write_file("n.txt", make_numbered_lines(l5="second"))
    (pane.path / "gone").unlink()
    assert pane.list_changed_paths() == ["gone", "n.txt"]
    pane.merge_work()
    pane.write_file("n.txt", make_numbered_lines())
    pane.merge_work()

    assert (source.read_file("n.txt"), source.read_file("kept")) == (make_numbered_lines(), "the user's\n")
    assert not (source.path / "gone").exists()


@pytest.mark.parametrize("rewrite", ["amend", "rebase"])
def test_the_user_may_rewrite_the_merge_commit(source, rewrite):
    pane = CloneFixture(source, files={"n.txt": make_numbered_lines(l5="first")})
    pane.merge_work()
    if rewrite == "amend":
        source.run_git("commit", "--amend", "-m", "Better words")
    else:
        source.run_git("checkout", "-b", "upstream", "HEAD~")
        source.commit_files("Upstream", {"up": "u\n"})
        source.run_git("rebase", "upstream", "main")
    pane.write_file("n.txt", make_numbered_lines(l5="second"))

    pane.merge_work()

    assert source.read_file("n.txt") == make_numbered_lines(l5="second")


def test_merge_that_is_reset_reappears_in_the_preview(source):
    pane = CloneFixture(source, files={"a": "a\n"})
    pane.merge_work()
    source.run_git("reset", "--hard", "HEAD~")
    source.commit_files("Other", {"other": "o\n"})

    assert pane.list_changed_paths() == ["a"]


def test_deletion_that_is_reset_reappears_in_the_preview(source):
    pane = CloneFixture(source, files={"a": "a\n", "b": "b\n"})
    pane.merge_work()
    (pane.path / "b").unlink()
    pane.merge_work()
    source.run_git("reset", "--hard", "HEAD~")
    source.commit_files("Other", {"other": "o\n"})

    assert pane.list_changed_paths() == ["b"]


def test_an_agent_that_starts_over_reverts_nothing(source):
    pane = CloneFixture(source)
    start = pane.head
    pane.commit_files("First", {"a": "a\n"})
    pane.merge_work()
    pane.run_git("reset", "--hard", start)
    pane.commit_files("Second", {"b": "b\n"})

    assert pane.list_changed_paths() == ["b"]


def test_reset_to_before_a_sync_reverts_no_commit_of_the_target(source):
    pane = CloneFixture(source)
    start = pane.head
    source.commit_files("Theirs", {"theirs": "t\n"})
    pane.sync_with_target()
    pane.write_file("n.txt", make_numbered_lines(l1="first"))
    pane.merge_work()
    pane.run_git("reset", "--hard", start)
    pane.write_file("n.txt", make_numbered_lines(l1="second"))

    assert (pane.list_changed_paths(), pane.compute_preview().conflicts) == (["n.txt"], (b"n.txt",))


def test_amend_that_extends_merged_work_merges(source):
    pane = CloneFixture(source)
    pane.commit_files("First", {"n.txt": make_numbered_lines(l5="first")})
    pane.merge_work()
    pane.write_file("n.txt", make_numbered_lines(l5="second"))
    pane.run_git("commit", "-a", "--amend", "-m", "First")

    pane.merge_work()

    assert source.read_file("n.txt") == make_numbered_lines(l5="second")


def test_amend_that_drops_merged_work_is_a_conflict_until_synced(source):
    pane = CloneFixture(source)
    pane.commit_files("First", {"a": "a\n", "b": "b\n"})
    pane.merge_work()
    pane.run_git("rm", "b")
    pane.run_git("commit", "--amend", "-m", "First")

    assert pane.compute_preview().conflicts == (b"b",)
    pane.sync_with_target(resolve=True)
    assert pane.compute_preview().empty


def test_merge_record_survives_gc_in_the_clone(source):
    pane = CloneFixture(source, files={"n.txt": make_numbered_lines(l5="first")})
    source.commit_files("Theirs", {"n.txt": make_numbered_lines(l15="user")})
    pane.merge_work()
    pane.write_file("n.txt", make_numbered_lines(l5="second"))
    pane.run_git("gc", "--prune=now")

    pane.merge_work()

    assert source.read_file("n.txt") == make_numbered_lines(l5="second", l15="user")


def test_work_that_was_merged_by_hand_counts_as_merged(source):
    pane = CloneFixture(source, files={"a": "a\n"})
    source.commit_files("By hand", {"a": "a\n", "b": "b\n"})

    assert pane.compute_preview().empty


def test_snapshot_id_identifies_files_with_their_history(source):
    pane = CloneFixture(source, files={"a": "reviewed\n"})
    snapshot_id = pane.compute_preview().snapshot
    source.commit_files("Theirs", {"theirs": "t\n"})
    pane.sync_with_target()
    pane.write_file("a", "later\n")

    pane.merge_work(snapshot=find_snapshot(pane.clone, snapshot_id[:10]))

    assert (source.read_file("a"), source.read_file("theirs")) == ("reviewed\n", "t\n")


def test_other_revisions_are_not_snapshots(source):
    pane = CloneFixture(source)
    for revision in ("--all", "main", "0" * 40, source.head):
        with raises_code("snapshot_not_found", mentioning=revision):
            find_snapshot(pane.clone, revision)


@pytest.mark.parametrize("next_step", ["merge", "sync"])
def test_excluded_changes_remain_mergeable(source, next_step):
    pane = CloneFixture(source)
    pane.commit_files("All", {"n.txt": make_numbered_lines(l2="taken", l10="left"), "left": "l\n"})
    source.commit_files("Theirs", {"n.txt": make_numbered_lines(l19="user")})
    scratch, preview = ScratchRepository(pane.clone), pane.compute_preview()
    blob = scratch.run_git(
        "hash-object", "-w", "--stdin", stdin=make_numbered_lines(l2="taken", l19="user").encode()
    ).text
    partial_tree = scratch.put_entries(
        scratch.take_paths(preview.tree, [b"left"], preview.base), {b"n.txt": TreeEntry(0o100644, blob)}
    )

    pane.merge_work(snapshot=narrow_snapshot(pane.clone, pane.take_snapshot(), preview, partial_tree))

    assert source.run_git("rev-parse", "HEAD^{tree}") == partial_tree
    if next_step == "sync":
        pane.sync_with_target()
    assert pane.list_changed_paths() == ["left", "n.txt"]
    pane.merge_work()
    assert source.read_file("n.txt") == make_numbered_lines(l2="taken", l10="left", l19="user")


def test_partial_merges_add_up_to_the_full_merge(source):
    pane, round_numbers = CloneFixture(source), itertools.count()

    @settings(max_examples=4)
    @given(
        st.lists(st.sampled_from(["user", "taken", "left", "nobody"]), min_size=7, max_size=7), st.booleans()
    )
    def check_split(owners, committed):
        def build_content(*editors):
            pairs = zip(range(1, 21, 3), owners, strict=True)
            rows = dict(enumerate(start.splitlines(), 1)) | {
                n: f"{owner} {round_number}" for n, owner in pairs if owner in editors
            }
            return "".join(f"{row}\n" for row in rows.values())

        pane.sync_with_target()
        start, round_number = source.read_file("n.txt"), next(round_numbers)
        pane.write_file("n.txt", build_content("taken", "left"))
        if committed:
            pane.commit_files("Work")
        source.commit_files("Theirs", {"n.txt": build_content("user")})
        scratch, preview = ScratchRepository(pane.clone), pane.compute_preview()
        blob = scratch.run_git(
            "hash-object", "-w", "--stdin", stdin=build_content("user", "taken").encode()
        ).text
        partial_tree = scratch.put_entries(preview.tree, {b"n.txt": TreeEntry(0o100644, blob)})

        pane.attempt_merge(snapshot=narrow_snapshot(pane.clone, pane.take_snapshot(), preview, partial_tree))
        assert source.read_file("n.txt") == build_content("user", "taken")
        pane.attempt_merge()
        assert source.read_file("n.txt") == build_content("user", "taken", "left")

    check_split()


def test_conflicting_file_can_be_excluded(source):
    pane = CloneFixture(source, files={"n.txt": make_numbered_lines(l1="pane"), "fine": "f\n"})
    source.commit_files("Theirs", {"n.txt": make_numbered_lines(l1="user")})
    preview = pane.compute_preview()
    partial_tree = ScratchRepository(pane.clone).take_paths(preview.tree, [b"n.txt"], preview.base)

    pane.merge_work(snapshot=narrow_snapshot(pane.clone, pane.take_snapshot(), preview, partial_tree))

    assert (source.read_file("fine"), source.read_file("n.txt")) == ("f\n", make_numbered_lines(l1="user"))
    assert pane.attempt_merge().status is MergeStatus.CONFLICT


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS allows only UTF-8 names")
def test_only_conflicting_clones_are_paired(source):
    non_utf8_name = os.fsdecode(b"caf\xe9 menu")
    panes = [
        CloneFixture(source, "top", {"n.txt": make_numbered_lines(l1="top"), non_utf8_name: "one\n"}),
        CloneFixture(source, "bottom", {"n.txt": make_numbered_lines(l20="bottom"), "thing": "file\n"}),
        CloneFixture(source, "rival", {"n.txt": make_numbered_lines(l1="rival"), non_utf8_name: "two\n"}),
        CloneFixture(source, "directory", {"thing/inside": "x\n"}),
        CloneFixture(source, "idle"),
    ]
    previews = [(pane.clone, pane.compute_preview()) for pane in panes]

    conflicts = {
        (conflict.one, conflict.other): conflict.paths for conflict in find_clone_conflicts(previews)
    }

    assert conflicts == {("top", "rival"): (b"caf\xe9 menu", b"n.txt"), ("bottom", "directory"): (b"thing",)}


def test_missing_target_suggests_a_similar_branch(source):
    pane = CloneFixture(source)
    source.run_git("branch", "-m", "main", "mainline")
    with raises_code("branch_not_found", mentioning="mainline"):
        pane.compute_preview()


def test_merge_fails_if_the_source_has_moved(source, tmp_path):
    pane = CloneFixture(source)
    shutil.move(source.path, tmp_path / "elsewhere")
    with raises_code("source_missing", mentioning="nonet adopt"):
        pane.attempt_merge()


def test_merge_by_snapshot_id_rejects_a_nested_repository(source):
    pane = CloneFixture(source, files={"tax.py": ""})
    Repository.create(pane.path / "my tools", {"tool.py": "work\n"})

    attempt = pane.attempt_merge(snapshot=find_snapshot(pane.clone, pane.compute_preview().snapshot))

    assert attempt.status is MergeStatus.REFUSED
    assert "my tools" in attempt.detail
