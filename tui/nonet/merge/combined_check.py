"""Checks the combined work of several panes, and finds the smallest sets of them that fail."""

import tempfile
from pathlib import Path
lazy from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nonet.config.project import Project
from nonet.git.live_objects import share_objects
from nonet.git.merge_preview import compute_merge_preview
from nonet.git.repository import resolve_target
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.snapshot import take_snapshot
from nonet.merge.bisection import find_failing_sets
from nonet.merge.breakages import delete_breakages, find_current_breakage, save_breakage
from nonet.merge.check import (
    format_check_heading,
    has_check_passed,
    load_project_with_check,
    run_check,
    save_check_result,
)
from nonet.merge.check_clone import open_check_clone
from nonet.merge.command_runner import read_log_tail, write_log
from nonet.merge.log import lock_merge_log, lock_merge_log_in_background
from nonet.model.clone import MergePreview
from nonet.model.merge import CheckResult, CombinedCheckResult, MergeInput
from nonet.util.errors import PreconditionError
from nonet.util.job_context import raise_if_cancelled
from nonet.util.paths import StateFile, create_private_directory
from nonet.util.text import format_list, format_paths

_OUTPUT_LINE_COUNT = 500


class _ConflictError(PreconditionError):
    default_code = "conflict"


def check_together(
    panes: Sequence[MergeInput], user_environment: Mapping[str, str], in_background: bool = False
) -> CombinedCheckResult:
    """Check the result of merging all `panes`, which have one source and target, and come parents first.

    A check `in_background` is like that of `check_clone`. It omits the panes that fail alone, that conflict,
    or whose breakage is known, and runs nothing twice.
    """
    source = panes[0].clone.source
    project = load_project_with_check(source)
    with (
        (lock_merge_log_in_background if in_background else lock_merge_log)(source),
        tempfile.TemporaryDirectory(
            dir=create_private_directory(panes[0].clone.state_directory)
        ) as directory,
    ):
        return _CombinedCheck(panes, project, user_environment, Path(directory), in_background).run()


