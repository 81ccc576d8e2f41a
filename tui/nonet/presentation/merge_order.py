"""Orders panes by their stacks, for display and for merging."""

lazy from collections.abc import Iterator, Sequence

from nonet.protocol.views import PaneView


def iter_tree(panes: Sequence[PaneView]) -> Iterator[tuple[PaneView, int]]:
    """Yield each of `panes` with its depth, in their order except that children follow their parent."""

    def iter_subtree(pane: PaneView, depth: int) -> Iterator[tuple[PaneView, int]]:
        yield pane, depth
        for child in panes:
            if child.parent == pane.name:
                yield from iter_subtree(child, depth + 1)

    names = {pane.name for pane in panes}
    for pane in panes:
        if pane.parent not in names:
            yield from iter_subtree(pane, 0)


def list_parents(pane: PaneView, panes: Sequence[PaneView]) -> list[PaneView]:
    """Return those of `panes` that `pane` is stacked on, from the first of the stack."""
    parent = next((other for other in panes if other.name == pane.parent), None)
    return [*list_parents(parent, panes), parent] if parent else []


def propose_merge_order(panes: Sequence[PaneView]) -> tuple[list[PaneView], list[PaneView]]:
    """Split `panes` into as many as can land together, parents first, and those that would then fail.

    Each step takes the pane that excludes the fewest others.
    """
    excluded_names = {pane.name: _list_incompatible_names(pane, panes) for pane in panes}
    candidates = [pane for pane in panes if _can_land(pane)]
    chosen: list[PaneView] = []
    while ready := [pane for pane in candidates if _is_parent_chosen(pane, panes, chosen)]:
        names = {pane.name for pane in candidates}
        chosen.append(best := min(ready, key=lambda pane: len(excluded_names[pane.name] & names)))
        candidates = [pane for pane in candidates if pane.name not in (best.name, *excluded_names[best.name])]
    chosen = [pane for pane, _ in iter_tree([pane for pane in panes if pane in chosen])]
    return chosen, [pane for pane, _ in iter_tree(panes) if pane not in chosen]


def _is_parent_chosen(pane: PaneView, panes: Sequence[PaneView], chosen: Sequence[PaneView]) -> bool:
    return all(parent in chosen for parent in list_parents(pane, panes))


def _can_land(pane: PaneView) -> bool:
    has_conflict = any(conflict.other == pane.target for conflict in pane.changes.conflicts)
    is_undecided_rival = pane.has_rivals and not pane.attempt.is_leading
    return not (has_conflict or is_undecided_rival or pane.is_in_turn or pane.changes.check == "failed")


def _list_incompatible_names(pane: PaneView, panes: Sequence[PaneView]) -> set[str]:
    """Return the panes that conflict or break with `pane`, and the children that can't land without them."""
    names = {*(conflict.other for conflict in pane.changes.conflicts), *pane.changes.breaks_with}
    stacks = (
        (other, {other.name, *(parent.name for parent in list_parents(other, panes))}) for other in panes
    )
    return {other.name for other, stack in stacks if stack & names}
