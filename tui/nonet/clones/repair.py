"""Rebuilds a clone from the checkpoint store: a fork, a missing clone, or a deleted or damaged `.git`."""

import logging
import os
import time
from functools import partial
from pathlib import Path
lazy from collections.abc import Callable

from msgspec.structs import replace

from nonet.clones.create import (
    create_branches,
    create_clone,
    read_source_status,
    resolve_start_commit,
    stage_clone,
)
from nonet.clones.ignored_files import copy_ignored_files
from nonet.clones.setup import clear_setup_markers
from nonet.clones.trash import check_managed_clone, restore_from_trash
from nonet.git.checkpoint_store import get_checkpoint_store_path, read_checkpoints
from nonet.git.clone import check_out, clone_repository
from nonet.git.clone_metadata import CloneMetadata, get_copied_paths, load_clone_metadata, save_clone_metadata
from nonet.git.command import ANY_STATUS, run_git
from nonet.git.config import add_exclude_patterns
from nonet.git.object_transfer import copy_objects
from nonet.git.relink import deduplicate_history, link_object_cache, repair_history
from nonet.git.repository import check_source_exists
from nonet.git.saved_refs import restore_saved_refs
from nonet.git.snapshot import is_intact
from nonet.git.stack import is_recorded_base
from nonet.git.stack_base import import_base
from nonet.git.tree_checkout import put_initial_files
from nonet.model.clone import Checkpoint, Clone, Snapshot
from nonet.sandbox.mark import is_untrusted
from nonet.util.errors import ExternalCommandError, PreconditionError
from nonet.util.filesystem import lock_file, remove_directory
from nonet.util.paths import StateFile
from nonet.util.text import format_paths

_logger = logging.getLogger(__name__)

_GIT_FATAL_STATUS = 128


def repair_clone(clone: Clone, *, starting: bool = False) -> str | None:
    """Restore `clone` or its `.git` if it is missing or damaged, and return a message if so.

    A sandboxed clone is repaired only while its pane is `starting`.
    """
    repair_history(clone.source, quick=True)
    if clone.here:
        return None
    if _is_usable(clone):
        return _restore_copied_files(clone) if starting else None
    if is_untrusted(clone.path) and not starting:  # a running sandbox wouldn't protect a new `.git`
        return None
    with lock_file(clone.state_directory / StateFile.REPAIR_LOCK):
        check_managed_clone(clone)
        if not clone.path.exists():
            restore_from_trash(clone)  # nonet may have died during a removal
        if _is_usable(clone):
            return None
        if is_damaged := is_intact(clone):
            check_source_exists(clone.source)
            if _repair_objects_and_index(clone):
                return "The clone's .git was damaged. It is repaired, and its files are as they were."
        metadata = load_clone_metadata(clone)
        allow_push = metadata is not None and metadata.allow_push
        checkpoint = next(iter(read_checkpoints(clone, 1)), None)
        if clone.path.exists():
            _replace_git_directory(clone, checkpoint, metadata)
            cause = "The clone's .git was damaged" if is_damaged else "The clone had lost its .git"
            return f"{cause}. It has a new one, and its files are as they were."
        clear_setup_markers(clone)
        if checkpoint is None:
            if metadata and is_recorded_base(clone, metadata.start):
                create_clone(
                    clone, import_start=partial(import_base, commit=metadata.start), allow_push=allow_push
                )
            else:
                create_clone(clone, start=metadata.start if metadata else None, allow_push=allow_push)
            return "The clone was missing and had no checkpoint, so it was created again."
        create_clone_from_checkpoint(clone, checkpoint, allow_push=allow_push)
        return f"The clone was missing. It is back as of checkpoint {checkpoint.id}."


def _restore_copied_files(clone: Clone) -> str | None:
    """Copy the source's ignored files again if `clone` has lost them, as to `git clean`."""
    missing = {
        path for path in get_copied_paths(clone) if not os.path.lexists(clone.path / os.fsdecode(path))
    }
    if not any((clone.source / os.fsdecode(path)).exists() for path in missing):
        return None
    paths = [path for path in read_source_status(clone.source)[1] if path in missing]
    restored = copy_ignored_files(clone.source, clone.path, paths)
    return f"{format_paths(restored)} had been deleted, and is copied again." if restored else None


