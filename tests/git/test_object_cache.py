import os
import random
import shutil
from pathlib import Path

import pytest

from nonet.clones.checkpoints import create_checkpoint
from nonet.clones.repair import repair_clone
from nonet.clones.trash import move_to_trash
from nonet.git.checkpoint_store import get_checkpoint_store_path
from nonet.git.relink import deduplicate_history
from nonet.git.snapshot import take_snapshot
from nonet.util.paths import get_data_directory, get_source_directory
from tests.support.clone_fixture import CloneFixture
from tests.support.clones import AgentClone
from tests.support.repository import Repository
from tests.support.waiting import wait_until

HISTORY_BYTES = 2 << 20


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file() and not path.is_symlink()]


def get_inodes(directory):
    return {path.stat().st_ino for path in list_files(directory)}


def measure_bytes(directory):
    return sum({path.stat().st_ino: path.stat().st_size for path in list_files(directory)}.values())


def overwrite_files(directory):
    """Write to each inode, as a script does that opens every file for writing."""
    for path in list_files(directory):
        path.chmod(0o644)
        path.write_bytes(b"rewritten\n")


def link_into_source(source, git_directory):
    """Replace the objects with hard links to the source's, as 0.1.0 made them."""
    shutil.copytree(
        source.path / ".git/objects",
        git_directory / "objects",
        dirs_exist_ok=True,
        copy_function=lambda origin, link: (Path(link).unlink(missing_ok=True), os.link(origin, link)),
    )


@pytest.fixture
def packed_source(source):
    """A source with a large pack, loose objects and a small working tree."""
    source.commit_files("Add", {"large.bin": random.Random(1).randbytes(HISTORY_BYTES)})
    source.run_git("rm", "-q", "large.bin")
    source.commit_files("Remove")
    source.run_git("gc", "-q")
    source.commit_files("Loose", {"loose.txt": "loose\n"})
    return source


def test_data_directory_shares_no_inode_with_the_source(packed_source):
    packed_source.write_file(".git/hooks/pre-commit", "#!/bin/sh\n")
    (packed_source.path / ".git/hooks/pre-commit").chmod(0o755)
    CloneFixture(packed_source, files={"tax.py": "rate\n"}).merge_work()

    assert (get_source_directory(packed_source.path) / "landing").exists()
    assert not get_inodes(get_data_directory()) & get_inodes(packed_source.path)


def test_submodules_share_no_inode_with_the_source(source, tmp_path):
    library = Repository.create(tmp_path / "library", {"lib.py": "code\n"})
    source.run_git(
        "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.path), "vendor/lib"
    )
    source.commit_files("Add a submodule")
    agent, other = AgentClone(source), AgentClone(source, "other")
    assert not get_inodes(get_data_directory()) & get_inodes(source.path)

    overwrite_files(agent.path)
    repair_clone(other.clone)

    assert Repository(other.path / "vendor/lib").read_committed_file("lib.py") == "code\n"


def test_stored_lfs_objects_survive_writes_in_a_clone(source):
    source.run_git("lfs", "install")
    source.run_git("lfs", "track", "*.bin")
    source.commit_files("Add", {"old.bin": "old\n"})
    agent = AgentClone(source)
    agent.commit_files("Add", {"new.bin": "new\n"})
    create_checkpoint(agent.clone, "turn")
    assert not get_inodes(get_data_directory()) & get_inodes(source.path)

    overwrite_files(agent.path)
    repair_clone(agent.clone)

    stored = list_files(get_checkpoint_store_path(source.path) / "lfs/objects")
    assert {path.read_text() for path in stored} == {"old\n", "new\n"}


def test_a_clone_needs_neither_the_source_nor_the_cache(packed_source):
    agent = AgentClone(packed_source)
    shutil.rmtree(packed_source.path)
    shutil.rmtree(get_source_directory(packed_source.path) / "cache")
    assert agent.run_git("fsck", "--full") == ""


@pytest.mark.parametrize("repack", [False, True])
@pytest.mark.parametrize("trigger", ["snapshot", "checkpoint", "new"])
def test_writes_to_shared_inodes_are_repaired_in_other_repositories(packed_source, trigger, repack):
    writer, other = AgentClone(packed_source), AgentClone(packed_source, "other")
    other.run_git("branch", "idea", other.run_git("commit-tree", "-p", "HEAD", "-m", "Idea", "HEAD^{tree}"))
    other.write_file("draft.py", "draft\n")
    saved = create_checkpoint(other.clone, "turn")
    if repack:
        packed_source.run_git("gc", "-q")

    overwrite_files(writer.path)
    match trigger:
        case "snapshot":
            take_snapshot(other.clone)
        case "checkpoint":
            create_checkpoint(other.clone, "turn")
        case "new":
            AgentClone(packed_source, "third").run_git("fsck", "--full")

    store = Repository(get_checkpoint_store_path(packed_source.path))
    for repository in (packed_source, other, store):
        repository.run_git("fsck", "--full")
    assert other.run_git("log", "-1", "--format=%s", "idea") == "Idea"
    assert store.read_committed_file("draft.py", saved.tree) == "draft\n"


