"""What `nonet adopt` records, so that clones and sessions keep their paths when their source gets another.

Agents run in those paths and find their conversations by them. Each record is a symlink whose target is a
label, so that it is written atomically and read with one system call.
"""

import os
from pathlib import Path

from nonet.util import paths


def get_sources_directory() -> Path:
    return paths.get_data_directory() / "sources"


def get_owner_label(clone_path: Path) -> str:
    """Return the label of the source of the clone at `clone_path`, be it in use, in the trash or a draft."""
    return _read_label(_get_owner_link(clone_path)) or clone_path.parent.parent.name


def set_owner(clone_path: Path, source: Path) -> None:
    _write_label(_get_owner_link(clone_path), paths.get_source_label(source))


def list_clone_paths(source: Path) -> list[Path]:
    """List the clones of `source`, with drafts, adopted ones and those in the trash."""
    label, root = paths.get_source_label(source), get_sources_directory()
    links = root.glob("*/adopted/*")
    directories = {root / label, *(link.parent.parent for link in links if _read_label(link) == label)}
    patterns = ("clones/*", "trash/[!.]*")
    clone_paths = (
        path for directory in directories for pattern in patterns for path in directory.glob(pattern)
    )
    return sorted(path for path in clone_paths if get_owner_label(path) == label)


def get_adopted_session_name(label: str) -> str:
    """Return the name of the session that commands use in the source with this label."""
    return _read_label(_get_alias_link(label)) or label


def set_adopted_session_name(source: Path, name: str) -> None:
    """Give `source` the session `name`. The path that had that session gets the one that `source` had."""
    label = paths.get_source_label(source)
    previous = get_adopted_session_name(label)
    labels = {name, *(link.name for link in _get_alias_link(label).parent.glob("[!.]*"))}
    for other in labels:
        if get_adopted_session_name(other) == name:
            _write_label(_get_alias_link(other), previous)
    _write_label(_get_alias_link(label), name)


def _get_owner_link(clone_path: Path) -> Path:
    return clone_path.parent.parent / "adopted" / clone_path.name.lstrip(".").removesuffix(".draft")


def _get_alias_link(label: str) -> Path:
    return paths.get_data_directory() / "aliases" / label


def _read_label(link: Path) -> str:
    try:
        return os.readlink(link)
    except FileNotFoundError, NotADirectoryError:
        return ""


def _write_label(link: Path, label: str) -> None:
    (temporary := paths.create_private_directory(link.parent) / f".{link.name}").unlink(missing_ok=True)
    temporary.symlink_to(label)
    temporary.replace(link)
