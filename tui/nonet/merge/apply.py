"""Puts a pane's work into the source's working tree, uncommitted, and removes it for an undo or a merge."""

import os
from contextlib import contextmanager
from pathlib import Path
lazy from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nonet.git.branch_update import PartialCheckoutError
from nonet.git.lfs_submodules import copy_lfs_objects
from nonet.git.merge_preview import merge_own_work
from nonet.git.repository import Branch, find_commit, get_git_directories, resolve_target
from nonet.git.scratch_repository import ScratchRepository, TreeChange
from nonet.git.worktree_files import (
    copy_file,
    is_same_file,
    list_parent_directories,
    remove_empty_directories,
    replace_file,
)
from nonet.git.worktree_safety import check_no_operation_in_progress, find_overwritten_paths
from nonet.merge.applied_work import AppliedRecord, AppliedWork, get_record_path, lock_applied_work
from nonet.model.applied_work import ApplyResult, UnapplyResult
from nonet.model.changes import SUBMODULE
from nonet.model.clone import Clone, Snapshot
from nonet.util.errors import NotFoundError, PreconditionError
from nonet.util.filesystem import remove_directory
from nonet.util.job_context import raise_if_cancelled
from nonet.util.paths import create_private_directory
from nonet.util.text import format_paths


def apply_snapshot(clone: Clone, pane_name: str, snapshot: Snapshot) -> ApplyResult:
    """Write the change that merging `snapshot` would make, in place of any work that is applied."""
    source, repository = clone.source, ScratchRepository(clone)
    with lock_applied_work(source):
        check_no_operation_in_progress(source, "Your repository")
        head, tree = _merge_onto_head(repository, snapshot, pane_name)
        all_changes = repository.diff_trees(head, tree)
        changes = [change for change in all_changes if SUBMODULE not in (change.old.mode, change.new.mode)]
        if previous := _load_and_recover(source):
            previous.check_removable(plan := previous.plan_removal())
        _check_unobstructed(source, changes, plan.restored if previous else [])
        previous_paths = {change.path for change in plan.restored} if previous else set()
        # An unmodified file that is missing is outside a sparse checkout.
        changes = [
            change
            for change in changes
            if not change.old.mode
            or change.path in previous_paths
            or os.path.lexists(source / os.fsdecode(change.path))
        ]
        if not changes:
            raise PreconditionError(f"{pane_name} has no change that your checkout lacks.", code="no_changes")
        staging_directory = get_record_path(source).parent.with_suffix(".new")
        try:
            _check_out_files(repository, tree, changes, staging_directory)
            raise_if_cancelled()
            replaced = previous.remove(plan) if previous else None
            _write_work(_back_up_files(clone, pane_name, changes, staging_directory))
        finally:
            remove_directory(staging_directory)
    skipped_paths = {change.path for change in all_changes} - {change.path for change in changes}
    return ApplyResult(pane_name, len(changes), tuple(sorted(skipped_paths)), replaced)


def _merge_onto_head(repository: ScratchRepository, snapshot: Snapshot, pane_name: str) -> tuple[str, str]:
    """Return the source's HEAD, and its tree with the change that a review of `snapshot` shows."""
    target, head = resolve_target(repository.clone), find_commit(repository.clone.source, "HEAD")
    if head is None:
        raise PreconditionError(
            "Your checkout has no commit.", hint=f"Switch to {target.name} first.", code="unborn_branch"
        )
    merged, base, hint = (
        merge_own_work(repository, target.tip, snapshot).merged,
        target.name,
        "Sync the pane first.",
    )
    if not merged.conflicts and head != target.tip:
        merged = repository.apply_change(target.tip, merged.tree, onto=head)
        base, hint = "your checkout", f"Switch to {target.name} first."
    if merged.conflicts:
        raise PreconditionError(
            f"{pane_name} conflicts with {base} in {format_paths(merged.conflicts)}.",
            hint=hint,
            code="conflict",
        )
    return head, merged.tree


def _check_unobstructed(source: Path, changes: list[TreeChange], removable: list[TreeChange]) -> None:
    if paths := set(find_overwritten_paths(source, changes)) - {change.path for change in removable}:
        raise _create_obstruction_error(sorted(paths))


def _create_obstruction_error(paths: Sequence[bytes]) -> PreconditionError:
    return PreconditionError(
        f"Your own work is in the way: {format_paths(paths)}.",
        hint="Commit, stash or move it first.",
        code="worktree_obstructed",
    )


def _check_out_files(
    repository: ScratchRepository, tree: str, changes: list[TreeChange], directory: Path
) -> None:
    """Write the new files of `changes` under `directory`, with the source's filters and line endings."""
    remove_directory(directory)
    env = {"GIT_INDEX_FILE": str(create_private_directory(directory) / "index")}
    options = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
    copy_lfs_objects(repository, changes, get_git_directories(repository.clone.source)[1])
    repository.run_git(*options, "read-tree", tree, env=env)
    paths = b"".join(path + b"\0" for path, _, new in changes if new.mode)
    command = ("checkout-index", f"--prefix={directory}/after/", "-z", "--stdin")
    repository.run_git(*options, *command, stdin=paths, env=env)
    (directory / "index").unlink()


