import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from nonet.clones.checkpoints import create_checkpoint, list_checkpoints
from nonet.clones.fork import fork_clone, get_fork_checkpoint
from nonet.clones.repair import repair_clone
from nonet.clones.reset import reuse_clone, rewind_clone
from nonet.clones.watcher import read_changes
from nonet.git import checkpoint_store
from nonet.git.checkpoint_store import get_checkpoint_store_path
from nonet.git.snapshot import take_snapshot
from nonet.util.errors import CorruptFileError
from tests.support.clones import AgentClone, plan_test_clone
from tests.support.errors import raises_code
from tests.support.repository import Repository


@pytest.fixture
def agent(source):
    return AgentClone(source)


def end_turn(agent, files, note=""):
    for name, content in files.items():
        agent.write_file(name, content)
    return create_checkpoint(agent.clone, "turn", note)


def list_changed_paths(clone):
    return [os.fsdecode(file.path) for file in read_changes(clone).files]


def test_checkpoints_record_changes_of_each_turn(agent):
    assert [checkpoint.reason for checkpoint in list_checkpoints(agent.clone)] == ["start"]
    end_turn(agent, {"tax.py": "1\n2\n"}, "Add\n  tax")
    end_turn(agent, {})
    end_turn(agent, {"tax.py": "1\n", "README.md": "# shop\nmore\n"})
    create_checkpoint(agent.clone, "merge")
    assert [(c.id, c.reason, c.note, c.files, c.added, c.removed) for c in list_checkpoints(agent.clone)] == [
        ("1", "start", "", 0, 0, 0),
        ("2", "turn", "Add tax", 1, 2, 0),
        ("3", "turn", "", 2, 1, 1),
        ("4", "merge", "", 0, 0, 0),
    ]


def test_concurrent_checkpoints_are_stored_in_few_packs(source, monkeypatch):
    monkeypatch.setattr(checkpoint_store, "MAX_PACKS", 3)
    agents = [AgentClone(source), AgentClone(source)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda agent: [end_turn(agent, {"n": f"{agent.path} {n}"}) for n in range(5)], agents))
    store = get_checkpoint_store_path(source.path)
    assert [len(list_checkpoints(agent.clone)) for agent in agents] == [6, 6]
    assert len(list(store.glob("objects/pack/*.pack"))) <= 3
    Repository(store).run_git("fsck", "--full")


def test_rewind_changes_only_files_and_can_be_undone(agent):
    first = end_turn(agent, {"tax.py": "one\n", ".gitignore": "*.log\n"})
    head = agent.commit_files("Later", {"tax.py": "two\n", "later/file": "later\n"})
    agent.write_file("unsaved", "unsaved\n")
    agent.write_file("run.log", "ignored\n")
    later = agent.read_snapshot_files()

    before = rewind_clone(agent.clone, first.id)
    assert take_snapshot(agent.clone).tree == first.tree
    assert (agent.head, agent.read_file("run.log")) == (head, "ignored\n")
    assert not (agent.path / "later").exists()
    assert end_turn(agent, {"one-more": "1\n"}).files == 1

    rewind_clone(agent.clone, before.id)
    assert agent.read_snapshot_files() == later


def test_rewind_past_ignore_rule_exposes_no_ignored_file(agent):
    end_turn(agent, {".gitignore": "node_modules/\n.env\n", "node_modules/x/y.js": "", ".env": "SECRET"})
    rewind_clone(agent.clone, "1")
    assert list_changed_paths(agent.clone) == []
    assert agent.read_file(".env") == "SECRET"


def test_rewind_never_overwrites_ignored_file(agent):
    first = end_turn(agent, {"data.db": "old"})
    end_turn(agent, {".gitignore": "*.db\n", "data.db": "ignored"})
    with raises_code("worktree_obstructed", mentioning="data.db"):
        rewind_clone(agent.clone, first.id)
    assert (agent.read_file("data.db"), agent.read_file(".gitignore")) == ("ignored", "*.db\n")
    agent.write_file("data.db", "old")
    rewind_clone(agent.clone, first.id)
    assert take_snapshot(agent.clone).tree == first.tree


def test_rewind_preserves_nested_repository(agent):
    Repository.create(agent.path / "nested", {"tool.py": "work\n"})
    agent.commit_files("Add it as it is")
    rewind_clone(agent.clone, "1")
    assert agent.read_file("nested/tool.py") == "work\n"


@pytest.mark.parametrize("commits_afterwards", [False, True])
def test_rewind_past_sync_reverts_no_upstream_change(source, agent, commits_afterwards):
    agent.commit_files("Tax", {"tax.py": "one\n"})
    first = end_turn(agent, {})
    source.commit_files("Upstream", {"upstream.py": "upstream\n"})
    agent.run_git("pull", "--no-rebase", "--no-edit", "nonet", "main")
    agent.write_file("more.py", "more\n")
    if commits_afterwards:
        agent.commit_files("More")
    head, later = agent.head, agent.read_snapshot_files()

    before = rewind_clone(agent.clone, first.id)
    assert list_changed_paths(agent.clone) == ["tax.py"]
    assert agent.head == (head if commits_afterwards else first.head)

    rewind_clone(agent.clone, before.id)
    assert (agent.head, agent.read_snapshot_files()) == (head, later)


