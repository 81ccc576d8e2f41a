"""Applying a pane's work to the source's working tree, and removing it again."""

import os
import signal
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nonet.merge.apply import apply_snapshot, find_applied_clone_id, unapply_work
from nonet.model.merge import MergeStatus
from nonet.util.filesystem import remove_directory
from tests.merge.test_faults import run_in_child
from tests.support.clone_fixture import (
    CloneFixture,
    capture_state,
    install_hook,
    make_numbered_lines,
    merge_batch,
)
from tests.support.errors import raises_code

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def apply_work(pane):
    return apply_snapshot(pane.clone, pane.name, pane.take_snapshot())


def capture_files(root):
    """Return the mode and the content or link target of every file and directory."""
    return {
        path.relative_to(root): (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in root.rglob("*")
        if ".git" not in path.relative_to(root).parts
    }


@pytest.fixture
def pane(source):
    source.commit_files("Add lines", {"lines": make_numbered_lines()})
    pane = CloneFixture(source, files={"lines": make_numbered_lines(l3="pane"), "lib/tax.py": "RATE = 1\n"})
    (pane.path / "README.md").unlink()
    return pane


def test_undo_restores_exact_bytes_and_mode_beside_unrelated_work(source):
    source.commit_files("Convert", {".gitattributes": "*.txt text\n", "café.txt": "one\r\ntwo\n"})
    (source.path / "café.txt").chmod(0o600)
    pane = CloneFixture(source, files={"café.txt": "three\n"})
    source.write_file("cart.py", "mine\n")
    expected = capture_state(source), capture_files(source.path)

    apply_work(pane)
    assert (source.read_file("café.txt"), source.read_file("cart.py")) == ("three\n", "mine\n")
    unapply_work(source.path)

    assert (capture_state(source), capture_files(source.path)) == expected


_LAYOUTS = st.dictionaries(
    st.sampled_from("ab"), st.sampled_from(["text", "other", "script", "symlink", "directory", "nested"])
)


def write_layout(repository, layout):
    remove_directory(root := repository.path / "tree")
    for name, kind in layout.items():
        root.mkdir(exist_ok=True)
        if kind == "symlink":
            (root / name).symlink_to("..")
        else:
            suffix = {"directory": "/cart.py", "nested": "/cart.py/x"}.get(kind, "")
            repository.write_file(f"tree/{name}{suffix}", kind)
            if kind == "script":
                (root / name).chmod(0o755)


def test_any_change_of_file_types_is_applied_and_undone(source):
    pane = CloneFixture(source)

    @settings(max_examples=10)
    @given(_LAYOUTS, _LAYOUTS)
    def check_round_trip(before, after):
        write_layout(source, before)
        source.commit_files("Change the layout")
        pane.run_git("fetch", "-q", source.path)
        pane.run_git("reset", "-q", "FETCH_HEAD")
        write_layout(pane, after)
        pane.write_file("new", "new")
        expected = capture_files(source.path)

        apply_work(pane)
        assert capture_files(source.path) == capture_files(pane.path)
        unapply_work(source.path)
        assert capture_files(source.path) == expected

    check_round_trip()


@pytest.mark.parametrize("path", ["lines", "lib/tax.py", "lib"])
def test_own_work_in_the_way_is_refused(source, pane, path):
    source.write_file(path, "mine\n")
    expected = capture_state(source)

    with raises_code("worktree_obstructed"):
        apply_work(pane)

    assert capture_state(source) == expected


def test_work_is_applied_to_another_checked_out_branch(source, pane):
    source.run_git("switch", "-qc", "feature")
    source.commit_files("Edit", {"lines": make_numbered_lines(l15="mine")})

    apply_work(pane)

    assert source.read_file("lines") == make_numbered_lines(l3="pane", l15="mine")


def test_undo_keeps_later_edit_elsewhere_in_file(source, pane):
    apply_work(pane)
    source.write_file("lines", make_numbered_lines(l3="pane", l15="mine"))

    unapply_work(source.path)

    assert source.read_file("lines") == make_numbered_lines(l15="mine")


def test_overlapping_edit_blocks_undo_until_it_is_kept(source, pane):
    apply_work(pane)
    source.write_file("lib/tax.py", "RATE = 2\n")
    expected = capture_state(source)

    with raises_code("applied_work_edited"):
        unapply_work(source.path)
    assert capture_state(source) == expected
    unapply_work(source.path, keep_edited=True)

    assert source.run_git("status", "--porcelain") == "?? lib/"


@pytest.mark.parametrize("command", [("add", "-A"), ("commit", "-qam", "Take part of it")])
def test_undo_leaves_clean_checkout_after_staging_or_committing(source, pane, command):
    apply_work(pane)
    source.run_git(*command)

    unapply_work(source.path)

    assert source.run_git("status", "--porcelain") == ""


def test_applying_another_pane_replaces_the_work(source, pane):
    other = CloneFixture(source, "other", {"lines": make_numbered_lines(l3="other")})
    apply_work(pane)

    apply_work(other)

    assert capture_files(source.path) == capture_files(other.path)


def test_applied_work_merges(source, pane):
    apply_work(pane)

    pane.merge_work()

    assert source.run_git("status", "--porcelain") == ""
    assert (source.read_file("lib/tax.py"), find_applied_clone_id(source.path)) == ("RATE = 1\n", None)


def test_applied_work_merges_in_batch(source, pane):
    before, after = (CloneFixture(source, name, {name: ""}) for name in ("before", "after"))
    apply_work(pane)

    attempts = merge_batch([before, pane, after])

    assert [attempt.status for attempt in attempts] == [MergeStatus.LANDED] * 3
    assert source.run_git("status", "--porcelain") == ""


def test_failed_merge_leaves_work_applied(source, pane):
    install_hook(source, "reference-transaction", "exit 1")
    apply_work(pane)
    expected = capture_state(source)

    assert pane.attempt_merge().status is MergeStatus.REFUSED

    assert (capture_state(source), find_applied_clone_id(source.path)) == (expected, pane.clone.id)


def test_merge_over_applied_work_of_another_pane_is_refused(source, pane):
    other = CloneFixture(source, "other", {"lines": make_numbered_lines(l15="other")})
    apply_work(pane)

    assert "The applied work of tax is in the way" in other.attempt_merge().detail


def test_crash_at_any_rename_leaves_all_of_the_work_or_none(source, pane):
    snapshot, states = pane.take_snapshot(), {None: capture_files(source.path)}
    states[pane.clone.id] = capture_files(pane.path)

    def run_until_killed(rename_count):
        counter, replace = count(), os.replace
        os.replace = lambda *paths: (
            os.kill(os.getpid(), signal.SIGKILL) if next(counter) == rename_count else replace(*paths)
        )
        apply_snapshot(pane.clone, pane.name, snapshot)
        unapply_work(source.path)
        return 0

    for rename_count in count():
        if not run_in_child(lambda: run_until_killed(rename_count)):  # noqa: B023
            break
        clone_id = find_applied_clone_id(source.path)
        assert capture_files(source.path) == states[clone_id], rename_count
        if clone_id:
            unapply_work(source.path)
    assert rename_count >= 7
