"""Lists the paths whose changes can affect a clone's diff."""

import os
from contextlib import suppress
from pathlib import Path
lazy from collections.abc import Iterable

from nonet.git.command import run_git
from nonet.git.repository import get_git_directories, get_target_refs
from nonet.git.unmerged import list_worktrees
from nonet.model.clone import Clone
from nonet.sandbox.mark import is_untrusted

# git takes `packed-refs.lock` to delete any ref, whichever directory holds the ref.
_CLONE_COMMON_PATHS = "reftable/tables.list info/exclude logs/refs/stash packed-refs.lock worktrees".split()


def filter_ignored_paths(root: Path, paths: Iterable[bytes]) -> set[bytes]:
    """Return those of the absolute `paths` that an ignore rule of `root` matches, tracked or not."""
    command, env = ("check-ignore", "--no-index", "-z", "--stdin"), {"GIT_LITERAL_PATHSPECS": "0"}
    stdin = b"".join(path + b"\0" for path in paths)
    return set(run_git(root, *command, stdin=stdin, env=env, allowed_statuses=(0, 1, 128)).fields)


def list_watched_directories(root: Path, start_paths: Iterable[bytes]) -> set[bytes]:
    """Return the absolute `start_paths` and their subdirectories, except those that git ignores."""
    directories: set[bytes] = set()
    level = set(start_paths)
    while level:  # breadth first, so that an ignored directory is never entered
        level -= filter_ignored_paths(root, level - {bytes(root)})
        children = set()
        for directory in level:
            with suppress(OSError), os.scandir(directory) as entries:
                children |= {e.path for e in entries if e.is_dir(follow_symlinks=False) and e.name != b".git"}
                directories.add(directory)
        level = children
    return directories


def list_force_added_directories(root: Path) -> set[bytes]:
    """Return the directories with files that are tracked although an ignore rule matches them."""
    command = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    paths = run_git(root, *command, allowed_statuses=(0, 128)).fields
    return {os.path.dirname(os.path.join(bytes(root), path)) for path in paths}


def list_worktree_directories(clone: Clone) -> set[bytes]:
    """Return the directories of the linked worktrees of `clone` that git doesn't ignore."""
    roots = [tree.path for tree in list_worktrees(clone) if not _is_outside_sandbox(clone, tree.path)]
    return {directory for root in roots for directory in list_watched_directories(root, [bytes(root)])}


def _is_outside_sandbox(clone: Clone, path: Path) -> bool:
    return is_untrusted(clone.path) and not path.resolve().is_relative_to(clone.path.resolve())


def list_watched_git_paths(clone: Clone) -> set[bytes]:
    """Return the paths that change with the HEAD, index or refs of `clone`, or with its target's tip."""
    paths = [clone.path / ".git", clone.source / ".git"]
    if (clone.path / ".git").exists():
        git_directory, common_directory = map(Path.resolve, get_git_directories(clone.path))
        paths += (git_directory / name for name in ("HEAD", "index", "logs/HEAD"))
        paths += (common_directory / name for name in _CLONE_COMMON_PATHS)
    if (clone.source / ".git").exists():
        common_directory = get_git_directories(clone.source)[1].resolve()
        names = ("reftable/tables.list", "packed-refs", *get_target_refs(clone))
        paths += (common_directory / name for name in names)
    return {bytes(path.parent.resolve() / path.name) for path in paths}
