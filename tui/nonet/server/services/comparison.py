"""Summarizes and compares attempts, from the changes that the watchers have reported."""

import time
lazy from collections.abc import Sequence

from nonet.clones.combine import compare_clones, get_start_trees
from nonet.diff.flags import is_test
from nonet.model.agent import AgentState
from nonet.model.changes import ChangeStatus, FileChange
from nonet.model.diff import Comparison
from nonet.protocol.attempts import AttemptResult, AttemptSummary
from nonet.server.core.pane import Pane
from nonet.server.services.changes import ChangeService
from nonet.util.errors import InvalidArgumentError
from nonet.worker.client import WorkerClient


class ComparisonService:
    def __init__(self, worker: WorkerClient, changes: ChangeService) -> None:
        self._worker, self._changes = worker, changes

    async def summarize_attempts(self, panes: Sequence[Pane]) -> list[AttemptSummary]:
        await self._changes.wait_until_current(panes)
        start_trees = await self.get_start_trees(panes)
        changed_panes = [
            pane for pane, tree in zip(panes, start_trees, strict=True) if _has_changes(pane, tree)
        ]
        return [_summarize_attempt(pane, changed_panes) for pane in panes]

    async def get_start_trees(self, panes: Sequence[Pane]) -> list[str]:
        """Return the tree that each pane started with, or "" for a fork, whose initial files are work."""
        trees = await self._worker.run_job(get_start_trees, [pane.clone for pane in panes])
        return ["" if pane.record.origin else tree for pane, tree in zip(panes, trees, strict=True)]

    async def diff_attempts(self, old: Pane, new: Pane) -> Comparison:
        check_comparable([old, new])
        return await self._worker.run_job(compare_clones, old.clone, new.clone)


def check_comparable(panes: Sequence[Pane]) -> None:
    for pane in panes:
        pane.check_cloned()
        if pane.clone.source != panes[0].clone.source:
            raise InvalidArgumentError(
                f"{panes[0].name} and {pane.name} are in different repositories.",
                hint="Name panes of one.",
                code="different_sources",
            )


def list_edited_tests(files: list[FileChange]) -> list[bytes]:
    """Return the paths that could hide a failure: changed or deleted tests, and any `conftest.py`."""
    return [
        file.path if file.status is ChangeStatus.ADDED else file.old.path
        for file in files
        if (file.status is not ChangeStatus.ADDED and is_test(file.old.path))
        or file.path.rpartition(b"/")[2] == b"conftest.py"
    ]


def _has_changes(pane: Pane, start_tree: str) -> bool:
    changes = pane.changes
    return changes is not None and not changes.preview.empty and changes.snapshot.tree != start_tree


def _summarize_attempt(pane: Pane, changed_panes: list[Pane]) -> AttemptSummary:
    files, has_changes = pane.changes.files if pane.changes else [], pane in changed_panes
    identical_names = [
        other.name
        for other in (changed_panes if has_changes else ())
        if other is not pane
        and (other.clone.source, other.summary.tree) == (pane.clone.source, pane.summary.tree)
    ]
    turn_seconds = time.time() - pane.status.since if pane.status.state is AgentState.WORKING else 0
    return AttemptSummary(
        pane.build_view(),
        pane.record.attempt.seconds + turn_seconds,
        _get_attempt_result(pane, has_changes),
        files,
        list_edited_tests(files),
        identical_names,
    )


def _get_attempt_result(pane: Pane, has_changes: bool) -> AttemptResult:
    if pane.status.failure:  # Its work is unfinished, even if the check passes on it.
        return "failed"
    if not has_changes:
        return "unchecked" if pane.summary.problem else "no change"
    if pane.changes and pane.changes.preview.conflicts:
        return "conflict"
    check = pane.summary.check
    return "checking" if check == "running" or pane.record.attempt.check_pending else check or "unchecked"
