"""Creates a private copy of a repository, with its submodules and LFS files."""

import os
import re
from pathlib import Path

from nonet.git.clone_metadata import write_source_marker
from nonet.git.command import run_git
from nonet.git.config import SOURCE_REMOTE, copy_git_config, copy_git_files
from nonet.git.object_transfer import clone_objects, copy_objects
from nonet.git.repository import find_commit, get_git_directories
from nonet.util.text import escape_control_characters


def get_pane_branch_name(pane_name: str) -> str:
    """Return the name of the branch on which the agent of `pane_name` works."""
    return "nonet-" + (re.sub(r"[^\w-]+", "-", pane_name) or "work")


def clone_repository(source: Path, directory: Path, *, allow_push: bool = False) -> None:
    """Create a repository in `directory` with the history and settings of `source`. Check out no files."""
    clone_objects(source, directory)
    copy_git_config(source, directory, allow_push=allow_push)
    copy_git_files(source, directory)


def create_pane_branch(directory: Path, source: Path, branch: str, commit: str) -> None:
    """Point HEAD in `directory` at a new `branch`, without changing files, and write the source marker."""
    run_git(directory, "update-ref", f"refs/heads/{branch}", commit)
    run_git(directory, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
    write_source_marker(directory, source)


def check_out(source: Path, directory: Path, commit: str = "HEAD", *, allow_push: bool = False) -> list[str]:
    """Write the files of `commit`, and of the submodules that `source` has. Return warnings."""
    run_git(directory, "read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
    if not (directory / ".gitmodules").exists():
        return []
    return [
        warning
        for path, submodule_commit in parse_submodules(run_git(directory, "ls-files", "-z", "--stage").stdout)
        for warning in check_out_submodule(source, directory, path, submodule_commit, allow_push)
    ]


def check_out_submodule(
    source: Path, directory: Path, path: bytes, commit: str, allow_push: bool = False
) -> list[str]:
    """Check out the submodule `path` at `commit`, from `source`, overwriting no edit. Return warnings."""
    origin, destination = source / os.fsdecode(path), directory / os.fsdecode(path)
    is_available = (origin / ".git").exists() and find_commit(origin, commit)
    # A commit that no remote-tracking branch reaches counts as work that exists only in the clone.
    record_commit = ("update-ref", f"refs/remotes/{SOURCE_REMOTE}/recorded/{commit}", commit)
    if (destination / ".git").exists():
        if is_available:
            copy_objects(get_git_directories(destination)[1], get_git_directories(origin)[1], [commit])
            run_git(destination, *record_commit)
        checkout = ("checkout", "-q", "--detach", "--no-overwrite-ignore", commit)
        run_git(destination, *checkout, allowed_statuses=(0, 1, 128))
    elif is_available and destination.is_dir() and not any(destination.iterdir()):
        clone_repository(origin, destination, allow_push=allow_push)
        run_git(destination, *record_commit)
        run_git(destination, "update-ref", "--no-deref", "HEAD", commit)
        return check_out(origin, destination, allow_push=allow_push)
    elif not is_available and (origin / ".git").exists():
        name = escape_control_characters(path)
        return [f"The submodule {name} is empty: the source lacks its commit {commit[:8]}."]
    return []


def move_head(directory: Path, commit: str, reason: str) -> None:
    """Point HEAD and the index at `commit`, without changing files. `reason` goes into the reflog."""
    run_git(directory, "update-ref", "-m", f"nonet: {reason}", "HEAD", commit)
    run_git(directory, "read-tree", "--reset", commit)
    run_git(directory, "update-index", "-q", "--refresh", allowed_statuses=(0, 1))


def parse_submodules(listing: bytes) -> list[tuple[bytes, str]]:
    """Return each submodule's path and commit. `listing` is from `ls-files -z --stage`; `-v` is optional."""
    matches = re.findall(rb"\0(?:. )?160000 (\w+) \d\t([^\0]+)", b"\0" + listing)
    return [(path, commit.decode()) for commit, path in matches]
