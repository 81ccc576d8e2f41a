"""nonet's own copy of a source's object files, to which clones and the checkpoint store have hard links.

Object files are named by their content, so a refresh copies only the names that are new. A write through
one clone's link changes the file for all, so a manifest records each file's size, mtime and checksum.
"""

import logging
import math
import os
import re
import stat
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path
lazy from collections.abc import Iterable, Iterator

from msgspec import Struct

from nonet.util import storage
from nonet.util.errors import CorruptFileError, PreconditionError
from nonet.util.filesystem import lock_file

_logger = logging.getLogger(__name__)

RETIRED = "retired/"
"""The prefix of cached files that are damaged or gone from the source, and may still have links."""
_OBJECT_FILE = re.compile(
    r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/[^./]+\.(pack|rev|promisor|idx))|lfs/objects/../../[0-9a-f]{64}"
)
_READ_ONLY_MODE = 0o444
_MAX_ALTERNATE_DEPTH = 5  # git's own limit
_MAX_REFRESH_ATTEMPTS = 5


class CachedFile(Struct, array_like=True):
    size: int
    mtime_ns: int
    checksum: int


class Manifest(Struct):
    files: dict[str, CachedFile] = {}
    """By path relative to the cache, which is the path in a git directory unless it has `RETIRED`."""
    damaged: set[str] = set()
    """The files that failed verification, and that repositories may still link to."""
    needs_relink: bool = True


