"""Records which of a clone's work has been merged, since the history of a squash doesn't show that."""

import logging
import time
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
lazy from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from nonet.git.command import GitCommandError, run_git
from nonet.git.repository import get_target_refs
from nonet.git.scratch_repository import ScratchRepository, UnrelatedHistoriesError
from nonet.model.clone import Clone, Snapshot
from nonet.util import storage
from nonet.util.paths import StateFile, create_private_directory, get_source_directory

_logger = logging.getLogger(__name__)

# No more merges than this, undone or into other branches, follow a pane's last merge into a given branch.
_MAX_SEARCHED_RECORDS = 20
_MAX_SEARCHED_COMMITS = 2000
_MAX_RECORDED_PATHS = 100


class MergeRecord(Struct, frozen=True):
    commit: str
    """A commit that contains the work. The record applies only to branches that contain it."""
    before: str
    """The tip that the work was merged into."""
    snapshot_commit: str = field(name="work")
    """A scratch commit of the merged part of the snapshot."""
    head: str
    authorships: tuple[str, ...] = ()
    """For a merge into the target, each new commit's author time and address, which a rewrite preserves."""
    paths: tuple[bytes, ...] = ()
    """The first paths that such a merge changed."""
    whole_tree: str = ""
    """The clone's files, if the merge left some of their changes out. The checkpoint store has them."""


def describe_target_merge(
    scratch: ScratchRepository, commit: str, before: str, snapshot_commit: str, head: str
) -> MergeRecord:
    """Return the record of a merge into the target, with what identifies its commits after a rewrite."""
    authorships = tuple(logged.authorship for logged in scratch.list_commits(commit, [before]))
    paths = tuple(change.path for change in scratch.diff_trees(before, commit)[:_MAX_RECORDED_PATHS])
    return MergeRecord(commit, before, snapshot_commit, head, authorships, paths)


def save_merge_record(scratch: ScratchRepository, record: MergeRecord) -> None:
    # No ref of the clone reaches a snapshot, so `git gc` there would eventually delete its objects.
    excluded = [record.before, f"{record.commit}^{{tree}}"]
    scratch.pack_objects(scratch.object_directory, [record.snapshot_commit], excluded)
    storage.save_json(
        scratch.clone.state_directory / StateFile.MERGE_RECORDS / f"{time.time_ns()}.json", record
    )


def load_merge_records(clone: Clone, limit: int | None = _MAX_SEARCHED_RECORDS) -> list[MergeRecord]:
    """Return the last `limit` records of `clone`, or all if that is None, newest first."""
    return list(filter(None, map(_load_record, _list_record_paths(clone, limit))))


def has_merge_records(clone: Clone) -> bool:
    return bool(_list_record_paths(clone))


def get_latest_merge_time(clone: Clone) -> int:
    """Return the time of the newest record of `clone` in nanoseconds, or 0 if there is none."""
    return next((int(path.stem) for path in _list_record_paths(clone)), 0)


def get_merge_time(clone: Clone, record: MergeRecord) -> int:
    """Return when `clone` last recorded a merge of the snapshot of `record`, in nanoseconds."""
    return max(_list_merge_times(clone, record), default=0)


def _list_merge_times(clone: Clone, record: MergeRecord) -> list[int]:
    return [
        int(path.stem)
        for path in _list_record_paths(clone)
        if (other := _load_record(path)) and other.snapshot_commit == record.snapshot_commit
    ]


def retire_merge_records(clone: Clone) -> None:
    """Set the records of `clone` aside for a new task. Its children and forks still need them."""
    directory = create_private_directory(clone.state_directory / StateFile.MERGE_RECORDS)
    directory.rename(directory.with_name(f"{directory.name}-{time.time_ns()}"))


def list_task_record_paths(clone: Clone, task_time: int) -> tuple[Path, ...]:
    """Return the record files of the task that `clone` had at `task_time`, in nanoseconds, newest first."""
    directory = _find_retired_directory(clone, task_time)
    return _list_directory(directory)[:_MAX_SEARCHED_RECORDS] if directory else _list_record_paths(clone)


