"""File locks and recursive deletion."""

import fcntl
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO
lazy from collections.abc import Callable, Iterator

from nonet.util.paths import create_private_directory
lazy from nonet.util.job_context import get_current_job, raise_if_cancelled

_LOCK_POLL_SECONDS = 0.05


@contextmanager
def lock_file(
    path: Path, *, cancellable: bool = False, on_wait: Callable[[], None] | None = None
) -> Iterator[None]:
    """Hold an exclusive lock between threads and processes. It ends with its holder, so it is never stale.

    Call `on_wait` once if the lock is busy. With `cancellable`, cancelling the current job ends the wait.
    """
    with _open_lock_file(path) as file:
        if not _try_lock(file):
            if on_wait:
                on_wait()
            if not cancellable:
                fcntl.flock(file, fcntl.LOCK_EX)
            while cancellable and not _try_lock(file):  # only a signal can interrupt a blocking flock
                get_current_job().cancelled.wait(_LOCK_POLL_SECONDS)
                raise_if_cancelled()
        yield


@contextmanager
def try_lock_file(path: Path) -> Iterator[bool]:
    """Hold the lock of `lock_file` if it is free, and yield whether it was."""
    with _open_lock_file(path) as file:
        yield _try_lock(file)


def _open_lock_file(path: Path) -> TextIO:
    create_private_directory(path.parent)
    return path.open("a")


def _try_lock(file: TextIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def remove_directory(directory: Path) -> None:
    """Delete `directory` if it exists. Symlinks, including `directory` itself, are not followed."""
    if directory.is_symlink():
        directory.unlink()
    elif directory.exists():
        try:
            shutil.rmtree(directory)
        except PermissionError:  # Go's module cache, for example, has read-only directories
            for parent, subdirectories, _ in directory.walk():
                for name in subdirectories:
                    os.chmod(parent / name, 0o700)
            shutil.rmtree(directory)
