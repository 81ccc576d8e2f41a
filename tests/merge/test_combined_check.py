"""Panes that pass alone, and fail together."""

import os
import threading

import pytest

from nonet.config.project import AUTO_CHECK_APPROVAL, trust_commands
from nonet.merge.check import check_in_background, is_auto_check_enabled
from nonet.merge.combined_check import check_together
from nonet.merge.prompts import build_breakage_prompt
from nonet.util.errors import OperationCancelledError
from tests.support.clone_fixture import CloneFixture, commit_project_file, merge_batch, run_as_job
from tests.support.errors import raises_code
from tests.support.waiting import wait_until

CHECK = "if test -e calls -a -e renames; then echo NameError; false; fi"


def create_panes(source, *names):
    return [CloneFixture(source, name, {name: f"the work of {name}\n"}) for name in names]


def check_panes(panes):
    return check_together([pane.merge_input for pane in panes], dict(os.environ))


def test_smallest_failing_set_is_named_and_sent_with_the_other_diff(source):
    commit_project_file(source, f'check = "{CHECK}"')
    renames, _, calls = panes = create_panes(source, "renames", "docs", "calls")

    assert check_panes(panes).describe() == "calls breaks with renames."

    prompt = build_breakage_prompt(calls.clone, [renames.merge_input])
    assert "NameError" in prompt and "+the work of renames" in prompt


def test_child_is_checked_with_its_parent(source):
    commit_project_file(source, f'check = "{CHECK}"')
    calls, parent = create_panes(source, "calls", "renames")
    child = CloneFixture(source, "child", {"child": "child\n"}, parent=parent)
    assert check_panes([calls, child]).failing_sets == [["calls", "child"]]


def test_conflict_names_both_panes(source):
    commit_project_file(source, 'check = "true"')
    panes = [CloneFixture(source, name, {"same": name}) for name in ("a", "b")]
    with raises_code("conflict") as error:
        check_panes(panes)
    assert error.value.message == "b conflicts with a in same."


def test_batch_of_a_tree_that_passed_together_runs_no_check(source, tmp_path):
    commit_project_file(source, f'check = "mkdir {tmp_path}/once"')
    panes = create_panes(source, "a", "b")
    check_panes(panes)
    assert [attempt.status for attempt in merge_batch(panes[::-1])] == ["landed", "landed"]


def test_auto_check_needs_its_own_approval(source):
    commit_project_file(source, 'check = "true"\nauto_check = true')
    assert not is_auto_check_enabled(source.path)
    trust_commands(source.path, AUTO_CHECK_APPROVAL)
    assert is_auto_check_enabled(source.path)


def test_background_check_has_low_priority_and_yields_to_a_merge(source, tmp_path):
    priority_path = tmp_path / "priority"
    commit_project_file(
        source, f'check = "if test -e slow; then ps -o nice= -p $$ > {priority_path}; sleep 99; fi"'
    )
    slow, quick = create_panes(source, "slow", "quick")

    def merge_during_check():
        wait_until(lambda: priority_path.exists() and priority_path.read_text())
        quick.merge_work()

    (merging := threading.Thread(target=merge_during_check)).start()
    with run_as_job(lambda job, progress: None), pytest.raises(OperationCancelledError):
        check_in_background(slow.clone, dict(os.environ))
    merging.join()

    assert (int(priority_path.read_text()) >= 19, source.read_file("quick")) == (True, "the work of quick\n")
