"""Stores the successive versions of a large file as deltas, so that each costs about what changed.

A delta's base must be in its own pack. Each such file therefore has one pack in the checkpoint store, which
is rewritten with every new version.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
lazy from collections.abc import Iterable

from nonet.git.command import run_git
from nonet.git.packs import delete_pack, list_packed_objects
from nonet.model.changes import ChangeStatus, FileChange
from nonet.model.clone import Clone

MIN_FILE_BYTES = 64 << 10
"""A smaller file is left to the store's periodic repack."""
MAX_FILE_BYTES = 512 << 20
"""git computes no delta for a larger file."""
MAX_FILES_PER_CHECKPOINT = 16
MAX_VERSIONS_PER_PACK = 200
"""Reading the oldest version applies this many deltas."""


def store_versions(
    store: Path, clone: Clone, series: str, changes: Iterable[FileChange], env: dict[str, str]
) -> list[str]:
    """Add the new side of the largest modified files in `changes` to `store`, and return those blob ids.

    Versions share a pack if they have the same path and `series`. `env` lets git read the blobs.
    """
    sizes = {}
    for change in changes:
        is_modified = change.status is ChangeStatus.MODIFIED and change.old.id != change.new.id
        if is_modified and change.new.has_content:
            with suppress(OSError):
                size = (clone.path / os.fsdecode(change.path)).lstat().st_size
                if MIN_FILE_BYTES <= size <= MAX_FILE_BYTES:
                    sizes[change.new] = size
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:MAX_FILES_PER_CHECKPOINT]
    for version in largest:
        key = hashlib.sha256(f"{clone.id} {series} ".encode() + version.path).hexdigest()[:16]
        _add_version(store, f"versions-{key}", version.id, sizes[version], env)
    return [version.id for version in largest]


def _add_version(store: Path, prefix: str, blob_id: str, file_size: int, env: dict[str, str]) -> None:
    directory = store / "objects" / "pack"
    old_packs, blob_ids = [], {blob_id}
    for index in list(directory.glob(f"{prefix}-*.idx")):
        packed, pack = list_packed_objects(store, index), index.with_suffix(".pack")
        if blob_id in packed:
            return
        # Above twice the file's size, rewriting the deltas for each version costs too much.
        if len(packed) >= MAX_VERSIONS_PER_PACK or pack.stat().st_size > 2 * file_size:
            _seal_pack(pack, prefix)
        else:
            old_packs.append(pack)
            blob_ids.update(packed)
    options = ("-q", "--window=10", f"--depth={MAX_VERSIONS_PER_PACK}", "--delta-base-offset")
    lines = "".join(f"{object_id}\n" for object_id in blob_ids).encode()
    name = run_git(store, "pack-objects", *options, directory / prefix, stdin=lines, env=env).text
    for pack in old_packs:
        if name not in pack.name:
            delete_pack(pack)


def _seal_pack(pack: Path, prefix: str) -> None:
    """Give `pack` the name of an ordinary pack, to which no version is added."""
    for path in (pack, pack.with_suffix(".idx")):
        with suppress(FileExistsError):
            path.with_name(path.name.replace(prefix, "pack")).hardlink_to(path)
    delete_pack(pack)
