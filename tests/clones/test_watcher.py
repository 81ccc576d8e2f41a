import contextvars
import os
import shutil
import sys
import threading
import time

import psutil
import pytest

from nonet.clones import backoff, file_events
from nonet.clones.file_events import FileWatcher
from nonet.clones.repair import repair_clone
from nonet.clones.watcher import watch_clone
from nonet.diff.file_cache import call_in_scratch_repository
from nonet.git import live_objects
from nonet.git.diff import MAX_TEXT_BYTES, read_blobs
from nonet.git.snapshot import Snapshotter
from nonet.model.clone import WatchError
from nonet.util.job_context import JobContext, active_job
from tests.support.clones import AgentClone
from tests.support.waiting import wait_until


class WatcherThread:
    def __init__(self, clone):
        self.reports = []
        self.job = JobContext(self.reports.append)
        context = contextvars.Context()
        context.run(active_job.set, self.job)
        self.thread = threading.Thread(target=watch_clone, args=[clone], context=context)
        self.thread.start()

    @property
    def paths(self):
        report = self.reports[-1] if self.reports else None
        return {os.fsdecode(file.path) for file in report.files} if hasattr(report, "files") else None

    def wait_for_paths(self, *paths):
        wait_until(lambda: self.paths == set(paths), lambda: self.reports[-1:])

    def wait_for_error(self, text):
        wait_until(lambda: isinstance(self.reports[-1], WatchError) and text in self.reports[-1].reason)


@pytest.fixture
def start_watcher(monkeypatch):
    """Return a function that starts a watcher without rescans, and waits until its watches are added."""
    monkeypatch.setattr("nonet.clones.watcher.RESCAN_DELAY_SECONDS", 1000)
    watchers, is_waiting = [], threading.Event()
    wait = FileWatcher.wait
    monkeypatch.setattr(FileWatcher, "wait", lambda *args: is_waiting.set() or wait(*args))

    def start_and_wait(agent):
        watchers.append(WatcherThread(agent.clone))
        wait_until(is_waiting.is_set)
        return watchers[-1]

    yield start_and_wait
    for watcher in watchers:
        watcher.job.cancelled.set()
        watcher.thread.join(30)
        assert not watcher.thread.is_alive()


def test_committed_and_uncommitted_changes_are_reported(source, start_watcher):
    agent = AgentClone(source)
    watcher = start_watcher(agent)
    watcher.wait_for_paths()
    agent.write_file("tax.py", "one\ntwo\n")
    watcher.wait_for_paths("tax.py")
    agent.commit_files("Tax")
    wait_until(lambda: watcher.reports[-1].snapshot.head == agent.head)
    (agent.path / "cart.py").unlink()
    agent.write_file("backup.py~", "watchfiles would filter this out\n")
    watcher.wait_for_paths("tax.py", "cart.py", "backup.py~")
    assert (watcher.reports[-1].added, watcher.reports[-1].removed) == (3, 2)


def test_created_moved_and_recreated_directories_are_watched(source, start_watcher):
    agent = AgentClone(source)
    watcher = start_watcher(agent)
    agent.write_file("a/b/c/one", "1")
    watcher.wait_for_paths("a/b/c/one")
    (agent.path / "a").rename(agent.path / "z")
    watcher.wait_for_paths("z/b/c/one")
    agent.write_file("z/b/c/two", "2")
    watcher.wait_for_paths("z/b/c/one", "z/b/c/two")
    shutil.rmtree(agent.path / "z")
    (agent.path / "z/b").mkdir(parents=True)
    watcher.wait_for_paths()
    agent.write_file("z/b/three", "3")
    watcher.wait_for_paths("z/b/three")


