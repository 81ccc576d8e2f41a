"""Reads and writes single files of a clone in which an agent is running."""

import os
import stat
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath
lazy import secrets
lazy from collections.abc import Iterator

_MAX_READ_BYTES = 1 << 20


class CloneDirectory:
    """Follows no symlink below `root`, which would let a sandboxed agent redirect an access out of it."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @contextmanager
    def _open_parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """Yield a descriptor of the directory of `path`, and its base name."""
        *parents, name = PurePath(path).parts
        with ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(self._root, os.O_DIRECTORY))
            for parent in parents:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(parent, dir_fd=descriptor)
                descriptor = os.open(parent, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
                stack.callback(os.close, descriptor)
            yield descriptor, name

    def read_file(self, path: str) -> bytes | None:
        """Return at most 1 MiB of `path`, or None unless it is a readable regular file."""
        with (
            suppress(OSError),
            self._open_parent(path) as (parent, name),
            open(os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent), "rb") as file,
        ):
            return file.read(_MAX_READ_BYTES) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
        return None

    def write_file(self, path: str, content: bytes, original: os.stat_result | None = None) -> None:
        """Replace `path` atomically. It gets the mode and mtime of `original`, or else is private."""
        with self._open_parent(path, create=True) as (parent, name), self._open_parent(".git/_") as (git, _):
            temporary_name = f"nonet-{secrets.token_hex(4)}"  # in `.git`, where no snapshot includes it
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            try:
                with open(os.open(temporary_name, flags, 0o600, dir_fd=git), "wb") as file:
                    file.write(content)
                    file.flush()
                    if original:
                        os.chmod(file.fileno(), stat.S_IMODE(original.st_mode))
                        os.utime(file.fileno(), ns=(original.st_atime_ns, original.st_mtime_ns))
                os.replace(temporary_name, name, src_dir_fd=git, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(temporary_name, dir_fd=git)

    def delete_file(self, path: str) -> None:
        with suppress(FileNotFoundError), self._open_parent(path) as (parent, name):
            os.unlink(name, dir_fd=parent)
