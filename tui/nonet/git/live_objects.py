"""Manages the lifetime of the objects that are written for a `LiveClone`.

They are pruned once the live diff no longer needs them. Durable objects are copied out first: a checkpoint to
the checkpoint store, and a reviewed snapshot to the scratch repository, which the agent's `git gc` doesn't
affect either.
"""

import fcntl
import os
import re
import time
from contextlib import contextmanager, suppress
from pathlib import Path
lazy from collections.abc import Callable, Iterator, Sequence

from nonet.git.command import run_git
from nonet.git.live_lfs import prune_lfs_objects, retain_lfs_objects
from nonet.git.object_cache import copy_file
from nonet.git.packs import delete_pack, list_packed_objects
from nonet.git.repository import resolve_target
from nonet.git.scratch_repository import ScratchRepository, get_scratch_repository_path
from nonet.git.snapshot import get_snapshot_object_directory, take_snapshot
from nonet.model.clone import Clone, LiveClone, MergePreview, Snapshot
from nonet.sandbox.mark import is_untrusted
from nonet.util import storage
from nonet.util.filesystem import lock_file
from nonet.util.paths import create_private_directory

GRACE_SECONDS = 20.0
"""A newer object is never pruned: conflict detection or the side panel may be reading it."""
MIN_COMPACTION_BYTES = 16 << 20
_MAX_COMPACTED_OBJECT_BYTES = 64 << 20


@contextmanager
def hold_live_objects(clone: Clone) -> Iterator[LiveClone]:
    """Yield `clone` as a `LiveClone`, none of whose objects is pruned until the block ends."""
    with _get_lock_path(clone).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield clone.as_live()


def take_pinned_snapshot(clone: Clone) -> Snapshot:
    """Return a snapshot of `clone` that stays readable even if the agent prunes while a merge waits."""
    with hold_live_objects(clone) as live:
        snapshot = take_snapshot(live)
        retain_lfs_objects(clone, snapshot.head, snapshot.tree)
        _pin_objects(clone, resolve_target(clone).tip, [snapshot.head, snapshot.tree])
    return snapshot


def pin_preview(clone: Clone, preview: MergePreview) -> None:
    """Copy the snapshot and the merge result of `preview` to the durable scratch repository."""
    retain_lfs_objects(clone, f"{preview.snapshot}^", preview.snapshot)
    _pin_objects(clone, preview.base, [preview.snapshot, f"{preview.snapshot}^{{tree}}", preview.tree])


def _pin_objects(clone: Clone, base: str, revisions: list[str]) -> None:
    """Copy what `revisions` reach, and the source's `base` doesn't, to the durable scratch repository."""
    repository, live = get_scratch_repository_path(clone.as_durable()), ScratchRepository(clone.as_live())
    destination = repository / "objects"
    with lock_file(repository / "pinned.lock"):
        previous = storage.load_json(record_path := repository / "pinned.json", list[str]) or []
        if previous == revisions:
            return
        excluded = (f"^{revision}" for revision in (base, f"{base}^{{tree}}", *previous))
        command = ("rev-list", "--objects", "--no-object-names", *revisions, *excluded, "--")
        pending = live.run_git(*command).text.split()
        if not is_untrusted(clone.path):  # there a file may be a symlink, or be rewritten through a hard link
            snapshot_directory = get_snapshot_object_directory(live.clone)
            pending = _transfer_loose_objects(pending, snapshot_directory, destination, os.link)
            pending = _transfer_loose_objects(pending, clone.path / ".git/objects", destination, copy_file)
        if pending := _transfer_loose_objects(pending, live.object_directory, destination, os.link):
            lines = "".join(f"{object_id}\n" for object_id in pending).encode()
            live.run_git("pack-objects", "-q", "--window=0", destination / "pack" / "pinned", stdin=lines)
        with suppress(OSError):  # without the record, the next call copies more than it needs to
            storage.save_json(record_path, revisions)


def share_objects(
    origin: ScratchRepository, destination: ScratchRepository, revision: str, base: str
) -> None:
    """Make what `revision` reaches, and the source's `base` doesn't, readable in `destination`."""
    command = ("rev-list", "--objects", "--no-object-names", revision, f"^{base}", f"^{base}^{{tree}}", "--")
    object_ids, directory = origin.run_git(*command).text.split(), destination.object_directory
    if pending := _transfer_loose_objects(object_ids, origin.object_directory, directory, os.link):
        lines = "".join(f"{object_id}\n" for object_id in pending).encode()
        origin.run_git("pack-objects", "-q", "--window=0", directory / "pack" / "pinned", stdin=lines)


