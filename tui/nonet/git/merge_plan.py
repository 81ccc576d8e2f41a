"""Chooses the parent commit and the tree for each merge mode."""

from typing import NamedTuple

from nonet.git.merge_preview import OwnWork, find_shared_history, merge_own_work
from nonet.git.merge_records import find_last_merge_record
from nonet.git.repository import Branch, find_ref, resolve_target
from nonet.git.scratch_repository import MergedTree, ScratchRepository
from nonet.git.stack import StackPosition
from nonet.model.clone import Snapshot
from nonet.util.errors import InvalidArgumentError, PreconditionError


class MergePlan(NamedTuple):
    target: Branch
    branch: Branch | None
    """The branch to update, or None if it has to be created."""
    before: str
    """The parent of the new commits."""
    merged: MergedTree
    second_parent: str = ""
    """The target's commit that a sync has brought into the clone since its last merge, if any."""
    position: StackPosition = StackPosition("")
    """If it has a `parent`, `merged` includes that pane's unmerged work."""


def plan_merge(scratch: ScratchRepository, snapshot: Snapshot, onto: str = "") -> MergePlan:
    """Plan a merge of `snapshot` into the target, after `onto` if a batch has made that commit for it."""
    target = resolve_target(scratch.clone)
    if target.remote:
        raise PreconditionError(
            f"{target.name} is on a remote.",
            hint="Use `nonet pr`, or merge with --branch NAME.",
            code="remote_target",
        )
    before = onto or target.tip
    merged, shared = merge_own_work(scratch, before, snapshot, target_tip=target.tip)
    return MergePlan(target, target, before, merged, position=shared.position)


def plan_branch(
    scratch: ScratchRepository,
    snapshot: Snapshot,
    name: str,
    remote_base: Branch | None = None,
    onto: str = "",
) -> MergePlan:
    """Plan a merge of `snapshot` into the branch `name`. Pass `remote_base` for a pull request."""
    target = resolve_target(scratch.clone)
    branch = find_ref(scratch.clone.source, f"refs/heads/{name}")
    if branch and branch.ref == target.ref:
        raise InvalidArgumentError(
            f"{name} is the pane's target.",
            hint="Merge without --branch, or name another.",
            code="branch_is_target",
        )
    before = onto or (branch or remote_base or target).tip
    record = find_last_merge_record(scratch, before) if branch else None
    if record is None:
        merged, shared = _apply_reviewed_change(scratch, snapshot, target, before)
        return MergePlan(target, branch, before, merged, position=shared.position)
    merged, shared = merge_own_work(scratch, before, snapshot, target_tip=target.tip)
    plan = MergePlan(target, branch, before, merged, position=shared.position)
    merge_base = scratch.find_merge_base(snapshot.head, target.tip)
    if scratch.has_ancestor(before, merge_base) or scratch.has_ancestor(record.snapshot_commit, merge_base):
        return plan
    if remote_base:
        if not scratch.has_ancestor(remote_base.tip, merge_base):
            raise PreconditionError(
                f"The pane has commits of {target.name} that you haven't pushed.",
                hint="Push those first.",
                code="target_not_pushed",
            )
    elif not scratch.has_ancestor(before, scratch.find_merge_base(record.snapshot_commit, target.tip)):
        raise PreconditionError(
            f"The pane has commits of {target.name} that {name} lacks.",
            hint="Merge those into it first.",
            code="branch_behind_target",
        )
    return plan._replace(second_parent=merge_base)


def _apply_reviewed_change(
    scratch: ScratchRepository, snapshot: Snapshot, target: Branch, onto: str
) -> OwnWork:
    """Apply the work of `snapshot` to `onto`, without any commits of `target` that `onto` lacks."""
    if scratch.has_ancestor(onto, target.tip):
        return merge_own_work(scratch, onto, snapshot, target_tip=target.tip)
    merged, reviewed = merge_own_work(scratch, target.tip, snapshot)
    # `onto` may be the branch of the parent, which the target lacks.
    shared = (
        find_shared_history(scratch, onto, snapshot.head, target.tip)
        if reviewed.position.parent
        else reviewed
    )
    if not merged.conflicts:
        merged = scratch.apply_change(reviewed.position.onto, merged.tree, onto=onto)
    return OwnWork(merged, shared)
