import os
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nonet.git.snapshot import Snapshotter, take_snapshot
from tests.support.clones import AgentClone
from tests.support.errors import raises_code
from tests.support.repository import Repository


def write_tree_with_git_add(agent):
    """Return the tree that `git add -A` gives."""
    shutil.copy2(agent.path / ".git/index", agent.path / ".git/oracle")
    env = {**os.environ, "GIT_INDEX_FILE": ".git/oracle"}
    return subprocess.check_output(
        "git add -A && git write-tree", shell=True, cwd=agent.path, env=env, text=True
    ).strip()


@contextmanager
def repeat_in_background(action):
    stop_event = threading.Event()

    def repeat_action():
        while not stop_event.is_set():
            action()

    thread = threading.Thread(target=repeat_action)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def test_snapshot_includes_every_kind_of_change(source):
    agent = AgentClone(source)
    agent.commit_files("Committed", {"committed": "1\n", ".gitignore": "*.log\n"})
    agent.write_file("staged", "2\n")
    agent.run_git("add", "staged")
    agent.write_file("cart.py", "3\n")
    agent.write_file("-untracked *\n.txt", "4\n")
    agent.write_file("ignored.log", "5\n")
    (agent.path / "README.md").unlink()
    agent.write_file(".git/index.lock", "")

    assert agent.read_snapshot_files() == {
        ".gitignore": "*.log",
        "committed": "1",
        "staged": "2",
        "cart.py": "3",
        "-untracked *\n.txt": "4",
    }


def test_snapshot_does_not_write_the_agents_index(source):
    agent = AgentClone(source)
    agent.write_file("cart.py", "edited\n")
    index = agent.path / ".git/index"
    before = index.read_bytes(), index.stat().st_mtime_ns

    take_snapshot(agent.clone)

    assert (index.read_bytes(), index.stat().st_mtime_ns) == before


def test_edit_with_unchanged_size_and_mtime_is_detected(source):
    agent = AgentClone(source)
    agent.run_git("config", "core.trustctime", "false")
    file, index = agent.path / "README.md", agent.path / ".git/index"
    os.utime(file, (1000, 1000))
    agent.run_git("update-index", "--refresh")
    file.write_text("# SHOP\n")
    for path in (file, index):
        os.utime(path, (1000, 1000))
    assert agent.read_snapshot_files()["README.md"] == "# SHOP"


@pytest.mark.parametrize(
    "command",
    [
        "update-index --assume-unchanged cart.py",
        "update-index --skip-worktree cart.py",
        "update-index --split-index",
        "config status.showUntrackedFiles no",
        "config core.worktree /",
        "checkout --orphan fresh",
        "rm --cached cart.py",
    ],
)
def test_index_flags_or_config_hide_no_edit(source, command):
    agent = AgentClone(source)
    agent.run_git(*command.split())
    agent.write_file("cart.py", "edited\n")
    agent.write_file("new.py", "new\n")
    assert agent.read_snapshot_files() == {"README.md": "# shop", "cart.py": "edited", "new.py": "new"}
    assert take_snapshot(agent.clone).head == source.head


def test_snapshot_includes_conflict_markers(source):
    agent = AgentClone(source)
    agent.run_git("switch", "-c", "side")
    agent.commit_files("One", {"cart.py": "one\n"})
    agent.run_git("switch", "-")
    agent.commit_files("Two", {"cart.py": "two\n"})
    agent.run_git("merge", "side", check=False)
    assert agent.read_snapshot_files()["cart.py"].startswith("<<<<<<<")


