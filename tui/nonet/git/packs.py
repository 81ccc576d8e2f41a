"""Reads and deletes single pack files."""

from pathlib import Path

from nonet.git.command import run_git


def list_packed_objects(repository: Path, index: Path) -> list[str]:
    """Return the ids of the objects in the pack whose `.idx` file is `index`."""
    listing = run_git(repository, "show-index", stdin=index.read_bytes()).text
    return [line.split()[1] for line in listing.splitlines()]


def delete_pack(pack: Path) -> None:
    """Delete every file of `pack`: the index first, so that no reader opens an incomplete pack."""
    pack.with_suffix(".idx").unlink(missing_ok=True)
    for path in pack.parent.glob(f"{pack.stem}.*"):
        path.unlink(missing_ok=True)
