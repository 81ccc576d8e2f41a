"""Decides whether a pane's work has landed, so that it can be removed or another pane can start."""

import logging
from enum import IntEnum, auto

from nonet.clones.watcher import read_changes
from nonet.git.merge_records import MergeRecord, contains_merge, has_new_task, list_task_record_paths
from nonet.git.repository import resolve_target
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.unmerged import find_unmerged_work
from nonet.merge.status import compute_merge_state
from nonet.model.clone import Clone
from nonet.util import storage
from nonet.util.errors import NonetError

_logger = logging.getLogger(__name__)


class DependencyState(IntEnum):
    ABANDONED = auto()
    """The pane was removed, or given a new task, before it landed."""
    PENDING = auto()
    LANDED = auto()


def has_landed_completely(clone: Clone, *, on_target: bool = False) -> bool:
    """Return whether a new snapshot of `clone` has work, all of which is merged.

    With `on_target`, a merged pull request counts only once the target has it.
    """
    changes = read_changes(clone, unmerged=find_unmerged_work(clone))
    if on_target and not changes.preview.empty:
        return False
    return changes.is_complete and compute_merge_state(clone, changes.snapshot, changes.preview).landed


def get_dependency_state(clone: Clone, start_time: int, *, has_files: bool) -> DependencyState:
    """Return whether the task that `clone` had at `start_time`, in nanoseconds, has landed, whole or in part.

    `has_files` is False for a removed pane.
    """
    is_current = has_files and not has_new_task(clone, start_time)
    try:
        scratch, tip = ScratchRepository(clone), resolve_target(clone).tip
        paths = (path for path in list_task_record_paths(clone, start_time) if int(path.stem) > start_time)
        records = filter(None, (storage.load_json(path, MergeRecord) for path in paths))
        if any(contains_merge(scratch, tip, record) for record in records):
            return DependencyState.LANDED
        if is_current and has_landed_completely(clone, on_target=True):
            return DependencyState.LANDED
    except NonetError as error:  # the panel shows why the clone is unreadable, and nothing starts meanwhile
        _logger.info("Can't tell whether %s has landed: %s", clone.path, error)
    return DependencyState.PENDING if is_current else DependencyState.ABANDONED