def scan_files(directory: str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the regular files under `directory`, each with its relative path after `prefix`."""
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except FileNotFoundError, NotADirectoryError:
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from scan_files(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file(follow_symlinks=False):
            yield prefix + entry.name, entry


def list_object_files(git_directory: Path) -> dict[str, str]:
    """Map the name of each pack, loose object and LFS object to its path, following alternates."""
    # Loose objects sort before `pack`, so one that a concurrent repack moves is still found in its pack.
    scans = [
        scan_files(str(path), "objects/") for path in _list_object_directories(git_directory / "objects")
    ]
    scans.append(scan_files(f"{git_directory}/lfs/objects", "lfs/objects/"))
    return {name: entry.path for scan in scans for name, entry in scan if _OBJECT_FILE.fullmatch(name)}


def _list_object_directories(object_directory: Path, depth: int = 0) -> Iterator[Path]:
    yield object_directory
    if depth < _MAX_ALTERNATE_DEPTH and (alternates := object_directory / "info/alternates").is_file():
        for line in alternates.read_bytes().splitlines():
            if line and not line.startswith(b"#"):
                yield from _list_object_directories(
                    object_directory / os.fsdecode(line.strip(b'"')), depth + 1
                )


def copy_file(origin: str | Path, destination: str | Path) -> None:
    """Atomically replace `destination` with a copy, by reflink where the file system has it."""
    temporary_path = Path(f"{destination}.part")
    try:
        temporary_path.unlink(missing_ok=True)
        Path(origin).copy(temporary_path).chmod(_READ_ONLY_MODE)
        temporary_path.replace(destination)
    finally:
        temporary_path.unlink(missing_ok=True)


def _compute_checksum(path: str) -> int:
    checksum = 0
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(1 << 18):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


class ObjectCache:
    """The cache of one repository: a source, or one of its submodules. Open it with `open_cache`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.modified = False
        try:
            self.manifest = storage.load_json(directory / "manifest.json", Manifest) or Manifest()
        except CorruptFileError as error:  # files that no manifest lists are copied again
            _logger.warning("Rebuilding the object cache in %s: %s", directory, error.message)
            self.manifest = Manifest()

    def get_path(self, name: str) -> str:
        return f"{self.directory}/{name}"

    def list_current(self) -> list[str]:
        """List the files that the source had at the last refresh. Pack indexes are last, as git needs."""
        names = (name for name in self.manifest.files if not name.startswith(RETIRED))
        return sorted(names, key=lambda name: name.endswith(".idx"))

    def verify(self, max_pack_bytes: float = math.inf, names: Iterable[str] | None = None) -> None:
        """Retire the damaged files among `names`, by default all.

        git updates a pack's mtime whenever it would write an object that the pack has. If only its mtime
        differs, a pack is therefore read only up to a size of `max_pack_bytes`.
        """
        for name in list(self.manifest.files if names is None else names):
            if name not in self.manifest.damaged and not self._is_valid(name, max_pack_bytes):
                self.manifest.damaged.add(self._retire_file(name))

    def _is_valid(self, name: str, max_pack_bytes: float) -> bool:
        path, expected = self.get_path(name), self.manifest.files[name]
        try:
            status = os.stat(path)
            if status.st_size != expected.size:
                return False
            if stat.S_IMODE(status.st_mode) == _READ_ONLY_MODE and (
                status.st_mtime_ns == expected.mtime_ns
                or (name.endswith(".pack") and status.st_size > max_pack_bytes)
            ):
                return True
            os.chmod(path, _READ_ONLY_MODE)
            if _compute_checksum(path) != expected.checksum:
                return False
        except FileNotFoundError:
            return False
        expected.mtime_ns, self.modified = status.st_mtime_ns, True
        return True

    def refresh(self, git_directory: Path) -> None:
        """Copy the object files that are new in `git_directory`, and retire those that it has dropped."""
        for _ in range(_MAX_REFRESH_ATTEMPTS):
            with suppress(FileNotFoundError):  # a concurrent repack deleted a file
                files = list_object_files(git_directory)
                for name in files.keys() - self.manifest.files.keys():
                    os.makedirs(os.path.dirname(path := self.get_path(name)), exist_ok=True)
                    copy_file(files[name], path)
                    self.register_file(name)
                for name in set(self.list_current()) - files.keys():
                    self._retire_file(name)
                return
        raise PreconditionError(
            f"The objects in {git_directory} keep changing.",
            hint="Wait for `git gc`, and try again.",
            code="objects_changing",
        )

    def register_file(self, name: str) -> None:
        path = self.get_path(name)
        status = os.stat(path)
        self.manifest.files[name] = CachedFile(status.st_size, status.st_mtime_ns, _compute_checksum(path))
        self.modified = True

    def _retire_file(self, name: str) -> str:
        retired = RETIRED + name.removeprefix(RETIRED)
        os.makedirs(os.path.dirname(path := self.get_path(retired)), exist_ok=True)
        with suppress(FileNotFoundError):
            os.replace(self.get_path(name), path)
        self.manifest.files[retired] = self.manifest.files.pop(name)
        self.manifest.damaged.discard(retired)
        self.manifest.needs_relink = self.modified = True
        return retired

    def delete_unused(self) -> None:
        """Delete the retired files that are damaged or have no other link, and those of no manifest."""
        for name, entry in scan_files(str(self.directory)):
            is_unused = name.startswith(RETIRED) and entry.stat().st_nlink == 1
            is_unlisted = "/" in name and name not in self.manifest.files
            if is_unused or is_unlisted or name in self.manifest.damaged:
                os.unlink(entry.path)
                self.manifest.files.pop(name, None)
        for name in self.manifest.damaged:
            self.manifest.files.pop(name, None)
        self.manifest.damaged.clear()
        self.modified = True

    def link_into(self, git_directory: Path, *, copy: bool = False) -> None:
        """Add the current files that `git_directory` lacks: as hard links, unless `copy` is set."""
        names = self.list_current()
        directories = {name.rpartition("/")[0] for name in names}
        # One level at a time, so that a repository that was just moved is not created again.
        for directory in sorted({path for name in directories for path in (Path(name), *Path(name).parents)}):
            (git_directory / directory).mkdir(exist_ok=True)
        for name in names:
            add_file(self.get_path(name), f"{git_directory}/{name}", copy=copy)


def add_file(origin: str, destination: str, *, copy: bool) -> None:
    """Create `destination` unless it exists: as a hard link if `copy` is unset and links are supported."""
    if not copy:
        with suppress(OSError):
            return os.link(origin, destination)
    if not os.path.exists(destination):
        copy_file(origin, destination)
    return None


@contextmanager
def open_cache(directory: Path) -> Iterator[ObjectCache]:
    """Lock the cache in `directory`, and save its manifest afterwards."""
    with lock_file(directory / "lock"):
        cache = ObjectCache(directory)
        try:
            yield cache
        finally:
            if cache.modified:
                storage.save_json(directory / "manifest.json", cache.manifest)
