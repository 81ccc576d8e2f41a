"""Records the unmerged work of other clones that a clone builds on, and computes how much has landed.

Only the work is saved. Whether it has landed is derived from its owner's merge records and the history of the
branch, so a merge, an undo or a crash needs no update here.
"""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nonet.git.checkpoint_store import add_checkpoint_alternate, read_checkpoints
from nonet.git.merge_records import (
    MergeRecord,
    contains_merge,
    get_merge_time,
    list_task_record_paths,
    load_provisional_record,
)
from nonet.git.scratch_repository import ScratchRepository
from nonet.model.clone import Clone
from nonet.util import storage
from nonet.util.paths import StateFile

LAYER_AUTHOR = "stack@nonet.invalid"
"""The author's address in the commit of a layer."""


class Layer(Struct, frozen=True):
    """The unmerged work of one clone: the change from the commit `before` to `commit`."""

    owner: str
    """The id of that clone."""
    before: str
    commit: str
    """Empty for the origin of a fork, whose work is `snapshot_tree`."""
    time: int
    """When it was recorded, in nanoseconds. This identifies the owner's task."""
    last_merge_time: int = 0
    """The merge records of the owner up to this time are of earlier work."""
    snapshot_tree: str = ""
    """The owner's files."""


class Stack(Struct, frozen=True):
    bases: tuple[tuple[Layer, ...], ...] = ()
    """The layers at the creation of a child and after each sync, oldest first. The last is the parent's."""
    origins: tuple[Layer, ...] = ()
    """The checkpoints from which a fork descends, oldest first."""


class StackPosition(NamedTuple):
    """Where the work of a clone applies, for one tip of a branch."""

    onto: str
    """The tip, or a commit that adds the unmerged work of the open parents to it."""
    base: str = ""
    """The commit from which the clone's own work is measured, if the branch's history doesn't show it."""
    parent: Layer | None = None
    """The layer of the nearest open parent that has not landed."""
    layers: tuple[Layer, ...] = ()
    """The recorded layers that a child of this clone needs. Those that have not landed lead to `onto`."""
    origin_record: MergeRecord | None = None
    """For a fork, a merge of the work that it started with, as if the fork had made that merge."""
    inherited_merges: tuple[MergeRecord, ...] = ()
    """Undone merges of a removed parent or an origin that the clone has synced. They are its work now."""


class _LayerState(NamedTuple):
    landing: MergeRecord | None = None
    """The owner's last merge since the layer that the branch contains."""
    is_synced: bool = False
    """The clone's history has a merge that the owner made since the layer."""
    undone: tuple[MergeRecord, ...] = ()
    """The owner's merges that the clone's history has and the branch has lost, oldest first."""


def has_stack(clone: Clone) -> bool:
    """Return whether `clone` is a child or a fork."""
    return (clone.state_directory / StateFile.STACK).exists()


def load_stack(clone: Clone) -> Stack:
    return storage.load_json(clone.state_directory / StateFile.STACK, Stack) or Stack()


def save_stack(clone: Clone, stack: Stack) -> None:
    storage.save_json(clone.state_directory / StateFile.STACK, stack)


def is_recorded_base(clone: Clone, commit: str) -> bool:
    """Return whether `commit` has unmerged work that `clone` took from a parent."""
    return any(layers[-1].commit == commit != layers[-1].before for layers in load_stack(clone).bases)


def find_recorded_layers(scratch: ScratchRepository, stack: Stack, head: str) -> tuple[Layer, ...]:
    """Return the layers that `head` builds on, or the newest if the agent has rewritten their commits."""
    if len(stack.bases) < 2:
        return stack.bases[0] if stack.bases else ()
    layers_by_commit = {layers[-1].commit: layers for layers in stack.bases}
    command = ("merge-base", head, *layers_by_commit)
    return layers_by_commit.get(scratch.run_git(*command, allowed_statuses=(0, 1, 128)).text, stack.bases[-1])


