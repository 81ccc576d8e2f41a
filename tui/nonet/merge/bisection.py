"""Searches for the changes that make a check fail, with few runs of it."""

from bisect import bisect_left
lazy from collections.abc import Callable, Sequence


def find_first_failure(count: int, passes: Callable[[int], bool]) -> int:
    """Return an index whose prefix fails, while the one before it passes or is empty.

    `passes(index)` checks the items up to and including `index`. All `count` of them must have failed.
    """
    return bisect_left(range(count - 1), True, key=lambda index: not passes(index))


def find_failing_sets[T](items: Sequence[T], passes: Callable[[list[T]], bool]) -> list[list[T]]:
    """Return disjoint subsets of `items` that fail, smallest first, without which the others pass.

    Each subset fails only with all of its members. `passes` gets items in their order, and should be cached.
    """
    failing_sets, remaining = [], list(items)
    while remaining and not passes(remaining):
        failing_sets.append(culprits := _minimize_failure(remaining, passes))
        if not culprits:
            return failing_sets[-1:]
        remaining = [item for item in remaining if item not in culprits]
    return sorted(failing_sets, key=len)


def _minimize_failure[T](items: list[T], passes: Callable[[list[T]], bool]) -> list[T]:
    """Return the members of the failing `items` that the failure needs. It is empty if it needs none."""

    def find_last_culprit(candidates: list[T], culprits: list[T]) -> int:
        return find_first_failure(
            len(candidates), lambda index: passes([*candidates[: index + 1], *culprits])
        )

    culprits: list[T] = []
    while items and (not culprits or passes(culprits)):
        index = find_last_culprit(items, culprits)
        if index == 0 and not culprits and not passes([]):
            break
        items, culprits = items[:index], [items[index], *culprits]
    return culprits
