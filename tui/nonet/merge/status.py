"""The merge state of each clone: its conflicts with other clones, whether it is merged, its check result."""

import logging
from functools import lru_cache
from typing import NamedTuple
lazy from collections.abc import Mapping, Sequence

from nonet.config.project import load_project
from nonet.forge.records import is_merged_on_forge
from nonet.git.clone_conflicts import find_clone_conflicts
from nonet.git.command import run_git
from nonet.git.merge_records import has_merge_records
from nonet.git.scratch_repository import ScratchRepository
from nonet.merge.breakages import find_current_breakage
from nonet.merge.check import load_check_result
from nonet.model.clone import Clone, CloneConflict, MergePreview, Snapshot
from nonet.util.errors import NonetError

_logger = logging.getLogger(__name__)


class CloneMergeState(NamedTuple):
    landed: bool = False
    passed: bool | None = None
    """None unless the current merge result has been checked."""
    breaks_with: tuple[str, ...] = ()
    """The ids of the clones with whose current work the check fails."""


def compute_merge_states(
    entries: Sequence[tuple[Clone, Snapshot, MergePreview]],
) -> tuple[list[CloneConflict], list[CloneMergeState]]:
    """Return the pairwise conflicts between the clones of `entries`, and the state of each clone."""
    conflicts = find_clone_conflicts([(clone, preview) for clone, _, preview in entries])
    previews = {clone.id: preview for clone, _, preview in entries}
    return conflicts, [compute_merge_state(*entry, previews) for entry in entries]


def compute_merge_state(
    clone: Clone,
    snapshot: Snapshot,
    preview: MergePreview,
    previews: Mapping[str, MergePreview] | None = None,
) -> CloneMergeState:
    """Return the state of `clone`, or the default state if the clone or its project file is unreadable.

    `previews` are those of all clones, by id.
    """
    try:
        passed = None
        if (result := load_check_result(clone)) and result.tree == preview.tree:
            passed = result.passed if result.commands == load_project(clone.source).commands else None
        is_empty = preview.empty and not clone.here and not preview.parent_id
        has_landed = (
            is_empty and (has_merge_records(clone) or _has_work(clone, snapshot))
        ) or is_merged_on_forge(clone, snapshot)
        breakage = find_current_breakage(clone, previews or {})
        others = (clone_id for clone_id in (breakage.previews if breakage else ()) if clone_id != clone.id)
        return CloneMergeState(has_landed, passed, tuple(others))
    except NonetError as error:  # no failure may hide the other clones' states; a merge reports it
        _logger.info("Can't compute the merge state of %s: %s", clone.path, error)
        return CloneMergeState()


@lru_cache(256)
def _has_work(clone: Clone, snapshot: Snapshot) -> bool:
    """Return whether `snapshot` has edits or commits. A new clone equals its target too, but isn't merged."""
    if snapshot.tree != ScratchRepository(clone).get_tree(snapshot.head):
        return True
    return bool(run_git(clone.path, "rev-list", "-1", snapshot.head, "--not", "--remotes").stdout)