def take_snapshot_with_repair(clone: Clone, take_snapshot: Callable[[Clone], Snapshot]) -> Snapshot:
    """Return `take_snapshot(clone)`. If that fails, as it does for an unusable `clone`, repair and retry."""
    repair_history(clone.source, quick=True)
    try:
        return take_snapshot(clone)
    except (ExternalCommandError, PreconditionError, OSError) as error:
        _logger.info("Repairing %s after a failed snapshot: %s", clone.path, error)
        repair_clone(clone)
        return take_snapshot(clone)


def create_clone_from_checkpoint(
    clone: Clone, checkpoint: Checkpoint, *, allow_push: bool = False
) -> list[str]:
    """Create `clone` with the commits and files of `checkpoint`, and return warnings for the user."""
    head, tree, raw_tree = checkpoint.head, checkpoint.tree, checkpoint.raw_tree
    with stage_clone(clone) as staged_clone:
        path = staged_clone.path
        _rebuild_repository(clone, path, checkpoint, resolve_start_commit(clone, "HEAD"), allow_push)
        warnings = check_out(clone.source, path, allow_push=allow_push)
        put_initial_files(staged_clone, tree, raw_tree)
        copied_paths = copy_ignored_files(clone.source, path, read_source_status(clone.source)[1])
        metadata = CloneMetadata(clone.id, head, tree, time.time(), allow_push, copied_paths, raw_tree)
        save_clone_metadata(clone, metadata)
    return warnings


def _is_usable(clone: Clone) -> bool:
    """Return whether git can read the configuration, index, HEAD and the tree of HEAD in `clone`."""
    if not is_intact(clone):
        return False
    command = ("status", "--porcelain", "--untracked-files=no", "--ignore-submodules=all", "--", ".git")
    # Another failure, such as a signal or a sandbox that didn't start, is no evidence of damage.
    result = run_git(clone.path, "--git-dir=.git", *command, allowed_statuses=ANY_STATUS)
    return result.status != _GIT_FATAL_STATUS


def _repair_objects_and_index(clone: Clone) -> bool:
    """Restore the source's objects and the index, keeping branches and stashes. Return if that sufficed."""
    git_directory = clone.path / ".git"
    if is_untrusted(clone.path) or git_directory.is_symlink():  # a symlink could redirect these writes
        return False
    repair_history(clone.source)
    deduplicate_history(clone.source, force=True)
    link_object_cache(clone.source, Path(), git_directory)
    if not _is_usable(clone):
        run_git(clone.path, "--git-dir=.git", "read-tree", "HEAD", allowed_statuses=(0, _GIT_FATAL_STATUS))
    return _is_usable(clone)


def _rebuild_repository(
    clone: Clone, path: Path, checkpoint: Checkpoint | None, start: str, allow_push: bool
) -> None:
    """Create a repository for `clone` at `path`, with HEAD at `checkpoint` or else `start`, and no files."""
    clone_repository(clone.source, path, allow_push=allow_push)
    store = get_checkpoint_store_path(clone.source)
    if checkpoint:
        revisions = filter(
            None, [checkpoint.head, checkpoint.tree, checkpoint.raw_tree, f"^{start}^{{tree}}"]
        )
        copy_objects(path / ".git", store, revisions)
    create_branches(path, clone, checkpoint.head if checkpoint else start)
    restore_saved_refs(store, clone, path)


def _replace_git_directory(
    clone: Clone, checkpoint: Checkpoint | None, metadata: CloneMetadata | None
) -> None:
    git_directory = clone.path / ".git"
    replacement = replace(clone, path=clone.path.with_name(f".{clone.path.name}.spare"))
    remove_directory(replacement.path)
    with stage_clone(replacement) as staged_clone:
        base = (
            metadata.start if metadata and not checkpoint and is_recorded_base(clone, metadata.start) else ""
        )
        start = resolve_start_commit(
            clone, "HEAD" if checkpoint or base else metadata.start if metadata else None
        )
        allow_push = metadata is not None and metadata.allow_push
        _rebuild_repository(clone, staged_clone.path, checkpoint, start, allow_push)
        if base:  # The source lacks the commit at which a child starts.
            run_git(staged_clone.path, "update-ref", "HEAD", import_base(staged_clone, base))
        run_git(staged_clone.path, "read-tree", "HEAD")
        add_exclude_patterns(staged_clone.path, metadata.copied if metadata else ())
    if os.path.lexists(git_directory):  # the agent ran `git init`, and may have committed there
        git_directory.rename(replacement.path / ".git" / f"replaced-{time.time_ns()}")
    (replacement.path / ".git").rename(git_directory)
    replacement.path.rmdir()