def test_ignored_directory_is_watched_only_if_it_has_tracked_files(source, start_watcher, monkeypatch):
    source.write_file("dist/tracked.js", "old")
    source.run_git("add", "dist")
    source.commit_files("Ignore", {".gitignore": "node_modules/\ndist/\n"})
    agent = AgentClone(source)
    agent.write_file("node_modules/left/pad.js", "")
    watched = set()
    set_directories = FileWatcher.set_directories
    monkeypatch.setattr(
        FileWatcher,
        "set_directories",
        lambda self, paths: watched.update(paths) or set_directories(self, paths),
    )
    watcher = start_watcher(agent)
    agent.write_file("dist/tracked.js", "new")
    watcher.wait_for_paths("dist/tracked.js")
    assert not any(b"node_modules" in directory for directory in watched)

    agent.write_file(".gitignore", "")
    watcher.wait_for_paths(".gitignore", "dist/tracked.js", "node_modules/left/pad.js")
    agent.write_file("node_modules/left/more.js", "more")
    watcher.wait_for_paths(
        ".gitignore", "dist/tracked.js", "node_modules/left/pad.js", "node_modules/left/more.js"
    )


@pytest.mark.parametrize("target", ["main", "team/next"])
def test_report_is_updated_when_target_moves(source, start_watcher, target):
    source.run_git("switch", "-C", target)
    source.run_git("pack-refs", "--all")
    agent = AgentClone(source)
    agent.write_file("tax.py", "same\n")
    watcher = start_watcher(agent)
    watcher.wait_for_paths("tax.py")
    source.commit_files("The same work", {"tax.py": "same\n"})
    watcher.wait_for_paths()
    source.run_git("reset", "--hard", "HEAD~1")
    watcher.wait_for_paths("tax.py")


def test_here_pane_reports_uncommitted_changes(source, start_watcher):
    watcher = start_watcher(AgentClone(source, here=True))
    source.write_file("tax.py", "new\n")
    watcher.wait_for_paths("tax.py")
    source.commit_files("Tax")
    watcher.wait_for_paths()


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS allows no such name")
def test_non_utf8_names_are_reported(source, start_watcher):
    agent = AgentClone(source)
    watcher = start_watcher(agent)
    names = [os.fsdecode(name) for name in (b"caf\xe9", b"\xff/one", b"\xff/two", b"plain")]
    for number, name in enumerate(names, 1):
        agent.write_file(name, str(number))
        watcher.wait_for_paths(*names[:number])


def test_watcher_polls_at_watch_limit(source, start_watcher, monkeypatch):
    def raise_watch_limit(*_):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(file_events, "RustNotify", raise_watch_limit)
    monkeypatch.setattr(file_events.Inotify, "set_watches", raise_watch_limit)
    monkeypatch.setattr(file_events, "POLL_SECONDS", 0.05)
    agent = AgentClone(source)
    watcher = start_watcher(agent)
    agent.write_file("deep/tax.py", "new\n")
    watcher.wait_for_paths("deep/tax.py")


def test_watcher_works_without_inotify(source, start_watcher, monkeypatch):
    monkeypatch.setattr(file_events, "_HAS_INOTIFY", False)
    agent = AgentClone(source)
    watcher = start_watcher(agent)
    agent.write_file("deep/tax.py", "new\n")
    watcher.wait_for_paths("deep/tax.py")


def test_rescan_finds_change_of_lost_event(source, start_watcher, monkeypatch):
    monkeypatch.setattr("nonet.clones.watcher.RESCAN_DELAY_SECONDS", 0.1)
    agent = AgentClone(source)
    os.link(agent.path / "cart.py", source.path.parent / "hard-link")
    watcher = start_watcher(agent)
    (source.path.parent / "hard-link").write_text("this causes no event\n")
    agent.write_file("tax.py", "new\n")
    watcher.wait_for_paths("tax.py", "cart.py")