def resolve_stack(
    scratch: ScratchRepository,
    tip: str,
    head: str,
    removed_bases: tuple[str, ...],
    own_record: MergeRecord | None,
    *,
    with_remainders: bool = False,
) -> StackPosition:
    """Return the position of `head` on `tip`. `own_record` is the clone's last merge that `tip` contains.

    A layer that has landed in part counts as landed, or `with_remainders`, as the part that was left out.
    """
    clone, position, stack = scratch.clone, StackPosition(tip), load_stack(scratch.clone)
    layers = find_recorded_layers(scratch, stack, head)
    states = [_get_layer_state(clone, layer, tip, head, removed_bases) for layer in layers]
    # A merge includes the work of the layers below it.
    landed_count = max((index + 1 for index, state in enumerate(states) if state.landing), default=0)
    if own_record and layers and _is_newer(clone, own_record, layers[-1]):
        return position
    for index, (layer, state) in enumerate(zip(layers, states, strict=True)):
        changes = [(record.before, record.commit) for record in state.undone]
        if not state.is_synced:
            changes.append((layer.before, layer.commit))
        base = "" if state.is_synced else layer.commit
        if index < landed_count:
            if not (with_remainders and base and state.landing and state.landing.whole_tree):
                position = position._replace(base=base, layers=(*position.layers, layer))
                continue
            changes = [(landed_part := _remove_remainder(clone, layer, state.landing), layer.commit)]
            position = position._replace(base=landed_part)
        if not set(clone.open_parent_ids).intersection(other.owner for other in layers[index:]):
            # The owner was removed, so this clone inherits its work.
            position = position._replace(inherited_merges=sum((other.undone for other in states[index:]), ()))
            break
        onto = _apply_changes(clone, changes, position.onto)
        rebased = replace(layer, before=position.onto, commit=onto)
        parent = rebased if layer.owner in clone.open_parent_ids else position.parent
        position = StackPosition(onto, base, parent, (*position.layers, rebased))
    if position.base and scratch.has_ancestor(tip, position.base):
        position = position._replace(base="")
    for origin in reversed(stack.origins):
        state = _get_layer_state(clone, origin, tip, head, removed_bases)
        if own_record and _is_newer(clone, own_record, origin):
            break
        if state.is_synced:
            return position._replace(inherited_merges=(*position.inherited_merges, *state.undone))
        if state.landing and (record := _adapt_origin_record(clone, origin, state.landing, tip)):
            return position._replace(origin_record=record)
    return position


def _get_owner(clone: Clone, layer: Layer) -> Clone:
    """Return the owner of `layer`, as far as its checkpoints, merge records and scratch objects need it."""
    state_directory = clone.state_directory.with_name(layer.owner)
    return replace(clone.as_durable(), id=layer.owner, state_directory=state_directory, open_parent_ids=())


def _is_newer(clone: Clone, record: MergeRecord, layer: Layer) -> bool:
    """Return whether `clone` saved `record` after `layer`. A fork has copies of its origin's records."""
    return get_merge_time(clone, record) > layer.time


def _get_layer_state(
    clone: Clone, layer: Layer, tip: str, head: str, removed_bases: tuple[str, ...]
) -> _LayerState:
    owner, state = _get_owner(clone, layer), _LayerState()
    if paths := list_task_record_paths(owner, layer.time):
        state = _compute_layer_state(clone, layer, tip, head, removed_bases, paths)
    provisional = None if state.landing else load_provisional_record(owner)
    if provisional and ScratchRepository(clone).has_ancestor(tip, provisional.commit):
        return state._replace(landing=provisional)
    return state


