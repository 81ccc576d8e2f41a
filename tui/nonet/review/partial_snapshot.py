"""Creates a snapshot without the files and hunks that the reviewer excluded."""

from nonet.git.diff import read_blobs, split_lines
from nonet.git.merge_preview import narrow_snapshot
from nonet.git.scratch_repository import ScratchRepository, TreeEntry
from nonet.model.changes import NO_FILE, ChangeStatus
from nonet.model.clone import Clone, MergePreview, Snapshot
from nonet.model.review import Exclusion
from nonet.util.errors import PreconditionError
from nonet.util.text import escape_control_characters


def create_partial_snapshot(
    clone: Clone, snapshot: Snapshot, preview: MergePreview, exclusions: list[Exclusion]
) -> Snapshot:
    """Return the part of `snapshot` that remains when `exclusions` are reverted in `preview`."""
    scratch = ScratchRepository(clone)
    entries: dict[bytes, TreeEntry] = {}
    for exclusion in exclusions:
        old, new = exclusion.change.old, exclusion.change.new
        if (
            not exclusion.hunks
            or exclusion.change.status in (ChangeStatus.ADDED, ChangeStatus.DELETED)
            or not old.has_same_file_type(new)
        ):
            entries[new.path] = TreeEntry(NO_FILE, new.id)
            entries[old.path] = TreeEntry(old.mode, old.id)
        elif new.path in preview.conflicts:
            raise PreconditionError(
                f"{escape_control_characters(new.path)} is in conflict, so it can only be left out whole.",
                code="inseparable_changes",
            )
        else:
            entries[new.path] = TreeEntry(new.mode, _revert_hunks(scratch, exclusion))
    partial_tree = scratch.put_entries(preview.tree, entries)
    # If a file and a directory have the same path, git silently drops one of them.
    changes = scratch.diff_trees(preview.tree, partial_tree)
    if dropped_paths := [change.path for change in changes if change.path not in entries]:
        raise PreconditionError(
            f"{escape_control_characters(dropped_paths[0])} replaces a path that is left out.",
            hint="Leave out both, or neither.",
            code="inseparable_changes",
        )
    return narrow_snapshot(clone, snapshot, preview, partial_tree)


def _revert_hunks(scratch: ScratchRepository, exclusion: Exclusion) -> str:
    """Write the new version of the file without the hunks of `exclusion`, and return its blob id."""
    old, new = exclusion.change.old, exclusion.change.new
    if not new.has_content:
        return old.id
    blobs = read_blobs(scratch.path, [old.id, new.id])
    old_lines, lines = split_lines(blobs[old.id]), split_lines(blobs[new.id])
    for hunk in sorted(exclusion.hunks, key=lambda hunk: hunk.new, reverse=True):
        lines[hunk.new : hunk.new_end] = old_lines[hunk.old : hunk.old_end]
    if any(not line.endswith(b"\n") for line in lines[:-1]):
        raise PreconditionError(
            f"The last hunks of {escape_control_characters(new.path)} share its final newline.",
            hint="Leave out both, or neither.",
            code="inseparable_changes",
        )
    return scratch.run_git("hash-object", "-w", "--no-filters", "--stdin", stdin=b"".join(lines)).text
