"""Commits the unmerged work of a parent as the base of a child."""

import time

from msgspec.structs import replace

from nonet.git.command import run_git
from nonet.git.live_objects import hold_live_objects
from nonet.git.merge_preview import find_base, merge_own_work
from nonet.git.merge_records import find_last_merge_record, get_merge_time
from nonet.git.object_transfer import copy_lfs_store, copy_objects
from nonet.git.repository import get_git_directories, resolve_target
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.snapshot import take_snapshot
from nonet.git.stack import LAYER_AUTHOR, Layer, find_recorded_layers, load_stack, save_stack
from nonet.model.clone import Clone
from nonet.model.merge import MergeInput

_MAX_BASES = 200
PARENT_REF = "refs/remotes/stack/parent"
"""A child's base. As a remote-tracking branch, it counts as work that doesn't exist only in the clone."""


def capture_layers(parent: MergeInput, child: Clone) -> tuple[Layer, ...]:
    """Return the layers for `child` from the current files of `parent`. The last one's commit is the base.

    The scratch repository of `child` receives their objects, so that they outlive the clone of `parent`.
    """
    with hold_live_objects(parent.clone) as live_clone:
        scratch, snapshot = ScratchRepository(live_clone), take_snapshot(live_clone)
        tip = resolve_target(live_clone).tip
        merged, shared = merge_own_work(scratch, tip, snapshot)
        tree, before, layers = merged.tree, shared.position.onto, shared.position.layers
        if merged.conflicts:  # the child starts where the parent is, and the conflict stays the parent's
            tree, before = snapshot.tree, find_base(scratch, tip, snapshot.head)
            layers = find_recorded_layers(scratch, load_stack(live_clone), snapshot.head)
        elif before != tip:
            layers = _recommit_layers(scratch, layers, tip)
            before = layers[-1].commit
        commit = _commit_work(scratch, tree, before, f"Unmerged work of {parent.name}")
        record = find_last_merge_record(scratch, tip)
        last_merge_time = get_merge_time(live_clone, record) if record else 0
        child_scratch = ScratchRepository(child)
        if commit != tip:
            child_scratch.pack_objects(
                child_scratch.object_directory, [commit], [tip], scratch.object_directory
            )
    return (*layers, Layer(parent.clone.id, before, commit, time.time_ns(), last_merge_time, snapshot.tree))


def record_layers(child: Clone, layers: tuple[Layer, ...]) -> None:
    """Save `layers`, which apply once the HEAD of `child` descends from their last commit."""
    stack = load_stack(child)
    bases = (base for base in stack.bases if base[-1].commit != layers[-1].commit)
    save_stack(child, replace(stack, bases=(*bases, layers)[-_MAX_BASES:]))


def import_base(child: Clone, commit: str, parent: Clone | None = None) -> str:
    """Copy the base `commit` into the repository of `child`, with the LFS files of `parent`. Return it."""
    git_directory, scratch = child.path / ".git", ScratchRepository(child)
    copy_objects(git_directory, get_git_directories(child.source)[1], [commit], scratch.object_directory)
    if parent:
        copy_lfs_store(parent.path / ".git", git_directory)
    run_git(child.path, "update-ref", PARENT_REF, commit)
    return commit


def _recommit_layers(scratch: ScratchRepository, layers: tuple[Layer, ...], tip: str) -> tuple[Layer, ...]:
    """Replace the scratch commits that lead from `tip` through `layers` with ones fit for `git log`."""
    result, old_commit, new_commit = [], tip, tip
    for layer in layers:
        if layer.before == old_commit:
            before, old_commit = new_commit, layer.commit
            tree = scratch.get_tree(layer.commit)
            new_commit = _commit_work(scratch, tree, before, "Unmerged work of an earlier pane in the stack")
            layer = replace(layer, before=before, commit=new_commit)
        result.append(layer)
    return tuple(result)


def _commit_work(scratch: ScratchRepository, tree: str, parent: str, message: str) -> str:
    """Commit `tree` on `parent`, unless it has that tree. The same arguments give the same commit."""
    command = ("rev-list", "--no-commit-header", "-1", "--format=%T %ct", parent, "--")
    parent_tree, timestamp = scratch.run_git(*command).text.split()
    if tree == parent_tree:
        return parent
    env = {
        f"GIT_{role}_{key}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in (
            ("NAME", "nonet"),
            ("EMAIL", LAYER_AUTHOR),
            ("DATE", f"@{timestamp} +0000"),
        )
    }
    return scratch.run_git("commit-tree", "--no-gpg-sign", "-p", parent, "-m", message, tree, env=env).text