@lru_cache(256)
def _compute_layer_state(
    clone: Clone, layer: Layer, tip: str, head: str, removed_bases: tuple[str, ...], paths: tuple[Path, ...]
) -> _LayerState:
    scratch = ScratchRepository(clone, _get_owner(clone, layer))
    records = [(int(path.stem), storage.load_json(path, MergeRecord)) for path in paths]
    bases = [base for base in (*removed_bases, scratch.find_merge_base(tip, head)) if base]
    landing, is_synced, undone = None, False, []
    for index, (time, record) in enumerate(records):
        is_new = time > layer.last_merge_time
        if record is None or not (is_new or removed_bases):
            break
        is_in_tip = contains_merge(scratch, tip, record, by_content=index == 0)
        if is_new and is_in_tip:
            landing = landing or record
        if any(contains_merge(scratch, base, record) for base in bases):
            is_synced |= is_new
            if is_in_tip:
                break
            undone.append(record)
    return _LayerState(landing, is_synced, tuple(reversed(undone)))


def _apply_changes(clone: Clone, changes: list[tuple[str, str]], onto: str) -> str:
    """Return a durable commit that adds `changes`, which are pairs of commits, to the commit `onto`.

    A conflict belongs to the owner of the change, so those files stay as the owner has them.
    """
    scratch = ScratchRepository(clone.as_durable())
    for old, new in changes:
        if old == onto:
            onto = new
        elif old != new:
            tree, conflicts = scratch.apply_change(old, new, onto=onto)
            onto = scratch.create_commit(scratch.take_paths(tree, conflicts, new), onto)
    return onto


def _adapt_origin_record(clone: Clone, origin: Layer, landing: MergeRecord, tip: str) -> MergeRecord | None:
    """Return `landing` as a merge of the work that the fork `clone` started with.

    Return None if the origin abandoned that work, of which the fork may have the only copy.
    """
    scratch = ScratchRepository(clone.as_durable())
    _import_landing(scratch.clone, origin, landing)
    if not _continues_checkpoint(scratch.clone, origin, landing, scratch.find_merge_base(tip, origin.before)):
        return None
    layer = replace(origin, commit=scratch.create_commit(origin.snapshot_tree, origin.before))
    return replace(landing, snapshot_commit=_remove_remainder(clone, layer, landing), head=origin.before)


@lru_cache(64)
def _continues_checkpoint(clone: Clone, origin: Layer, landing: MergeRecord, fork_point: str) -> bool:
    """Return whether `landing` changes a file that `origin` changed, and follows no rewind past `origin`."""
    checkpoints = read_checkpoints(_get_owner(clone, origin))
    earlier_ids = {f"to {point.id}" for point in checkpoints if point.time < origin.time / 1e9 - 1e-3}
    if not fork_point or any(
        point.reason == "rewind" and point.time > origin.time / 1e9 and point.note in earlier_ids
        for point in checkpoints
    ):
        return False
    scratch = ScratchRepository(clone)
    inherited, merged = (
        {change.path for change in scratch.diff_trees(fork_point, tree)}
        for tree in (origin.snapshot_tree, landing.snapshot_commit)
    )
    return not inherited.isdisjoint(merged)


def _remove_remainder(clone: Clone, layer: Layer, landing: MergeRecord) -> str:
    """Return a commit of `layer` without the changes that its owner had, but left out of `landing`."""
    if not landing.whole_tree:
        return layer.commit
    scratch = ScratchRepository(clone.as_durable())
    _import_landing(scratch.clone, layer, landing)
    tree, conflicts = scratch.apply_change(landing.whole_tree, landing.snapshot_commit, onto=layer.commit)
    merged_paths = {change.path for change in scratch.diff_trees(landing.before, landing.commit)}
    tree = scratch.take_paths(tree, merged_paths.intersection(conflicts), layer.commit)
    tree = scratch.take_paths(tree, set(conflicts) - merged_paths, layer.before)
    return scratch.create_commit(tree, layer.before)


@lru_cache(64)
def _import_landing(clone: Clone, layer: Layer, landing: MergeRecord) -> None:
    """Make the snapshots of `landing` readable in the scratch repository of `clone`."""
    add_checkpoint_alternate(clone)  # for `whole_tree`, and the checkpoint of a fork
    scratch, owner_scratch = ScratchRepository(clone), ScratchRepository(_get_owner(clone, layer))
    scratch.pack_objects(
        scratch.object_directory, [landing.snapshot_commit], [landing.before], owner_scratch.object_directory
    )