def _back_up_files(clone: Clone, pane_name: str, changes: list[TreeChange], directory: Path) -> AppliedWork:
    """Copy the files that `changes` replace to `directory`, and make that the directory of applied work."""
    source = clone.source
    parents = list_parent_directories(change.path for change in changes if change.new.mode)
    missing = [path for path in parents if not (source / os.fsdecode(path)).is_dir(follow_symlinks=False)]
    staged = AppliedWork(source, AppliedRecord(clone.id, pane_name, changes, missing), directory)
    for change in changes:
        if (original := staged.get_original(change)) and (current := staged.find_current(change)):
            copy_file(current, original, is_durable=True)
    _check_unobstructed(source, changes, [])  # After the copies, so that none of them holds an edit.
    work = AppliedWork(source, staged.record)
    remove_directory(work.directory)
    directory.rename(work.directory)
    return work


def _write_work(work: AppliedWork) -> None:
    """Write all files of `work`. After a failure, restore those that were written."""
    source, changes = work.source, work.record.changes
    work.save_record(is_complete=False)
    try:
        for change in sorted(changes, key=lambda change: bool(change.new.mode)):
            current = work.find_current(change)
            if not is_same_file(current, work.get_original(change)):  # The user has just saved it.
                raise _create_obstruction_error([change.path])
            if applied := work.get_applied(change):
                replace_file(source, change.path, applied)
            elif current:
                current.unlink()
        deleted_paths = (change.path for change in changes if not change.new.mode)
        remove_empty_directories(source, list_parent_directories(deleted_paths))
        work.save_record(is_complete=True)
    except OSError, PreconditionError:
        work.remove(work.plan_removal())
        raise


def _load_and_recover(source: Path) -> AppliedWork | None:
    """Return the work that is applied to `source`. Remove work whose writing was interrupted."""
    work = AppliedWork.load(source)
    if work and not work.record.is_complete:
        work.remove(work.plan_removal())
        return None
    return work


def find_applied_clone_id(source: Path) -> str | None:
    """Return the id of the clone whose work is applied to `source`, after recovering from any crash."""
    with lock_applied_work(source):
        work = _load_and_recover(source)
    return work.record.clone_id if work else None


def unapply_work(source: Path, *, keep_edited: bool = False) -> UnapplyResult:
    """Remove the applied work from `source`. With `keep_edited`, skip the files that prevent that."""
    with lock_applied_work(source):
        if not (work := AppliedWork.load(source)):
            raise NotFoundError(
                "No pane's work is applied to your working tree.",
                hint="`nonet apply PANE` applies some.",
                code="nothing_applied",
            )
        plan = work.plan_removal()
        if not keep_edited and work.record.is_complete:
            work.check_removable(plan)
        return work.remove(plan)


def _is_merged_into_source(clone: Clone, branch: Branch | None) -> bool:
    worktree = branch.worktree if branch else None
    return bool(worktree and get_record_path(clone.source).exists() and worktree.samefile(clone.source))


def list_replaceable_paths(clone: Clone, branch: Branch | None, changes: Sequence[TreeChange]) -> set[bytes]:
    """Return the files that a merge of `clone` into `branch` may overwrite: its own applied work.

    Raise if that work can't be removed, or if another pane's applied work obstructs `changes`.
    """
    if not _is_merged_into_source(clone, branch):
        return set()
    with lock_applied_work(clone.source):
        if not (work := _load_and_recover(clone.source)):
            return set()
        plan = work.plan_removal()
    paths = {change.path for change in plan.restored}
    if work.record.clone_id == clone.id:
        work.check_removable(plan)
        return paths
    if overlap := sorted(paths & {change.path for change in changes}):
        raise PreconditionError(
            f"The applied work of {work.record.pane} is in the way: {format_paths(overlap)}.",
            hint="Run `nonet apply --undo` first.",
            code="worktree_obstructed",
        )
    return set()


@contextmanager
def replace_applied_work(clone: Clone, branch: Branch | None) -> Iterator[None]:
    """Remove the applied work of `clone` while the block merges it into `branch`. Restore it on a failure."""
    # Read without the lock, which isn't reentrant: a batch enters this once for each of its panes.
    work = AppliedWork.load(clone.source) if _is_merged_into_source(clone, branch) else None
    if not work or work.record.clone_id != clone.id:
        yield
        return
    with lock_applied_work(clone.source):
        work = _load_and_recover(clone.source)
        if not work or work.record.clone_id != clone.id:
            yield
            return
        work.check_removable(plan := work.plan_removal())
        work.restore_files(plan)
        try:
            yield
        except PartialCheckoutError:  # The merge log's recovery repairs the files.
            work.delete_record()
            raise
        except Exception:
            _write_work(AppliedWork(clone.source, replace(work.record, changes=plan.restored)))
            raise
        work.delete_record()