def test_a_changed_byte_in_a_cached_pack_reaches_no_new_clone(packed_source):
    (pack,) = AgentClone(packed_source).path.glob(".git/objects/pack/*.pack")
    pack.chmod(0o644)
    with pack.open("r+b") as file:
        file.seek(HISTORY_BYTES // 2)
        file.write(b"changed")
    pack.chmod(0o444)
    assert AgentClone(packed_source, "other").run_git("fsck", "--full") == ""


def test_a_damaged_manifest_is_rebuilt(packed_source):
    AgentClone(packed_source)
    overwrite_files(get_source_directory(packed_source.path) / "cache")
    assert AgentClone(packed_source, "other").run_git("fsck", "--full") == ""


def test_a_clone_whose_git_directory_was_overwritten_is_rebuilt_from_its_checkpoint(packed_source):
    agent = AgentClone(packed_source)
    head = agent.commit_files("Tax", {"tax.py": "rate\n"})
    create_checkpoint(agent.clone, "turn")
    agent.write_file("later.py", "later\n")
    overwrite_files(agent.path / ".git")

    assert "was damaged" in repair_clone(agent.clone)

    agent.run_git("fsck", "--full")
    assert (agent.head, agent.run_git("status", "--porcelain")) == (head, "?? later.py")
    deduplicate_history(packed_source.path, force=True)
    assert measure_bytes(get_data_directory()) < 1.3 * HISTORY_BYTES


@pytest.mark.parametrize("pattern", ["index", "objects/*/*"])
def test_repair_of_index_or_objects_preserves_branches(packed_source, pattern):
    agent = AgentClone(packed_source)
    agent.run_git("branch", "idea")
    for path in list(agent.path.glob(f".git/{pattern}")):
        path.unlink()
        path.write_text("a new inode, as `sed -i` leaves\n" * 9)

    assert "is repaired" in repair_clone(agent.clone)

    agent.run_git("fsck", "--full")
    assert agent.run_git("rev-parse", "idea") == packed_source.head


def test_clones_share_one_copy_of_the_history_across_repacks(packed_source):
    for index in range(3):
        agent = AgentClone(packed_source, f"pane{index}")
        create_checkpoint(agent.clone, "turn")
        move_to_trash(agent.clone)
        packed_source.commit_files("Next", {"count.txt": str(index)})
        packed_source.run_git("gc", "-q")
    AgentClone(packed_source)
    deduplicate_history(packed_source.path)

    assert measure_bytes(get_data_directory()) < 1.3 * HISTORY_BYTES
    for clone in get_source_directory(packed_source.path).glob("trash/*"):
        Repository(clone).run_git("fsck", "--full")


def test_commits_that_the_source_pruned_remain_only_in_old_clones(packed_source):
    pruned = packed_source.commit_files("Secret", {"secret.txt": "secret\n"})
    packed_source.run_git("gc", "-q")
    old = AgentClone(packed_source)
    create_checkpoint(old.clone, "turn")
    packed_source.run_git("reset", "-q", "--hard", "HEAD^")
    packed_source.run_git("reflog", "expire", "--expire=now", "--all")
    packed_source.run_git("gc", "-q", "--prune=now")

    new = AgentClone(packed_source, "new")
    deduplicate_history(packed_source.path)

    assert new.run_git("cat-file", "-t", pruned, check=False) == ""
    assert old.read_committed_file("secret.txt") == "secret\n"
    assert measure_bytes(get_data_directory()) < 1.3 * HISTORY_BYTES
    overwrite_files(old.path / ".git")
    repair_clone(old.clone)
    old.run_git("fsck", "--full")
    assert old.head == pruned


@pytest.mark.parametrize("repack", [False, True])
def test_opening_a_session_replaces_hard_links_into_the_source(packed_source, nonet, repack):
    clone = nonet.create_pane("tax")
    nonet.run_command("restart", "tax")
    nonet.run_command("stop")
    store = Repository(get_checkpoint_store_path(packed_source.path))
    shutil.rmtree(get_source_directory(packed_source.path) / "cache")
    for git_directory in (clone.path / ".git", store.path):
        link_into_source(packed_source, git_directory)
    if repack:
        packed_source.run_git("gc", "-q")

    nonet.run_command("ls")

    wait_until(lambda: (get_source_directory(packed_source.path) / "cache/source/manifest.json").exists())
    assert not get_inodes(get_data_directory() / "sources") & get_inodes(packed_source.path)
    assert measure_bytes(get_data_directory() / "sources") < 1.3 * HISTORY_BYTES
    for repository in (packed_source, clone, store):
        repository.run_git("fsck", "--full")


def test_relinking_follows_no_symlink_into_the_source(packed_source):
    agent = AgentClone(packed_source)
    shutil.rmtree(agent.path / ".git/objects")
    (agent.path / ".git/objects").symlink_to(packed_source.path / ".git/objects")
    inodes = get_inodes(packed_source.path)

    deduplicate_history(packed_source.path, force=True)

    assert get_inodes(packed_source.path) == inodes
