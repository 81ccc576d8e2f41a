"""A clone that `gc` has deleted is restored from the checkpoint store with its refs."""

import pytest

from nonet.clones.garbage_collection import delete_trashed_clone
from nonet.clones.repair import repair_clone
from nonet.clones.trash import get_trash_path, move_to_trash
from nonet.git.unmerged import find_unmerged_work
from tests.support.clones import AgentClone


@pytest.fixture
def agent(source):
    source.run_git("tag", "upstream")
    agent = AgentClone(source)
    agent.run_git("branch", "empty")
    agent.commit_files("Tax", {"tax.py": "tax\n"})
    agent.run_git("switch", "-c", "feature/idea", "main")
    agent.commit_files("Idea", {"idea.py": "idea\n"})
    agent.run_git("tag", "-a", "-m", "Annotated", "v1")
    agent.run_git("switch", "-")
    for name in ("first", "second"):
        agent.write_file(f"{name}.py", "untracked\n")
        agent.run_git("stash", "--include-untracked", "-m", name)
    return agent


def get_ref_state(agent):
    return (
        agent.run_git("for-each-ref", "refs/heads", "refs/tags"),
        agent.run_git("stash", "list", "--format=%gd %H %gs"),
        agent.run_git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD"),
        agent.run_git("status", "--porcelain"),
        find_unmerged_work(agent.clone),
    )


def delete_and_restore_clone(agent):
    move_to_trash(agent.clone)
    delete_trashed_clone(agent.clone, 0)
    assert not get_trash_path(agent.clone).exists()
    repair_clone(agent.clone)


@pytest.mark.parametrize("checkout", ["feature/idea", "main", "v1"])
def test_branches_tags_stashes_and_head_are_restored(agent, checkout):
    agent.run_git("checkout", checkout)
    expected = get_ref_state(agent)
    delete_and_restore_clone(agent)
    assert get_ref_state(agent) == expected
    agent.run_git("fsck", "--full")


def test_deleted_refs_are_not_restored_second_time(agent):
    delete_and_restore_clone(agent)
    agent.run_git("branch", "-m", "feature/idea", "feature")
    agent.run_git("stash", "drop")
    expected = get_ref_state(agent)
    delete_and_restore_clone(agent)
    assert get_ref_state(agent) == expected