def test_large_file_is_read_once_clone_is_idle(source, start_watcher, monkeypatch):
    monkeypatch.setattr("nonet.clones.watcher.RESCAN_DELAY_SECONDS", 0.1)
    monkeypatch.setattr("nonet.clones.watcher.LARGE_FILE_DELAY_SECONDS", 0.2)
    agent = AgentClone(source)
    watcher = start_watcher(agent)
    agent.write_file(".git/dump.bin", bytes(MAX_TEXT_BYTES + 1))
    (agent.path / ".git/dump.bin").rename(agent.path / "dump.bin")
    wait_until(lambda: any(report.large == (b"dump.bin",) for report in watcher.reports))
    wait_until(lambda: watcher.paths == {"dump.bin"} and not watcher.reports[-1].large)


def test_file_that_keeps_changing_is_deferred_while_others_are_reported(source, start_watcher, monkeypatch):
    monkeypatch.setattr(backoff, "BURST_SECONDS", 0)
    monkeypatch.setattr(backoff, "TIME_SHARE", 1e-9)
    monkeypatch.setattr(backoff, "QUIET_SECONDS", 1000)
    agent = AgentClone(source)
    agent.write_file("app.log", "one\n")
    watcher = start_watcher(agent)

    agent.write_file("app.log", "one\ntwo\n")
    agent.write_file(".git/tax.py", "new\n")
    (agent.path / ".git/tax.py").rename(agent.path / "tax.py")  # a second write would be deferred too
    agent.run_git("add", "tax.py")  # a new index, which has no entry for the log

    watcher.wait_for_paths("app.log", "tax.py")
    wait_until(lambda: watcher.reports[-1].omission_summary == "Still changing: app.log")
    assert watcher.reports[-1].added == 2


def test_deferred_file_is_read_once_it_is_idle(source, start_watcher, monkeypatch):
    monkeypatch.setattr(backoff, "BURST_SECONDS", 0)
    monkeypatch.setattr(backoff, "TIME_SHARE", 1e-9)
    monkeypatch.setattr(backoff, "QUIET_SECONDS", 0.2)
    monkeypatch.setattr(backoff, "QUIET_TIME_SHARE", 1)
    agent = AgentClone(source)
    agent.write_file("app.log", "one\n")
    watcher = start_watcher(agent)
    agent.write_file("app.log", "one\ntwo\n")
    wait_until(lambda: watcher.reports[-1].added == 2 and watcher.reports[-1].is_complete)


def test_temporary_file_of_atomic_write_to_deferred_file_is_not_read(source, start_watcher, monkeypatch):
    monkeypatch.setattr(backoff, "BURST_SECONDS", 0)
    monkeypatch.setattr(backoff, "TIME_SHARE", 1e-9)
    monkeypatch.setattr(backoff, "QUIET_SECONDS", 1000)
    monkeypatch.setattr("nonet.clones.watcher.RENAME_DELAY_SECONDS", 0.5)
    agent = AgentClone(source)
    agent.write_file("state.json", "1\n")
    watcher = start_watcher(agent)
    agent.write_file("state.json", "22\n")
    wait_until(lambda: watcher.reports[-1].deferred)
    hints, take_snapshot = set(), Snapshotter.take_snapshot
    monkeypatch.setattr(
        Snapshotter,
        "take_snapshot",
        lambda self, paths, size: hints.update(paths) or take_snapshot(self, paths, size),
    )

    agent.write_file("state.tmp", "333\n")
    (agent.path / "state.tmp").rename(agent.path / "state.json")
    agent.write_file("tax.py", "new\n")

    watcher.wait_for_paths("state.json", "tax.py")
    assert hints == {b"tax.py"}


