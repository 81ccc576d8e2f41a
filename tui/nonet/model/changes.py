"""The differences between two git trees, by file and by hunk."""

from enum import StrEnum
from stat import S_IFMT
lazy from bisect import bisect_right

from msgspec import Struct

NO_FILE = 0
EXECUTABLE = 0o100755
SYMLINK = 0o120000
SUBMODULE = 0o160000


class ChangeStatus(StrEnum):
    ADDED = "added"
    DELETED = "deleted"
    MODIFIED = "modified"
    RENAMED = "renamed"

    @property
    def letter(self) -> str:
        return self[0].upper()


class FileVersion(Struct, frozen=True, array_like=True, gc=False):
    """One side of a change: a path, its mode and its object. Where there is no file, the mode is 0."""

    path: bytes
    mode: int
    id: str

    @property
    def has_content(self) -> bool:
        return self.mode not in (NO_FILE, SUBMODULE)

    def has_same_file_type(self, other: FileVersion) -> bool:
        """Return whether this version and `other` are both files, both symlinks or both submodules."""
        return S_IFMT(self.mode) == S_IFMT(other.mode)


class FileChange(Struct, frozen=True, array_like=True, gc=False):
    old: FileVersion
    new: FileVersion
    added: int
    removed: int
    binary: bool = False
    """Binary, or too large to compare by line."""

    @property
    def path(self) -> bytes:
        return self.new.path

    @property
    def status(self) -> ChangeStatus:
        if self.old.mode == NO_FILE:
            return ChangeStatus.ADDED
        if self.new.mode == NO_FILE:
            return ChangeStatus.DELETED
        return ChangeStatus.MODIFIED if self.old.path == self.new.path else ChangeStatus.RENAMED


class Hunk(Struct, frozen=True, array_like=True, gc=False):
    """One unbroken run of changed lines: `old_count` lines from `old` became `new_count` from `new`.

    Lines count from 0. There is no context: that is read from the files themselves.
    """

    old: int
    old_count: int
    new: int
    new_count: int
    heading: str = ""
    """The nearest line above that looks like the start of a definition."""

    @property
    def old_end(self) -> int:
        return self.old + self.old_count

    @property
    def new_end(self) -> int:
        return self.new + self.new_count


def map_line(hunks: list[Hunk], line: int) -> int:
    """Return the index in the new file of the old `line`. A changed line maps to its nearest replacement."""
    index = bisect_right(hunks, line, key=lambda hunk: hunk.old)
    if not index:
        return line
    hunk = hunks[index - 1]
    if line >= hunk.old_end:
        return hunk.new_end + line - hunk.old_end
    return max(0, min(hunk.new + line - hunk.old, hunk.new_end - 1))
