"""Compares two trees: changed files, hunks, patches and blobs."""

import re
from collections import deque
from contextlib import contextmanager, nullcontext
from io import BytesIO
from itertools import batched
from mmap import mmap
from pathlib import Path
lazy import tempfile
lazy from collections.abc import Callable, Iterable, Iterator

from nonet.git.command import GitResult, get_config_environment, run_git
from nonet.model.changes import ChangeStatus, FileChange, FileVersion, Hunk
from nonet.util.cache import SizeLimitedCache
from nonet.util.text import escape_control_characters

MAX_TEXT_BYTES = 16 << 20
"""A larger file counts as binary, so that git never reads it to compare lines."""

_MAX_PATHS_PER_COMMAND = 500
_SETTINGS = {
    "core.bigFileThreshold": str(MAX_TEXT_BYTES),
    "core.attributesFile": "/dev/null",
    "core.quotePath": "true",
    "diff.indentHeuristic": "true",
    "diff.suppressBlankEmpty": "false",
}
_ENVIRONMENT = {"GIT_ATTR_NOSYSTEM": "1", "GIT_DIFF_OPTS": "", **get_config_environment(_SETTINGS)}
_DIFF_TREE = ("diff-tree", "-r", "--ignore-submodules=none")
_RENAME_OPTIONS = ("-M", "-l1000")
_NO_CONTEXT_OPTIONS = ("-p", "-U0", "--inter-hunk-context=0", "--full-index")
_MAX_READ_BYTES = 8 << 20  # on macOS, mmap first flushes the drive's cache, and holds the GIL meanwhile
_FILE_SEPARATOR = b"\ndiff --git "

# With no context, every line of a file starts with `+`, `-` or `\`, so none matches a header.
_HEADER = re.compile(
    rb"\n(?:index (?P<ids>\w+\.\.\w+)|@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@ ?(?P<heading>[^\n]*))"
)

_MAX_LISTING_BYTES, _BYTES_PER_CHANGE = 8 << 20, 700
_listing_cache = SizeLimitedCache[tuple[Path, str, str], list[FileChange]](
    _MAX_LISTING_BYTES, lambda changes: _BYTES_PER_CHANGE * (len(changes) + 50), max_age_seconds=180
)
"""The overhead of 50 also limits the number of short listings, of which a live diff adds one per write."""


def _run_git(repository: Path, *args: str | bytes, stdin: bytes = b"") -> GitResult:
    return run_git(repository, *args, stdin=stdin, env=_ENVIRONMENT)


def list_changed_files(repository: Path, old: str, new: str) -> list[FileChange]:
    """Return `list_changes` in file tree order, cached. `old` and `new` must be object ids."""
    if (changes := _listing_cache.get((repository, old, new))) is None:
        changes = sorted(list_changes(repository, old, new, {}), key=get_tree_sort_key)
    _listing_cache.update({(repository, old, new): changes})
    return list(changes)


def list_changes(repository: Path, old: str, new: str, env: dict[str, str]) -> list[FileChange]:
    """Return the files that differ between the trees or commits `old` and `new`, with renames."""
    command = (*_DIFF_TREE, *_RENAME_OPTIONS, "-z", "--raw", "--numstat", old, new, "--")
    return list(_parse_listing(run_git(repository, *command, env=_ENVIRONMENT | env).fields))


def get_tree_sort_key(change: FileChange) -> tuple[list[bytes], bytes]:
    """Return a key that sorts a directory's subdirectories before its files."""
    *directories, name = change.path.split(b"/")
    return [*directories, b"\xff" * 8], name


def _parse_listing(fields: list[bytes]) -> Iterator[FileChange]:
    """Parse `--raw --numstat -z`: every file's modes and ids, then the line counts in the same order."""
    remaining = iter(fields)
    pending: deque[tuple[FileVersion, FileVersion]] = deque()
    for field in remaining:
        if field.startswith(b":"):
            old_mode, new_mode, old_id, new_id, status = field[1:].decode().split()
            old = FileVersion(next(remaining), int(old_mode, 8), old_id)
            new_path = next(remaining) if status[0] == "R" else old.path
            pending.append((old, FileVersion(new_path, int(new_mode, 8), new_id)))
            continue
        added, removed, path = field.split(b"\t", 2)
        if not path:  # a rename: its two paths follow
            next(remaining), next(remaining)
        old, new = pending.popleft()
        if added == b"-":
            yield FileChange(old, new, 0, 0, binary=True)
        else:
            yield FileChange(old, new, int(added), int(removed))


def write_patch(repository: Path, old: str, new: str, output_path: Path) -> None:
    """Write a patch from `old` to `new`, for `git apply`, to `output_path`, which must exist."""
    command = (*_DIFF_TREE, *_RENAME_OPTIONS, "--binary", "--full-index", old, new, "--")
    with output_path.open("r+b") as file:
        run_git(repository, *command, env=_ENVIRONMENT, stdout_file=file)


def read_path_patch(repository: Path, old: str, new: str, path: bytes) -> bytes:
    """Return the patch of `path` between the trees `old` and `new`, without context."""
    return _run_git(repository, *_DIFF_TREE, *_NO_CONTEXT_OPTIONS, old, new, "--", path).stdout


