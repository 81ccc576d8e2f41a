"""Deletes old clones from the trash, after saving all their work in the checkpoint store."""

import errno
import logging
import os
import time
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple
lazy from collections.abc import Iterable

from msgspec.structs import replace

from nonet.clones.checkpoints import create_checkpoint
from nonet.clones.eviction import (
    delete_eviction_record,
    delete_ignored_files,
    evict_unmodified_files,
    read_status,
    restore_evicted_files,
)
from nonet.clones.trash import get_trash_lock_path, get_trash_path, is_managed_clone
from nonet.git.checkpoint_store import open_checkpoint_store, save_clone_refs
from nonet.git.clone import parse_submodules
from nonet.git.command import GitCommandError, run_git
from nonet.git.scratch_repository import delete_merge_results
from nonet.git.snapshot import is_intact, take_snapshot
from nonet.model.clone import Clone
from nonet.model.trash import DEFAULT_MIN_AGE_DAYS
from nonet.util import storage
from nonet.util.errors import CorruptFileError, NonetError, convert_error
from nonet.util.filesystem import lock_file, remove_directory
from nonet.util.paths import (
    DISPOSABLE_STATE_PATTERNS,
    ENVIRONMENT_DIRECTORY_NAME,
    SANDBOX_STATE_DIRECTORY_NAME,
    StateFile,
)
from nonet.util.text import format_paths

_logger = logging.getLogger(__name__)


class CollectionResult(NamedTuple):
    size_bytes: int
    retention_reason: str
    """Why the clone stays in the trash, or an empty string if it is deleted."""


def delete_trashed_clone(
    clone: Clone, removed_at: float, dry_run: bool = False, min_age_days: float = DEFAULT_MIN_AGE_DAYS
) -> CollectionResult | None:
    """Delete the directory of `clone` if `removed_at` is at least `min_age_days` ago.

    Return None if it is not in the trash. With `dry_run`, compute the result and delete nothing.
    """
    if not is_managed_clone(clone):
        return None
    trash_path = get_trash_path(clone)
    with lock_file(get_trash_lock_path(clone).with_stem("gc")):
        if not dry_run:
            remove_directory(_get_deletion_path(trash_path))  # left by an interrupted gc
        with lock_file(get_trash_lock_path(clone)):
            if not os.path.lexists(trash_path):
                return None
            size_bytes = _measure_reclaimable_bytes(trash_path)
            if min_age_days and time.time() - removed_at < min_age_days * 86400:
                age = "1 day" if min_age_days == 1 else f"{min_age_days:g} days"
                return CollectionResult(size_bytes, f"it has been in the trash for less than {age}")
            reason = _stage_for_deletion_with_eviction(replace(clone, path=trash_path), dry_run)
        if not dry_run:  # this can take many seconds, so it must not hold the lock that `rm` needs
            remove_directory(_get_deletion_path(trash_path))
    return CollectionResult(size_bytes, reason)


def list_trashed_ids(clones: list[Clone]) -> set[str]:
    """Return the ids of the `clones` that still use space in the trash."""
    paths = {clone.id: get_trash_path(clone) for clone in clones if is_managed_clone(clone)}
    return {id for id, path in paths.items() if os.path.lexists(path) or _get_deletion_path(path).exists()}


def measure_trash(entries: list[tuple[Clone, float]]) -> int:
    """Return the total size in bytes of `entries`, which are clones with their times of removal."""
    return sum(
        _get_cached_size(clone, removed_at)
        for clone, removed_at in entries
        if is_managed_clone(clone) and get_trash_path(clone).exists()
    )


def _get_cached_size(clone: Clone, removed_at: float) -> int:
    cache_path = clone.state_directory / StateFile.TRASH_SIZE
    try:
        if (cached := storage.load_json(cache_path, tuple[float, int])) and cached[0] == removed_at:
            return cached[1]
    except CorruptFileError as error:
        _logger.info("Ignoring a cached size: %s", error)
    size_bytes = _measure_reclaimable_bytes(get_trash_path(clone))
    with suppress(OSError):  # a full disk is when the size matters most
        storage.save_json(cache_path, (removed_at, size_bytes))
    return size_bytes


