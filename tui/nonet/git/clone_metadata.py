"""Saves how a clone was created: `clone.json`, `baseline.json` and the source marker."""

import os
from pathlib import Path

from msgspec import Struct

from nonet.model.clone import Clone
from nonet.util import storage


class CloneMetadata(Struct, frozen=True):
    id: str
    start: str
    """The commit at which the clone was created."""
    tree: str
    """Its initial files."""
    time: float
    allow_push: bool = False
    copied: tuple[bytes, ...] = ()
    """Ignored files and directories that were copied from the source. They are in no snapshot."""
    raw_tree: str = ""
    """As in a `Checkpoint`, for `tree`."""


def load_clone_metadata(clone: Clone) -> CloneMetadata | None:
    return storage.load_json(clone.state_directory / "clone.json", CloneMetadata)


def save_clone_metadata(clone: Clone, metadata: CloneMetadata) -> None:
    storage.save_json(clone.state_directory / "clone.json", metadata)


def get_copied_paths(clone: Clone) -> tuple[bytes, ...]:
    metadata = load_clone_metadata(clone)
    return metadata.copied if metadata else ()


def save_baseline(clone: Clone, tree: str) -> None:
    """Record that nonet set the files of `clone` to `tree`, so that no turn includes that change."""
    storage.save_json(clone.state_directory / "baseline.json", tree)


def pop_baseline(clone: Clone) -> str | None:
    tree = storage.load_json(clone.state_directory / "baseline.json", str)
    (clone.state_directory / "baseline.json").unlink(missing_ok=True)
    return tree


def write_source_marker(directory: Path, source: Path) -> None:
    """Record in the `.git` of `directory` that nonet cloned it from `source`."""
    (path := directory / ".git" / "nonet-source").unlink(missing_ok=True)  # an agent may have left a symlink
    with path.open("xb") as file:
        file.write(bytes(source))


def read_source_marker(directory: Path) -> Path | None:
    """Return the source of the clone in `directory`, or None if nonet didn't create its `.git`."""
    try:
        return Path(os.fsdecode((directory / ".git" / "nonet-source").read_bytes()))
    except FileNotFoundError, NotADirectoryError:
        return None