class _CombinedCheck:
    def __init__(
        self,
        panes: Sequence[MergeInput],
        project: Project,
        user_environment: Mapping[str, str],
        log_directory: Path,
        in_background: bool,
    ) -> None:
        self._panes, self._project, self._user_environment = panes, project, user_environment
        self._log_directory, self._in_background = log_directory, in_background
        self._repository, self._target = ScratchRepository(panes[0].clone), resolve_target(panes[0].clone)
        self._inputs = {other.clone.id: other for pane in panes for other in (*pane.parents, pane)}
        self._previews: dict[str, MergePreview] = {}
        self._results: dict[str, CheckResult] = {}
        """By tree."""

    def run(self) -> CombinedCheckResult:
        panes = [pane for pane in self._panes if not self._get_preview(pane.clone.id).empty]
        if self._in_background:
            panes = self._select_unchecked(panes)
        else:
            delete_breakages([pane.clone for pane in panes])
            self._check_panes(panes)
        names = [pane.name for pane in panes]
        if len(panes) < 2 and self._in_background:
            return CombinedCheckResult(names)
        failing_sets = find_failing_sets(panes, self._is_passing) if panes or self._is_passing([]) else [[]]
        # A child includes its parent's work, and so its failure.
        failing_ids = {pane.clone.id for members in failing_sets if len(members) == 1 for pane in members}
        failing_sets = [
            members
            for members in failing_sets
            if failing_ids.isdisjoint(parent for pane in members for parent in self._list_stack(pane)[:-1])
        ]
        for members in failing_sets:
            self._save_failure(members)
        output = (
            read_log_tail(self._get_result(failing_sets[0]).log, _OUTPUT_LINE_COUNT) if failing_sets else ""
        )
        return CombinedCheckResult(
            names, [[pane.name for pane in members] for members in failing_sets], output
        )

    def _get_preview(self, clone_id: str) -> MergePreview:
        """Return the pane's preview, which is then readable in `_repository`."""
        if clone_id not in self._previews:
            raise_if_cancelled()
            clone = self._inputs[clone_id].clone
            preview = self._previews[clone_id] = compute_merge_preview(clone, take_snapshot(clone))
            if clone != self._repository.clone:
                commit = (scratch := ScratchRepository(clone)).create_commit(preview.tree, preview.base)
                share_objects(scratch, self._repository, commit, self._target.tip)
        return self._previews[clone_id]

    def _list_stack(self, pane: MergeInput) -> list[str]:
        """Return the clone ids of the unmerged parents of `pane`, from the first, and then its own."""
        stack = [pane.clone.id]
        while parent_id := self._get_preview(stack[0]).parent_id:
            stack.insert(0, parent_id)
        return stack

    def _select_unchecked(self, panes: Sequence[MergeInput]) -> list[MergeInput]:
        selected: list[MergeInput] = []
        for pane in panes:
            tree = self._previews[pane.clone.id].tree
            if has_check_passed(pane.clone.source, self._project, tree) and not find_current_breakage(
                pane.clone, self._previews
            ):
                try:
                    self._combine_panes([*selected, pane])
                except _ConflictError:  # the radar shows it
                    continue
                selected.append(pane)
        return selected

    def _combine_panes(self, panes: Sequence[MergeInput]) -> tuple[str, list[str]]:
        """Return the tree that merging `panes` and their parents gives, and the clone ids of them all."""
        tree, clone_ids = (
            self._target.tree,
            list(dict.fromkeys(id for pane in panes for id in self._list_stack(pane))),
        )
        for index, clone_id in enumerate(clone_ids):
            preview, others = self._previews[clone_id], [self._target.name]
            if not (conflicts := preview.conflicts):
                tree, conflicts = self._repository.apply_change(preview.base, preview.tree, onto=tree)
                others = [
                    self._inputs[id].name for id in clone_ids[:index] if self._changes_any(id, conflicts)
                ]
            if conflicts:
                raise _ConflictError(
                    f"{self._inputs[clone_id].name} conflicts with {format_list(others) or 'the others'} "
                    f"in {format_paths(conflicts)}.",
                    hint="Leave it out, or sync it once that has landed.",
                )
        return tree, clone_ids

    def _changes_any(self, clone_id: str, paths: Sequence[bytes]) -> bool:
        preview = self._previews[clone_id]
        changes = self._repository.diff_trees(preview.base, preview.tree) if paths else []
        return any(change.path in paths for change in changes)

    def _is_passing(self, panes: Sequence[MergeInput]) -> bool:
        tree = self._combine_panes(panes)[0]
        if has_check_passed(self._repository.clone.source, self._project, tree):
            return True
        return (self._results.get(tree) or self._check_panes(panes)).passed

    def _check_panes(self, panes: Sequence[MergeInput]) -> CheckResult:
        (tree, clone_ids), target = self._combine_panes(panes), self._target
        log_path, inputs = self._log_directory / tree, [self._inputs[clone_id] for clone_id in clone_ids]
        write_log(log_path, format_check_heading(target.name, [pane.name for pane in inputs]))
        clones = [pane.clone for pane in inputs]
        with open_check_clone(self._repository, self._user_environment, log_path, clones) as checkout:
            checkout.is_low_priority = self._in_background
            checkout.check_out_commit(
                target.name, self._repository.create_commit(tree, target.tip), target.tip
            )
            self._results[tree] = run_check(checkout, self._project, tree)
        return self._results[tree]

    def _get_result(self, panes: Sequence[MergeInput]) -> CheckResult:
        return self._results[self._combine_panes(panes)[0]]

    def _save_failure(self, panes: Sequence[MergeInput]) -> None:
        result, clones = self._get_result(panes), [pane.clone for pane in panes]
        if len(clones) > 1:
            save_breakage(clones, self._previews, result)
        elif clones:
            log_path = result.log.copy(clones[0].state_directory / StateFile.CHECK_LOG)
            save_check_result(clones[0], replace(result, log=log_path))