@contextmanager
def open_changed_lines(repository: Path, old: str, new: str) -> Iterator[Callable[[FileChange], bytes]]:
    """Yield a function that returns the patch lines of a file. The whole patch may not fit in memory."""
    with tempfile.TemporaryFile(dir=repository) as file:
        command = (*_DIFF_TREE, *_RENAME_OPTIONS, *_NO_CONTEXT_OPTIONS, old, new, "--")
        run_git(repository, *command, env=_ENVIRONMENT, stdout_file=file)
        file.write(_FILE_SEPARATOR)
        file.flush()
        is_large = file.tell() > _MAX_READ_BYTES
        file.seek(0)
        with mmap(file.fileno(), 0) if is_large else nullcontext(file.read()) as patch:
            headers = re.finditer(rb"\nindex (\w+\.\.\w+)[^\n]*\n--- [^\n]*\n[^\n]*", patch)
            slices = {h[1].decode(): slice(h.end(), patch.find(_FILE_SEPARATOR, h.end())) for h in headers}
            yield lambda change: patch[slices.get(_format_blob_range(change), slice(0))]


def _format_blob_range(change: FileChange) -> str:
    """Return the blob ids of `change` as the `index` line of a patch has them."""
    return f"{change.old.id}..{change.new.id}"


def parse_hunks(patch: bytes) -> dict[str, list[Hunk]]:
    """Return the hunks of a `patch` without context, by `OLD_ID..NEW_ID`, which needs no unquoting."""
    hunks_by_ids: dict[str, list[Hunk]] = {}
    hunks: list[Hunk] = []
    for header in _HEADER.finditer(patch):
        if header["ids"]:
            hunks = hunks_by_ids[header["ids"].decode()] = []
            continue
        old, old_count, new, new_count = (int(number or 1) for number in header.group(2, 3, 4, 5))
        # An empty range has the number of the preceding line, any other that of its first line.
        heading = escape_control_characters(header["heading"].rstrip().expandtabs(4))
        hunks.append(Hunk(old - bool(old_count), old_count, new - bool(new_count), new_count, heading))
    return hunks_by_ids


def read_hunks(
    repository: Path, old: str, new: str, changes: Iterable[FileChange], *, ignore_space: bool = False
) -> dict[FileChange, list[Hunk]]:
    """Return the hunks of `changes`, which are text files from `list_changed_files`."""
    hunks_by_change: dict[FileChange, list[Hunk]] = {}
    unrenamed = []
    for change in changes:
        if change.old.id == change.new.id:
            hunks_by_change[change] = []
        elif not change.old.has_same_file_type(change.new):
            hunks_by_change[change] = _list_replacement_hunks(repository, change)
        elif change.status is ChangeStatus.RENAMED:
            blob_ids = change.old.id, change.new.id
            hunks_by_change[change] = compare_blobs(repository, *blob_ids, ignore_space=ignore_space)
        else:
            unrenamed.append(change)
    command = (*_DIFF_TREE, *_NO_CONTEXT_OPTIONS, *["-w"] * ignore_space, old, new, "--")
    for batch in batched(unrenamed, _MAX_PATHS_PER_COMMAND, strict=False):
        hunks = parse_hunks(_run_git(repository, *command, *(change.path for change in batch)).stdout)
        hunks_by_change.update({change: hunks.get(_format_blob_range(change), []) for change in batch})
    return hunks_by_change


def _list_replacement_hunks(repository: Path, change: FileChange) -> list[Hunk]:
    """Return one hunk that replaces all lines, for a file that is added, deleted or changes its type."""
    counts = change.removed, change.added
    if change.status is ChangeStatus.MODIFIED:  # git's counts omit the lines that both types share
        ids = [version.id for version in (change.old, change.new) if version.has_content]
        blobs = read_blobs(repository, ids)
        old, new = (len(split_lines(blobs.get(side.id, b"a commit"))) for side in (change.old, change.new))
        counts = old, new
    return [Hunk(0, counts[0], 0, counts[1])] if any(counts) else []


def compare_blobs(repository: Path, old: str, new: str, *, ignore_space: bool = False) -> list[Hunk]:
    """Return the hunks between the blobs `old` and `new`."""
    # Only `git diff` accepts two blobs, and it uses the user's settings unless each is overridden.
    overrides = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--diff-algorithm=myers")
    command = ("diff", *overrides, *_NO_CONTEXT_OPTIONS, *["-w"] * ignore_space, old, new, "--")
    return parse_hunks(_run_git(repository, *command).stdout).get(f"{old}..{new}", [])


def split_lines(content: bytes) -> list[bytes]:
    """Split `content` as git does, keeping line endings: a lone carriage return ends no line."""
    return BytesIO(content).readlines()


def read_sizes(repository: Path, object_ids: Iterable[str]) -> dict[str, int]:
    """Return the size in bytes of each of `object_ids` that exists."""
    stdin = "\n".join(object_ids).encode()
    listing = _run_git(repository, "cat-file", "--batch-check", "--buffer", stdin=stdin).text
    return {row[0]: int(row[2]) for row in map(str.split, listing.splitlines()) if len(row) == 3}


def read_blobs(repository: Path, blob_ids: Iterable[str]) -> dict[str, bytes]:
    """Return the content of each of `blob_ids` that exists."""
    stdin = "\n".join(blob_ids).encode()
    stream = BytesIO(_run_git(repository, "cat-file", "--batch", "--buffer", stdin=stdin).stdout)
    blobs = {}
    while header := stream.readline().split():
        if len(header) == 3:
            blobs[header[0].decode()] = stream.read(int(header[2]))
            stream.read(1)
    return blobs