def test_snapshot_runs_no_program_that_the_clone_configures(source, tmp_path):
    agent = AgentClone(source)
    agent.write_file(".git/hooks/post-index-change", f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program = agent.path / ".git/hooks/post-index-change"
    program.chmod(0o755)
    for key in ("core.fsmonitor", "diff.external", "diff.own.textconv"):
        agent.run_git("config", key, str(program))
    agent.write_file(".gitattributes", "* diff=own\n")
    agent.write_file("cart.py", "edited\n")
    assert agent.read_snapshot_files()["cart.py"] == "edited"
    assert not (tmp_path / "ran").exists()


def test_inherited_git_variables_are_dropped(source):
    agent = AgentClone(source)
    expected = take_snapshot(agent.clone)
    source.commit_files("Elsewhere", {"other": ""})
    os.environ.update(
        GIT_DIR=str(source.path / ".git"), GIT_INDEX_FILE="nowhere", GIT_WORK_TREE=str(source.path)
    )
    assert take_snapshot(agent.clone) == expected


def test_nested_repository_is_reported_as_omitted(source):
    agent = AgentClone(source)
    Repository.create(agent.path / "tools/own", {"tool.py": "work\n"})
    assert take_snapshot(agent.clone).nested == (b"tools/own",)
    assert set(agent.read_snapshot_files()) == {"README.md", "cart.py"}
    agent.commit_files("Add it as it is")
    assert take_snapshot(agent.clone).nested == (b"tools/own",)


def test_size_limit_applies_only_if_requested(source):
    agent = AgentClone(source)
    agent.write_file("dump", "x" * 2000)
    with Snapshotter(agent.clone) as snapshotter:
        assert "dump" not in agent.read_snapshot_files(snapshotter.take_snapshot(max_file_bytes=1000).tree)
        assert snapshotter.skipped == {b"dump"}
    assert len(agent.read_snapshot_files()["dump"]) == 2000


def test_missing_git_directory_does_not_fall_back_to_a_parent(source, tmp_path):
    Repository(tmp_path).run_git("init")
    agent = AgentClone(source)
    shutil.rmtree(agent.path / ".git")
    with raises_code("clone_damaged", mentioning=".git"):
        take_snapshot(agent.clone)


def test_a_here_snapshot_writes_nothing_into_the_source(source):
    agent = AgentClone(source, here=True)
    source.write_file("new.py", "new\n")
    before = set(source.path.rglob("*"))
    assert agent.read_snapshot_files()["new.py"] == "new"
    assert set(source.path.rglob("*")) == before


def test_snapshots_never_lock_the_agents_index(source):
    agent = AgentClone(source)
    with repeat_in_background(lambda: take_snapshot(agent.clone)):
        for number in range(30):
            agent.commit_files("Step", {"cart.py": str(number)})
    assert agent.run_git("rev-list", "--count", "HEAD") == "31"


def test_snapshot_tolerates_concurrent_deletions(source):
    agent = AgentClone(source)
    agent.write_file("stays", "here\n")

    def create_and_delete_files():
        for number in range(20):
            agent.write_file(f"build/{number}", "x" * 5000)
        shutil.rmtree(agent.path / "build")

    with repeat_in_background(create_and_delete_files):
        trees = [take_snapshot(agent.clone).tree for _ in range(20)]
    assert agent.read_snapshot_files(trees[-1])["stays"] == "here"


PATHS = st.sampled_from(["a", "a/b", "a/b/c", "cart.py", "x.log", "d/x.log", "[a]", "d"])
STEPS = st.tuples(
    st.sampled_from(["write", "write", "link", "delete", "chmod", "add", "commit", "ignore"]), PATHS
)


def test_incremental_snapshots_equal_git_add(source):
    @settings(max_examples=12)
    @given(st.lists(STEPS, min_size=6, max_size=10))
    def check_steps(steps):
        agent = AgentClone(source)
        with Snapshotter(agent.clone) as snapshotter:
            snapshotter.take_snapshot()
            for number, (action, name) in enumerate(steps):
                hints = {name.encode()} | apply_step(agent, action, name, f"{number}\n")
                assert snapshotter.take_snapshot(hints).tree == write_tree_with_git_add(agent)

    check_steps()


def apply_step(agent, action, name, content):
    """Apply `action` to the path `name`. Return the other paths that changed."""
    path, changed_paths = agent.path / name, set()
    if action in ("write", "link", "delete"):
        for parent in reversed(path.relative_to(agent.path).parents):
            if (agent.path / parent).is_file() or (agent.path / parent).is_symlink():
                (agent.path / parent).unlink()
                changed_paths.add(bytes(parent))
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
    match action:
        case "write":
            path.write_text(content)
        case "link":
            path.symlink_to("nowhere")
        case "chmod":
            with suppress(OSError):
                path.chmod(0o755)
        case "add":
            agent.run_git("add", "--force", "--", name, check=False)
        case "commit":
            agent.commit_files("Step")
        case "ignore":
            agent.write_file(".gitignore", "*.log\n")
            changed_paths.add(b".gitignore")
    return changed_paths