def _transfer_loose_objects(
    object_ids: list[str], origin: Path, destination: Path, transfer: Callable[[str, str], None]
) -> list[str]:
    """Transfer those of `object_ids` that are loose in `origin` to `destination`. Return the others."""
    for prefix in {object_id[:2] for object_id in object_ids}:
        (destination / prefix).mkdir(exist_ok=True)
    remaining = []
    for object_id in object_ids:
        name = f"{object_id[:2]}/{object_id[2:]}"
        try:
            if not os.path.exists(f"{destination}/{name}"):
                transfer(f"{origin}/{name}", f"{destination}/{name}")
        except FileExistsError:  # git has just written it
            pass
        except OSError:
            remaining.append(object_id)
    return remaining


def prune_live_objects(clone: LiveClone, previews: Sequence[MergePreview]) -> None:
    """Delete the objects of `clone` that `previews` don't need. Do nothing while they are held."""
    with _get_lock_path(clone).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        scratch, cutoff = ScratchRepository(clone), time.time() - GRACE_SECONDS
        needed = _list_needed_objects(scratch, previews)
        scratch.invalidate_commit_cache()
        for directory in (get_snapshot_object_directory(clone), scratch.object_directory):
            for object_id, file in _list_loose_objects(directory):
                with suppress(FileNotFoundError):  # the temporary file of a git that is writing
                    if object_id not in needed and file.stat(follow_symlinks=False).st_mtime < cutoff:
                        os.unlink(file)
            for index in list(directory.glob("pack/*.idx")):  # git writes a very large file as a pack
                is_old = index.with_suffix(".pack").lstat().st_mtime < cutoff
                if is_old and needed.isdisjoint(list_packed_objects(scratch.path, index)):
                    delete_pack(index)
        scratch.invalidate_commit_cache()
        prune_lfs_objects(clone, (preview.snapshot for preview in previews), cutoff)


def compact_pinned_objects(clone: Clone) -> None:
    """Store the pinned objects as deltas, or a script that polls the diff keeps each version of a file whole.

    The pack is rewritten once the loose objects outweigh it, so the cost is proportional to what was pinned.
    """
    repository = get_scratch_repository_path(clone.as_durable())
    files = {
        object_id: file
        for object_id, file in _list_loose_objects(repository / "objects")
        if re.fullmatch(r"[0-9a-f]+", object_id) and file.stat().st_size <= _MAX_COMPACTED_OBJECT_BYTES
    }
    loose_bytes = sum(file.stat().st_blocks * 512 for file in files.values())
    old_packs = list(repository.glob("objects/pack/pinned-deltas-*.pack"))
    if loose_bytes < max(MIN_COMPACTION_BYTES, sum(pack.stat().st_size for pack in old_packs)):
        return
    packed = (list_packed_objects(repository, pack.with_suffix(".idx")) for pack in old_packs)
    lines = "".join(f"{object_id}\n" for object_id in set(files).union(*packed)).encode()
    options = ("-q", "--window=4", "--depth=200", "--threads=1", "--delta-base-offset")
    prefix = repository / "objects/pack/pinned-deltas"
    name = run_git(repository, "pack-objects", *options, prefix, stdin=lines).text
    for file in files.values():
        Path(file).unlink(missing_ok=True)
    for pack in old_packs:
        if name not in pack.name:
            delete_pack(pack)


def _get_lock_path(clone: Clone) -> Path:
    return create_private_directory(clone.state_directory) / "live.lock"


def _list_needed_objects(scratch: ScratchRepository, previews: Sequence[MergePreview]) -> set[str]:
    trees = [tree for preview in previews for tree in (f"{preview.snapshot}^{{tree}}", preview.tree)]
    revisions = "".join(f"{revision}\n" for revision in (*trees, f"^{previews[-1].base}^{{tree}}"))
    options = ("--objects", "--no-object-names", "--ignore-missing", "--missing=allow-any", "--stdin")
    reachable = scratch.run_git("rev-list", *options, stdin=revisions.encode()).text.split()
    return {*reachable, *(preview.snapshot for preview in previews)}


def _list_loose_objects(object_directory: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each loose object's id and file. No symlink is followed: a sandboxed git may have left one."""
    for directory in list(os.scandir(object_directory)):
        if re.fullmatch(r"[0-9a-f]{2}", directory.name) and directory.is_dir(follow_symlinks=False):
            yield from ((directory.name + file.name, file) for file in list(os.scandir(directory)))
