"""A clone, and its snapshots, merge previews, checkpoints and changes."""

from enum import StrEnum
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import astuple

from nonet.model.changes import FileChange
from nonet.util.text import escape_control_characters, format_list, format_paths


class Clone(Struct, frozen=True):
    """One pane's working copy."""

    id: str
    source: Path
    path: Path
    target: str
    state_directory: Path = field(name="state")
    """A private directory outside `path`, for nonet's files about this clone."""
    here: bool = False
    """`path` is the source itself."""
    open_parent_ids: tuple[str, ...] = ()
    """The open panes that it is stacked on, directly or not. It inherits the work of any other parent."""

    def as_live(self) -> LiveClone:
        return LiveClone(*astuple(self))

    def as_durable(self) -> Clone:
        return Clone(*astuple(self))


class LiveClone(Clone, frozen=True):
    """A clone whose snapshots and merge results are temporary: see `live_objects`.

    It can read the objects that were written for the durable `Clone`, but not the reverse.
    """


class Snapshot(Struct, frozen=True):
    """A clone's files at one moment, committed or not."""

    tree: str
    head: str
    nested: tuple[bytes, ...] = ()
    """Nested repositories and edited submodules: their files are in no snapshot."""
    latest_merge_time: int = 0
    """The time of the clone's latest merge record when the snapshot was taken, in nanoseconds."""
    unreadable: tuple[bytes, ...] = ()
    """Directories that git has no permission to read: changes in them are in no snapshot."""


class WorkKind(StrEnum):
    WORKTREE = "worktree"
    BRANCH = "branch"
    STASH = "stash"


class UnmergedWork(Struct, frozen=True):
    """A worktree, branch or stash of a clone with changes that neither its snapshot nor the target has."""

    kind: WorkKind
    name: bytes

    @property
    def label(self) -> str:
        """Return a name such as `branch idea` or `stash@{0}`."""
        name = escape_control_characters(self.name)
        return name if self.kind is WorkKind.STASH else f"{self.kind} {name}"


def format_unmerged_work(unmerged: tuple[UnmergedWork, ...]) -> str:
    """Return two sentences that name `unmerged` and the next step, or an empty string if there is none."""
    if not unmerged:
        return ""
    labels = format_list([work.label for work in unmerged])
    return f"Not included: {labels}. A merge takes only the files that the pane has checked out."


class MergePreview(Struct, frozen=True):
    """The result of merging a snapshot. A review shows `base`..`tree`."""

    base: str
    """The commit that it would land on. For a child, that includes the unmerged work of its parents."""
    tree: str
    """The merge result. Files in conflict hold markers."""
    snapshot: str
    """The id that `merge --snapshot` takes. It identifies both the snapshot's tree and its head."""
    conflicts: tuple[bytes, ...] = ()
    empty: bool = False
    """The result equals the target: there is no work yet, or it has landed."""
    parent_id: str = ""
    """The nearest open pane that it is stacked on and that has not landed."""
    parent_tree: str = ""
    """That pane's files when this one last took them."""


class CloneConflict(Struct, frozen=True):
    """Two clones, by id, that conflict with each other."""

    one: str
    other: str
    paths: tuple[bytes, ...]


class Checkpoint(Struct, frozen=True):
    id: str
    """Its number in the pane's history, from 1."""
    time: float
    reason: str
    """`start`, `turn`, or the operation that followed, such as `merge`, `rewind` or `remove`."""
    tree: str
    head: str
    before: str
    """The tree at the start of the step that this checkpoint ends."""
    note: str = ""
    """For a turn, the message that began it."""
    files: int = 0
    """With `added` and `removed`, the change from `before`."""
    added: int = 0
    removed: int = 0
    raw_tree: str = ""
    """The exact bytes of the files in `tree` that git converts, if there are any: see `raw_files`."""

    @property
    def label(self) -> str:
        return self.reason if self.reason in ("start", "turn") else f"before {self.reason}"


class CloneChanges(Struct, frozen=True):
    """The live view of a clone: the files that a merge would change now."""

    snapshot: Snapshot
    preview: MergePreview
    files: list[FileChange]
    large: tuple[bytes, ...] = ()
    """Changed files that are omitted for their size. A review, a merge and a checkpoint include them."""
    unmerged: tuple[UnmergedWork, ...] = ()
    deferred: tuple[bytes, ...] = ()
    """Files in `files` that keep changing, and are shown as they were a while ago."""

    @property
    def is_complete(self) -> bool:
        """Return whether `files` has all of the clone's work."""
        return not self.omission_summary

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)

    @property
    def removed(self) -> int:
        return sum(file.removed for file in self.files)

    @property
    def omission_summary(self) -> str:
        """Return one line that names the work that `files` lacks, or an empty string."""
        paths_by_reason = {
            "nested repository": self.snapshot.nested,
            "unreadable": self.snapshot.unreadable,
            "large": self.large,
        }
        omitted = [format_list([work.label for work in self.unmerged], 3)] if self.unmerged else []
        omitted += [
            f"{format_paths(paths, 2)} ({reason})" for reason, paths in paths_by_reason.items() if paths
        ]
        parts = [f"Not in the diff: {', '.join(omitted)}"] if omitted else []
        if self.deferred:
            parts.append(f"Still changing: {format_paths(self.deferred, 2)}")
        return "; ".join(parts)


class WatchError(Struct, frozen=True):
    """Why the clone can't be read. The watcher continues, and reports again once it can."""

    reason: str
