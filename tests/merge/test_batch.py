"""Several panes, one check and one update of the branch."""

import os
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nonet.merge.bisection import find_failing_sets, find_first_failure
from nonet.merge.undo import undo_merge
from nonet.model.merge import CHECK_STAGE, MergeMode
from tests.support.clone_fixture import (
    CloneFixture,
    commit_project_file,
    install_hook,
    make_numbered_lines,
    merge_batch,
    run_as_job,
)

TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def count_checks(source, tmp_path):
    """Configure a check that fails on a file named `bad*`, and return a function that counts its runs."""
    (runs := tmp_path / "runs").touch()
    commit_project_file(source, f'check = "echo >> {runs}; ! ls bad* 2>/dev/null"')
    return lambda: len(runs.read_text())


def create_panes(source, *names):
    return [CloneFixture(source, name, {name: f"{name}\n"}) for name in names]


def get_statuses(attempts):
    return " ".join(attempt.status for attempt in attempts)


def test_batch_checks_once_moves_once_and_is_undone_at_once(source, count_checks):
    old_tip, panes = source.head, create_panes(source, "a", "b", "c")

    merge_batch(panes)

    assert source.run_git("log", "--format=%s", "-3").split() == ["c", "b", "a"]
    assert len(set(source.run_git("log", "--format=%at", "-3").split())) == 3
    assert (count_checks(), source.run_git("rev-parse", "main@{1}")) == (1, old_tip)
    assert get_statuses(undo_merge(source.path, os.environ)) == "undone undone undone"
    assert (source.head, panes[1].list_changed_paths()) == (old_tip, ["b"])


def test_failure_names_culprit_with_its_log_and_lands_prefix(source, count_checks):
    attempts = merge_batch(create_panes(source, "a", "bad", "c"))

    assert get_statuses(attempts) == "landed failed skipped"
    assert attempts[1].log.read_text() == "Checking main with a, bad\nbad\n"
    assert source.head == attempts[0].commit


def test_keep_going_reevaluates_what_conflicted_with_culprit(source, count_checks):
    bad, other = create_panes(source, "bad", "c")
    bad.write_file("c", "conflict\n")
    child = CloneFixture(source, "child", {"child": "child\n"}, parent=bad)

    assert get_statuses(merge_batch([bad, child, other], keep_going=True)) == "failed refused landed"


def test_target_that_fails_by_itself_is_not_blamed_on_every_pane(source, count_checks):
    source.commit_files("Break", {"bad": ""})
    attempts = merge_batch(create_panes(source, "a", "b", "c"), keep_going=True)
    assert attempts[2].detail == "Not merged: main fails the check by itself."


def test_secrets_markers_and_hooks_stop_only_their_own_pane(source):
    install_hook(source, "pre-commit", "! test -e rejected")
    panes = create_panes(source, "secret", "markers", "rejected", "good")
    panes[0].write_file("secret", TOKEN)
    panes[1].write_file("markers", ">>>>>>> Stashed changes\n")

    assert get_statuses(merge_batch(panes, keep_going=True)) == "refused refused failed landed"
    assert source.run_git("show", "--format=", "--name-only") == "good"


@pytest.mark.parametrize("options", [{}, {"mode": MergeMode.BRANCH, "branch": "stack"}])
def test_stack_lands_in_one_batch_although_parent_has_moved(source, options):
    parent = CloneFixture(source, "api", {"api": make_numbered_lines()})
    child = CloneFixture(source, "ui", {"api": make_numbered_lines(l9="ui")}, parent=parent)
    parent.write_file("api", make_numbered_lines(l2="reworded"))

    attempts = merge_batch([parent, child], **options)

    assert get_statuses(attempts) == "landed landed"
    assert source.run_git("show", f"{attempts[1].branch}:api") + "\n" == make_numbered_lines(
        l2="reworded", l9="ui"
    )


def test_batch_starts_over_if_the_target_moves_during_the_check(source, count_checks):
    def commit_once(job, progress):
        if progress.stage == CHECK_STAGE and not count_checks():
            source.commit_files("User", {"user": "user\n"})

    with run_as_job(commit_once):
        merge_batch(create_panes(source, "a", "b"))

    assert source.run_git("log", "--format=%s", "-3").split() == ["b", "a", "User"]


@pytest.mark.parametrize("culprit", range(9))
def test_culprit_among_nine_takes_four_more_checks(culprit):
    checked = []
    assert find_first_failure(9, lambda index: checked.append(index) or index < culprit) == culprit
    assert len(checked) <= 4 and (culprit == 0 or culprit - 1 in checked)


@given(st.lists(st.frozensets(st.integers(0, 8), min_size=1, max_size=3), max_size=3))
def test_failing_sets_are_minimal_and_leave_a_passing_rest(causes):
    @cache
    def passes_together(*items):
        assert list(items) == sorted(items)
        return not any(cause <= set(items) for cause in causes)

    found = find_failing_sets(range(9), lambda items: passes_together(*items))

    assert all(frozenset(items) in causes for items in found)
    assert passes_together(*sorted(set(range(9)).difference(*found)))


def test_failure_that_needs_no_item_is_the_empty_set():
    assert find_failing_sets("abc", lambda items: False) == [[]]
