"""Reports a clone's changes whenever its files or its target change."""

import logging
import math
import os
import time
from collections import deque
from contextlib import ExitStack

from msgspec.structs import replace

from nonet.clones.backoff import Backoff
from nonet.clones.file_events import FileWatcher
from nonet.clones.inotify import FileEvents
from nonet.git.diff import MAX_TEXT_BYTES, list_changed_files
from nonet.git.live_objects import compact_pinned_objects, prune_live_objects
from nonet.git.merge_preview import compute_merge_preview
from nonet.git.scratch_repository import get_scratch_repository_path
from nonet.git.snapshot import RULE_FILES, Snapshotter, take_snapshot
from nonet.git.unmerged import find_unmerged_work
from nonet.git.watch_paths import (
    list_force_added_directories,
    list_watched_directories,
    list_watched_git_paths,
    list_worktree_directories,
)
from nonet.model.clone import Clone, CloneChanges, LiveClone, MergePreview, Snapshot, UnmergedWork, WatchError
from nonet.util.errors import NonetError, format_error
from nonet.util.job_context import JobContext, get_current_job

_logger = logging.getLogger(__name__)

RESCAN_DELAY_SECONDS = 3.0
"""The delay from the last event to one full scan, which finds the changes of lost events."""
BUSY_RESCAN_INTERVAL_SECONDS = 30.0
"""The interval between full scans while events never pause."""
LARGE_FILE_DELAY_SECONDS = 30.0
"""A large file is read only after this time without events."""
RENAME_DELAY_SECONDS = 0.05
"""While a file is deferred, a new file gets this long to be renamed before it is read."""
PRUNE_INTERVAL_SECONDS = 20.0
"""While files change, the objects of earlier reports are deleted at this interval."""


def read_changes(
    clone: Clone,
    snapshot: Snapshot | None = None,
    large_paths: tuple[bytes, ...] = (),
    unmerged: tuple[UnmergedWork, ...] = (),
) -> CloneChanges:
    """Return the changes that merging `snapshot` would make. The default is a new, complete snapshot."""
    snapshot = snapshot or take_snapshot(clone)
    preview = compute_merge_preview(clone, snapshot)
    files = list_changed_files(get_scratch_repository_path(clone), preview.base, preview.tree)
    return CloneChanges(snapshot, preview, files, large_paths, unmerged)


def watch_clone(clone: Clone) -> None:
    """Report `CloneChanges` or a `WatchError`, at once and at each change, until the job is cancelled."""
    job = get_current_job()
    with FileWatcher(job.cancelled) as file_watcher, ExitStack() as snapshotter_stack:
        _CloneWatcher(clone.as_live(), job, file_watcher, snapshotter_stack).run()


