"""Computes the result of a merge, without modifying the clone or the source."""

import re
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nonet.git.conflict_markers import find_files_with_sync_markers, label_conflict_markers
from nonet.git.merge_records import MergeRecord, find_last_merge_record, is_merged_in, revert_removed_merges
from nonet.git.repository import resolve_target
from nonet.git.scratch_repository import SCRATCH_AUTHOR, MergedTree, ScratchRepository
from nonet.git.stack import StackPosition, has_stack, resolve_stack
from nonet.git.target_history import find_removed_bases
from nonet.model.clone import Clone, MergePreview, Snapshot
from nonet.util import storage
from nonet.util.errors import NotFoundError, PreconditionError
from nonet.util.paths import StateFile
from nonet.util.text import escape_control_characters


class _Omissions(Struct, frozen=True):
    """The paths that a snapshot omits. They are saved as the body of its commit message."""

    nested: tuple[bytes, ...] = ()
    unreadable: tuple[bytes, ...] = ()


class SharedHistory(NamedTuple):
    """The merge bases of a clone and a branch that the branch's history doesn't show."""

    removed_bases: tuple[str, ...] = ()
    """Commits that the clone took from the target, and that the user has since removed from it."""
    merge_record: MergeRecord | None = None
    """The last merge of the clone's work, if the clone's history lacks it."""
    position: StackPosition = StackPosition("")
    """If it has a `base`, that is the first of `removed_bases`."""


class OwnWork(NamedTuple):
    """A clone's own work, merged onto `shared.position.onto`."""

    merged: MergedTree
    shared: SharedHistory


def compute_merge_preview(clone: Clone, snapshot: Snapshot) -> MergePreview:
    """Merge `snapshot` into the current target of `clone`. The result is in its scratch repository."""
    scratch = ScratchRepository(clone)
    snapshot_id = scratch.create_commit(snapshot.tree, snapshot.head, message=_format_message(snapshot))
    if clone.here:
        is_empty = snapshot.tree == scratch.get_tree(snapshot.head)
        return MergePreview(snapshot.head, snapshot.tree, snapshot_id, empty=is_empty)
    target = resolve_target(clone)
    merged, shared = merge_own_work(scratch, target.tip, snapshot)
    base, parent = shared.position.onto, shared.position.parent
    tree, conflicts = label_conflict_markers(scratch, merged, base), merged.conflicts
    if not conflicts and (clone.state_directory / StateFile.RESOLVING_MARKER).exists():
        conflicts = find_files_with_sync_markers(scratch, base, tree)
    is_empty = not conflicts and tree == (target.tree if base == target.tip else scratch.get_tree(base))
    preview = MergePreview(base, tree, snapshot_id, conflicts, is_empty)
    return replace(preview, parent_id=parent.owner, parent_tree=parent.snapshot_tree) if parent else preview


def merge_own_work(
    scratch: ScratchRepository, tip: str, snapshot: Snapshot, *, target_tip: str = ""
) -> OwnWork:
    """Merge the new work of `snapshot` into `tip`, plus the unmerged work of the clone's open parents.

    A child whose parent has landed in part stays on the remainder only if it would conflict without that.
    """
    shared = find_shared_history(scratch, tip, snapshot.head, target_tip)
    work = OwnWork(merge_new_work(scratch, shared.position.onto, snapshot, shared), shared)
    if work.merged.conflicts and shared.position.layers:
        other = find_shared_history(scratch, tip, snapshot.head, target_tip, with_remainders=True)
        if other != shared:
            merged = merge_new_work(scratch, other.position.onto, snapshot, other)
            if set(merged.conflicts) < set(work.merged.conflicts):
                return OwnWork(merged, other)
    return work


def merge_new_work(
    scratch: ScratchRepository,
    tip: str,
    snapshot: Snapshot,
    shared: SharedHistory,
    *,
    pane_first: bool = False,
) -> MergedTree:
    """Merge the work of `snapshot` that isn't in `shared` into `tip`."""
    if tip == snapshot.head:
        return MergedTree(snapshot.tree)
    record = shared.merge_record
    merged = merge_with_shared_history(scratch, tip, snapshot, shared, pane_first=pane_first)
    if record is None or scratch.has_ancestor(snapshot.head, record.head):
        return merged
    # The agent rewrote commits that were already merged. It may have reverted what is now missing
    # deliberately, or may just have started over.
    without_record = shared._replace(merge_record=None)
    plain = merge_with_shared_history(scratch, tip, snapshot, without_record, pane_first=pane_first)
    if not scratch.has_ancestor(snapshot.head, scratch.find_merge_base(record.before, record.head)):
        return plain  # it reset to before some commits of the target, which is no request to revert them
    if plain.conflicts or plain == merged:
        return merged
    if scratch.apply_change(record.commit, record.before, onto=plain.tree) == merged:
        return plain  # it started over
    if merged.conflicts:
        return merged
    ambiguous_paths = tuple(change.path for change in scratch.diff_trees(plain.tree, merged.tree))
    return MergedTree(plain.tree, ambiguous_paths)