def has_new_task(clone: Clone, task_time: int) -> bool:
    """Return whether `clone` has been reused since `task_time`, in nanoseconds."""
    return _find_retired_directory(clone, task_time) is not None


def _find_retired_directory(clone: Clone, task_time: int) -> Path | None:
    directories = sorted(clone.state_directory.glob(f"{StateFile.MERGE_RECORDS}-[0-9]*"))
    return next((path for path in directories if int(path.name.rpartition("-")[2]) > task_time), None)


def set_provisional_record(clone: Clone, record: MergeRecord | None) -> None:
    """Save or delete the record of a commit that may not land. A child in the same batch builds on it."""
    path = clone.state_directory / StateFile.PROVISIONAL_MERGE_RECORD
    if record:
        storage.save_json(path, record)
    else:
        path.unlink(missing_ok=True)


def load_provisional_record(clone: Clone) -> MergeRecord | None:
    return _load_record(clone.state_directory / StateFile.PROVISIONAL_MERGE_RECORD)


def contains_merge(
    scratch: ScratchRepository, tip: str, record: MergeRecord, *, by_content: bool = False
) -> bool:
    """Return whether `tip` has the merge of `record`. With `by_content`, its changes suffice."""
    return bool(_find_commit_ranges(scratch, tip, record)) or (
        by_content and _contains_changes(scratch, tip, record)
    )


def mark_undone(source: Path, commit: str) -> None:
    """Record that the merge that created `commit` was undone, so that no commit counts as its rewrite."""
    (create_private_directory(get_source_directory(source) / "undone") / commit).touch()


def find_last_merge_record(scratch: ScratchRepository, tip: str) -> MergeRecord | None:
    """Return the record of the clone's newest work that `tip` contains, or None."""
    return _search_records(scratch.clone, tip, _list_record_paths(scratch.clone))


def is_snapshot_superseded(scratch: ScratchRepository, tip: str, snapshot: Snapshot) -> bool:
    """Return whether `tip` has work that was merged after `snapshot` was taken, which it would revert."""
    latest = find_last_merge_record(scratch, tip)
    if latest is None or latest.snapshot_commit == scratch.create_commit(snapshot.tree, snapshot.head):
        return False
    return min(_list_merge_times(scratch.clone, latest)) > snapshot.latest_merge_time


def is_merged_in(scratch: ScratchRepository, commit: str, record: MergeRecord) -> bool:
    """Return whether the history of `commit`, a commit of the target, has the work of `record`."""
    return any(
        _find_commit_ranges(scratch, commit, other)
        for other in load_merge_records(scratch.clone)
        if other.snapshot_commit == record.snapshot_commit
    )


def revert_removed_merges(
    scratch: ScratchRepository, base: str, target_tip: str, inherited: Sequence[MergeRecord] = ()
) -> str:
    """Return `base`, a former commit of the target, without the clone's merges that `target_tip` lacks.

    Work that the user entirely removed from the target is the pane's again, even if a sync has included it.
    So is that of the `inherited` merges, which are other panes', oldest first.
    """
    latest, tree, reverted_snapshots = find_last_merge_record(scratch, target_tip), base, set[str]()
    removed = takewhile(
        lambda record: not latest or record.snapshot_commit != latest.snapshot_commit,
        load_merge_records(scratch.clone),
    )
    for record in (*removed, *reversed(inherited)):
        if record.snapshot_commit in reverted_snapshots:
            continue
        for old, new in _find_commit_ranges(scratch, base, record):
            reverted_snapshots.add(record.snapshot_commit)
            tree, conflicts = scratch.apply_change(new, old, onto=tree)
            tree = scratch.take_paths(tree, conflicts, old)
    return scratch.create_commit(tree, base) if reverted_snapshots else base


