"""Parses the output of `git status`."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
lazy from collections.abc import Container

STATUS_COMMAND = ("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames")
WITH_IGNORED = ("--ignored=matching", "--untracked-files=all")
# git reports a directory that it can't list, and a tracked file that it can't stat, only on stderr.
_ACCESS_ERROR = re.compile(
    r"^(?:warning: could not open directory '(.*)/'|(?!warning: )(.*)/[^/\n]*)"
    r": (?:Permission denied|Operation not permitted)$",
    re.MULTILINE,
)


@dataclass
class WorktreeStatus:
    head: str | None = None
    changed: list[bytes] = field(default_factory=list)
    """Untracked, or different from the index."""
    deleted: list[bytes] = field(default_factory=list)
    staged: list[bytes] = field(default_factory=list)
    unmerged: set[bytes] = field(default_factory=set)
    nested: list[bytes] = field(default_factory=list)
    """Modified submodules and untracked directories. With `-uall`, such a directory is a repository."""
    ignored: list[bytes] = field(default_factory=list)
    """A directory ends in a slash."""


def parse_status(fields: list[bytes]) -> WorktreeStatus:
    status = WorktreeStatus()
    for entry in fields:
        match entry.split(b" ", {b"1": 8, b"u": 10, b"#": 2}.get(entry[:1], 1)):
            case [b"#", b"branch.oid", head] if head != b"(initial)":
                status.head = head.decode()
            case [b"!", path]:
                status.ignored.append(path)
            case [b"?", path]:
                (status.nested if path.endswith(b"/") else status.changed).append(path.removesuffix(b"/"))
            case [b"u", *_, path]:
                status.unmerged.add(path)
                status.changed.append(path)
            case [b"1", codes, submodule, *_, path]:
                if codes[:1] != b".":
                    status.staged.append(path)
                if submodule[2:] != b"..":
                    status.nested.append(path)
                if codes[1:] != b".":
                    (status.deleted if codes[1:] == b"D" else status.changed).append(path)
    return status


def parse_unreadable_directories(stderr: str) -> set[bytes]:
    """Return the directories for which `git status` reported a permission error."""
    return {os.fsencode(directory or parent) for directory, parent in _ACCESS_ERROR.findall(stderr)}


def find_unreadable_ancestor(root: Path, directory: bytes) -> bytes:
    """Return the topmost unreadable directory on the path from `root` to `directory`, else `directory`."""
    parts = directory.split(b"/")
    ancestors = (b"/".join(parts[:length]) for length in range(1, len(parts)))
    readable = os.R_OK | os.X_OK
    return next((path for path in ancestors if not os.access(root / os.fsdecode(path), readable)), directory)


def is_under(path: bytes, prefixes: Container[bytes]) -> bool:
    """Return whether `path` or one of its parent directories is in `prefixes`."""
    while path and path not in prefixes:
        path = path.rpartition(b"/")[0]
    return bool(path)