class _CloneWatcher:
    def __init__(
        self, clone: LiveClone, job: JobContext, file_watcher: FileWatcher, snapshotter_stack: ExitStack
    ) -> None:
        self.clone, self.job, self.file_watcher = clone, job, file_watcher
        self.root = clone.path.resolve()
        self.snapshotter: Snapshotter | None = None
        self.snapshotter_stack = snapshotter_stack
        self.last_report: CloneChanges | WatchError | None = None
        self.directories: set[bytes] = set()
        """The watched directories of the clone's worktree."""
        self.git_paths: set[bytes] = set()
        """The files in the git directories of the clone and its source that affect the report."""
        self.linked_worktree_directories: set[bytes] = set()
        self.unmerged: tuple[UnmergedWork, ...] | None = None
        """None if refs may have changed since it was computed."""
        self.backoff = Backoff(self.root)
        self.recent_previews: deque[MergePreview] = deque(maxlen=2)
        self.is_gc_suspected = False
        """Whether a `git gc` in the clone may have deleted objects that the snapshotter's index refers to."""
        self.rescan_deadline: float | None = None
        """None while the clone is idle."""
        self.pruned_at = self.last_event_at = self.watches_reset_at = self.busy_since = time.monotonic()

    def run(self) -> None:
        self._update_report(None)  # the first report doesn't wait for the watches
        self._reset_watches_and_scan()
        while not self.job.cancelled.is_set():
            deadline = min(self.rescan_deadline or math.inf, self.backoff.get_deadline())
            timeout_seconds = None if deadline == math.inf else max(0, deadline - time.monotonic())
            events = self.file_watcher.wait(timeout_seconds)
            if events.created and self.backoff.deferred:
                events = self._wait_for_renames(events)
            start_time = time.monotonic()
            if not self.job.cancelled.is_set():
                self._handle_wakeup(events, start_time)
                self._update_admitted_paths(set())
            if events.paths:  # during continuous writes, leave half of the CPU time to the agents
                self.job.cancelled.wait(min(time.monotonic() - start_time, 0.1))

    def _wait_for_renames(self, events: FileEvents) -> FileEvents:
        """Return `events` with the next ones: a new file may be the next version of a deferred one."""
        self.job.cancelled.wait(RENAME_DELAY_SECONDS)
        later = self.file_watcher.wait(0)
        return FileEvents(
            events.paths | later.paths, events.created | later.created, events.lost or later.lost
        )

    def _handle_wakeup(self, events: FileEvents, now: float) -> None:
        if self.file_watcher.is_polling and now - self.watches_reset_at < BUSY_RESCAN_INTERVAL_SECONDS:
            self._update_report(None)
        elif events.lost or (events.paths and isinstance(self.last_report, WatchError)):
            self._reset_watches_and_scan()
        elif self._handle_events(events):
            if now - self.last_event_at > RESCAN_DELAY_SECONDS:
                self.busy_since = now
            self.last_event_at = time.monotonic()
            self.rescan_deadline = self.last_event_at + RESCAN_DELAY_SECONDS
            if now - self.busy_since > BUSY_RESCAN_INTERVAL_SECONDS:
                self.busy_since = now
                self._rescan_clone()
        elif self.rescan_deadline is not None and now >= self.rescan_deadline:
            is_idle = now - self.last_event_at >= LARGE_FILE_DELAY_SECONDS
            self._rescan_clone(None if is_idle else MAX_TEXT_BYTES)
            self._schedule_large_file_scan()

    def _handle_events(self, events: FileEvents) -> bool:
        """Update the report and the watches for `events`, and return whether any of them was relevant."""
        paths = {path for path in events.paths if os.path.dirname(path) in self.directories}
        git_paths = set(filter(self._is_git_path_or_ancestor, events.paths))
        if not paths and not git_paths:  # a linked worktree is read only by the rescan that follows
            return any(os.path.dirname(path) in self.linked_worktree_directories for path in events.paths)
        if git_paths:
            self.unmerged = None
            self.is_gc_suspected |= bytes(self.root / ".git" / "packed-refs") in git_paths
        unreadable = self._get_unreadable_directories()
        if self.snapshotter and any(path.endswith(b"/exclude") for path in git_paths):
            self.snapshotter.reset_index()
        changed_paths = self._make_relative(paths) - self._find_transient_paths(events)
        self._update_admitted_paths(changed_paths, force=bool(git_paths))
        if (
            any(path.endswith((*RULE_FILES, b"/.git", b"/info/exclude")) for path in paths | git_paths)
            or any(map(os.path.isdir, git_paths))
            or unreadable != self._get_unreadable_directories()
        ):
            self._reset_watches_and_scan()
        elif new := list_watched_directories(
            self.root, filter(_is_worktree_directory, events.created & paths)
        ):
            self.directories |= new
            self._apply_watches()
            self._update_report(self._make_relative(events.created & new))  # files that predate the watches
        return True

    def _is_git_path_or_ancestor(self, path: bytes) -> bool:
        """Return whether `path` is in `git_paths`, or is an ancestor of one, which may have been created."""
        return any((git_path + b"/").startswith(path + b"/") for git_path in self.git_paths)

    def _update_admitted_paths(self, paths: set[bytes], *, force: bool = False) -> None:
        """Update the report for `paths` and the deferred paths that are due, if the backoff admits them."""
        if (admitted := self.backoff.admit_paths(paths)) or force:
            self._update_report(admitted)
            self.rescan_deadline = self.rescan_deadline or time.monotonic() + RESCAN_DELAY_SECONDS
        elif isinstance(self.last_report, CloneChanges):
            self._send_report(self.last_report)

    def _find_transient_paths(self, events: FileEvents) -> set[bytes]:
        """Return the files that were deleted before being read, such as an atomic write's temporary file."""
        deleted = {path for path in events.created - self.directories if not os.path.lexists(path)}
        if not deleted or not isinstance(self.last_report, CloneChanges):
            return set()
        return self._make_relative(deleted).difference(file.path for file in self.last_report.files)

    def _get_unreadable_directories(self) -> tuple[bytes, ...]:
        return self.last_report.snapshot.unreadable if isinstance(self.last_report, CloneChanges) else ()

    def _make_relative(self, paths: set[bytes]) -> set[bytes]:
        return {path.removeprefix(bytes(self.root) + b"/") for path in paths}

    def _rescan_clone(self, max_file_bytes: int | None = MAX_TEXT_BYTES) -> None:
        """Scan all files. If the report changes, events were lost, and new directories may lack a watch."""
        previous_report = self.last_report
        if self.snapshotter and self.is_gc_suspected:
            self.snapshotter.reset_index()
        self.is_gc_suspected = False
        self._update_report(None, max_file_bytes)
        if self.last_report != previous_report:
            self._reset_watches_and_scan()

    def _reset_watches_and_scan(self) -> None:
        if not self._reset_watches():
            self._reset_watches()  # the clone may have been restored before the watch for that was added
        self._update_report(None)
        self.watches_reset_at = time.monotonic()
        self._schedule_large_file_scan()

    def _reset_watches(self) -> bool:
        """List and watch the directories. On failure, watch only for a new `.git`, and return False."""
        self.directories, is_listed = {bytes(self.root)}, True
        try:
            directories = list_watched_directories(self.root, self.directories)
            self.directories = directories | list_force_added_directories(self.root)
            self.git_paths = list_watched_git_paths(self.clone)
            self.linked_worktree_directories = list_worktree_directories(self.clone)
        except NonetError as error:  # the scan that follows reports the cause, whichever it is
            _logger.debug("Can't list the directories of %s: %s", self.root, error)
            self.git_paths = {bytes(root / ".git") for root in (self.root, self.clone.source.resolve())}
            is_listed = False
        self._apply_watches()
        return is_listed

    def _schedule_large_file_scan(self) -> None:
        has_large_files = self.snapshotter and self.snapshotter.skipped
        self.rescan_deadline = self.last_event_at + LARGE_FILE_DELAY_SECONDS if has_large_files else None

    def _apply_watches(self) -> None:
        watched_parents = None
        # A directory that is created or deleted before its watch is added causes no event, so repeat.
        while (git_parents := set(map(_find_existing_parent, self.git_paths))) != watched_parents:
            self.directories, watched_parents = set(filter(os.path.isdir, self.directories)), git_parents
            self.file_watcher.set_directories(
                self.directories | git_parents | self.linked_worktree_directories
            )

    def _update_report(self, paths: set[bytes] | None, max_file_bytes: int | None = MAX_TEXT_BYTES) -> None:
        """Read `paths`, or all files if it is None, and send a report if the result is new."""
        report: CloneChanges | WatchError
        start_time, is_snapshotter_reused = time.monotonic(), self.snapshotter is not None
        try:
            self.snapshotter = self.snapshotter or self.snapshotter_stack.enter_context(
                Snapshotter(self.clone, self.backoff.admit_path)
            )
            snapshot = self.snapshotter.take_snapshot(paths, max_file_bytes)
            if paths is None or self.unmerged is None:
                self.unmerged = find_unmerged_work(self.clone)
            large_paths = tuple(sorted(self.snapshotter.skipped))
            report = read_changes(self.clone, snapshot, large_paths, self.unmerged)
        except (NonetError, OSError) as error:  # every expected failure is shown in the panel
            report = WatchError(format_error(error))
            self.snapshotter_stack.close()
            self.snapshotter = None
            if is_snapshotter_reused:  # its index may refer to objects that the agent's `git gc` has deleted
                self._update_report(None, max_file_bytes)
                return
        self.backoff.charge_update(time.monotonic() - start_time)
        self._send_report(report)
        if isinstance(report, CloneChanges):
            self._prune_objects(report.preview)

    def _send_report(self, report: CloneChanges | WatchError) -> None:
        if isinstance(report, CloneChanges) and (self.backoff.deferred or report.deferred):
            deferred = tuple(file.path for file in report.files if file.path in self.backoff.deferred)
            report = replace(report, deferred=deferred)
        if report != self.last_report:
            self.last_report = report
            self.job.report(report)

    def _prune_objects(self, preview: MergePreview) -> None:
        if not self.recent_previews or self.recent_previews[-1] != preview:
            self.recent_previews.append(preview)
        if time.monotonic() - self.pruned_at < PRUNE_INTERVAL_SECONDS:
            return
        self.pruned_at = time.monotonic()
        self.backoff.forget_repaid_paths()
        try:
            prune_live_objects(self.clone, self.recent_previews)
            compact_pinned_objects(self.clone)
        except (NonetError, OSError) as error:  # no failure to prune may end the watch
            _logger.warning("Can't prune the live objects of %s: %s", self.clone.path, format_error(error))


def _is_worktree_directory(path: bytes) -> bool:
    return os.path.isdir(path) and not os.path.islink(path) and not path.endswith(b"/.git")


def _find_existing_parent(path: bytes) -> bytes:
    """Return the nearest existing ancestor of `path`, whose watch reports its creation or deletion."""
    while not os.path.isdir(path := os.path.dirname(path)):
        pass
    return path
