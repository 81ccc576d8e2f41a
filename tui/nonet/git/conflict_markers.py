"""Labels the conflict markers that nonet writes, and finds those that remain in files."""

import os
import re
import stat
from collections import Counter
from pathlib import Path
lazy import tempfile
lazy from collections.abc import Buffer, Collection

from nonet.git.command import quote_for_git
from nonet.git.diff import read_blobs
from nonet.git.scratch_repository import MERGE_LABEL_PATTERN, MergedTree, ScratchRepository, TreeEntry

_PANE_LABEL = "this pane's work"
_MARKER_SUFFIX = "[nonet]"
"""Distinguishes nonet's markers from those that belong in a file, as in a guide to git."""

_UNLABELLED_MARKER = re.compile(rb"^(<{7,}|>{7,}) %s[^\r\n]*" % MERGE_LABEL_PATTERN.encode(), re.MULTILINE)
# git uses this pattern too.
_SYNC_MARKER = rf"^(<{{7,}}|>{{7,}}) ({MERGE_LABEL_PATTERN}|.* {re.escape(_MARKER_SUFFIX)})"
_MARKER_PREFIXES = (re.compile(b"<<<<<<< "), re.compile(b">>>>>>> "))
_MARKER_LINE = re.compile(rb"^(?:(?:<{7,}|>{7,}) \S[^\r\n]*|={7,}(?=\r?$))", re.MULTILINE)
_STASH_MARKER = b"<<<<<<< Updated upstream"


def label_conflict_markers(scratch: ScratchRepository, merged: MergedTree, side: str, label: str = "") -> str:
    """Return `merged.tree` with readable labels on its markers. `side` is either input of the merge.

    `label` names what the pane's work was merged with, by default its target.
    """
    conflicts = set(merged.conflicts)
    changes = scratch.diff_trees(side, merged.tree) if conflicts else []
    entries = {path: new for path, _, new in changes if path in conflicts and stat.S_ISREG(new.mode)}
    if not entries:
        return merged.tree
    labels = {b"pane": _PANE_LABEL, b"target": label or scratch.clone.target}

    def format_marker(match: re.Match[bytes]) -> bytes:
        return match[1] + os.fsencode(f" {labels[match[2]]} {_MARKER_SUFFIX}")

    blobs = read_blobs(scratch.path, {entry.id for entry in entries.values()})
    with tempfile.TemporaryDirectory(dir=scratch.clone.state_directory) as directory:
        for blob_id, content in blobs.items():
            Path(directory, blob_id).write_bytes(_UNLABELLED_MARKER.sub(format_marker, content))
        paths = os.fsencode("".join(f"{quote_for_git(f'{directory}/{blob_id}')}\n" for blob_id in blobs))
        output = scratch.run_git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=paths).text
    labelled_ids = dict(zip(blobs, output.split(), strict=True))
    entries = {path: TreeEntry(entry.mode, labelled_ids[entry.id]) for path, entry in entries.items()}
    return scratch.put_entries(merged.tree, entries)


def find_files_with_sync_markers(scratch: ScratchRepository, base: str, tree: str) -> tuple[bytes, ...]:
    """Return the files of `tree` that have gained conflict markers from a sync since `base`."""
    options = ("--name-only", "--no-renames", "--diff-filter=d", "--pickaxe-regex", f"-S{_SYNC_MARKER}")
    paths = scratch.run_git("diff-tree", "-r", "-z", *options, base, tree).fields
    marker = re.compile(_SYNC_MARKER.encode(), re.MULTILINE)
    return tuple(
        path
        for path in paths
        if marker.search(scratch.run_git("cat-file", "blob", b"%s:%s" % (tree.encode(), path)).stdout)
    )


def has_marker_prefix(content: Buffer) -> bool:
    """Return whether `content` may have conflict markers. This is much faster than finding them."""
    return any(prefix.search(content) for prefix in _MARKER_PREFIXES)


def find_foreign_markers(content: Buffer) -> Counter[bytes]:
    """Count the lines of `content` that resemble conflict markers, except those that nonet labelled."""
    return Counter(
        line for line in _MARKER_LINE.findall(content) if not re.match(_SYNC_MARKER.encode(), line)
    )


def forms_conflict(marker_lines: Collection[bytes]) -> bool:
    """Return whether `marker_lines` are what a conflict leaves, whole or partly resolved.

    A separator alone underlines a heading, and an opening marker alone is how a manual cites one.
    """
    runs = {line.partition(b" ")[0] for line in marker_lines}
    has_separator = any(run[:1] != b"=" and b"=" * len(run) in runs for run in runs)
    return has_separator or b">>>>>>>" in runs or _STASH_MARKER in marker_lines
