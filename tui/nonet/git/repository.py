"""Finds a repository's root and git directories, and reads and updates its refs."""

import os
import re
from pathlib import Path
from typing import NamedTuple
lazy from collections.abc import Iterable, Mapping

from nonet.git.clone_metadata import read_source_marker
from nonet.git.command import GitCommandError, run_git
from nonet.model.clone import Clone
from nonet.util.errors import (
    ExternalCommandError,
    InvalidArgumentError,
    NotFoundError,
    PreconditionError,
    format_suggestion,
)
from nonet.util.text import escape_control_characters

_BRANCH_FORMAT = "--format=%(refname)%00%(objectname)%00%(tree)%00%(upstream)%00%(worktreepath)%00"
_MISSING_COMMIT_ERROR = re.compile(r"(Not a valid (commit|object) name|Could not read) \S*$")


class Branch(NamedTuple):
    ref: str
    tip: str
    tree: str
    upstream: str
    """Its remote-tracking ref, or an empty string."""
    worktree: Path | None
    """The worktree in which it is checked out."""

    @property
    def name(self) -> str:
        return self.ref.split("/", 2)[2]

    @property
    def remote(self) -> bool:
        return self.ref.startswith("refs/remotes/")


def find_source(directory: Path) -> Path:
    """Return the root of the repository that contains `directory`. For a clone, return its source."""
    name = escape_control_characters(str(directory))
    if not directory.is_dir():
        raise NotFoundError(
            f"{name} is not a directory.",
            hint="Name a directory in a git repository.",
            code="directory_not_found",
        )
    result = run_git(directory, "rev-parse", "--show-toplevel", allowed_statuses=(0, 128))
    if result.status == 0:
        return read_source_marker(Path(result.text)) or Path(result.text)
    if "not a git repository" in result.stderr:
        raise NotFoundError(
            f"{name} is not in a git repository.",
            hint="Change to one, or run `git init` and commit.",
            code="not_a_repository",
        )
    if "work tree" in result.stderr:
        raise PreconditionError(
            f"{name} has no working files.",
            hint="Run nonet in a checkout of this repository.",
            code="no_worktree",
        )
    raise ExternalCommandError(f"git can't open {name}: {result.error_line}", code="repository_unreadable")


def check_source_exists(source: Path) -> None:
    if not (source / ".git").exists():
        raise NotFoundError(
            f"The repository is no longer at {escape_control_characters(str(source))}.",
            hint="Run `nonet adopt` where it is now.",
            code="source_missing",
        )


def get_git_directories(repository: Path) -> tuple[Path, Path]:
    """Return the git directory of `repository` (HEAD, index) and its common directory (objects, branches).

    They differ in a linked worktree.
    """
    git_directory = repository / ".git"
    if git_directory.is_dir():
        return git_directory, git_directory
    return Path(run_git(repository, "rev-parse", "--absolute-git-dir").text), get_common_directory(repository)


def get_common_directory(repository: Path) -> Path:
    """Return the git directory that holds the objects and branches of `repository`."""
    return Path(run_git(repository, "rev-parse", "--path-format=absolute", "--git-common-dir").text)


def get_main_worktree(repository: Path) -> Path:
    """Return the root of the main worktree of `repository`, or the directory of its bare repository."""
    common_directory = get_git_directories(repository)[1]
    return common_directory.parent if common_directory.name == ".git" else common_directory


def find_commit(repository: Path, revision: str) -> str | None:
    """Return the id of the commit that `revision` names, or None if there is none."""
    command = ("rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    result = run_git(repository, *command, allowed_statuses=(0, 1, 128))
    return result.text if result.status == 0 and result.text.isalnum() else None


def has_ancestor(repository: Path, commit: str, ancestor: str, env: Mapping[str, str] | None = None) -> bool:
    """Return whether `commit` reaches `ancestor`. The answer is False if `git gc` has deleted either."""
    command = ("merge-base", "--is-ancestor", ancestor, commit)
    result = run_git(repository, *command, env=env, allowed_statuses=(0, 1, 128))
    if result.status == 128 and not _MISSING_COMMIT_ERROR.search(result.stderr):
        raise GitCommandError(result)
    return result.status == 0


def get_current_branch(repository: Path) -> str | None:
    """Return the name of the checked-out branch, or None if HEAD is detached."""
    ref = run_git(repository, "symbolic-ref", "-q", "HEAD", allowed_statuses=(0, 1)).text
    return ref.removeprefix("refs/heads/") or None


def find_ref(source: Path, *refs: str) -> Branch | None:
    """Return the first of `refs` that exists in `source`, or None."""
    check_source_exists(source)
    output = run_git(source, "for-each-ref", _BRANCH_FORMAT, *refs).text
    rows = (row.split("\0") for row in f"{output}\n".split("\0\n")[:-1])
    branches = {
        ref: Branch(ref, tip, tree, upstream, Path(worktree) if worktree else None)
        for ref, tip, tree, upstream, worktree in rows
    }
    return next((branches[ref] for ref in refs if ref in branches), None)


def get_target_refs(clone: Clone) -> tuple[str, str]:
    """Return the refs of the source that can be the target of `clone`. The first that exists is."""
    return _expand_branch_name(clone.target)


def find_target(clone: Clone) -> Branch | None:
    """Return the branch that `clone` merges into, or None if it no longer exists."""
    return find_ref(clone.source, *get_target_refs(clone))


def resolve_target(clone: Clone) -> Branch:
    """Return the branch that `clone` merges into. Raise `NotFoundError` if it no longer exists."""
    return find_target(clone) or resolve_branch(clone.source, clone.target)


def resolve_branch(source: Path, name: str) -> Branch:
    """Return the local branch `name`, or else a remote-tracking one such as `origin/main`."""
    if branch := find_ref(source, *_expand_branch_name(name)):
        return branch
    names = run_git(source, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads", "refs/remotes").text
    raise NotFoundError(
        f"The repository has no branch {escape_control_characters(name)}.",
        hint=format_suggestion(name, names.splitlines())
        or "Create it, or pick another with `nonet retarget`.",
        code="branch_not_found",
    )


def _expand_branch_name(name: str) -> tuple[str, str]:
    return f"refs/heads/{name}", f"refs/remotes/{name}"


def check_branch_name(source: Path, name: str) -> None:
    is_unsafe = name.startswith("-") or name in ("HEAD", "@") or "\0" in name
    if is_unsafe or run_git(source, "check-ref-format", f"refs/heads/{name}", allowed_statuses=(0, 1)).status:
        raise InvalidArgumentError(
            f"`{escape_control_characters(name)}` can't be the name of a branch.",
            hint="Try one like fix/login.",
            code="invalid_branch_name",
        )


def update_refs(repository: Path, commands: Iterable[str]) -> None:
    """Run `commands` of `update-ref --stdin` as one durable transaction."""
    lines = os.fsencode("".join(f"{command}\n" for command in commands))
    # By default git flushes packs but not refs, and a power failure can leave a ref empty.
    run_git(repository, "-c", "core.fsync=reference", "update-ref", "--stdin", stdin=lines)
