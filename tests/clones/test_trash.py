import os
import time

import pytest
from msgspec.structs import replace

from nonet.clones.garbage_collection import delete_trashed_clone
from nonet.clones.repair import repair_clone
from nonet.clones.trash import get_trash_path, move_to_trash, restore_from_trash
from nonet.git.checkpoint_store import get_checkpoint_store_path
from tests.support.clone_fixture import CloneFixture, make_numbered_lines
from tests.support.clones import AgentClone
from tests.support.errors import raises_code
from tests.support.repository import Repository

EXPIRED_TIME = time.time() - 31 * 86400


@pytest.fixture
def agent(source):
    source.commit_files("Ignore", {".gitignore": "node_modules/\n"})
    agent = AgentClone(source)
    agent.commit_files("Tax", {"tax.py": "committed\n"})
    agent.write_file("new.py", "uncommitted\n")
    agent.write_file("node_modules/pad.js", "ignored\n")
    return agent


@pytest.mark.parametrize("restore", [restore_from_trash, repair_clone])
def test_clone_is_restored_complete_at_same_path(agent, restore):
    status = agent.run_git("status", "--porcelain", "--ignored")
    move_to_trash(agent.clone)
    assert not agent.path.exists()
    restore(agent.clone)
    assert agent.run_git("status", "--porcelain", "--ignored") == status


def test_restore_overwrites_nothing(agent):
    move_to_trash(agent.clone)
    agent.write_file("other", "")
    with raises_code("path_exists"):
        restore_from_trash(agent.clone)


def test_gc_retains_recent_clone(agent):
    move_to_trash(agent.clone)
    assert "less than 30 days" in delete_trashed_clone(agent.clone, time.time() - 29 * 86400).retention_reason
    assert (get_trash_path(agent.clone) / "new.py").exists()


def test_gc_saves_all_work_before_deleting_clone(source, agent):
    for content in ("first stash\n", "second stash\n"):
        agent.write_file("cart.py", content)
        agent.run_git("stash")
    agent.run_git("branch", "idea", agent.run_git("commit-tree", "-p", "HEAD", "-m", "Idea", "HEAD^{tree}"))
    head, trash_path = agent.head, get_trash_path(agent.clone)
    move_to_trash(agent.clone)

    size, retention_reason = delete_trashed_clone(agent.clone, EXPIRED_TIME, dry_run=True)
    assert (retention_reason, size > 0, trash_path.exists()) == ("", True, True)
    assert delete_trashed_clone(agent.clone, EXPIRED_TIME).retention_reason == ""
    assert os.listdir(trash_path.parent) == []
    assert delete_trashed_clone(agent.clone, EXPIRED_TIME) is None

    store, refs = Repository(get_checkpoint_store_path(source.path)), f"refs/nonet/{agent.clone.id}"
    store.run_git("fsck", "--full")
    assert store.run_git("log", "-1", "--format=%s", f"{refs}/heads/idea") == "Idea"
    assert store.read_committed_file("cart.py", f"{refs}/stashes/1") == "first stash\n"
    repair_clone(agent.clone)
    assert (agent.head, agent.read_file("new.py")) == (head, "uncommitted\n")


def test_gc_retains_clone_with_nested_repository(agent):
    Repository.create(agent.path / "nested", {"tool.py": "work\n"})
    move_to_trash(agent.clone)
    assert (
        delete_trashed_clone(agent.clone, EXPIRED_TIME).retention_reason
        == "no checkpoint can hold the work in nested"
    )
    assert (get_trash_path(agent.clone) / "nested/tool.py").exists()


def test_gc_follows_no_symlink_out_of_trash(source, agent):
    (agent.path / "node_modules/link").symlink_to(source.path)
    symlinked, active = AgentClone(source, "symlinked"), AgentClone(source, "active")
    move_to_trash(agent.clone)
    get_trash_path(symlinked.clone).symlink_to(active.path)

    assert delete_trashed_clone(agent.clone, EXPIRED_TIME).retention_reason == ""
    assert (
        delete_trashed_clone(symlinked.clone, EXPIRED_TIME).retention_reason
        == "it is not the clone that nonet made"
    )
    assert source.read_file("README.md") == active.read_file("README.md") == "# shop\n"


def test_unmanaged_clone_is_never_moved_or_deleted(source, agent):
    edited, head = replace(agent.clone, path=source.path), source.head
    for clone in (edited, AgentClone(source, here=True).clone):
        move_to_trash(clone)
        assert delete_trashed_clone(clone, EXPIRED_TIME) is None
    with raises_code("unmanaged_clone"):
        repair_clone(edited)
    assert (source.head, source.read_file("README.md")) == (head, "# shop\n")


def test_gc_deletes_caches_but_preserves_merge_records(source):
    pane = CloneFixture(source, files={"n.txt": make_numbered_lines(l1="first")})
    pane.merge_work()
    pane.write_file("n.txt", make_numbered_lines(l1="second"))
    pane.compute_preview()
    (screen := pane.clone.state_directory / "screen.0").touch()
    move_to_trash(pane.clone)

    assert delete_trashed_clone(pane.clone, EXPIRED_TIME).retention_reason == ""

    assert not screen.exists()
    assert not list(pane.clone.state_directory.glob("view/objects/??"))
    pane.merge_work()
    assert source.read_file("n.txt") == make_numbered_lines(l1="second")
