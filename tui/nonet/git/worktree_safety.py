"""Detects the files that a checkout would overwrite, and repairs an interrupted checkout."""

import os
import stat
from contextlib import suppress
from pathlib import Path
lazy from collections.abc import Iterator, Sequence

from nonet.git.command import run_git
from nonet.git.repository import get_git_directories
from nonet.git.scratch_repository import TreeChange
from nonet.model.changes import SUBMODULE
from nonet.sandbox.mark import escapes_sandbox
from nonet.util.errors import PreconditionError
from nonet.util.text import escape_control_characters

# With more pathspecs, git scans all files faster than it matches each against the list.
_MAX_PATHSPECS = 200
_MAX_CHECKOUT_SECONDS = 120
_CLOCK_RESOLUTION_SECONDS = 0.01
_OPERATION_BY_STATE_FILE = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


def check_no_operation_in_progress(worktree: Path, description: str) -> None:
    """Raise if a rebase, merge, cherry-pick or revert is unfinished. `description` names `worktree`."""
    git_directory = get_git_directories(worktree)[0]
    for name, operation in _OPERATION_BY_STATE_FILE.items():
        if (git_directory / name).exists():
            raise PreconditionError(
                f"{description} is in the middle of a {operation}.",
                hint="Finish or abort it first.",
                code="operation_in_progress",
            )


def check_index_unlocked(worktree: Path) -> None:
    lock_path = get_git_directories(worktree)[0] / "index.lock"
    if lock_path.exists():
        raise PreconditionError(
            f"{escape_control_characters(str(lock_path))} exists.",
            hint="Wait for git to finish, or delete it if none is running.",
            code="index_locked",
        )


def find_overwritten_paths(worktree: Path, changes: Sequence[TreeChange]) -> list[bytes]:
    """Return the modified, staged, untracked and ignored files that `changes` would overwrite or delete."""
    paths = {change.path for change in changes}
    pathspecs = sorted(paths) if len(paths) <= _MAX_PATHSPECS else []
    options = ("--porcelain", "-z", "--untracked-files=no", "--no-renames", "--ignore-submodules=all")
    modified = {line[3:] for line in run_git(worktree, "status", *options, "--", *pathspecs).fields}
    flagged = _list_flagged_paths(worktree, pathspecs)
    modified.update(
        path
        for path, old, _ in changes
        if path in flagged
        and (worktree / os.fsdecode(path)).is_file()
        and run_git(worktree, "hash-object", "--", path).text != old.id
    )
    return sorted({*(modified & paths), *find_overwritten_untracked_paths(worktree, changes)})


def _list_flagged_paths(worktree: Path, pathspecs: Sequence[bytes] = ()) -> set[bytes]:
    """Return the files that `git status` skips: assumed unchanged, or outside a sparse checkout."""
    entries = run_git(worktree, "ls-files", "-v", "-z", "--", *pathspecs).fields
    return {entry[2:] for entry in entries if entry[:1] != b"H"}


def find_overwritten_untracked_paths(worktree: Path, changes: Sequence[TreeChange]) -> Iterator[bytes]:
    """Yield the untracked and ignored files that obstruct the files that `changes` add."""
    root = bytes(worktree) + b"/"
    # Compare inodes rather than names: on macOS, a deleted `Readme` also exists at a new `README`.
    deleted = {
        _get_inode(root + path) for path, old, new in changes if not new.mode and old.mode != SUBMODULE
    }
    for path, old, new in changes:
        if not new.mode or new.mode == SUBMODULE or old.mode not in (0, SUBMODULE):
            continue
        for obstruction in _list_obstructions(root, path):
            if _get_inode(obstruction) not in deleted:
                yield obstruction.removeprefix(root)


def _get_inode(path: bytes) -> tuple[int, int] | None:
    """Return the device and inode number of `path`, or None if it doesn't exist."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _list_obstructions(root: bytes, path: bytes) -> Iterator[bytes]:
    """Yield the files that must be deleted before a file can be created at `path` under `root`."""
    prefix = root.rstrip(b"/")
    for component in path.split(b"/"):
        prefix += b"/" + component
        if not os.path.lexists(prefix):
            return
        if not stat.S_ISDIR(os.lstat(prefix).st_mode):
            yield prefix
            return
    for directory, subdirectories, files in os.walk(prefix):
        symlinks = [name for name in subdirectories if os.path.islink(directory + b"/" + name)]
        yield from (directory + b"/" + name for name in files + symlinks)


def repair_checkout(
    worktree: Path, tip: str, changes: Sequence[TreeChange], start_time: float, killed: bool = False
) -> None:
    """Restore from `tip` the files that an interrupted checkout of `changes` wrote after `start_time`."""
    flagged = _list_flagged_paths(worktree)
    written = remove_written_files(worktree, [c for c in changes if c.path not in flagged], start_time)
    if written and killed:  # git had started to write, so the lock file is the one that it left
        (get_git_directories(worktree)[0] / "index.lock").unlink(missing_ok=True)
    if added := [change.path for change in written if not change.old.mode]:
        run_git(worktree, "update-index", "--force-remove", "-z", "--stdin", stdin=b"\0".join(added))
    if replaced := [change.path for change in written if change.old.mode]:
        options = ("--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul")
        run_git(worktree, "restore", f"--source={tip}", *options, stdin=b"\0".join(replaced))


def remove_written_files(
    worktree: Path, changes: Sequence[TreeChange], start_time: float
) -> list[TreeChange]:
    """Return the `changes` that an interrupted checkout reached, and delete their files to free space."""
    written = [change for change in changes if _was_written(worktree, change, start_time)]
    for change in written:
        path = worktree / os.fsdecode(change.path)
        if path.is_symlink() or path.is_file():
            path.unlink()
            if not change.old.mode:
                with suppress(OSError):
                    os.removedirs(path.parent)
    return written


def _was_written(worktree: Path, change: TreeChange, start_time: float) -> bool:
    """Return whether the file of `change` is missing or has a prefix of its new content, and so no edit."""
    path = worktree / os.fsdecode(change.path)
    if SUBMODULE in (change.old.mode, change.new.mode) or escapes_sandbox(path.parent):
        return False
    if not path.is_symlink() and not path.is_file():
        return bool(change.old.mode)
    elapsed_seconds = path.lstat().st_ctime - start_time
    if not change.new.mode or not -_CLOCK_RESOLUTION_SECONDS <= elapsed_seconds <= _MAX_CHECKOUT_SECONDS:
        return False
    if path.is_symlink():
        return os.readlink(bytes(path)) == run_git(worktree, "cat-file", "blob", change.new.id).stdout
    command = ("cat-file", "--filters", b"--path=" + change.path, change.new.id)
    return run_git(worktree, *command, allowed_statuses=(0, 128)).stdout.startswith(path.read_bytes())
