"""Adds a merge's objects to the source in the form in which `git commit` or `git fetch` would."""

import struct
from pathlib import Path
lazy import tempfile
lazy from collections.abc import Iterable

from nonet.git.scratch_repository import ScratchRepository

# Loose objects are compressed again one by one, so a merge above either limit stays a pack.
MAX_LOOSE_OBJECTS = 1000
MAX_LOOSE_BYTES = 16 << 20
_PACK_HEADER = struct.Struct(">8xI")
_FSYNC_OPTIONS = ("-c", "core.fsync=loose-object", "-c", "core.fsyncMethod=batch")


def deliver_objects(
    scratch: ScratchRepository, destination: Path, commit: str, excluded: Iterable[str], *alternates: Path
) -> None:
    """Add what `commit` reaches and `excluded` doesn't to the object directory `destination`."""
    # `git gc` deletes a `tmp_` directory that a crash has left.
    with tempfile.TemporaryDirectory(dir=destination, prefix="tmp_objdir-nonet-") as staging_directory:
        scratch.pack_objects(Path(staging_directory), [commit], excluded, *alternates)
        for pack in Path(staging_directory).glob("pack/*.pack"):
            content = pack.read_bytes() if pack.stat().st_size <= MAX_LOOSE_BYTES else b""
            if content and _PACK_HEADER.unpack_from(content)[0] <= MAX_LOOSE_OBJECTS:
                env = {"GIT_OBJECT_DIRECTORY": str(destination)}
                scratch.run_git(*_FSYNC_OPTIONS, "unpack-objects", "-q", stdin=content, env=env)
                continue
            (destination / "pack").mkdir(exist_ok=True)
            for path in sorted(pack.parent.glob(f"{pack.stem}.*"), key=lambda path: path.suffix == ".idx"):
                path.replace(destination / "pack" / path.name)
