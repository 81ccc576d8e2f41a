"""Plans and creates a pane's clone of the user's repository."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
lazy from collections.abc import Callable, Iterator

from msgspec.structs import replace

from nonet.clones.ignored_files import copy_ignored_files, load_copy_patterns, select_ignored_paths
from nonet.config.project import load_project
from nonet.git.clone import check_out, clone_repository, create_pane_branch, get_pane_branch_name
from nonet.git.clone_metadata import CloneMetadata, save_clone_metadata
from nonet.git.command import run_git
from nonet.git.config import SOURCE_REMOTE
from nonet.git.jujutsu import find_nearest_bookmark
from nonet.git.object_transfer import copy_objects
from nonet.git.raw_files import save_raw_tree
from nonet.git.repository import (
    check_source_exists,
    find_commit,
    find_source,
    get_current_branch,
    get_git_directories,
    get_main_worktree,
    resolve_branch,
    resolve_target,
)
from nonet.git.snapshot import get_snapshot_object_directory, take_snapshot
from nonet.git.status import STATUS_COMMAND, WITH_IGNORED, WorktreeStatus, parse_status
from nonet.git.target_history import record_start
from nonet.git.tree_checkout import put_initial_files
from nonet.model.clone import Clone
from nonet.sandbox.mark import mark_sandboxed
from nonet.util.errors import (
    FileSystemError,
    InvalidArgumentError,
    NotFoundError,
    PreconditionError,
    convert_error,
    format_suggestion,
)
from nonet.util.filesystem import remove_directory
from nonet.util.paths import create_private_directory, get_source_directory
from nonet.util.text import escape_control_characters, format_count, format_paths, is_utf8


def plan_clone(
    directory: Path,
    name: str,
    clone_id: str,
    state_directory: Path,
    *,
    start: str | None = None,
    target: str | None = None,
    here: bool = False,
) -> Clone:
    """Choose the path and the target for a clone of the repository at `directory`. Create nothing."""
    source = find_source(directory)
    check_source_exists(source)
    branch = target or get_current_branch(source) or (None if here else find_nearest_bookmark(source))
    if not target and not find_commit(source, "HEAD"):
        raise PreconditionError(
            f"{escape_control_characters(str(source))} has no commit yet.",
            hint="Make a first commit, then try again.",
            code="no_commits",
        )
    if branch and not is_utf8(branch):
        raise InvalidArgumentError(
            f"The name of the branch {escape_control_characters(branch)} is not UTF-8.",
            hint="Rename it: git branch -m",
            code="not_utf8",
        )
    if here:
        if start or target:
            raise InvalidArgumentError(
                "--here runs in the source as it is, so it takes no --from or --target.",
                code="conflicting_options",
            )
        return Clone(clone_id, source, source, branch or "HEAD", state_directory, here=True)
    if branch is None:
        raise PreconditionError(
            "HEAD is detached, so there is no branch to merge into.",
            hint="Switch to one, or give --target.",
            code="detached_head",
        )
    # The id makes the path unique over time: agents look up their conversations by path.
    path = get_source_directory(source) / "clones" / f"{name}-{clone_id}"
    clone = Clone(clone_id, source, path, branch, state_directory)
    if target:
        resolve_branch(source, target)
    if start is not None:
        resolve_start_commit(clone, start)
    load_project(source)  # report an invalid project file before the pane exists
    return clone


def resolve_start_commit(clone: Clone, start: str | None = None) -> str:
    """Return the commit that the revision `start` names in the source, by default the target's tip."""
    check_source_exists(clone.source)
    if start is None:
        return resolve_target(clone).tip
    if commit := find_commit(clone.source, start):
        return commit
    names = run_git(clone.source, "for-each-ref", "--format=%(refname:lstrip=2)").text.splitlines()
    raise NotFoundError(
        f"The repository has no branch, tag or commit {escape_control_characters(start)}.",
        hint=format_suggestion(start, names) or "Fetch it first, or name another.",
        code="revision_not_found",
    )


def create_clone(
    clone: Clone,
    *,
    start: str | None = None,
    with_changes: bool = False,
    allow_push: bool = False,
    import_start: Callable[[Clone], str] | None = None,
) -> list[str]:
    """Create `clone` atomically, and return warnings for the user.

    `import_start` adds a commit that the source lacks to the new repository, and returns it as the start.
    """
    if clone.here:
        return []
    commit = resolve_start_commit(clone, start)

    def create_branches_and_metadata(staged_clone: Clone) -> CloneMetadata:
        head = import_start(staged_clone) if import_start else commit
        create_branches(staged_clone.path, clone, head)
        tree = run_git(staged_clone.path, "rev-parse", "HEAD^{tree}").text
        save_clone_metadata(clone, metadata := CloneMetadata(clone.id, head, tree, time.time(), allow_push))
        if start is None:
            record_start(clone, commit)
        return metadata

    with stage_clone(clone) as staged_clone, ThreadPoolExecutor(2) as executor:
        status_future = executor.submit(read_source_status, clone.source)
        clone_repository(clone.source, staged_clone.path, allow_push=allow_push)
        metadata_future = executor.submit(create_branches_and_metadata, staged_clone)
        warnings = check_out(clone.source, staged_clone.path, commit, allow_push=allow_push)
        status, ignored_paths = status_future.result()
        metadata = saved_metadata = metadata_future.result()
        if metadata.start != commit:  # Most files were written while `import_start` ran.
            warnings = check_out(clone.source, staged_clone.path, metadata.start, allow_push=allow_push)
        change_count = len({*status.changed, *status.deleted, *status.staged, *status.nested})
        if with_changes and change_count:
            tree, raw_tree, change_warnings = _copy_uncommitted_changes(staged_clone, commit)
            metadata = replace(metadata, tree=tree, raw_tree=raw_tree)
            warnings += change_warnings
        elif change_count and status.head == commit:
            warnings.append(
                f"The clone lacks the source's uncommitted changes ({format_count(change_count, 'path')}). "
                "--with-changes takes them along."
            )
        if paths := _list_unignored_copy_paths(staged_clone, status):
            warnings.append(
                f"Not copied, since git doesn't ignore it: {format_paths(paths)}. Add it to .gitignore."
            )
        copied_paths = copy_ignored_files(clone.source, staged_clone.path, ignored_paths)
        if (metadata := replace(metadata, copied=copied_paths)) != saved_metadata:
            save_clone_metadata(clone, metadata)
    return warnings