def find_shared_history(
    scratch: ScratchRepository, tip: str, head: str, target_tip: str = "", *, with_remainders: bool = False
) -> SharedHistory:
    """Return what `head` has in common with `tip`. Pass `target_tip` if `tip` is on another branch."""
    target_tip = target_tip or tip
    removed_bases = find_removed_bases(scratch, target_tip, head)
    is_stacked = has_stack(scratch.clone)
    if tip == head and not is_stacked:
        return SharedHistory(position=StackPosition(tip))
    record, position = find_last_merge_record(scratch, tip), StackPosition(tip)
    if is_stacked:
        position = resolve_stack(scratch, tip, head, removed_bases, record, with_remainders=with_remainders)
    if record and _has_synced_merge(scratch, tip, head, removed_bases, record):
        record = None
    bases = tuple(
        revert_removed_merges(scratch, base, target_tip, position.inherited_merges) for base in removed_bases
    )
    if position.base:
        bases = (position.base, *bases)
    return SharedHistory(bases, position.origin_record or record, position)


def _has_synced_merge(
    scratch: ScratchRepository, tip: str, head: str, removed_bases: tuple[str, ...], record: MergeRecord
) -> bool:
    """Return whether the history of `head` has the merge of `record`, in its original or a rewritten form."""
    if scratch.has_ancestor(head, record.commit):
        return True
    if not removed_bases and scratch.has_ancestor(tip, record.commit):
        return False
    bases = (*removed_bases, scratch.find_merge_base(tip, head))
    return any(is_merged_in(scratch, base, record) for base in bases if base)


def find_base(scratch: ScratchRepository, tip: str, head: str) -> str:
    """Return the commit of the target, current or removed, that `head` builds on. Empty if there is none."""
    removed_bases = find_shared_history(scratch, tip, head).removed_bases
    return removed_bases[0] if removed_bases else scratch.find_merge_base(tip, head)


def merge_with_shared_history(
    scratch: ScratchRepository,
    tip: str,
    snapshot: Snapshot,
    shared: SharedHistory,
    *,
    pane_first: bool = False,
) -> MergedTree:
    """Merge with the commits of `shared` as parents of both sides, which makes them the merge base."""
    parents = [*shared.removed_bases, *([shared.merge_record.snapshot_commit] if shared.merge_record else [])]
    target_commit = scratch.create_commit(tip, tip, *parents) if parents else tip
    pane_commit = scratch.create_commit(snapshot.tree, snapshot.head, *parents)
    return scratch.merge_commits(target_commit, pane_commit, pane_first=pane_first)


def _format_message(snapshot: Snapshot) -> str:
    """Return the commit message from which `find_snapshot` restores the other fields of `snapshot`."""
    if not (snapshot.nested or snapshot.unreadable):
        return str(snapshot.latest_merge_time or "")
    omissions = _Omissions(snapshot.nested, snapshot.unreadable)
    return f"{snapshot.latest_merge_time}\n\n{storage.serialize(omissions).decode()}"


def find_snapshot(clone: Clone, snapshot_id: str) -> Snapshot:
    """Return the snapshot of `clone` that `snapshot_id`, from a `MergePreview`, names."""
    if re.fullmatch(r"[0-9a-fA-F]{7,64}", snapshot_id):
        scratch = ScratchRepository(clone)
        command = ("rev-list", "--no-commit-header", "-1", "--format=%ae %T %P 0%s%n%b", snapshot_id, "--")
        header, _, body = scratch.run_git(*command, allowed_statuses=(0, 128)).stdout.partition(b"\n")
        match header.decode(errors="replace").split():
            case [author, tree, head, merge_time] if author == SCRATCH_AUTHOR:
                paths = storage.deserialize(body, _Omissions, scratch.path) if body.strip() else _Omissions()
                return Snapshot(tree, head, paths.nested, int(merge_time), paths.unreadable)
    raise NotFoundError(
        f"This pane has no snapshot {escape_control_characters(snapshot_id)}.",
        hint="`nonet diff --json` prints the current one.",
        code="snapshot_not_found",
    )


def narrow_snapshot(clone: Clone, snapshot: Snapshot, preview: MergePreview, partial_tree: str) -> Snapshot:
    """Return the part of `snapshot` whose merge gives `partial_tree`: `preview.tree` less files or hunks.

    After that part is merged, the remainder is the difference between the clone and its merge record.
    """
    scratch = ScratchRepository(clone)
    tip = resolve_target(clone).tip if preview.parent_id else preview.base
    shared = find_shared_history(scratch, tip, snapshot.head)
    tree, conflicts = scratch.apply_change(preview.tree, partial_tree, onto=snapshot.tree)
    if conflicts:  # in files that also conflict with the target, which can only be excluded whole
        record = shared.merge_record
        base = record.snapshot_commit if record else find_base(scratch, tip, snapshot.head)
        tree = scratch.take_paths(tree, conflicts, base)
    narrowed = replace(snapshot, tree=tree)
    merged = merge_new_work(scratch, preview.base, narrowed, shared)
    if merged.tree != partial_tree and not merged.conflicts:
        raise PreconditionError(
            "That part can't be separated from the rest.",
            hint="Leave out whole files, or sync the pane first.",
            code="inseparable_changes",
        )
    return narrowed
