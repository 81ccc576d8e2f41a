"""Finds the secrets and conflict markers that a change adds."""

import stat
from collections import Counter
from functools import lru_cache
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple
lazy import tempfile
lazy from collections.abc import Iterable, Sequence

from nonet.git.command import run_git
from nonet.git.conflict_markers import find_foreign_markers, forms_conflict, has_marker_prefix
from nonet.git.lfs_submodules import get_lfs_object_path, read_lfs_digests
from nonet.git.scratch_repository import ScratchRepository, TreeChange
from nonet.git.secret_patterns import find_secrets, is_credential_file
from nonet.sandbox.mark import escapes_sandbox
from nonet.util.text import escape_control_characters

_BINARY_PROBE_BYTES = 8000


class ScanResult(NamedTuple):
    secrets: dict[bytes, str]
    """The kind of secret, by path."""
    marker_paths: list[bytes]
    """The files with new conflict markers, other than those from a sync."""
    may_have_sync_markers: bool


class _BlobMatches(NamedTuple):
    secrets: dict[bytes, str]
    markers: Counter[bytes]
    has_marker_prefix: bool


def scan_changes(directory: Path, changes: Sequence[TreeChange]) -> ScanResult:
    """Scan the files that `changes` write, reading their blobs in `directory`.

    Matches that the old version of a file has are not reported, nor are those of a deleted file, which may
    have been renamed.
    """
    old_ids = {path: old.id for path, old, _ in changes if stat.S_ISREG(old.mode)}
    moved_ids = {change.old.id for change in changes if not change.new.mode}
    new_ids = {
        path: new.id
        for path, old, new in changes
        if stat.S_ISREG(new.mode) and new.id != old.id and new.id not in moved_ids
    }
    new_matches = _scan_blobs(directory, frozenset(new_ids.values()))
    has_matches = any(matches.secrets or matches.markers for matches in new_matches.values())
    old_matches = _scan_blobs(directory, frozenset(old_ids.values())) if has_matches else {}
    moved_matches = [
        matches for blob_id, matches in old_matches.items() if blob_id in moved_ids and any(matches)
    ]
    has_moved_files = any(change.new.mode and change.new.id in moved_ids for change in changes)  # not scanned
    result = ScanResult({}, [], has_moved_files or any(m.has_marker_prefix for m in new_matches.values()))
    for path, blob_id in new_ids.items():
        if blob_id not in new_matches:
            continue
        secrets, markers, _ = new_matches[blob_id]
        for previous in filter(None, [old_matches.get(old_ids.get(path, "")), *moved_matches]):
            secrets = {value: kind for value, kind in secrets.items() if value not in previous.secrets}
            markers = markers - previous.markers
        if secrets:
            result.secrets[path] = next(iter(secrets.values()))
        elif path not in old_ids and is_credential_file(path):
            result.secrets[path] = "a credentials file"
        if forms_conflict(markers):
            result.marker_paths.append(path)
    return result


@lru_cache(maxsize=2)  # a review and the steps of its merge scan the same blobs
def _scan_blobs(directory: Path, blob_ids: frozenset[str]) -> dict[str, _BlobMatches]:
    """Return the matches of each blob that isn't empty. The blobs together may not fit in memory."""
    if not (request := "\n".join(blob_ids).encode()):
        return {}
    matches = {}
    with tempfile.TemporaryFile(dir=directory) as file:
        run_git(directory, "cat-file", "--batch", "--buffer", stdin=request, stdout_file=file)
        file.flush()
        with mmap(file.fileno(), 0, access=ACCESS_READ) as batch, memoryview(batch) as data:
            while header := batch.readline().split():
                if len(header) < 3:  # "ID missing"
                    continue
                start, end = batch.tell(), batch.tell() + int(header[2])
                batch.seek(end + 1)
                is_binary = b"\0" in batch[start : min(end, start + _BINARY_PROBE_BYTES)]
                with data[start:end] as content:
                    has_prefix = has_marker_prefix(content)
                    markers = find_foreign_markers(content) if has_prefix and not is_binary else Counter()
                    if end > start:
                        matches[header[0].decode()] = _BlobMatches(find_secrets(content), markers, has_prefix)
    return matches


def _scan_lfs_changes(scratch: ScratchRepository, changes: Sequence[TreeChange]) -> dict[bytes, str]:
    """Return the kind of secret that each LFS file of `changes` gains, by path."""
    lfs_directory = scratch.clone.path / ".git/lfs"
    if not (lfs_directory / "objects").is_dir():
        return {}
    digests = read_lfs_digests(scratch, (entry for _, *entries in changes for entry in entries))

    def scan_content(blob_id: str) -> dict[bytes, str]:
        path = get_lfs_object_path(lfs_directory, digests.get(blob_id, "missing"))
        if not path.is_file() or escapes_sandbox(path) or not path.stat().st_size:
            return {}
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
            return find_secrets(content)

    kinds = {}
    for path, old, new in changes:
        secrets = scan_content(new.id)
        if new_values := secrets and secrets.keys() - scan_content(old.id).keys():
            kinds[path] = secrets[min(new_values)]
    return kinds


def find_secrets_in_commits(scratch: ScratchRepository, tip: str, excluded: Iterable[str]) -> list[str]:
    """Describe each secret in the files or message of a commit that `tip` reaches and `excluded` don't."""
    commits = scratch.list_commits(tip, list(excluded))
    descriptions = []
    for commit, parents, _, _, message in reversed(commits):
        # Of a merge commit, only what neither parent has is new.
        first_secrets, *other_secrets = (
            scan_changes(scratch.path, changes).secrets | _scan_lfs_changes(scratch, changes)
            for changes in (scratch.diff_trees(parent, commit) for parent in parents)
        )
        secrets = {
            path: kind
            for path, kind in first_secrets.items()
            if all(path in other for other in other_secrets)
        }
        subject = escape_control_characters(message.partition(b"\n")[0])[:50]
        origin = f' (commit "{subject}")' if len(commits) > 1 and not find_secrets(message) else ""
        descriptions += [
            f"{kind} in {escape_control_characters(path)}{origin}" for path, kind in secrets.items()
        ]
        descriptions += [f"{kind} in a commit message" for kind in find_secrets(message).values()]
    return list(dict.fromkeys(descriptions))
