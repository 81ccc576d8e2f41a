"""Reads, compares and atomically replaces single files of a worktree, without following a symlink."""

import filecmp
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
lazy from collections.abc import Iterable

from nonet.git.command import ANY_STATUS, run_git

_TEMPORARY_NAME = ".nonet-write.tmp"


def find_file(root: Path, path: bytes, *, match_case: bool = False) -> Path | None:
    """Return the regular file or symlink at `path` under `root`, or None, as for a symlinked parent."""
    file = root / os.fsdecode(path)
    if not (file.is_symlink() or file.is_file()) or _has_symlinked_parent(root, path):
        return None
    return None if match_case and file.name not in os.listdir(file.parent) else file


def _has_symlinked_parent(root: Path, path: bytes) -> bool:
    return any((root / parent).is_symlink() for parent in Path(os.fsdecode(path)).parents[:-1])


def is_same_file(first: Path | None, second: Path | None) -> bool:
    """Return whether both are None, or have the same type, content and executable bit."""
    if first is None or second is None:
        return first is second
    if first.is_symlink() or second.is_symlink():
        return first.is_symlink() and second.is_symlink() and os.readlink(first) == os.readlink(second)
    filecmp.clear_cache()  # It is keyed by size and time, which a quick edit may leave unchanged.
    return _is_executable(first) == _is_executable(second) and filecmp.cmp(first, second, shallow=False)


def _is_executable(file: Path) -> bool:
    return bool(file.stat().st_mode & stat.S_IXUSR)


def copy_file(origin: Path, destination: Path, *, is_durable: bool = False) -> None:
    """Copy a file with its permissions, or a symlink. The time is new, so that build tools see a change."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(origin, destination, follow_symlinks=False)
    if is_durable and not destination.is_symlink():
        with destination.open("rb") as file:
            os.fsync(file.fileno())


def replace_file(root: Path, path: bytes, origin: Path) -> None:
    """Put a copy of `origin` at `path` under `root`. After a crash, it has the old content or the new."""
    file = root / os.fsdecode(path)
    if _has_symlinked_parent(root, path):
        raise NotADirectoryError(0, "A parent directory is a symlink", str(file))
    if file.is_dir(follow_symlinks=False):
        for directory, _, _ in file.walk(top_down=False):
            directory.rmdir()
    copy_file(origin, temporary_path := file.with_name(_TEMPORARY_NAME))
    temporary_path.replace(file)


def delete_temporary_files(root: Path, paths: Iterable[bytes]) -> None:
    """Delete what an interrupted `replace_file` of one of `paths` has left."""
    for directory in {os.path.dirname(path) for path in paths}:
        if file := find_file(root, os.path.join(directory, os.fsencode(_TEMPORARY_NAME))):
            file.unlink()


def list_parent_directories(paths: Iterable[bytes]) -> list[bytes]:
    """Return every ancestor of `paths`, each before its own parent."""
    parents = {bytes(parent) for path in paths for parent in Path(os.fsdecode(path)).parents[:-1]}
    return sorted(parents, reverse=True)


def remove_empty_directories(root: Path, directories: Iterable[bytes]) -> None:
    for directory in directories:
        if not _has_symlinked_parent(root, directory):
            with suppress(OSError):
                (root / os.fsdecode(directory)).rmdir()


def merge_file(current: Path, base: Path, other: Path, destination: Path) -> bool:
    """Write `current` with the change from `base` to `other` to `destination`. Return False on a conflict."""
    if any(file.is_symlink() for file in (current, base, other)):
        return False
    command = ("merge-file", "--quiet", "--stdout", current, base, other)
    result = run_git(destination.parent, *command, allowed_statuses=ANY_STATUS)
    if result.status:
        return False
    destination.write_bytes(result.stdout)
    shutil.copymode(other if _is_executable(current) == _is_executable(base) else current, destination)
    return True
