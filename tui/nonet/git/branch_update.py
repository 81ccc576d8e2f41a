"""Fast-forwards a branch of the source to a merge, and resets it for an undo."""

import time
from pathlib import Path
lazy from collections.abc import Container, Mapping, Sequence

from nonet.git.command import ANY_STATUS, QUIET_FETCH, TRUSTING_UPLOAD_PACK, GitCommandError, run_git
from nonet.git.repository import Branch, find_commit, find_ref, get_current_branch
from nonet.git.scratch_repository import TreeChange, diff_trees
from nonet.git.worktree_safety import (
    check_index_unlocked,
    check_no_operation_in_progress,
    find_overwritten_paths,
    repair_checkout,
)
from nonet.util.errors import ExternalCommandError, PreconditionError
from nonet.util.text import format_paths

_CHECKOUT = ("checkout", "--quiet", "--no-overwrite-ignore", "--no-recurse-submodules")
_MERGE_REFLOG = {"GIT_REFLOG_ACTION": "nonet merge"}
_UNDO_REFLOG = {"GIT_REFLOG_ACTION": "nonet undo"}


class BranchMovedError(PreconditionError):
    """The branch is no longer at the commit that the merge was computed for."""

    default_code = "branch_moved"


class PartialCheckoutError(ExternalCommandError):
    """The branch didn't move, but some of its files were written and could not be restored."""

    default_code = "partial_checkout"


def check_worktree_unobstructed(
    source: Path,
    branch: Branch | None,
    changes: Sequence[TreeChange],
    replaceable_paths: Container[bytes] = (),
) -> None:
    """Raise if applying `changes` to `branch` overwrites uncommitted work outside `replaceable_paths`."""
    check_no_operation_in_progress(source, "Your repository")
    if branch is None or branch.worktree is None:
        return
    if not branch.worktree.is_dir():
        raise PreconditionError(
            f"{branch.name} is checked out in a worktree that is gone.",
            hint="Run `git worktree prune`.",
            code="worktree_missing",
        )
    check_no_operation_in_progress(branch.worktree, f"The worktree of {branch.name}")
    check_index_unlocked(branch.worktree)
    overwritten_paths = find_overwritten_paths(branch.worktree, changes)
    if paths := [path for path in overwritten_paths if path not in replaceable_paths]:
        raise PreconditionError(
            f"Your own work is in the way: {format_paths(paths)}.",
            hint="Commit, stash or move it first.",
            code="worktree_obstructed",
        )


def fast_forward_branch(
    source: Path, name: str, old: str | None, new: str, user_environment: Mapping[str, str]
) -> None:
    """Fast-forward the branch `name` from commit `old` to `new`. If `old` is None, create the branch."""
    ref = f"refs/heads/{name}"
    branch = _find_unmoved_branch(source, name, old)
    if branch is None:
        run_git(source, "update-ref", "-m", "nonet: merge", ref, new, "", user_environment=user_environment)
    elif branch.worktree is None:
        check_worktree_unobstructed(source, branch, ())
        # Unlike update-ref, fetch rejects a branch that a worktree is rebasing or has just checked out.
        fetch = ("fetch", *QUIET_FETCH, f"--upload-pack={TRUSTING_UPLOAD_PACK}", ".", f"{new}:{ref}")
        run_git(source, *fetch, env=_MERGE_REFLOG, user_environment=user_environment)
    else:
        command = (
            *(f"--config-env=branch.{name}.mergeOptions=NONET_EMPTY", "merge", "--quiet", "--ff-only"),
            *("--no-autostash", "--no-overwrite-ignore", new),
        )
        env = {"NONET_EMPTY": "", **_MERGE_REFLOG}
        _move_checked_out_branch(source, branch, new, command, env, user_environment)


def reset_branch(
    source: Path, name: str, old: str, new: str | None, user_environment: Mapping[str, str]
) -> None:
    """Reset the branch `name` from commit `old` to `new`. If `new` is None, delete the branch."""
    branch = _find_unmoved_branch(source, name, old)
    assert branch
    if branch.worktree is None:
        check_worktree_unobstructed(source, branch, ())
        update = (branch.ref, new, old) if new else ("-d", branch.ref, old)
        run_git(source, "update-ref", "-m", "nonet: undo", *update, user_environment=user_environment)
    elif new is None:
        raise PreconditionError(
            f"That merge made {name}, which is now checked out.",
            hint="Switch to another branch first.",
            code="branch_checked_out",
        )
    else:
        command = (*_CHECKOUT, "-B", name, new)
        _move_checked_out_branch(source, branch, new, command, _UNDO_REFLOG, user_environment)


def _find_unmoved_branch(source: Path, name: str, expected_tip: str | None) -> Branch | None:
    """Return the branch `name`, or None. Raise `BranchMovedError` unless its tip is `expected_tip`."""
    branch = find_ref(source, f"refs/heads/{name}")
    if (tip := branch.tip if branch else None) != expected_tip:
        raise BranchMovedError(
            f"{name} moved in the meantime: expected {expected_tip or 'none':.8}, found {tip or 'none':.8}.",
            hint="Try again.",
        )
    return branch


def _move_checked_out_branch(
    source: Path,
    branch: Branch,
    new: str,
    command: Sequence[str],
    env: Mapping[str, str],
    user_environment: Mapping[str, str],
) -> None:
    """Run `command`, which moves `branch` and its worktree to `new`. If it fails, restore the files."""
    worktree, changes = branch.worktree, diff_trees(source, branch.tip, new)
    assert worktree
    check_worktree_unobstructed(source, branch, changes)
    _check_head(worktree, branch)
    start_time = time.time()
    result = run_git(
        worktree, *command, env=env, user_environment=user_environment, allowed_statuses=ANY_STATUS
    )
    updated = find_ref(source, branch.ref)
    # A hook that fails after the update doesn't revert it, and a hook may even add a commit.
    if updated and updated.tip != branch.tip and (updated.tip == new or result.status == 0):
        return
    if result.status == 0:
        _revert_misdirected_merge(worktree, new, user_environment)
        raise BranchMovedError(f"You left {branch.name} just as it was to move.", hint="Try again.")
    _check_head(worktree, branch)
    reason = result.error_line[:300] or f"git was ended by signal {-result.status}."
    try:
        repair_checkout(worktree, branch.tip, changes, start_time, killed=result.status < 0)
    except (GitCommandError, OSError) as error:
        raise PartialCheckoutError(
            f"{branch.name} didn't move, and some files are half updated: {reason}",
            hint="Fix that, and `nonet merges` puts them back.",
        ) from error
    code = "disk_full" if result.is_disk_full else "branch_update_failed"
    raise ExternalCommandError(f"{branch.name} was left as it was: {reason}", code=code)


def _revert_misdirected_merge(worktree: Path, new: str, user_environment: Mapping[str, str]) -> None:
    """Undo a fast-forward to `new` of the branch that the user switched to just before git ran."""
    if find_commit(worktree, "HEAD") == new:
        name = get_current_branch(worktree)
        command = (*_CHECKOUT, *(("-B", name) if name else ("--detach",)), "ORIG_HEAD")
        run_git(worktree, *command, env=_UNDO_REFLOG, user_environment=user_environment)


def _check_head(worktree: Path, branch: Branch) -> None:
    head = run_git(worktree, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").text.split()
    if head != [branch.tip, branch.ref]:
        raise BranchMovedError(f"{branch.name} moved in the meantime.", hint="Try again.")
