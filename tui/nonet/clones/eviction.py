"""Frees space inside a clone that `gc` is about to delete, so that its work can be saved on a full disk."""

import os
from pathlib import Path

from nonet.git.command import run_git
from nonet.git.snapshot import RULE_FILES
from nonet.git.status import STATUS_COMMAND, WorktreeStatus, parse_status
from nonet.model.clone import Clone
from nonet.sandbox.mark import escapes_sandbox
from nonet.util import storage
from nonet.util.paths import StateFile


def read_status(clone: Clone) -> WorktreeStatus:
    """Return the status of `clone`. Unlike a snapshot, this writes nothing."""
    return parse_status(run_git(clone.path, *STATUS_COMMAND, "-uall", "--ignore-submodules=none").fields)


def delete_ignored_files(clone: Clone) -> None:
    run_git(clone.path, "--git-dir=.git", "--work-tree=.", "clean", "-q", "-fdX", allowed_statuses=(0, 1))


def evict_unmodified_files(clone: Clone) -> None:
    """Delete the files that equal their index entries. Marked skip-worktree, they stay in snapshots."""
    status = read_status(clone)
    modified = {*status.changed, *status.deleted}
    tracked = [entry[2:] for entry in run_git(clone.path, "ls-files", "-z", "-v").fields if entry[:1] == b"H"]
    evicted = []
    try:
        for path in tracked:
            file = clone.path / os.fsdecode(path)
            is_regular = file.is_file(follow_symlinks=False) and not escapes_sandbox(file)
            if is_regular and path not in modified and not path.endswith(RULE_FILES):
                file.unlink()
                evicted.append(path)
        storage.save_json(_get_record_path(clone), evicted)
        _run_git_on_paths(clone, evicted, "update-index", "--skip-worktree")
    except BaseException:
        _run_git_on_paths(clone, evicted, "checkout-index", "-q")
        raise


def restore_evicted_files(clone: Clone) -> None:
    """Check out the evicted files of `clone`, if there are any, because it will not be deleted."""
    if evicted := storage.load_json(_get_record_path(clone), list[bytes]):
        _run_git_on_paths(clone, evicted, "update-index", "--no-skip-worktree")
        _run_git_on_paths(clone, evicted, "checkout-index", "-q")
    delete_eviction_record(clone)


def delete_eviction_record(clone: Clone) -> None:
    _get_record_path(clone).unlink(missing_ok=True)


def _get_record_path(clone: Clone) -> Path:
    return clone.state_directory / StateFile.EVICTED_PATHS


def _run_git_on_paths(clone: Clone, paths: list[bytes], *command: str) -> None:
    run_git(clone.path, *command, "-z", "--stdin", stdin=b"".join(path + b"\0" for path in paths))