def _get_deletion_path(trash_path: Path) -> Path:
    return trash_path.with_name(f".{trash_path.name}.freeing")


def _stage_for_deletion_with_eviction(clone: Clone, dry_run: bool) -> str:
    """Call `_stage_for_deletion`. It needs space, so on a full disk first delete files that hold no work."""
    if clone.path.is_symlink() or not is_intact(clone):
        return "it is not the clone that nonet made"
    try:
        for free_space in (_delete_caches, delete_ignored_files, evict_unmodified_files):
            try:
                return _stage_for_deletion(clone, dry_run)
            except (NonetError, OSError) as error:
                if not _is_disk_full(error):
                    raise
            if (reason := _find_retention_reason(clone, read_status(clone).nested)) or dry_run:
                return reason
            free_space(clone)
        return _stage_for_deletion(clone, dry_run)
    finally:
        if not clone.path.exists():
            delete_eviction_record(clone)
        else:
            try:
                restore_evicted_files(clone)
            except (GitCommandError, CorruptFileError) as error:  # `restore` tries again
                _logger.warning("Can't restore the evicted files of %s: %s", clone.path, error)


def _is_disk_full(error: NonetError | OSError) -> bool:
    return convert_error(error).code == "disk_full" or os.strerror(errno.ENOSPC) in str(error)


def _find_retention_reason(clone: Clone, nested_paths: Iterable[bytes]) -> str:
    """Return why `clone` couldn't be restored from the checkpoint store, or an empty string."""
    if paths := sorted({*nested_paths, *_list_submodules_with_local_commits(clone)}):
        return f"no checkpoint can hold the work in {format_paths(paths)}"
    return "a git worktree depends on it" if any(clone.path.glob(".git/worktrees/*")) else ""


def _stage_for_deletion(clone: Clone, dry_run: bool) -> str:
    """Save the work of `clone` and rename it to its deletion path, or return the reason to retain it."""
    snapshot = take_snapshot(clone)
    if snapshot.unreadable:
        return f"{format_paths(snapshot.unreadable)} is unreadable, so no checkpoint has its files"
    if (reason := _find_retention_reason(clone, snapshot.nested)) or dry_run:
        return reason
    create_checkpoint(clone, "remove", snapshot=snapshot)
    with open_checkpoint_store(clone) as store:
        save_clone_refs(store, clone)
    # Renamed first, so that a crash can't leave a partial clone for `restore` to find.
    clone.path.rename(_get_deletion_path(clone.path))
    _delete_caches(clone)
    return ""


def _delete_caches(clone: Clone) -> None:
    """Delete the state of `clone` that neither `restore` nor its next merge needs."""
    for path in chain.from_iterable(map(clone.state_directory.glob, DISPOSABLE_STATE_PATTERNS)):
        path.unlink()
    delete_merge_results(clone)
    remove_directory(clone.state_directory / ENVIRONMENT_DIRECTORY_NAME)
    remove_directory(
        clone.state_directory / SANDBOX_STATE_DIRECTORY_NAME / Path.home().relative_to("/") / ".cache"
    )


def _list_submodules_with_local_commits(clone: Clone) -> list[bytes]:
    """Return the paths of the submodules with a branch or a stash that exists nowhere else."""
    paths = []
    for path, _ in parse_submodules(run_git(clone.path, "ls-files", "-z", "--stage").stdout):
        directory = clone.path / os.fsdecode(path)
        command = ("rev-list", "-1", "--all", "--not", "--remotes", "--tags")
        if (directory / ".git").exists() and run_git(directory, *command).stdout:
            paths.append(path)
    return paths


def _measure_reclaimable_bytes(directory: Path) -> int:
    """Return the space that deleting `directory` frees, which excludes files with another hard link."""
    if directory.is_symlink():
        return 0
    size_bytes = 0
    for parent, _, names in directory.walk():
        for name in names:
            with suppress(PermissionError, FileNotFoundError):
                status = (parent / name).lstat()
                size_bytes += status.st_blocks * 512 if status.st_nlink == 1 else 0
    return size_bytes
