"""Keeps a clone's copies of the source's untracked agent files, such as `CLAUDE.local.md`, up to date."""

import logging
import os
from itertools import islice
from pathlib import Path, PurePath
lazy from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from nonet.git.clone_metadata import load_clone_metadata, save_clone_metadata
from nonet.git.command import run_git
from nonet.git.config import add_exclude_patterns
from nonet.git.status import is_under
from nonet.isolation.clone_directory import CloneDirectory
from nonet.model.clone import Clone
from nonet.util import storage
from nonet.util.text import is_utf8

_logger = logging.getLogger(__name__)

MAX_FILE_COUNT = 2000
"""For each path of a profile."""
MAX_FILE_BYTES = 10 << 20
_SIGNATURES_FILE_NAME = "carried.json"

type _Signature = tuple[int, int]


def expand_paths(paths: Iterable[str], subdirectory: str) -> list[str]:
    """Return `paths` in the root and in each directory down to `subdirectory`: agents search all of them."""
    directories = [*reversed(PurePath(subdirectory).parents), PurePath(subdirectory)]
    return [str(directory / path) for path in paths for directory in directories]


def carry_agent_files(clone: Clone, untracked_paths: Collection[str], ignored_paths: Collection[str]) -> None:
    """Copy the source's untracked files in `untracked_paths`, and its ignored ones in `ignored_paths`.

    A copy follows later changes of its original, unless it was edited in the clone.
    """
    signatures_path = clone.state_directory / _SIGNATURES_FILE_NAME
    saved = storage.load_json(signatures_path, dict[str, _Signature]) or {}
    signatures, directory = dict(saved), CloneDirectory(clone.path)
    originals: dict[str, os.stat_result] = {}
    for paths, options in ((untracked_paths, ()), (ignored_paths, ("--ignored", "--exclude-standard"))):
        outdated = {
            path: status
            for path, status in _list_source_files(clone.source, paths)
            if _is_outdated(_read_signature(clone.path / path), saved.get(path), _get_signature(status))
        }
        originals |= {path: outdated[path] for path in _select_untracked(clone.source, outdated, *options)}
    for path in exclude_untracked_paths(clone, originals):
        try:
            directory.write_file(path, (clone.source / path).read_bytes(), originals[path])
            signatures[path] = _get_signature(originals[path])
        except (NotADirectoryError, FileNotFoundError, PermissionError) as error:
            _logger.info("Not copying %s to %s: %s", path, clone.path, error)
    for path, signature in saved.items():
        if not os.path.lexists(clone.source / path) and _read_signature(clone.path / path) == signature:
            directory.delete_file(path)
            del signatures[path]
    if signatures != saved:
        storage.save_json(signatures_path, signatures)


def exclude_untracked_paths(clone: Clone, paths: Collection[str]) -> list[str]:
    """Exclude those `paths` that `clone` doesn't track from its snapshots and merges, and return them."""
    if not paths:
        return []
    tracked = set(run_git(clone.path, "ls-files", "-z", "--", *_get_top_levels(paths)).fields)
    untracked = [path for path in map(os.fsencode, paths) if not is_under(path, tracked)]
    if (metadata := load_clone_metadata(clone)) and not set(untracked) <= set(metadata.copied):
        save_clone_metadata(clone, replace(metadata, copied=tuple({*metadata.copied, *untracked})))
    add_exclude_patterns(clone.path, untracked)
    return list(map(os.fsdecode, untracked))


def _is_outdated(copy: _Signature | None, copied: _Signature | None, original: _Signature) -> bool:
    """`copy` is the clone's file now, and `copied` is that file when nonet wrote it."""
    return copy is None or copy == copied != original


def _get_signature(status: os.stat_result) -> _Signature:
    return status.st_mtime_ns, status.st_size


def _read_signature(path: Path) -> _Signature | None:
    try:
        return _get_signature(path.lstat())
    except OSError:
        return None


def _list_source_files(source: Path, paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the files in `paths`. Symlinks are followed, because their targets may be missing in a clone."""
    for path in paths:
        nested = (
            parent / name for parent, _, names in (source / path).walk(follow_symlinks=True) for name in names
        )
        for file in [source / path, *islice(nested, MAX_FILE_COUNT)]:
            name = str(file.relative_to(source))
            if file.is_file() and is_utf8(name) and (status := file.stat()).st_size <= MAX_FILE_BYTES:
                yield name, status


def _select_untracked(source: Path, paths: Collection[str], *options: str) -> list[str]:
    if not paths:
        return []
    command = ("ls-files", "-z", "--others", "--directory", *options, "--", *_get_top_levels(paths))
    untracked = {path.removesuffix(b"/") for path in run_git(source, *command).fields}
    return [path for path in paths if is_under(os.fsencode(path), untracked)]


def _get_top_levels(paths: Iterable[str]) -> set[str]:
    """Return the first component of each of `paths`. git matches no pathspec that passes a symlink."""
    return {path.partition("/")[0] for path in paths}
