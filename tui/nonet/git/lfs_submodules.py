"""Copies and checks what a merge needs besides git objects: LFS files, and the commits of submodules."""

import os
import re
import threading
from pathlib import Path
lazy import shutil
lazy from collections.abc import Iterable, Sequence

from nonet.git.command import run_git
from nonet.git.repository import find_commit
from nonet.git.scratch_repository import ScratchRepository, TreeChange, TreeEntry
from nonet.model.changes import SUBMODULE
from nonet.model.clone import Clone
from nonet.sandbox.mark import escapes_sandbox
from nonet.util.errors import PreconditionError
from nonet.util.text import format_paths

_MAX_POINTER_BYTES = 1024
_POINTER = re.compile(r"^([0-9a-f]+)\nversion \S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})$", re.MULTILINE)


def copy_lfs_objects(
    scratch: ScratchRepository, changes: Sequence[TreeChange], git_directory: Path, clone: Clone | None = None
) -> None:
    """Copy the content of the LFS files that `changes` write to `git_directory`.

    They come from `clone`, by default that of `scratch`.
    """
    lfs_directory = (clone or scratch.clone).path / ".git/lfs"
    if (lfs_directory / "objects").is_dir():
        digests = read_lfs_digests(scratch, [change.new for change in changes]).values()
        transfer_lfs_objects(digests, lfs_directory, git_directory / "lfs")


def read_lfs_digests(scratch: ScratchRepository, entries: Iterable[TreeEntry]) -> dict[str, str]:
    """Return the digest of the content of each LFS pointer among `entries`, by blob id."""
    blob_ids = "".join(f"{entry.id}\n" for entry in entries if entry.mode not in (0, SUBMODULE)).encode()
    sizes = scratch.run_git("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=blob_ids).text
    rows = (row for row in map(str.split, sizes.splitlines()) if row[1].isdigit())
    small_blob_ids = "".join(f"{blob_id}\n" for blob_id, size in rows if int(size) < _MAX_POINTER_BYTES)
    pointers = scratch.run_git("cat-file", "--batch=%(objectname)", stdin=small_blob_ids.encode()).text
    return dict(_POINTER.findall(pointers))


def get_lfs_object_path(lfs_directory: Path, digest: str) -> Path:
    return lfs_directory / "objects" / digest[:2] / digest[2:4] / digest


def transfer_lfs_objects(digests: Iterable[str], origin_directory: Path, destination_directory: Path) -> None:
    """Copy those of `digests` that `origin_directory` has and `destination_directory` lacks."""
    for digest in digests:
        origin = get_lfs_object_path(origin_directory, digest)
        destination = get_lfs_object_path(destination_directory, digest)
        if origin.is_file() and not destination.exists() and not escapes_sandbox(origin):
            destination.parent.mkdir(parents=True, exist_ok=True)
            temporary_path = destination.with_suffix(f".{threading.get_ident()}.part")
            shutil.copyfile(origin, temporary_path)
            temporary_path.replace(destination)


def check_submodule_commits_published(scratch: ScratchRepository, changes: Sequence[TreeChange]) -> None:
    """Raise if `changes` point a submodule at a commit that would be lost with the clone."""
    unpublished_paths = [
        path
        for path, _, new in changes
        if new.mode == SUBMODULE and _is_only_in_clone(scratch.clone, os.fsdecode(path), new.id)
    ]
    if unpublished_paths:
        raise PreconditionError(
            f"{format_paths(unpublished_paths)}: the submodule's new commit is only in the clone.",
            hint="Push it first.",
            code="submodule_commit_unpublished",
        )


def check_submodule_commits_available(clone: Clone, changes: Sequence[TreeChange]) -> None:
    """Raise if a sync couldn't update a submodule, whose old commit would then appear as a pane's change."""
    for path, old, new in changes:
        checkouts = [root / os.fsdecode(path) for root in (clone.path, clone.source)]
        initialized = [checkout for checkout in checkouts if (checkout / ".git").exists()]
        if (
            old.mode == new.mode == SUBMODULE
            and checkouts[0] in initialized
            and not any(find_commit(checkout, new.id) for checkout in initialized)
        ):
            raise PreconditionError(
                f"Your {format_paths([path])} lacks the target's commit.",
                hint="Run `git submodule update` first.",
                code="submodule_commit_missing",
            )


def _is_only_in_clone(clone: Clone, submodule: str, commit: str) -> bool:
    return (
        (clone.path / submodule / ".git").exists()
        and not _is_reachable(clone.path / submodule, commit, "refs/remotes")
        and not _is_reachable(clone.source / submodule, commit)
    )


def _is_reachable(repository: Path, commit: str, *ref_patterns: str) -> bool:
    if not (repository / ".git").exists():
        return False
    command = ("for-each-ref", "--count=1", "--contains", commit, *ref_patterns)
    return bool(run_git(repository, *command, allowed_statuses=(0, 128, 129)).stdout)
