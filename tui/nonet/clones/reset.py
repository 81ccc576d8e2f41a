"""Resets a clone to a checkpoint (`rewind`), or to its target for a new task (`reuse`)."""

from msgspec.structs import replace

from nonet.clones.checkpoints import create_checkpoint, find_checkpoint
from nonet.clones.repair import repair_clone
from nonet.git.checkpoint_store import get_checkpoint_store_path
from nonet.git.clone import get_pane_branch_name, move_head
from nonet.git.command import run_git
from nonet.git.config import SOURCE_REMOTE
from nonet.git.merge_preview import find_base
from nonet.git.merge_records import retire_merge_records
from nonet.git.object_transfer import copy_objects
from nonet.git.raw_files import restore_raw_files
from nonet.git.repository import find_target, get_git_directories, resolve_target
from nonet.git.scratch_repository import ScratchRepository, diff_trees
from nonet.git.snapshot import take_snapshot
from nonet.git.stack import is_recorded_base
from nonet.git.tree_checkout import check_out_tree
from nonet.git.unmerged import dismiss_unmerged_work
from nonet.git.worktree_safety import check_index_unlocked, check_no_operation_in_progress
from nonet.model.clone import Checkpoint, Clone
from nonet.model.pull_request import PullRequestRecord
from nonet.util import storage
from nonet.util.errors import PreconditionError
from nonet.util.job_context import raise_if_cancelled
from nonet.util.paths import TASK_STATE_FILES, StateFile
from nonet.util.text import format_paths


def rewind_clone(clone: Clone, checkpoint_id: str) -> Checkpoint:
    """Restore the files of a checkpoint. Return a new checkpoint of the previous state, to undo this."""
    if clone.here:
        raise PreconditionError(
            "This pane runs in your own repository, which nonet never rewinds.",
            hint="Fork it instead.",
            code="here_pane",
        )
    checkpoint = find_checkpoint(clone, checkpoint_id)
    repair_clone(clone)
    check_no_operation_in_progress(clone.path, "The clone")
    snapshot = take_snapshot(clone)
    backup = create_checkpoint(clone, "rewind", f"to {checkpoint_id}", snapshot)
    revisions = filter(None, [checkpoint.head, checkpoint.tree, checkpoint.raw_tree, f"^{snapshot.tree}"])
    copy_objects(clone.path / ".git", get_checkpoint_store_path(clone.source), revisions)
    tree, head = _plan_rewind(clone, snapshot.head, checkpoint)
    if head != snapshot.head:
        check_index_unlocked(clone.path)
    raise_if_cancelled()
    check_out_tree(clone, tree, expected=snapshot.tree)
    if checkpoint.raw_tree:
        synced_paths = {change.path for change in diff_trees(clone.path, checkpoint.tree, tree)}
        restore_raw_files(clone, checkpoint.raw_tree, excluded=synced_paths)
    if head != snapshot.head:
        move_head(clone.path, head, f"rewind to checkpoint {checkpoint_id}")
    return backup


def _plan_rewind(clone: Clone, head: str, checkpoint: Checkpoint) -> tuple[str, str]:
    """Return the tree and the HEAD for a rewind from `head` to `checkpoint`.

    If `head` has merged commits of the target since, the checkpoint's tree would merge as a revert of them.
    """
    if head == checkpoint.head:
        return checkpoint.tree, head
    target = find_target(clone)
    if target is None:
        return checkpoint.tree, head
    repository = ScratchRepository(clone)
    old_base = find_base(repository, target.tip, checkpoint.head)
    new_base = find_base(repository, target.tip, head)
    if old_base == new_base or not old_base or not new_base:
        return checkpoint.tree, head
    pane_commits: tuple[str, ...] = ("--no-merges", head, f"^{checkpoint.head}", f"^{target.tip}")
    if is_stacked := is_recorded_base(clone, new_base):
        pane_commits += (f"^{new_base}",)
    if not repository.run_git("rev-list", "-1", *pane_commits).stdout:
        return checkpoint.tree, checkpoint.head  # there were only syncs since, so undo them too
    if (
        not is_stacked
        and repository.has_ancestor(old_base, new_base)
        and repository.has_ancestor(target.tip, old_base)
    ):
        return checkpoint.tree, head
    tree, conflicts = repository.apply_change(old_base, new_base, onto=checkpoint.tree)
    if conflicts:
        raise PreconditionError(
            f"Checkpoint {checkpoint.id} conflicts in {format_paths(conflicts)} with what the clone has "
            f"since taken from {clone.target}.",
            hint=f"Fork it instead: `nonet fork --from {checkpoint.id}`.",
            code="conflict",
        )
    repository.pack_objects(clone.path / ".git" / "objects", [tree], [checkpoint.tree])
    return tree, head


def reuse_clone(clone: Clone, name: str) -> Checkpoint:
    """Reset all but the ignored files of `clone` to its target, and return a checkpoint of its old work."""
    if clone.here:
        raise PreconditionError(
            "This pane runs in your own repository, which nonet never resets.",
            hint="Start a new pane.",
            code="here_pane",
        )
    target = resolve_target(clone)
    repair_clone(clone)
    check_no_operation_in_progress(clone.path, "The clone")
    check_index_unlocked(clone.path)
    backup = create_checkpoint(clone, "reuse")
    copy_objects(clone.path / ".git", get_git_directories(clone.source)[1], [target.tip])
    check_out_tree(clone, target.tree, expected=backup.tree)
    run_git(clone.path, "symbolic-ref", "HEAD", f"refs/heads/{get_pane_branch_name(name)}")
    move_head(clone.path, target.tip, "reuse")
    run_git(clone.path, "update-ref", target.ref, target.tip)
    run_git(clone.path, "update-ref", f"refs/remotes/{SOURCE_REMOTE}/{target.name}", target.tip)
    dismiss_unmerged_work(clone)
    retire_merge_records(clone)
    record_path = clone.state_directory / StateFile.PULL_REQUEST
    record = storage.load_json(record_path, PullRequestRecord)
    for file_name in TASK_STATE_FILES:
        (clone.state_directory / file_name).unlink(missing_ok=True)
    if record and record.is_continuing(clone.target):
        storage.save_json(record_path, replace(record, issue=None, pushed_tree=""))
    create_checkpoint(clone, "start", name)
    return backup
