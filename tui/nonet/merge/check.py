"""Runs the project's check on a merge result, and caches the result."""

import logging
import time
from pathlib import Path
lazy from collections.abc import Mapping, Sequence

from msgspec import Struct

from nonet.config.project import (
    AUTO_CHECK_APPROVAL,
    PROJECT_FILE_NAME,
    Project,
    check_trusted,
    is_trusted,
    load_project,
)
from nonet.git.merge_preview import compute_merge_preview
from nonet.git.repository import resolve_target
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.snapshot import take_snapshot
from nonet.merge.check_clone import CheckClone, CommandFailedError, open_check_clone
from nonet.merge.log import lock_merge_log, lock_merge_log_in_background
from nonet.model.clone import Clone, MergePreview
from nonet.model.merge import CheckResult
from nonet.util import storage
from nonet.util.errors import CorruptFileError, PreconditionError
from nonet.util.paths import StateFile, get_source_directory
from nonet.util.text import format_duration, format_list, format_paths

_logger = logging.getLogger(__name__)

_PASSED_TREES_FILE = "passed-trees.json"
_MAX_PASSED_TREES = 200


class _PassedTrees(Struct):
    """The trees of one source that have passed the check with `commands`, oldest first."""

    commands: dict[str, str]
    trees: list[str]


def load_check_result(clone: Clone) -> CheckResult | None:
    """Return the result of the last check of `clone`. It applies only to its `tree` and `commands`."""
    try:
        return storage.load_json(clone.state_directory / StateFile.CHECK_RESULT, CheckResult)
    except CorruptFileError as error:
        _logger.info("Ignoring a cached check result: %s", error)
        return None


def save_check_result(clone: Clone, result: CheckResult) -> None:
    storage.save_json(clone.state_directory / StateFile.CHECK_RESULT, result)


def has_check_passed(source: Path, project: Project, tree: str) -> bool:
    """Return whether the last check of `tree` passed, with the current commands of `project`."""
    return tree in _load_passed_trees(source, project)


def _load_passed_trees(source: Path, project: Project) -> list[str]:
    try:
        passed = storage.load_json(get_source_directory(source) / _PASSED_TREES_FILE, _PassedTrees)
    except CorruptFileError as error:
        _logger.info("Ignoring the cached check results: %s", error)
        return []
    return passed.trees if passed and passed.commands == project.commands else []


def load_project_with_check(source: Path) -> Project:
    """Load the project file of `source`. Raise unless it has a check and its commands are trusted."""
    project = load_project(source)
    if not project.check_script:
        raise PreconditionError(
            "This project has no check.",
            hint=f'Put one in {PROJECT_FILE_NAME}, like check = "make test".',
            code="no_check",
        )
    check_trusted(source, *project.commands.values())
    return project


def is_check_needed(clone: Clone, start_tree: str) -> bool:
    """Return whether the project has a check, and `clone` has unmerged changes since `start_tree`."""
    if not load_project(clone.source).check_script:
        return False
    snapshot = take_snapshot(clone)
    return not compute_merge_preview(clone, snapshot).empty and snapshot.tree != start_tree


def is_auto_check_enabled(source: Path) -> bool:
    """Return whether the project of `source` has a check and `auto_check`, and the user has approved both."""
    project = load_project(source)
    if not (project.auto_check and project.check_script):
        return False
    return is_trusted(source, AUTO_CHECK_APPROVAL, *project.commands.values())


def check_clone(clone: Clone, user_environment: Mapping[str, str]) -> CheckResult:
    """Run the check on the result of merging the current files of `clone` into its target."""
    project = load_project_with_check(clone.source)
    with lock_merge_log(clone.source):
        preview = compute_merge_preview(clone, take_snapshot(clone))
        if preview.conflicts:
            raise PreconditionError(
                f"It conflicts with {clone.target} in {format_paths(preview.conflicts)}.",
                hint="Sync it first.",
                code="conflict",
            )
        return _check_preview(clone, preview, project, user_environment)


def check_in_background(clone: Clone, user_environment: Mapping[str, str]) -> CheckResult | None:
    """Check like `check_clone`, at low priority, and cancel the job as soon as a merge or a check waits.

    Return None if there is nothing to check, or if the result is known.
    """
    project = load_project_with_check(clone.source)
    with lock_merge_log_in_background(clone.source):
        preview, known = compute_merge_preview(clone, take_snapshot(clone)), load_check_result(clone)
        if preview.empty or preview.conflicts:
            return None
        if known and (known.tree, known.commands) == (preview.tree, project.commands):
            return None
        if not has_check_passed(clone.source, project, preview.tree):
            return _check_preview(clone, preview, project, user_environment, is_low_priority=True)
        log_path = clone.state_directory / StateFile.CHECK_LOG
        save_check_result(
            clone, CheckResult(preview.tree, project.commands, True, "The check passed.", log_path)
        )
        return None


def _check_preview(
    clone: Clone,
    preview: MergePreview,
    project: Project,
    user_environment: Mapping[str, str],
    *,
    is_low_priority: bool = False,
) -> CheckResult:
    repository, log_path = ScratchRepository(clone), clone.state_directory / StateFile.CHECK_LOG
    log_path.unlink(missing_ok=True)
    with open_check_clone(repository, user_environment, log_path) as checkout:
        checkout.is_low_priority = is_low_priority
        branch = clone.target if clone.target != "HEAD" else "here"
        tip = resolve_target(clone).tip if preview.parent_id else preview.base
        checkout.check_out_commit(branch, repository.create_commit(preview.tree, preview.base), tip)
        save_check_result(clone, result := run_check(checkout, project, preview.tree))
        return result


def format_check_heading(branch: str, pane_names: Sequence[str]) -> bytes:
    """Return the line that tells the runs of a search for a failure apart in the output."""
    contents = f"with {format_list(list(pane_names), len(pane_names))}" if pane_names else "alone"
    return f"Checking {branch} {contents}\n".encode()


def run_check(checkout: CheckClone, project: Project, tree: str) -> CheckResult:
    """Run the check of `project` in `checkout`, which has `tree` checked out, and cache whether it passed."""
    start_time = time.monotonic()
    try:
        checkout.run_setup(project, tree)
        checkout.run_command("check", project.check_script, project.check_timeout)
        passed, detail = True, f"The check passed in {format_duration(time.monotonic() - start_time)}."
    except CommandFailedError as error:
        passed, detail = False, str(error)
    trees = [other for other in _load_passed_trees(checkout.source, project) if other != tree]
    trees = [*trees, tree][-_MAX_PASSED_TREES:] if passed else trees
    storage.save_json(
        get_source_directory(checkout.source) / _PASSED_TREES_FILE, _PassedTrees(project.commands, trees)
    )
    return CheckResult(tree, project.commands, passed, detail, checkout.log_path)
