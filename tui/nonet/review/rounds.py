"""Opens a review, and computes what has changed since the previous one."""

import logging
from functools import lru_cache
from typing import NamedTuple

from nonet.config.project import load_project
from nonet.forge.records import load_record
from nonet.git.command import GitCommandError
from nonet.git.commits import list_new_commits
from nonet.git.diff import compare_blobs, get_tree_sort_key, list_changed_files
from nonet.git.live_objects import hold_live_objects, pin_preview
from nonet.git.merge_preview import compute_merge_preview
from nonet.git.repository import resolve_target
from nonet.git.scratch_repository import ScratchRepository, get_scratch_repository_path
from nonet.git.snapshot import take_snapshot
from nonet.git.unmerged import find_unmerged_work
from nonet.model.changes import FileChange, FileVersion, map_line
from nonet.model.clone import Clone, MergePreview, Snapshot
from nonet.model.review import CommitSummary, Review, ReviewScope
from nonet.review.comments import compose_message, relocate_comments
from nonet.review.forge_comments import add_forge_comments
from nonet.review.store import ReviewedWork, SavedReview, edit_review, load_review
from nonet.util.errors import ConfigError

_logger = logging.getLogger(__name__)

_MAX_COMMITS = 200


class _UnreviewedChanges(NamedTuple):
    reviewed_tree: str
    """The reviewed work, rebased onto the current target."""
    files: list[FileChange]


def open_watched_review(clone: Clone, snapshot: Snapshot, preview: MergePreview) -> Review:
    """Open the review of the watcher's `snapshot`, or of the current files if its objects were pruned."""
    try:
        return open_review(clone, snapshot, preview)
    except GitCommandError as error:
        _logger.info("Taking a new snapshot for the review of %s: %s", clone.path, error)
        return open_review(clone)


def open_review(
    clone: Clone, snapshot: Snapshot | None = None, preview: MergePreview | None = None
) -> Review:
    """Return the review of `snapshot` and its `preview`, by default of the current files of `clone`."""
    with hold_live_objects(clone) as live:
        snapshot = snapshot or take_snapshot(live)
        preview = preview or compute_merge_preview(live, snapshot)
        pin_preview(clone, preview)
    saved = load_review(clone)
    files = list_changed_files(get_scratch_repository_path(live), preview.base, preview.tree)
    full = ReviewScope(preview.base, files, relocate_comments(clone, saved.comments, files))
    incremental = _build_incremental_scope(clone, saved, preview, full)
    unsent_comments = [comment for comment in full.comments if not comment.sent]
    return Review(
        snapshot,
        preview,
        add_forge_comments(clone, full, preview.tree),
        incremental and add_forge_comments(clone, incremental, preview.tree),
        saved.viewed,
        compose_message(unsent_comments) if unsent_comments else "",
        _get_merge_mode(clone),
        find_unmerged_work(clone),
    )


def has_unreviewed_work(clone: Clone, preview: MergePreview) -> bool:
    """Return whether `preview` has changes that the user hasn't reviewed."""
    if preview.empty:
        return False
    unreviewed = _find_unreviewed_changes(clone, load_review(clone).reviewed, preview)
    return unreviewed is None or bool(unreviewed.files)


def record_review(clone: Clone, preview: MergePreview, unseen_paths: list[bytes]) -> None:
    """Record `preview` as reviewed, except for the new changes in `unseen_paths`."""
    tree = preview.tree
    if unseen_paths:
        unreviewed = _find_unreviewed_changes(clone, load_review(clone).reviewed, preview)
        previous_tree = unreviewed.reviewed_tree if unreviewed else preview.base
        tree = ScratchRepository(clone).take_paths(tree, unseen_paths, previous_tree)
    with edit_review(clone) as saved:
        if saved.reviewed or not unseen_paths or tree != ScratchRepository(clone).get_tree(preview.base):
            saved.reviewed = ReviewedWork(preview.base, tree)


def read_commits(clone: Clone, snapshot: Snapshot, base: str) -> list[CommitSummary]:
    """Return the agent's commits in `snapshot` that `base` lacks, oldest first."""
    tip = resolve_target(clone).tip if clone.open_parent_ids else base  # a child's base is on no branch
    commits = list_new_commits(ScratchRepository(clone), snapshot.head, tip)[-_MAX_COMMITS:]
    return [CommitSummary(commit.id[:8], commit.message.strip()) for commit in commits if commit.author]


def map_line_to_clone(clone: Clone, snapshot: Snapshot, version: FileVersion, line: int) -> int:
    """Map `line` of the merged `version` to the file in `snapshot`, which lacks the target's latest edits."""
    scratch, revision = ScratchRepository(clone), b"%s:%s" % (snapshot.tree.encode(), version.path)
    blob_id = scratch.run_git("rev-parse", "--verify", "--quiet", revision, allowed_statuses=(0, 1)).text
    if not blob_id or not version.has_content:
        return line
    return map_line(compare_blobs(scratch.path, version.id, blob_id), line)


def _get_merge_mode(clone: Clone) -> str:
    if load_record(clone).is_open:
        return "pr"
    try:
        return "" if clone.here else load_project(clone.source).land
    except ConfigError as error:  # an invalid `.nonet.toml` fails the merge, but must not fail the review
        _logger.info("Using the default merge mode: %s", error)
        return "merge"


def _build_incremental_scope(
    clone: Clone, saved: SavedReview, preview: MergePreview, full: ReviewScope
) -> ReviewScope | None:
    if (unreviewed := _find_unreviewed_changes(clone, saved.reviewed, preview)) is None:
        return None
    # A comment that the agent didn't address must be visible too, so its unchanged file is included.
    unaddressed_paths = {c.version.path for c in full.comments} - {change.path for change in unreviewed.files}
    unchanged_files = [
        FileChange(change.new, change.new, 0, 0, change.binary)
        for change in full.files
        if change.path in unaddressed_paths and change.new.has_content
    ]
    files = sorted(unreviewed.files + unchanged_files, key=get_tree_sort_key)
    return ReviewScope(unreviewed.reviewed_tree, files, relocate_comments(clone, saved.comments, files))


def _find_unreviewed_changes(
    clone: Clone, reviewed: ReviewedWork | None, preview: MergePreview
) -> _UnreviewedChanges | None:
    """Compare `preview` with `reviewed`. Return None if all of it counts as unreviewed."""
    if reviewed is None:
        return None
    try:
        tree = _rebase_reviewed_work(clone, reviewed, preview.base)
        files = list_changed_files(get_scratch_repository_path(clone.as_live()), tree, preview.tree)
    except GitCommandError as error:  # the reviewed tree has been pruned
        _logger.info("Can't compare %s with its last review: %s", clone.path, error)
        return None
    return _UnreviewedChanges(tree, files)


@lru_cache(maxsize=128)
def _rebase_reviewed_work(clone: Clone, reviewed: ReviewedWork, base: str) -> str:
    """Return the tree of `reviewed` rebased onto `base`, so that others' commits don't appear as new."""
    if reviewed.base == base:
        return reviewed.tree
    scratch = ScratchRepository(clone)
    tree, conflicts = scratch.apply_change(reviewed.base, reviewed.tree, onto=base)
    # Nobody has reviewed how the agent resolved a conflict, so all changes to such a file are new.
    return scratch.take_paths(tree, conflicts, base) if conflicts else tree