def _list_record_paths(clone: Clone, limit: int | None = _MAX_SEARCHED_RECORDS) -> tuple[Path, ...]:
    """Return the files of the last `limit` records of `clone`, newest first."""
    return _list_directory(clone.state_directory / StateFile.MERGE_RECORDS)[:limit]


def _list_directory(directory: Path) -> tuple[Path, ...]:
    return tuple(sorted(directory.glob("[0-9]*.json"), reverse=True))


def _load_record(path: Path) -> MergeRecord | None:
    return storage.load_json(path, MergeRecord)


@lru_cache(256)
def _search_records(clone: Clone, tip: str, record_paths: tuple[Path, ...]) -> MergeRecord | None:
    scratch = ScratchRepository(clone)
    for index, record in enumerate(filter(None, map(_load_record, record_paths))):
        if _find_commit_ranges(scratch, tip, record):
            return record
        if index == 0 and _contains_changes(scratch, tip, record):
            # The work was merged outside nonet: by hand, or as a squashed pull request.
            record = replace(record, commit=tip, authorships=(), paths=())
            save_merge_record(scratch, record)
            return record
    return None


def _find_commit_ranges(scratch: ScratchRepository, tip: str, record: MergeRecord) -> list[tuple[str, str]]:
    """Return where the merge of `record` is in the history of `tip`, as (old, new) pairs, newest first.

    A commit that the user has amended or rebased counts: they removed parts of it deliberately.
    """
    if scratch.has_ancestor(tip, record.commit):
        return [(record.before, record.commit)]
    if not record.authorships:
        record = _recover_authorships(scratch, record)
    undo_marker = get_source_directory(scratch.clone.source) / "undone" / record.commit
    if not record.authorships or undo_marker.exists():
        return []
    authorships, paths = set(record.authorships), set(record.paths)
    options = ("--ignore-missing", "--no-merges", f"-{_MAX_SEARCHED_COMMITS}")
    return [
        (f"{commit.id}^", commit.id)
        for commit in scratch.list_commits(tip, [record.before], *options)
        if commit.authorship in authorships and paths.intersection(_list_changed_paths(scratch, commit.id))
    ]


def _recover_authorships(scratch: ScratchRepository, record: MergeRecord) -> MergeRecord:
    """Return `record` with `authorships` if its commit was once the target's tip. 0.1.0 saved none."""
    command = ("rev-list", "--ignore-missing", "--walk-reflogs", f"-{_MAX_SEARCHED_COMMITS}")
    if (
        record.commit
        not in run_git(scratch.clone.source, *command, *get_target_refs(scratch.clone), "--").text
    ):
        return record
    described = describe_target_merge(
        scratch, record.commit, record.before, record.snapshot_commit, record.head
    )
    # A later record of the same work is of a merge outside nonet, and spans other authors' commits too.
    same_work = [
        old for old in load_merge_records(scratch.clone) if old.snapshot_commit == record.snapshot_commit
    ]
    return described if same_work[-1:] == [record] or len(described.authorships) == 1 else record


def _list_changed_paths(scratch: ScratchRepository, commit: str) -> list[bytes]:
    options = ("-r", "-z", "--name-only", "--no-commit-id", "--no-renames")
    return scratch.run_git("diff-tree", *options, commit).fields


def _contains_changes(scratch: ScratchRepository, tip: str, record: MergeRecord) -> bool:
    """Return whether `tip` has all changes of `record`, including its removals of earlier work."""
    if tip == record.before:
        return False
    try:
        unchanged = (scratch.get_tree(tip), ())
        return (
            scratch.merge_commits(tip, record.snapshot_commit) == unchanged
            and scratch.apply_change(record.before, record.commit, onto=tip) == unchanged
        )
    except (UnrelatedHistoriesError, GitCommandError) as error:  # the source may have pruned the commits
        _logger.info("Can't compare %s with the merge %s: %s", tip, record.commit, error)
        return False
