"""Manages the content that the LFS filter stores for the snapshots of a `LiveClone`.

The filter stores every version that git reads, so it writes to a temporary directory. A version moves to the
clone's own LFS store when its snapshot becomes durable.
"""

from contextlib import suppress
from pathlib import Path
lazy from collections.abc import Iterable

from nonet.git.lfs_submodules import read_lfs_digests, transfer_lfs_objects
from nonet.git.repository import get_git_directories
from nonet.git.scratch_repository import ScratchRepository
from nonet.model.clone import Clone


def get_live_lfs_directory(clone: Clone) -> Path:
    return clone.state_directory / "live" / "lfs"


def retain_lfs_objects(clone: Clone, head: str, snapshot: str) -> None:
    """Copy the LFS content that the tree-ish `snapshot` adds to the commit `head` into `clone`."""
    if _list_objects(clone):
        digests = _list_digests(clone, [(head, snapshot)])
        common_directory = get_git_directories(clone.path)[1]
        transfer_lfs_objects(digests, get_live_lfs_directory(clone), common_directory / "lfs")


def prune_lfs_objects(clone: Clone, snapshot_commits: Iterable[str], cutoff: float) -> None:
    """Delete the temporary content from before `cutoff` that none of `snapshot_commits` adds."""
    if files := _list_objects(clone):
        needed = _list_digests(clone, [(f"{commit}^", commit) for commit in snapshot_commits])
        for file in files:
            if file.name not in needed and file.stat().st_mtime < cutoff:
                file.unlink()
                with suppress(OSError):
                    file.parent.rmdir()


def _list_objects(clone: Clone) -> list[Path]:
    return list(get_live_lfs_directory(clone).glob("objects/??/??/*"))


def _list_digests(clone: Clone, ranges: Iterable[tuple[str, str]]) -> set[str]:
    scratch = ScratchRepository(clone.as_live())
    entries = {change.new for old, new in ranges for change in scratch.diff_trees(old, new)}
    return set(read_lfs_digests(scratch, entries).values())