def test_live_view_keeps_only_recent_versions(source, start_watcher, monkeypatch):
    monkeypatch.setattr("nonet.clones.watcher.PRUNE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(backoff, "BURST_SECONDS", 1000)
    monkeypatch.setattr(live_objects, "GRACE_SECONDS", -1)
    agent = AgentClone(source)
    clone_objects = set(agent.path.glob(".git/objects/**"))
    source.commit_files("Move the target", {"other.py": "other\n"})
    watcher = start_watcher(agent)
    for line_count in range(1, 9):
        agent.write_file("app.log", "line\n" * line_count)
        wait_until(lambda count=line_count: watcher.reports[-1].added == count, lambda: watcher.reports[-2:])

    # Each of two reports has a blob, a tree, a commit and a merge result.
    wait_until(lambda: len(list(agent.clone.state_directory.glob("**/objects/??/*"))) <= 4)
    wait_until(lambda: len(list(agent.clone.state_directory.glob("live/snapshots/??/*"))) <= 4)
    assert set(agent.path.glob(".git/objects/**")) == clone_objects
    [change] = watcher.reports[-1].files
    assert call_in_scratch_repository(read_blobs, agent.clone, [change.new.id]) == {
        change.new.id: b"line\n" * 8
    }


def test_edits_in_linked_worktree_are_reported(source, start_watcher, monkeypatch, tmp_path):
    monkeypatch.setattr("nonet.clones.watcher.RESCAN_DELAY_SECONDS", 0.1)
    agent = AgentClone(source)
    agent.run_git("worktree", "add", worktree := tmp_path.resolve() / "side")
    watcher = start_watcher(agent)
    (worktree / "new.py").touch()
    wait_until(lambda: watcher.reports[-1].omission_summary == f"Not in the diff: worktree {worktree}")


def test_deleted_git_directory_is_reported_until_repaired(source, start_watcher):
    agent = AgentClone(source)
    agent.write_file("tax.py", "new\n")
    watcher = start_watcher(agent)

    shutil.rmtree(agent.path / ".git")
    watcher.wait_for_error("lost its .git")

    repair_clone(agent.clone)
    watcher.wait_for_paths("tax.py")


def test_missing_source_is_reported_until_restored(source, start_watcher):
    agent = AgentClone(source)
    agent.write_file("tax.py", "new\n")
    watcher = start_watcher(agent)

    moved_path = source.path.rename(source.path.with_name("moved"))
    watcher.wait_for_error("no longer at")

    moved_path.rename(source.path)
    watcher.wait_for_paths("tax.py")


def test_clone_missing_at_start_is_watched_once_restored(source, start_watcher):
    agent = AgentClone(source)
    agent.write_file("deep/tax.py", "new\n")
    moved_path = agent.path.rename(source.path.with_name("moved"))
    watcher = start_watcher(agent)
    watcher.wait_for_error("is gone")

    moved_path.rename(agent.path)
    watcher.wait_for_paths("deep/tax.py")
    agent.write_file("deep/more.py", "new\n")
    watcher.wait_for_paths("deep/tax.py", "deep/more.py")


def test_clone_removed_just_before_watches_are_added_is_watched_once_restored(
    source, start_watcher, monkeypatch
):
    agent = AgentClone(source)
    agent.write_file("tax.py", "new\n")
    moved_path, set_directories = source.path.with_name("moved"), FileWatcher.set_directories

    def remove_clone_and_set_directories(file_watcher, directories):
        monkeypatch.setattr(FileWatcher, "set_directories", set_directories)
        agent.path.rename(moved_path)
        set_directories(file_watcher, directories)

    monkeypatch.setattr(FileWatcher, "set_directories", remove_clone_and_set_directories)
    watcher = start_watcher(agent)
    watcher.wait_for_error("is gone")
    moved_path.rename(agent.path)
    watcher.wait_for_paths("tax.py")


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_idle_watcher_never_wakes(source, start_watcher, monkeypatch):
    monkeypatch.setattr("nonet.clones.watcher.RESCAN_DELAY_SECONDS", 0.05)
    agent = AgentClone(source)
    watcher = start_watcher(agent)
    agent.write_file("tax.py", "new\n")
    watcher.wait_for_paths("tax.py")
    thread = psutil.Process(watcher.thread.native_id)

    def is_idle_for_interval():
        before = thread.num_ctx_switches()
        time.sleep(0.5)
        return thread.num_ctx_switches() == before

    assert wait_until(is_idle_for_interval)