def test_rewind_to_unknown_checkpoint_is_refused(agent):
    with raises_code("checkpoint_not_found", mentioning="7"):
        rewind_clone(agent.clone, "7")


@pytest.mark.parametrize("reset", [rewind_clone, reuse_clone])
def test_here_pane_is_never_reset(source, reset):
    with raises_code("here_pane"):
        reset(AgentClone(source, here=True).clone, "1")


def test_fork_of_deleted_clone_starts_from_any_checkpoint(source, agent):
    head = agent.commit_files("Tax", {"tax.py": "committed\n"})
    first = end_turn(agent, {"tax.py": "one\n"})
    agent.run_git("reset", "--hard", "HEAD~1")
    end_turn(agent, {"other.py": "two\n"})
    shutil.rmtree(agent.path)

    old, new = plan_test_clone(source, "old"), plan_test_clone(source, "new")
    fork_clone(agent.clone, get_fork_checkpoint(agent.clone, first.id), old)
    fork_clone(agent.clone, get_fork_checkpoint(agent.clone), new)

    assert (Repository(old.path).head, take_snapshot(old).tree) == (head, first.tree)
    assert list_changed_paths(new) == ["other.py"]


def test_here_pane_can_be_forked_without_changing_source(source):
    here = AgentClone(source, here=True)
    source.write_file("tax.py", "user\n")
    before = set(source.path.rglob("*"))
    new = plan_test_clone(source, "fork")
    fork_clone(here.clone, get_fork_checkpoint(here.clone), new)
    assert list_changed_paths(new) == ["tax.py"]
    assert set(source.path.rglob("*")) == before


def test_reuse_resets_to_target_and_preserves_ignored_files(source, agent):
    old_head = agent.commit_files("Tax", {"tax.py": "committed\n", ".gitignore": "node_modules/\n"})
    agent.write_file("node_modules/left/pad.js", "warm")
    agent.write_file("draft.py", "uncommitted\n")
    source.commit_files("Meanwhile", {"cart.py": "new\n"})

    before = reuse_clone(agent.clone, "login")

    assert agent.run_git("status", "--porcelain", "--branch") == "## nonet-login"
    assert agent.head == agent.run_git("rev-parse", "main") == source.head
    assert (agent.read_file("cart.py"), agent.read_file("node_modules/left/pad.js")) == ("new\n", "warm")
    rewind_clone(agent.clone, before.id)
    assert (agent.head, list_changed_paths(agent.clone)) == (old_head, [".gitignore", "draft.py", "tax.py"])


def test_reuse_updates_submodules(source, tmp_path):
    Repository.create(tmp_path / "library", {"lib.py": "one\n"})
    source.run_git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "lib")
    source.commit_files("Add a library")
    agent = AgentClone(source)
    Repository(source.path / "lib").commit_files("Two", {"lib.py": "two\n"})
    source.commit_files("Update it")
    reuse_clone(agent.clone, "next")
    assert (agent.read_file("lib/lib.py"), list_changed_paths(agent.clone)) == ("two\n", [])
    assert take_snapshot(agent.clone).nested == ()


@pytest.mark.parametrize("runs_git_init", [False, True])
def test_deleted_git_directory_is_replaced_without_changing_files(agent, runs_git_init):
    head = agent.commit_files("Tax", {"tax.py": "committed\n"})
    end_turn(agent, {})
    shutil.rmtree(agent.path / ".git")
    agent.write_file("after.py", "written without git\n")
    if runs_git_init:
        agent.run_git("init")
        agent.commit_files("Unrelated history")

    assert end_turn(agent, {}).files == 1
    assert (agent.head, agent.run_git("status", "--porcelain")) == (head, "?? after.py")
    assert list_changed_paths(agent.clone) == ["after.py", "tax.py"]
    assert len(list(agent.path.glob(".git/replaced-*/HEAD"))) == runs_git_init


def test_missing_clone_without_checkpoint_is_recreated_at_its_start(source, agent):
    start = source.head
    source.commit_files("Later")
    shutil.rmtree(agent.path)
    assert "created again" in repair_clone(agent.clone)
    assert agent.head == start
    assert repair_clone(agent.clone) is None


def test_work_is_preserved_after_source_moves(source, agent):
    source.path.rename(source.path.with_name("moved"))
    assert end_turn(agent, {"tax.py": "one\n"}).added == 1
    with raises_code("source_missing"):
        reuse_clone(agent.clone, "next")
    assert agent.read_file("tax.py") == "one\n"


def test_damaged_checkpoint_store_is_reported_and_enclosing_repository_is_untouched(source, tmp_path):
    agent, enclosing = AgentClone(source), Repository(tmp_path)
    create_checkpoint(agent.clone, "turn")
    enclosing.run_git("init", "-q")
    store = get_checkpoint_store_path(source.path)

    (store / f"refs/nonet/{agent.clone.id}/checkpoints").write_text("")
    with pytest.raises(CorruptFileError, match="checkpoints"):
        list_checkpoints(agent.clone)
    (store / "HEAD").write_text("")
    with raises_code("git_failed", mentioning="vault.git"):
        create_checkpoint(agent.clone, "turn")
    assert enclosing.run_git("for-each-ref") == ""
