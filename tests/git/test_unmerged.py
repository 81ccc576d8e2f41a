import shutil

import pytest

from nonet.clones.reset import reuse_clone
from nonet.git.unmerged import find_unmerged_work
from nonet.model.review import Flag, FlagReason
from nonet.review.rounds import open_review
from tests.support.clone_fixture import CloneFixture
from tests.support.clones import AgentClone


@pytest.fixture
def pane(source):
    return CloneFixture(source)


def get_labels(pane):
    return [work.label for work in find_unmerged_work(pane.clone)]


def commit_on_branch(pane, branch, files):
    pane.run_git("switch", "-c", branch)
    pane.commit_files(branch, files)
    pane.run_git("switch", "-")


def test_other_refs_are_named(pane):
    commit_on_branch(pane, "feature/idea", {"idea.py": "idea\n"})
    for content in ("first\n", "second\n"):
        pane.write_file("cart.py", content)
        pane.run_git("stash")
    assert get_labels(pane) == ["branch feature/idea", "stash@{0}", "stash@{1}"]


def test_branch_that_head_contains_is_not_named(pane):
    commit_on_branch(pane, "idea", {"idea.py": "idea\n"})
    pane.run_git("merge", "idea")
    assert get_labels(pane) == []


def test_refs_of_source_are_not_named(source):
    commit_on_branch(source, "theirs", {"theirs.py": "theirs\n"})
    source.write_file("cart.py", "stashed\n")
    source.run_git("stash")
    pane = CloneFixture(source)
    pane.run_git("branch", "theirs", "nonet/theirs")
    assert get_labels(pane) == get_labels(AgentClone(source, here=True)) == []


def test_squashed_branch_is_not_named_after_target_changes_same_lines(source, pane):
    pane.run_git("switch", "-c", "idea")
    pane.commit_files("Idea", {"cart.py": "idea\n"})
    pane.merge_work()
    pane.run_git("switch", "-")
    source.commit_files("Revise", {"cart.py": "revised\n"})
    assert get_labels(pane) == []


def test_branch_whose_changes_target_has_is_not_named(source, pane):
    commit_on_branch(pane, "idea", {"idea.py": "idea\n"})
    source.commit_files("The same change", {"idea.py": "idea\n"})
    assert get_labels(pane) == []


def test_worktree_is_named_only_while_it_has_changes(pane, tmp_path):
    pane.run_git("worktree", "add", worktree := tmp_path.resolve() / "side")
    assert get_labels(pane) == []
    (worktree / "new.py").touch()
    assert get_labels(pane) == [f"worktree {worktree}"]


def test_commit_in_deleted_detached_worktree_is_named(pane):
    pane.run_git("worktree", "add", "--detach", "side")
    pane.write_file("side/new.py", "new\n")
    pane.run_git("-C", "side", "add", ".")
    pane.run_git("-C", "side", "commit", "-m", "New")
    shutil.rmtree(pane.path / "side")
    assert get_labels(pane) == ["worktree side"]


def test_empty_merge_names_other_branch(pane):
    commit_on_branch(pane, "idea", {"idea.py": "idea\n"})
    assert pane.attempt_merge().detail.startswith("Nothing to merge. Not included: branch idea.")


def test_merge_result_and_review_name_stash(pane):
    pane.write_file("cart.py", "stashed\n")
    pane.run_git("stash")
    pane.write_file("tax.py", "merged\n")
    assert open_review(pane.clone).flags == [Flag(FlagReason.UNMERGED, b"stash@{0}")]
    assert "Not included: stash@{0}." in pane.merge_work().detail


def test_reuse_dismisses_work_of_previous_task(pane):
    pane.write_file("cart.py", "stashed\n")
    pane.run_git("stash")
    pane.commit_files("Abandoned", {"old.py": "old\n"})
    reuse_clone(pane.clone, "login")
    assert get_labels(pane) == []
    commit_on_branch(pane, "idea", {"idea.py": "idea\n"})
    assert get_labels(pane) == ["branch idea"]
