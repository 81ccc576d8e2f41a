"""The directories and scripts that nonet generates for one clone's environment."""

import os
import shlex
from pathlib import Path
lazy import hashlib
lazy from collections.abc import Callable, Mapping

from nonet.model.clone import Clone
from nonet.util.filesystem import remove_directory
from nonet.util.paths import ENVIRONMENT_DIRECTORY_NAME

_ORIGIN_LINK = ".nonet-origin"


def get_environment_directory(clone: Clone) -> Path:
    return clone.state_directory / ENVIRONMENT_DIRECTORY_NAME


def create_directory(
    root: Path, kind: str, key: object, populate: Callable[[Path, Path], None], origin: Path | None = None
) -> Path:
    """Return the directory in `root` for `kind` and `key`, which appears complete or not at all.

    `populate` gets the directory to write to and its final path. `origin` is the directory that it replaces.
    """
    directory = root / f"{kind}-{hashlib.sha256(ascii(key).encode()).hexdigest()[:10]}"
    if not directory.exists():
        remove_directory(temporary_directory := root / f".{directory.name}")
        temporary_directory.mkdir()
        populate(temporary_directory, directory)
        if origin:
            directory.with_suffix(_ORIGIN_LINK).unlink(missing_ok=True)
            directory.with_suffix(_ORIGIN_LINK).symlink_to(origin)
        temporary_directory.rename(directory)
    return directory


def create_program_directory(root: Path, scripts: Mapping[str, bytes]) -> Path:
    """Return a directory in `root`, for PATH, that has each of `scripts` as a program of that name."""

    def write_scripts(directory: Path, _: Path) -> None:
        for name, script in scripts.items():
            (directory / name).write_bytes(script)
            (directory / name).chmod(0o755)

    return create_directory(root, "bin", sorted(scripts.items()), write_scripts)


def get_original_path(path: Path) -> Path | None:
    """Return the user's path that the generated `path` replaces, or None if it replaces nothing.

    Any other path is returned as it is.
    """
    if ENVIRONMENT_DIRECTORY_NAME not in path.parts[:-1]:
        return path
    directory = Path(*path.parts[: path.parts.index(ENVIRONMENT_DIRECTORY_NAME) + 2])
    link = directory.with_suffix(_ORIGIN_LINK)
    return link.readlink() / path.relative_to(directory) if link.is_symlink() else None


def format_launcher(*command: str | Path) -> bytes:
    """Return a script that runs `command`. Unlike a symlink, it lets no installer overwrite the program."""
    return os.fsencode(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')


def write_links(directory: Path, targets: Mapping[str, Path]) -> None:
    for name, target in targets.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).symlink_to(target)
