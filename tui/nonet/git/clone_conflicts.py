"""Finds the pairs of clones whose work conflicts."""

from collections import defaultdict
from itertools import chain, combinations
lazy from collections.abc import Iterator, Sequence

from nonet.git.repository import get_target_refs
from nonet.git.scratch_repository import ScratchRepository, parse_conflict_paths
from nonet.model.clone import Clone, CloneConflict, MergePreview

_MAX_CACHED_PAIRS = 10_000
_conflict_cache: dict[tuple[str, str], tuple[bytes, ...]] = {}
"""The conflicting paths of two commits. A write in one of nine panes leaves 28 of 36 pairs unchanged."""


def find_clone_conflicts(previews: Sequence[tuple[Clone, MergePreview]]) -> list[CloneConflict]:
    """Return each pair of clones with the same target whose `previews` could not both be merged."""
    groups: dict[object, list[tuple[Clone, MergePreview]]] = defaultdict(list)
    for clone, preview in previews:
        if not clone.here and not preview.empty:
            groups[clone.source, get_target_refs(clone)].append((clone, preview))
    return [conflict for group in groups.values() if len(group) > 1 for conflict in _find_conflicts(group)]


def _find_conflicts(group: list[tuple[Clone, MergePreview]]) -> list[CloneConflict]:
    scratch = ScratchRepository(*(clone for clone, _ in group))
    commits = {
        clone.id: ScratchRepository(clone).create_commit(preview.tree, preview.base)
        for clone, preview in group
    }
    merges = {
        (first[0].id, second[0].id): _list_merges(scratch, commits, first, second)
        for first, second in combinations(group, 2)
    }
    pairs = dict.fromkeys(chain.from_iterable(merges.values()))
    conflicts = {pair: paths for pair in pairs if (paths := _conflict_cache.get(pair)) is not None}
    if uncached := [pair for pair in pairs if pair not in conflicts]:
        conflicts |= zip(uncached, _merge_pairs(scratch, uncached), strict=True)
    if len(_conflict_cache) > _MAX_CACHED_PAIRS:
        _conflict_cache.clear()
    _conflict_cache.update(conflicts)
    return [
        CloneConflict(*ids, paths)
        for ids, (first, *others) in merges.items()
        if (paths := tuple(path for path in conflicts[first] if all(path in conflicts[p] for p in others)))
    ]


def _list_merges(
    scratch: ScratchRepository, commits: dict[str, str], *entries: tuple[Clone, MergePreview]
) -> list[tuple[str, str]]:
    """Return the pairs of commits that must all conflict in a path for the two `entries` to conflict in it.

    For a child, one merge has the child's base as its merge base, so that only its own work counts.
    """
    (first, _), (second, _) = entries
    merges = []
    for (clone, preview), (other, other_preview) in (entries, entries[::-1]):
        if preview.parent_id and clone.id not in other.open_parent_ids:
            merges.append((commits[clone.id], scratch.create_commit(other_preview.tree, preview.base)))
    are_related = {first.id, *first.open_parent_ids} & {second.id, *second.open_parent_ids}
    return merges if merges and are_related else [(commits[first.id], commits[second.id]), *merges]


def _merge_pairs(scratch: ScratchRepository, pairs: list[tuple[str, str]]) -> Iterator[tuple[bytes, ...]]:
    """Yield the conflicting paths of each of `pairs` of commits."""
    lines = "".join(f"{first} {second}\n" for first, second in pairs)
    options = ("--stdin", "--name-only", "--no-messages", "--allow-unrelated-histories")
    # Each record is a status, a tree and any paths, each terminated by NUL, and then one more NUL.
    for record in scratch.run_git("merge-tree", *options, stdin=lines.encode()).stdout.split(b"\0\0")[:-1]:
        status, _, *paths = record.split(b"\0")
        yield () if status == b"1" else parse_conflict_paths(paths)
