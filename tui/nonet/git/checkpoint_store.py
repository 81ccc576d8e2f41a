"""The checkpoint store (`vault.git`): a bare repository in which checkpoints outlive their clones.

A clone's checkpoints are one chain of commits under one ref. A commit's parents are the previous checkpoint,
the clone's HEAD, and a commit of the raw tree if there is one. Its message is the serialized `Checkpoint`.
"""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
lazy from collections.abc import Iterable, Iterator

from nonet.git.command import get_alternates_environment, quote_for_git, run_git
from nonet.git.delta_storage import store_versions
from nonet.git.object_transfer import clone_objects, copy_objects
from nonet.git.packs import delete_pack
from nonet.git.repository import get_git_directories, update_refs
from nonet.git.saved_refs import get_ref_prefix, list_refs_to_save, retire_saved_refs
from nonet.git.scratch_repository import get_scratch_repository_path
from nonet.git.snapshot import get_snapshot_object_directory
from nonet.model.changes import FileChange
from nonet.model.clone import Checkpoint, Clone
from nonet.util import storage
from nonet.util.errors import CorruptFileError
from nonet.util.filesystem import lock_file
from nonet.util.paths import StateFile, get_source_directory

MAX_PACKS = 24
_SMALL_PACK_BYTES = 16 << 20
_IDENTITY = {f"GIT_{role}_{key}": "nonet" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
_COMMIT_TREE = ("commit-tree", "--no-gpg-sign")


def get_checkpoint_store_path(source: Path) -> Path:
    return get_source_directory(source) / "vault.git"


@contextmanager
def open_checkpoint_store(clone: Clone) -> Iterator[Path]:
    """Lock the checkpoint store of the source of `clone`, create it if it is missing, and yield its path."""
    store = get_checkpoint_store_path(clone.source)
    with lock_file(store.with_suffix(".lock")):
        if not store.exists():
            temporary_path = store.with_suffix(".draft")
            shutil.rmtree(temporary_path, ignore_errors=True)
            # As a clone it links the history from the object cache, so a checkpoint adds only new objects.
            origin = clone.source if (clone.source / ".git").exists() else clone.path
            clone_objects(origin, temporary_path, bare=True)
            temporary_path.rename(store)
        for stale_lock in (store / get_ref_prefix(clone)).rglob("*.lock"):  # from a git that was killed
            stale_lock.unlink()
        yield store


def read_checkpoints(clone: Clone, limit: int | None = None) -> list[Checkpoint]:
    """Return the last `limit` checkpoints of `clone`, by default all, oldest first."""
    store, ref = get_checkpoint_store_path(clone.source), _get_chain_ref(clone)
    if not store.exists():
        return []

    def read_last(count: int) -> list[Checkpoint]:
        command = ("rev-list", "--first-parent", "--ignore-missing", "--reverse", f"-{count}")
        output = run_git(store, *command, "--encoding=none", "--no-commit-header", "--format=%B", ref, "--")
        return [storage.deserialize(line, Checkpoint, store) for line in output.stdout.split(b"\n") if line]

    latest = read_last(1)
    if not latest and (store / ref).exists():
        raise CorruptFileError(
            f"{store / ref} is damaged.", hint="Repair it, or move it away to start a new checkpoint history."
        )
    if not latest or limit == 1:
        return latest
    checkpoint_count = int(latest[0].id)
    return read_last(min(checkpoint_count, limit or checkpoint_count))


def add_checkpoint_alternate(clone: Clone) -> None:
    """Make checkpoints readable in the scratch repository: `git gc` in `clone` deletes its copies."""
    object_directory = get_checkpoint_store_path(clone.source) / "objects"
    line = os.fsencode(f"{quote_for_git(str(object_directory))}\n")
    alternates_path = get_scratch_repository_path(clone) / "objects" / "info" / "alternates"
    if object_directory.is_dir() and line not in alternates_path.read_bytes():
        with alternates_path.open("ab") as file:
            file.write(line)


def get_clone_objects_environment(clone: Clone) -> dict[str, str]:
    """Return the variables with which git, run in the checkpoint store, also reads the objects of `clone`."""
    object_directory = get_git_directories(clone.path)[1] / "objects"
    return get_alternates_environment(object_directory, *_list_snapshot_directories(clone))


def append_checkpoint(
    store: Path,
    clone: Clone,
    checkpoint: Checkpoint,
    is_baseline_new: bool = False,
    changes: Iterable[FileChange] = (),
    raw_changes: Iterable[FileChange] = (),
) -> None:
    """Append `checkpoint` to the chain of `clone` in `store`, with every object that it needs.

    The large files among `changes`, and among the `raw_changes` of the raw tree, are stored as deltas.
    """
    env, ref = _IDENTITY | get_clone_objects_environment(clone), _get_chain_ref(clone)
    parents = [checkpoint.head] if checkpoint.id == "1" else [ref, checkpoint.head]
    if checkpoint.raw_tree:
        parents.append(run_git(store, *_COMMIT_TREE, "-m", "raw", checkpoint.raw_tree, env=env).text)
    options = (word for parent in parents for word in ("-p", parent))
    command = ("-c", "i18n.commitEncoding=UTF-8", *_COMMIT_TREE, checkpoint.tree, *options)
    commit = run_git(store, *command, stdin=storage.serialize(checkpoint) + b"\n", env=env).text
    blob_ids = store_versions(store, clone, "clean", changes, env)
    blob_ids += store_versions(store, clone, "raw", (c for c in raw_changes if c.new.id not in blob_ids), env)
    revisions = [f"^{blob_id}" for blob_id in blob_ids]
    if is_baseline_new:  # after a sync, the tree that the step began with may be in no commit
        revisions.append(checkpoint.before)
    _save_refs(store, clone, {ref: commit}, *revisions)


def save_clone_refs(store: Path, clone: Clone) -> None:
    """Save the branches, tags, stashes and HEAD of `clone` in `store`, for `restore_saved_refs`."""
    refs = list_refs_to_save(clone)
    retire_saved_refs(store, clone)
    _save_refs(store, clone, {get_ref_prefix(clone) + name: commit for name, commit in refs.items()})


def _get_chain_ref(clone: Clone) -> str:
    return f"{get_ref_prefix(clone)}checkpoints"


def _list_snapshot_directories(clone: Clone) -> list[Path]:
    """Return the object directories in which a snapshot is written and pinned."""
    return [
        get_snapshot_object_directory(clone),
        clone.state_directory / StateFile.SCRATCH_REPOSITORY / "objects",
    ]


def _save_refs(store: Path, clone: Clone, refs: dict[str, str], *extra_revisions: str) -> None:
    """Copy the objects of `refs` and `extra_revisions` from `clone` to `store`, and then set `refs`."""
    revisions = [*refs.values(), *extra_revisions]
    copy_objects(store, get_git_directories(clone.path)[1], revisions, *_list_snapshot_directories(clone))
    # This runs without alternates, so it fails unless the store itself has each commit.
    update_refs(store, [f"update {name} {commit}" for name, commit in refs.items()])
    _merge_small_packs(store)


def _merge_small_packs(store: Path) -> None:
    """Merge more than `MAX_PACKS` small packs into one: each checkpoint adds one, and each slows git."""
    directory = store / "objects" / "pack"
    small_packs = [
        pack
        for pack in directory.glob("pack-*.pack")
        if (status := pack.stat()).st_nlink == 1
        and status.st_size < _SMALL_PACK_BYTES
        and not pack.with_suffix(".promisor").exists()
    ]
    if len(small_packs) <= MAX_PACKS:
        return
    names = "".join(f"{pack.name}\n" for pack in small_packs).encode()
    checksum = run_git(store, "pack-objects", "-q", "--stdin-packs", directory / "pack", stdin=names).text
    for pack in small_packs:
        if checksum not in pack.name:
            delete_pack(pack)
    run_git(store, "prune-packed", "-q")