@contextmanager
def stage_clone(clone: Clone) -> Iterator[Clone]:
    """Yield `clone` with a temporary path, and rename that to `clone.path` if the block succeeds."""
    if os.path.lexists(clone.path):
        raise PreconditionError(
            f"{escape_control_characters(str(clone.path))} exists already.",
            hint="Move it away, or choose another name.",
            code="path_exists",
        )
    temporary_path = create_private_directory(clone.path.parent) / f".{clone.path.name}.draft"
    remove_directory(temporary_path)
    try:
        yield replace(clone, path=temporary_path)
        temporary_path.rename(clone.path)
    except OSError as error:
        raise FileSystemError(
            f"Can't create the clone: {error.strerror}.",
            hint="Fix that, and try again.",
            code=convert_error(error).code if error.strerror else "",
        ) from None
    finally:
        remove_directory(temporary_path)


def create_branches(path: Path, clone: Clone, commit: str) -> None:
    """Create the pane's branch at `commit` in the repository at `path`, and the target for `git diff`."""
    pane_branch = get_pane_branch_name(clone.path.name.removesuffix(f"-{clone.id}"))
    create_pane_branch(path, clone.source, pane_branch, commit)
    command = ("branch", "--quiet", "--force", "--no-track", "--", clone.target)
    run_git(path, *command, f"refs/remotes/{SOURCE_REMOTE}/{clone.target}", allowed_statuses=(0, 128))


def read_source_status(source: Path) -> tuple[WorktreeStatus, list[bytes]]:
    """Return the uncommitted changes of `source`, and the ignored paths to copy from it."""
    patterns = load_copy_patterns(source)
    options = WITH_IGNORED if patterns else ["-unormal"]
    status = parse_status(run_git(source, *STATUS_COMMAND, *options).fields)
    return status, select_ignored_paths(source, patterns, status.ignored)


def _list_unignored_copy_paths(clone: Clone, source_status: WorktreeStatus) -> list[bytes]:
    """Return the untracked paths that `copy` matches, but that `clone` lacks because they aren't ignored."""
    missing = [path for path in source_status.changed if not os.path.lexists(clone.path / os.fsdecode(path))]
    return select_ignored_paths(clone.source, load_copy_patterns(clone.source), missing) if missing else []


def _copy_uncommitted_changes(clone: Clone, commit: str) -> tuple[str, str, list[str]]:
    """Copy the source's uncommitted changes into `clone`. Return its tree, its raw tree and warnings."""
    git_directory = clone.path / ".git"
    source = replace(clone, path=clone.source, state_directory=git_directory / "changes", here=True)
    snapshot = take_snapshot(source)
    if snapshot.head != commit:
        raise InvalidArgumentError(
            "--with-changes needs the clone to start on the commit that the source has checked out.",
            code="conflicting_options",
        )
    raw_tree = save_raw_tree(source, snapshot)
    revisions = [snapshot.tree, *filter(None, [raw_tree]), f"^{commit}^{{tree}}"]
    common_directory = get_git_directories(clone.source)[1]
    copy_objects(git_directory, common_directory, revisions, get_snapshot_object_directory(source))
    put_initial_files(clone, snapshot.tree, raw_tree)
    remove_directory(source.state_directory)
    nested_paths = map(escape_control_characters, snapshot.nested)
    unreadable_paths = map(escape_control_characters, snapshot.unreadable)
    warnings = [
        *(f"Changes inside the repository {path} stay behind." for path in nested_paths),
        *(f"Changes in {path} stay behind: it is unreadable." for path in unreadable_paths),
    ]
    return take_snapshot(clone).tree, raw_tree, warnings


def mark_clone_sandboxed(clone: Clone) -> None:
    """Mark `clone`, so that it shares no file with another repository and git runs in it only sandboxed."""
    mark_sandboxed(clone.path, list_hidden_source_paths(clone.source))


def list_hidden_source_paths(source: Path) -> list[Path]:
    """Return the paths that a sandbox hides: `source`, and its main worktree or bare repository."""
    return [source, get_main_worktree(source)]
