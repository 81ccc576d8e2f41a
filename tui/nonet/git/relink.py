"""Links a source's clones and checkpoint store to one intact copy of its history, in the object cache."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path
lazy from collections.abc import Iterator

from nonet.git.command import GitCommandError, quote_for_git, run_git
from nonet.git.object_cache import RETIRED, ObjectCache, add_file, copy_file, open_cache, scan_files
from nonet.git.repository import get_git_directories
from nonet.sandbox.mark import find_sandboxed_clone
from nonet.util.paths import CHECK_CLONE_DIRECTORY_NAME, get_source_directory, get_source_label
from nonet.util.relocation import list_clone_paths

_logger = logging.getLogger(__name__)

_MAX_QUICK_PACK_BYTES = 32 << 20
_SAMPLE_COUNT = 32
_PACK_PREFIX = "objects/pack/"
_RETAINED_PREFIX = f"{_PACK_PREFIX}retained"
"""The prefix of packs that hold what a replaced pack had, and the source no longer has."""


def link_object_cache(source: Path, submodule: Path, git_directory: Path) -> None:
    """Add all objects of `source / submodule` to `git_directory`, sharing no inode with the source."""
    with open_cache(_get_cache_directory(source, submodule)) as cache:
        cache.verify(_MAX_QUICK_PACK_BYTES)
        cache.refresh(get_git_directories(source / submodule)[1])
        if cache.manifest.damaged:
            _Relinker(cache, source, submodule).relink_all()
        # A sandboxed agent must not be able to write to a file that any other repository reads.
        cache.link_into(git_directory, copy=find_sandboxed_clone(git_directory) is not None)


def repair_history(source: Path, *, quick: bool = False) -> None:
    """Replace the cache's damaged files in every repository. With `quick`, verify only a sample."""
    for submodule in list_repositories(source):
        if (directory := _get_cache_directory(source, submodule)).exists():
            with open_cache(directory) as cache:
                if quick:
                    names = list(cache.manifest.files)
                    packs = [name for name in names if _PACK_PREFIX in name]
                    cache.verify(0, {*packs, *names[:: len(names) // _SAMPLE_COUNT + 1]})
                if cache.manifest.damaged or not quick:
                    cache.verify()
                if cache.manifest.damaged:
                    cache.refresh(get_git_directories(source / submodule)[1])
                    _Relinker(cache, source, submodule).relink_all()


def deduplicate_history(source: Path, *, force: bool = False) -> None:
    """Relink every repository to the cache's current files, if the last refresh retired any, or if `force`.

    The first call also replaces the hard links into the source that repositories made by 0.1.0 have.
    """
    for submodule in list_repositories(source):
        if not any(_list_git_directories(source, submodule)):
            continue
        with open_cache(_get_cache_directory(source, submodule)) as cache:
            if force or cache.manifest.needs_relink:
                cache.verify()
                cache.refresh(get_git_directories(source / submodule)[1])
                _Relinker(cache, source, submodule).relink_all()


def _get_cache_directory(source: Path, submodule: Path) -> Path:
    name = get_source_label(submodule) if submodule.parts else "source"
    return get_source_directory(source) / "cache" / name


def list_repositories(source: Path, submodule: Path = Path()) -> Iterator[Path]:
    """Yield the paths, relative to `source`, of itself and of its submodules that are checked out."""
    if not ((repository := source / submodule) / ".git").exists():
        return
    yield submodule
    if (repository / ".gitmodules").is_file():
        query = ("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
        for field in run_git(repository, *query, allowed_statuses=(0, 1, 128)).fields:
            path = Path(os.fsdecode(field.partition(b"\n")[2]))
            if (repository / path).resolve().parent.is_relative_to(repository.resolve()):
                yield from list_repositories(source, submodule / path)


def _list_git_directories(source: Path, submodule: Path) -> Iterator[Path]:
    """Yield the git directories that may link to the cache: none that is sandboxed or behind a symlink."""
    root = get_source_directory(source).resolve()
    clones = [path.parent.resolve() / path.name for path in list_clone_paths(source)]
    clones.append(root / CHECK_CLONE_DIRECTORY_NAME)
    directories = [clone / submodule / ".git" for clone in clones if not find_sandboxed_clone(clone)]
    for directory in [*directories, *([] if submodule.parts else [root / "vault.git"])]:
        object_directories = (directory / _PACK_PREFIX, directory / "lfs/objects")
        if (directory / "objects").is_dir() and all(path.resolve() == path for path in object_directories):
            yield directory


class _Relinker:
    """One pass over all repositories. It adds files before it deletes any, so git can run meanwhile."""

    def __init__(self, cache: ObjectCache, source: Path, submodule: Path) -> None:
        self.cache, self.source, self.submodule = cache, source, submodule
        self._retained: dict[str, list[str]] = {}
        sizes = (
            cache.manifest.files[name].size for name in cache.list_current() if name.startswith(_PACK_PREFIX)
        )
        self._min_history_bytes = max(sum(sizes) // 2, 1 << 20)
        self._inodes: dict[str, int] = {}
        for name in cache.manifest.files:
            with suppress(FileNotFoundError):
                self._inodes[name] = os.stat(cache.get_path(name)).st_ino

    def relink_all(self) -> None:
        is_complete = True
        for directory in _list_git_directories(self.source, self.submodule):
            try:
                self._relink_repository(directory)
            except (GitCommandError, OSError) as error:  # such as a clone that was just moved to the trash
                _logger.warning("Can't relink the objects of %s: %s", directory, error)
                is_complete = False
        if is_complete:
            self.cache.delete_unused()
            self.cache.manifest.needs_relink = False

    def _relink_repository(self, directory: Path) -> None:
        is_checkpoint_store = directory.name == "vault.git"
        damaged, stale = [], []
        for name, status in _stat_object_files(directory):
            if (cached_name := _get_cached_name(name)) in self._inodes:
                if status.st_ino != self._inodes[cached_name]:
                    self._replace_file(name, directory)
            elif RETIRED + name in self.cache.manifest.damaged and self._is_retired(name, status):
                damaged.append(name)
            elif status.st_nlink > 1 or self._is_whole_history(name, status):
                stale.append(name)
        if damaged or any(not name.startswith((_RETAINED_PREFIX, "lfs/")) for name in stale):
            self.cache.link_into(directory)
            self._sync_packs()
            for name in damaged:
                _delete_object_file(directory, name)
            for name in stale:
                is_pack = name.startswith(_PACK_PREFIX) and name.endswith(".pack")
                if is_pack and not name.startswith(_RETAINED_PREFIX) and (directory / name).exists():
                    for retained in self._retain_objects(directory, name):
                        origin = self.cache.get_path(RETIRED + retained)
                        add_file(origin, f"{directory}/{retained}", copy=is_checkpoint_store)
                    _delete_object_file(directory, name)
            self._run_git(directory, "prune-packed", "-q")
        # What the source no longer has can't be repaired from it, so the store gets a private copy.
        for name in stale:
            with suppress(FileNotFoundError):
                if is_checkpoint_store or not self._is_retired(name, (directory / name).stat()):
                    copy_file(directory / name, directory / name)

    def _is_whole_history(self, name: str, status: os.stat_result) -> bool:
        """Return whether an unshared pack is an old copy of the history: a last link, or from `git gc`."""
        is_pack = name.startswith(f"{_PACK_PREFIX}pack-") and name.endswith(".pack")
        return is_pack and (name in self._retained or status.st_size >= self._min_history_bytes)

    def _is_retired(self, name: str, status: os.stat_result) -> bool:
        return self._inodes.get(RETIRED + _get_cached_name(name)) == status.st_ino

    def _replace_file(self, name: str, directory: Path) -> None:
        (temporary_path := directory / f"{name}.part").unlink(missing_ok=True)
        add_file(self.cache.get_path(_get_cached_name(name)), str(temporary_path), copy=False)
        temporary_path.replace(directory / name)

    def _sync_packs(self) -> None:
        """Flush the new packs, so that a power failure after the old ones are deleted loses no object."""
        for pack in (self.cache.directory / _PACK_PREFIX).glob("*"):
            with pack.open("rb") as file:
                os.fsync(file.fileno())

    def _retain_objects(self, directory: Path, pack: str) -> list[str]:
        """Pack the objects of `pack` that the cache lacks, once for all repositories. Return the files."""
        if pack not in self._retained:
            prefix = Path(self.cache.get_path(RETIRED + _RETAINED_PREFIX))
            prefix.parent.mkdir(parents=True, exist_ok=True)
            command = ("pack-objects", "-q", "--stdin-packs", "--local", "--non-empty", prefix)
            names = []
            for checksum in self._run_git(directory, *command, stdin=f"{Path(pack).name}\n").split():
                names += [f"{_RETAINED_PREFIX}-{checksum}{suffix}" for suffix in (".pack", ".idx")]
                if (directory / pack).with_suffix(".promisor").exists():
                    names.insert(0, f"{_RETAINED_PREFIX}-{checksum}.promisor")
                    Path(self.cache.get_path(RETIRED + names[0])).touch()
            for name in names:
                self.cache.register_file(RETIRED + name)
            self._retained[pack] = names
        return self._retained[pack]

    def _run_git(self, directory: Path, *args: str | Path, stdin: str = "") -> str:
        """Run git on the objects of `directory` and the cache, but with the source's configuration."""
        env = {
            "GIT_OBJECT_DIRECTORY": str(directory / "objects"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": quote_for_git(self.cache.get_path("objects")),
            "GIT_NO_LAZY_FETCH": "1",
        }
        command = ("-c", "core.multiPackIndex=false", "-c", "core.commitGraph=false", *args)
        return run_git(self.source / self.submodule, *command, stdin=stdin.encode(), env=env).text


def _stat_object_files(directory: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yield every file in the object stores, those of a `.git` that was set aside in `directory` included."""
    for object_directory in (directory / "objects", directory / "lfs/objects", *directory.glob("replaced-*")):
        if not object_directory.is_symlink():
            for name, entry in scan_files(
                str(object_directory), f"{object_directory.relative_to(directory)}/"
            ):
                with suppress(FileNotFoundError):
                    yield name, entry.stat()


def _get_cached_name(name: str) -> str:
    """Return the cache's name for a file, which differs for one in a `.git` that was set aside."""
    return re.sub(r"^(replaced-\d+/)+", "", name) if name.startswith("replaced-") else name


def _delete_object_file(directory: Path, name: str) -> None:
    """Delete a file; of a pack, all files, and first the indexes through which git finds it."""
    path = directory / name
    paths = [path]
    if name.startswith(_PACK_PREFIX):
        paths = [*path.parent.glob("multi-pack-index*"), path.with_suffix(".idx")]
        paths += path.parent.glob(f"{path.stem}.*")
    for path in paths:
        if not path.is_dir():
            path.unlink(missing_ok=True)
