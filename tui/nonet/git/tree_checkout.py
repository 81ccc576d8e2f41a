"""Writes a tree to a clone's worktree, without changing its index, HEAD or ignored files."""

import os
import time

from nonet.git.clone import check_out_submodule
from nonet.git.clone_metadata import save_baseline
from nonet.git.command import GitCommandError, run_git
from nonet.git.config import add_exclude_patterns
from nonet.git.raw_files import reset_index_sizes, restore_raw_files
from nonet.git.scratch_repository import TreeChange, diff_trees
from nonet.git.snapshot import Snapshotter
from nonet.git.status import STATUS_COMMAND, WITH_IGNORED, parse_status
from nonet.git.watch_paths import filter_ignored_paths
from nonet.git.worktree_safety import find_overwritten_untracked_paths, remove_written_files
from nonet.model.changes import SUBMODULE
from nonet.model.clone import Clone
from nonet.util.errors import ExternalCommandError, PreconditionError
from nonet.util.text import format_paths


def check_out_tree(clone: Clone, tree: str, *, expected: str | None = None) -> None:
    """Set the files of `clone` to `tree`, whose objects it must have.

    Raise before any change if its current tree isn't `expected`, or if an ignored file would be overwritten.
    """
    with Snapshotter(clone) as snapshotter:
        current_tree = snapshotter.take_snapshot().tree
        if expected not in (None, current_tree):
            raise PreconditionError(
                "The clone's files changed just now.",
                hint="Try again once nothing writes to it.",
                code="files_changed",
            )
        changes = diff_trees(clone.path, current_tree, tree)
        if obstructions := _find_obstructions(snapshotter, changes):
            raise PreconditionError(
                f"That would overwrite {format_paths(obstructions)}, which no checkpoint holds.",
                hint="Move that away first.",
                code="worktree_obstructed",
            )
        ignored_paths = []
        if any(change.path.endswith(b".gitignore") for change in changes):
            ignored_paths = parse_status(snapshotter.run_git(*STATUS_COMMAND, *WITH_IGNORED).fields).ignored
        _protect_tree(clone, "baseline", tree)
        snapshotter.run_git("update-index", "-q", "--refresh", allowed_statuses=(0, 1))
        _write_files(snapshotter, current_tree, tree, changes)
    save_baseline(clone, tree)
    _exclude_formerly_ignored(clone, ignored_paths, changes)
    for path, _, new in changes:
        if new.mode == SUBMODULE:
            check_out_submodule(clone.source, clone.path, path, new.id)


def put_initial_files(clone: Clone, tree: str, raw_tree: str) -> None:
    """Set the files of a new `clone` to `tree`, with the exact bytes of `raw_tree` if that isn't empty."""
    check_out_tree(clone, tree)
    if raw_tree:
        _protect_tree(clone, "raw", raw_tree)
        restore_raw_files(clone, raw_tree)
        reset_index_sizes(clone)


def _protect_tree(clone: Clone, ref_name: str, tree: str) -> None:
    """Point `ref_name` at `tree`, which the next checkpoint needs, so that `git gc` doesn't delete it."""
    run_git(clone.path, "update-ref", "--no-deref", f"refs/nonet/{ref_name}", tree)


def _write_files(snapshotter: Snapshotter, old_tree: str, new_tree: str, changes: list[TreeChange]) -> None:
    """Write all `changes` or none: a file that a full disk truncated would appear to be the agent's edit."""
    root, start_time = snapshotter.clone.path, time.time()
    # The other paths are outside a sparse checkout, or are ignored and already have the new content.
    pending = [c for c in changes if bool(c.old.mode) == os.path.lexists(root / os.fsdecode(c.path))]
    try:
        snapshotter.run_git("read-tree", "-m", "-u", "--no-recurse-submodules", old_tree, new_tree)
    except GitCommandError as error:
        written = remove_written_files(root, pending, start_time)
        replaced_paths = b"".join(path + b"\0" for path, old, _ in written if old.mode)
        restore = ("checkout-index", "--force", "-z", "--stdin")
        if snapshotter.run_git(*restore, stdin=replaced_paths, allowed_statuses=(0, 1, 128)).status:
            raise ExternalCommandError(
                f"Some files are half written: {error}",
                hint="Rewind to the last checkpoint to put them back.",
                code="partial_checkout",
            ) from error
        raise


def _find_obstructions(snapshotter: Snapshotter, changes: list[TreeChange]) -> list[bytes]:
    """Return the files that git would silently overwrite, except those that already have the new content."""
    new_ids = {path: new.id for path, _, new in changes}
    return [
        path
        for path in sorted(set(find_overwritten_untracked_paths(snapshotter.clone.path, changes)))
        if path not in new_ids
        or snapshotter.run_git("hash-object", "--", path, allowed_statuses=(0, 128)).text != new_ids[path]
    ]


def _exclude_formerly_ignored(clone: Clone, ignored_paths: list[bytes], changes: list[TreeChange]) -> None:
    """Keep `ignored_paths` ignored: with an older `.gitignore`, a secret would become a change."""
    if not ignored_paths:
        return
    root = bytes(clone.path) + b"/"
    relative_paths = {os.path.normpath(root + path): path for path in ignored_paths}
    still_ignored = filter_ignored_paths(clone.path, relative_paths)
    added_paths = [change.path + b"/" for change in changes if not change.old.mode]
    exposed_paths = [
        path
        for absolute_path, path in relative_paths.items()
        if absolute_path not in still_ignored
        and not any(added.startswith(path.rstrip(b"/") + b"/") for added in added_paths)
    ]
    add_exclude_patterns(clone.path, exposed_paths)
