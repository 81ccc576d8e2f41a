"""Saves and restores the exact bytes of files that git converts.

A snapshot has what a commit would: line endings normalised, and clean filters applied. Checking that out need
not give the original bytes. A *raw tree* holds those, for each changed file that is subject to conversion.
"""

import os
import stat
from itertools import batched
from pathlib import Path
lazy import tempfile
lazy from collections.abc import Container

from nonet.git.command import ANY_STATUS, GitCommandError, quote_for_git, run_git
from nonet.git.config import SOURCE_REMOTE
from nonet.git.snapshot import Snapshotter
from nonet.model.clone import Clone, Snapshot
from nonet.sandbox.mark import escapes_sandbox

_CONVERSION_ATTRIBUTES = ("text", "eol", "crlf", "ident", "working-tree-encoding", "filter")
_REGULAR_MODES = (b"100644", b"100755")


def save_raw_tree(clone: Clone, snapshot: Snapshot) -> str:
    """Write the raw tree of `snapshot` beside the snapshot's objects. Return its id, or "" if it is empty."""
    with Snapshotter(clone) as snapshotter:  # only for its private index, which starts empty
        blob_ids = _list_changed_blobs(snapshotter, snapshot)
        converted_paths = _filter_converted(snapshotter, list(blob_ids))
        paths = [path for path in converted_paths if _is_regular_file(clone, path)]
        raw_ids = _hash_files(snapshotter, paths, "-w", "--no-filters")
        # A file that was written after the snapshot no longer has the bytes that belong to it.
        cleaned_ids = _hash_files(snapshotter, [path for path in raw_ids if raw_ids[path] != blob_ids[path]])
        entries = b"".join(
            b"100644 %s\t%s\0" % (raw_id, path)
            for path, raw_id in raw_ids.items()
            if blob_ids[path] in (raw_id, cleaned_ids.get(path))
        )
        if not entries:
            return ""
        snapshotter.run_git("update-index", "-z", "--index-info", stdin=entries)
        return snapshotter.run_git("write-tree").text


def restore_raw_files(clone: Clone, raw_tree: str, excluded: Container[bytes] = ()) -> None:
    """Restore the exact bytes of the files of `raw_tree`, just checked out, except those in `excluded`."""
    if not raw_tree:
        return
    rows = (entry.split(b"\t", 1) for entry in run_git(clone.path, "ls-tree", "-rz", raw_tree).fields)
    raw_ids = {path: info.split()[2] for info, path in rows if path not in excluded}
    with Snapshotter(clone) as snapshotter:
        paths = [path for path in raw_ids if _is_regular_file(clone, path)]
        actual_ids = _hash_files(snapshotter, paths, "--no-filters")
    rewritten = {path for path, actual_id in actual_ids.items() if actual_id != raw_ids[path]}
    for path in rewritten:
        _write_blob(clone, raw_ids[path], clone.path / os.fsdecode(path))


def reset_index_sizes(clone: Clone) -> None:
    """Make git compare the files of a new `clone` by content: it treats a changed size as a change."""
    modified = set(run_git(clone.path, "diff-files", "-z", "--name-only").fields)
    entries = run_git(clone.path, "ls-files", "-z", "--stage").fields
    stale = b"".join(entry + b"\0" for entry in entries if entry.split(b"\t", 1)[1] in modified)
    run_git(clone.path, "update-index", "-z", "--index-info", stdin=stale)
    run_git(clone.path, "update-index", "-q", "--refresh", allowed_statuses=(0, 1))


def _list_changed_blobs(snapshotter: Snapshotter, snapshot: Snapshot) -> dict[bytes, bytes]:
    """Return the blob id of each regular file that is not as it was checked out from the target."""
    tracking_ref = f"refs/remotes/{SOURCE_REMOTE}/{snapshotter.clone.target}"
    base = snapshotter.run_git("merge-base", snapshot.head, tracking_ref, allowed_statuses=(0, 1, 128)).text
    # The tree of a queued merge may have been pruned from the clone, whose files have then changed anyway.
    command = ("diff-tree", "-r", "-z", "--no-renames", base or snapshot.head, snapshot.tree)
    fields = snapshotter.run_git(*command, allowed_statuses=(0, 128)).fields
    rows = ((summary.split(), path) for summary, path in batched(fields, 2, strict=True))
    return {path: summary[3] for summary, path in rows if summary[1] in _REGULAR_MODES}


def _filter_converted(snapshotter: Snapshotter, paths: list[bytes]) -> list[bytes]:
    """Return those of `paths` that git may convert. LFS restores its files exactly, so they are omitted."""
    if not paths:
        return []
    setting = snapshotter.run_git("config", "--type=bool-or-str", "core.autocrlf", allowed_statuses=(0, 1))
    has_autocrlf = setting.text not in ("", "false")
    command = ("check-attr", "-z", "--stdin", *_CONVERSION_ATTRIBUTES)
    fields = snapshotter.run_git(*command, stdin=b"\0".join(paths) + b"\0").fields
    values = batched(fields[2::3], len(_CONVERSION_ATTRIBUTES), strict=True)
    return [
        path
        for path, attributes in zip(paths, values, strict=True)
        if attributes[-1] != b"lfs" and (has_autocrlf or set(attributes) - {b"unspecified", b"unset"})
    ]


def _is_regular_file(clone: Clone, path: bytes) -> bool:
    file = clone.path / os.fsdecode(path)
    return os.path.isfile(file) and not file.is_symlink() and not escapes_sandbox(file)


def _hash_files(snapshotter: Snapshotter, paths: list[bytes], *options: str) -> dict[bytes, bytes]:
    """Return the blob id of each of `paths` that can be read."""
    blob_ids: dict[bytes, bytes] = {}
    while paths:
        lines = os.fsencode("".join(f"{quote_for_git(os.fsdecode(path))}\n" for path in paths))
        command = ("hash-object", *options, "--stdin-paths")
        result = snapshotter.run_git(*command, stdin=lines, allowed_statuses=ANY_STATUS)
        if result.is_disk_full:
            raise GitCommandError(result)
        hashed_ids = result.stdout.split()
        blob_ids.update(zip(paths, hashed_ids, strict=False))
        paths = paths[len(hashed_ids) + 1 :]  # git stops at a file that has been deleted
    return blob_ids


def _write_blob(clone: Clone, blob_id: bytes, path: Path) -> None:
    """Atomically replace the content of `path` with `blob_id`, preserving its permissions."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".nonet-", delete_on_close=False) as file:
        with open(file.fileno(), "wb", closefd=False) as output:
            run_git(clone.path, "cat-file", "blob", blob_id, stdout_file=output)
        os.fchmod(file.fileno(), stat.S_IMODE(path.lstat().st_mode))
        os.replace(file.name, path)
