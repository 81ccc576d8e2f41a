"""Reads changed files from git on demand, and caches them up to a memory limit."""

import re
from dataclasses import dataclass, field
from pathlib import Path
lazy from collections.abc import Callable, Iterable

from nonet.diff.highlighting import FileHighlighter
from nonet.git.diff import MAX_TEXT_BYTES, read_blobs, read_hunks, read_sizes, split_lines
from nonet.git.scratch_repository import get_scratch_repository_path
from nonet.model.changes import EXECUTABLE, NO_FILE, SUBMODULE, SYMLINK, ChangeStatus, FileChange, FileVersion
from nonet.model.clone import Clone
from nonet.model.diff import Comparison, FileDiff
from nonet.util.cache import SizeLimitedCache
from nonet.util.text import format_size

_MAX_CACHE_BYTES = 32 << 20
_MAX_CACHE_AGE_SECONDS = 180  # Each edit of a file makes its entry obsolete.
# Upper bounds of CPython's overhead for each object, as measured with tracemalloc.
_BYTES_PER_FILE, _BYTES_PER_LINE, _BYTES_PER_HUNK, _BYTES_PER_PAIRING = 4000, 64, 400, 400

_GENERATED_HEADER = re.compile(
    rb"@generated\b|\b(?:generated|GENERATED)\b.*\b(?:DO NOT EDIT|[Dd]o not (?:edit|modify))"
)
_FILE_TYPES = {SYMLINK: "symlink", SUBMODULE: "submodule"}


class FileText:
    """One version of a file."""

    def __init__(self, path: bytes, content: bytes) -> None:
        self.lines = split_lines(content)
        self.highlighter = FileHighlighter(path, self.lines)
        self.size_bytes = len(content) + _BYTES_PER_LINE * len(self.lines)
        crlf_count, ending_count = content.count(b"\r\n"), content.count(b"\n")
        style = "CRLF" if crlf_count == ending_count else "mixed" if crlf_count else "LF"
        self.line_endings = style if ending_count else ""


@dataclass
class CachedDiff:
    old: FileText
    new: FileText
    diff: FileDiff
    line_pairs: dict[tuple[int, int], dict[int, int]] = field(default_factory=dict)
    """The added line that each removed line became, for the chunks of hunks that have been displayed."""

    @property
    def size_bytes(self) -> int:
        """Its current memory use, which highlighting and line pairing increase."""
        text_bytes = sum(text.size_bytes + text.highlighter.size_bytes for text in (self.old, self.new))
        pairing_bytes = sum(
            _BYTES_PER_PAIRING + _BYTES_PER_LINE * len(p) for p in list(self.line_pairs.values())
        )
        return _BYTES_PER_FILE + text_bytes + _BYTES_PER_HUNK * len(self.diff.hunks) + pairing_bytes


_cache = SizeLimitedCache[tuple[FileChange, bool], CachedDiff](
    _MAX_CACHE_BYTES, lambda file: file.size_bytes, _MAX_CACHE_AGE_SECONDS
)


def read_diffs(repository: Path, comparison: Comparison, changes: list[FileChange]) -> list[FileDiff]:
    return [file.diff for file in load_diffs(repository, comparison, changes)]


def load_diffs(repository: Path, comparison: Comparison, changes: list[FileChange]) -> list[CachedDiff]:
    """Return the content and hunks of each of `changes`, from the cache if possible."""
    files = {change: file for change in changes if (file := _cache.get((change, comparison.ignore_space)))}
    if uncached := [change for change in changes if change not in files]:
        files |= _read_files(repository, comparison, uncached)
    cache_diffs(comparison, files.items())
    return [files[change] for change in changes]


def cache_diffs(comparison: Comparison, files: Iterable[tuple[FileChange, CachedDiff]]) -> None:
    """Store `files` in the cache, with their current sizes."""
    _cache.update({(change, comparison.ignore_space): file for change, file in files})


def _list_blob_ids(changes: list[FileChange]) -> set[str]:
    return {side.id for change in changes for side in (change.old, change.new) if side.has_content}


def _read_files(
    repository: Path, comparison: Comparison, changes: list[FileChange]
) -> dict[FileChange, CachedDiff]:
    text_changes = [change for change in changes if not change.binary]
    binary_changes = [change for change in changes if change.binary]
    blobs = read_blobs(repository, _list_blob_ids(text_changes)) if text_changes else {}
    sizes = read_sizes(repository, _list_blob_ids(binary_changes)) if binary_changes else {}
    hunks = read_hunks(
        repository, comparison.old, comparison.new, text_changes, ignore_space=comparison.ignore_space
    )
    files = {}
    for change in changes:
        old, new = (
            FileText(side.path, b"" if change.binary else _get_content(side, blobs))
            for side in (change.old, change.new)
        )
        notes = _describe_modes(change)
        notes += _describe_binary(change, sizes) if change.binary else _describe_text(change, old, new)
        if not change.binary and not hunks[change] and change.added + change.removed:
            notes.append("only whitespace changed")
        # Read the header of the old version, so that an agent can't collapse a handwritten file.
        original = old if old.lines else new
        is_generated = any(_GENERATED_HEADER.search(line[:200]) for line in original.lines[:5])
        diff = FileDiff(hunks.get(change, []), len(new.lines), notes, is_generated)
        files[change] = CachedDiff(old, new, diff)
    return files


def _get_content(version: FileVersion, blobs: dict[str, bytes]) -> bytes:
    if version.mode == SUBMODULE:
        return f"commit {version.id}\n".encode()
    return blobs[version.id] if version.has_content else b""


def _describe_modes(change: FileChange) -> list[str]:
    modes = [side.mode for side in (change.old, change.new) if side.mode != NO_FILE]
    file_types = list(dict.fromkeys(_FILE_TYPES.get(mode, "file") for mode in modes))
    if file_types != ["file"]:
        return [" → ".join(file_types)]
    if change.status is ChangeStatus.ADDED:
        return ["executable"] if change.new.mode == EXECUTABLE else []
    if modes[0] == modes[-1]:
        return []
    return ["now executable" if change.new.mode == EXECUTABLE else "no longer executable"]


def _describe_binary(change: FileChange, sizes: dict[str, int]) -> list[str]:
    blob_ids = dict.fromkeys((change.old.id, change.new.id))
    blob_sizes = [sizes[blob_id] for blob_id in blob_ids if blob_id in sizes]
    description = "too large to show" if max(blob_sizes, default=0) > MAX_TEXT_BYTES else "binary"
    return [f"{description}, {' → '.join(map(format_size, blob_sizes))}"]


def _describe_text(change: FileChange, old: FileText, new: FileText) -> list[str]:
    if not old.lines and not new.lines:
        return ["empty file"]
    if change.old == change.new:
        return ["not changed"]
    endings = list(dict.fromkeys(text.line_endings for text in (old, new) if text.line_endings))
    return [] if endings in ([], ["LF"]) else [f"{' → '.join(endings)} line endings"]


def call_in_scratch_repository[*Args, T](
    function: Callable[[Path, *Args], T], clone: Clone, *args: *Args
) -> T:
    """Call `function` with the path of the live scratch repository of `clone`, and `args`."""
    return function(get_scratch_repository_path(clone.as_live()), *args)
