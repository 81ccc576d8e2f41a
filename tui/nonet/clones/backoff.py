"""Limits how often the live view reads a file that keeps changing."""

import math
import os
import time
from dataclasses import dataclass
from pathlib import Path
lazy from collections.abc import Callable, Iterable

TIME_SHARE = 0.005
"""The share of the elapsed time that rereading one file may take."""
BURST_SECONDS = 0.4
"""The reading time that a file may consume before `TIME_SHARE` applies."""
QUIET_SECONDS = 1.0
QUIET_TIME_SHARE = 0.025
"""Replaces `TIME_SHARE` for a read that follows `QUIET_SECONDS` without a change, as an agent's edit does."""
_BASE_COST_BYTES = 256 << 10
"""An update costs as much for starting git as for reading this many bytes."""
_MAX_FIRST_CHARGE_SECONDS = 0.1
"""Limits the first charge of a path, per `_BASE_COST_BYTES`: one slow update may be due to a busy CPU."""

type FileSignature = tuple[int, int] | None
"""A file's size and ctime, or None if it doesn't exist."""


@dataclass
class _PathBudget:
    read_signature: FileSignature
    observed_signature: FileSignature
    changed_at: float
    repaid_at: float
    """When the time spent on the file will have fallen to `TIME_SHARE` of the time elapsed."""
    next_quiet_read_at: float = 0.0

    @property
    def deadline(self) -> float:
        """When the file may be read again."""
        quiet_at = max(self.changed_at + QUIET_SECONDS, self.next_quiet_read_at)
        return min(self.repaid_at - BURST_SECONDS / TIME_SHARE, quiet_at)


class Backoff:
    """A token bucket of reading time for each path, relative to `root`."""

    def __init__(self, root: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self.deferred: set[bytes] = set()
        """The paths that have changed since they were last read."""
        self._root, self._clock = bytes(root), clock
        self._budgets: dict[bytes, _PathBudget] = {}
        self._admitted: dict[bytes, FileSignature] = {}

    def admit_path(self, path: bytes) -> bool:
        """Return whether `path` may be read now. If not, it stays in `deferred` until it may."""
        signature, budget, now = self._get_signature(path), self._budgets.get(path), self._clock()
        if path in self._admitted:
            return True
        if budget is None or signature != budget.read_signature:
            is_due = budget is None or now >= budget.deadline
            if budget and signature != budget.observed_signature:
                budget.observed_signature, budget.changed_at = signature, now
            if not is_due:
                self.deferred.add(path)
                return False
            self._admitted[path] = signature
        self.deferred.discard(path)
        return True

    def charge_update(self, seconds: float) -> None:
        """Charge an update that took `seconds` to the paths admitted for it, in proportion to their sizes."""
        now = self._clock()
        costs = {
            path: _BASE_COST_BYTES + (signature or (0,))[0] for path, signature in self._admitted.items()
        }
        largest_cost = max(costs.values(), default=1)
        for path, signature in self._admitted.items():
            cost_seconds = seconds * costs[path] / largest_cost
            if path not in self._budgets:
                cost_seconds = min(cost_seconds, _MAX_FIRST_CHARGE_SECONDS * costs[path] / _BASE_COST_BYTES)
            budget = self._budgets.setdefault(path, _PathBudget(signature, signature, now, now))
            burst_end = now + BURST_SECONDS / TIME_SHARE
            budget.repaid_at = min(max(budget.repaid_at, now), burst_end) + cost_seconds / TIME_SHARE
            budget.next_quiet_read_at = now + cost_seconds / QUIET_TIME_SHARE
            budget.changed_at = now  # changes during the update have not been seen yet
            budget.read_signature = budget.observed_signature = signature
        self._admitted.clear()

    def forget_repaid_paths(self) -> None:
        now = self._clock()
        self._budgets = {
            path: budget
            for path, budget in self._budgets.items()
            if budget.repaid_at > now or path in self.deferred
        }

    def get_deadline(self) -> float:
        """Return when the next deferred path is due, or infinity if there is none."""
        return min((self._budgets[path].deadline for path in self.deferred), default=math.inf)

    def admit_paths(self, paths: Iterable[bytes]) -> set[bytes]:
        """Return those of `paths`, and of the deferred paths that are due, that may be read now."""
        now = self._clock()
        due = [path for path in self.deferred if self._budgets[path].deadline <= now]
        return set(filter(self.admit_path, {*paths, *due}))

    def _get_signature(self, path: bytes) -> FileSignature:
        try:
            status = os.lstat(os.path.join(self._root, path))
        except OSError:
            return None
        return status.st_size, status.st_ctime_ns
