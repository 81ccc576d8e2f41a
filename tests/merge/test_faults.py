"""After any fault in a merge, the target is at its old tip or its new one, and its files match that tip."""

import errno
import os
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from nonet.merge.log import read_merge_log
from nonet.merge.undo import undo_merge
from nonet.model.merge import MergeStatus
from nonet.util import storage
from nonet.util.errors import NonetError
from nonet.util.paths import CHECK_CLONE_DIRECTORY_NAME, get_source_directory
from tests.support.clone_fixture import (
    CloneFixture,
    capture_state,
    commit_project_file,
    install_hook,
    write_script,
)
from tests.support.crashes import kill_after_writes, run_in_child
from tests.support.errors import raises_code
from tests.support.waiting import wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

FILES = {"a": "a\n", "cart.py": "changed\n", "lib/z": "z\n"}


def merge_until_killed(pane, write_count):
    """Merge `pane`, and raise SIGKILL after `write_count` writes to a repository or a record."""
    kill_after_writes(write_count)
    pane.merge_work()
    return 0


def test_merge_is_atomic_when_killed_at_each_step(source):
    source.write_file("notes", "user\n")
    pane, old_state, results = CloneFixture(source, files=FILES), capture_state(source), set()
    install_hook(source, "pre-commit", "true")
    pane.merge_work()
    new_state = capture_state(source)
    undo_merge(source.path, os.environ)

    for step in range(1, 100):
        status = run_in_child(lambda step=step: merge_until_killed(pane, step))
        is_merged = source.head not in old_state[0]
        assert capture_state(source)[1:] == (new_state if is_merged else old_state)[1:]
        last_status = read_merge_log(source.path, 1)[0].status
        assert (last_status is MergeStatus.LANDED, pane.compute_preview().empty) == (is_merged, is_merged)
        results.add((status, last_status))
        if is_merged:
            undo_merge(source.path, os.environ)
        if status != -signal.SIGKILL:
            break

    assert results >= {(-9, MergeStatus.INTERRUPTED), (-9, MergeStatus.LANDED), (0, MergeStatus.LANDED)}
    source.run_git("fsck", "--strict")


def test_check_is_killed_when_nonet_dies(source, tmp_path):
    commit_project_file(
        source, f'check = "echo $$ > {tmp_path}/pid; sleep 0.1; kill -9 $PPID; exec sleep 60"'
    )
    pane = CloneFixture(source, files=FILES)

    assert run_in_child(pane.attempt_merge) == -signal.SIGKILL

    pid = int((tmp_path / "pid").read_text())
    wait_until(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")
    pane.merge_work(check=False)


def test_partial_checkout_is_rolled_back_after_git_is_killed(source, tmp_path):
    pane, before = CloneFixture(source, files=FILES), capture_state(source)
    write_script(tmp_path / "kill", 'kill -9 "$NONET_PID" "$1"')
    source.run_git("config", "filter.kill.smudge", f"exec {tmp_path}/kill $PPID")
    source.write_file(".git/info/attributes", "lib/z filter=kill\n")

    def merge_pane():
        os.environ["NONET_PID"] = str(os.getpid())
        pane.attempt_merge()

    assert run_in_child(merge_pane) == -signal.SIGKILL
    source.run_git("config", "--unset", "filter.kill.smudge")
    assert source.read_file("cart.py") == "changed\n"
    with raises_code("index_locked"):
        pane.attempt_merge()
    (source.path / ".git/index.lock").unlink()

    assert read_merge_log(source.path, 1)[0].status is MergeStatus.INTERRUPTED
    assert capture_state(source) == before
    pane.merge_work()


def test_full_disk_during_checkout_changes_nothing(source):
    pane, before = CloneFixture(source, files={**FILES, "lib/big": "0" * 2_000_000}), capture_state(source)

    def merge_pane():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        return int(pane.attempt_merge().status is MergeStatus.REFUSED)

    assert run_in_child(merge_pane) == 1
    assert capture_state(source) == before
    pane.merge_work()


@pytest.mark.parametrize("write_count", range(5))
def test_full_disk_while_saving_records_leaves_consistent_log(source, monkeypatch, write_count):
    pane, before, write = CloneFixture(source, files=FILES), source.head, storage.write_atomically
    allowed_writes = iter(range(write_count))

    def write_until_full(path, content):
        if next(allowed_writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "write_atomically", write_until_full)
        attempt = pane.attempt_merge()

    is_merged = source.head != before
    assert (attempt.status is MergeStatus.LANDED, source.run_git("status", "--porcelain")) == (is_merged, "")
    assert is_merged or "No space left" in attempt.detail
    assert any(entry.status is MergeStatus.LANDED for entry in read_merge_log(source.path, 1)) == is_merged


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock"])
def test_stale_lock_is_reported_and_preserved(source, lock):
    pane, before = CloneFixture(source, files=FILES), capture_state(source)
    (source.path / ".git" / lock).touch()

    attempt = pane.attempt_merge()

    assert (attempt.status, capture_state(source)) == (MergeStatus.REFUSED, before)
    assert lock in attempt.detail
    (source.path / ".git" / lock).unlink()
    (pane.path / ".git/index.lock").touch()
    pane.merge_work()


def format_relative_path(source):
    """Return a path by which a check acts as the user. nonet would replace an absolute one."""
    return os.path.relpath(source.path, get_source_directory(source.path) / CHECK_CLONE_DIRECTORY_NAME)


def test_merge_restarts_when_user_commits_during_check(source):
    commit = f"cd {format_relative_path(source)} && echo user > user && git add user && git commit -qm User"
    commit_project_file(source, f'check = "test -f user && echo checked again || ({commit})"')

    attempt = CloneFixture(source, files=FILES).merge_work()

    assert source.run_git("log", "-2", "--format=%s").split() == ["tax", "User"]
    assert attempt.log.read_text() == "checked again\n"


def test_branch_switch_during_check_moves_only_target(source):
    commit_project_file(source, f'check = "cd {format_relative_path(source)} && git switch -qc other"')
    old_head = source.head

    CloneFixture(source, files=FILES).merge_work()

    assert (source.head, source.run_git("status", "--porcelain")) == (old_head, "")
    assert source.read_committed_file("a", "main") == "a\n"


def test_file_that_user_creates_during_check_blocks_merge(source):
    commit_project_file(source, f'check = "echo user > {format_relative_path(source)}/a"')
    old_head = source.head

    attempt = CloneFixture(source, files=FILES).attempt_merge()

    assert (attempt.status, source.head, source.read_file("a")) == (MergeStatus.REFUSED, old_head, "user\n")


def test_concurrent_merges_are_serialized(source):
    commit_project_file(source, 'check = "mkdir ../busy && ls && rm -r ../busy"')
    panes = [CloneFixture(source, name, {name: "x\n"}) for name in ("one", "two", "three")]

    with ThreadPoolExecutor(4) as pool:
        statuses = [attempt.status for attempt in pool.map(CloneFixture.attempt_merge, [*panes, panes[0]])]

    assert sorted(statuses) == [MergeStatus.EMPTY, *[MergeStatus.LANDED] * 3]
    assert source.run_git("diff", "--name-only", "HEAD~3").split() == ["one", "three", "two"]


def test_merge_repairs_deleted_git_directory(source):
    pane = CloneFixture(source, files=FILES)
    pane.merge_work()
    pane.write_file("a", "more\n")
    shutil.rmtree(pane.path / ".git")

    pane.merge_work()

    assert source.run_git("diff", "--name-only", "HEAD~") == "a"


@pytest.mark.parametrize("switch", ["-c other", "--detach"])
def test_branch_switch_just_before_fast_forward_preserves_checkout(source, home, switch):
    pane, before, real_git = CloneFixture(source, files=FILES), source.head, shutil.which("git")
    source.write_file("README.md", "user\n")
    write_script(
        home / "bin/git",
        f'case "$*" in *--ff-only*) {real_git} -C "$2" switch -q {switch};; esac\nexec {real_git} "$@"',
    )

    attempt = pane.merge_work()

    assert (source.head, source.run_git("rev-parse", "main")) == (before, attempt.commit)
    assert source.run_git("status", "--porcelain") == " M README.md"


def test_full_disk_during_sync_leaves_no_truncated_file(source):
    pane = CloneFixture(source, files=FILES)
    source.commit_files("Upstream", {"README.md": "upstream\n", "new/big": "0" * 2_000_000})
    before = capture_state(pane)

    def sync_pane():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        with pytest.raises(NonetError):
            pane.sync_with_target()
        return 1

    assert run_in_child(sync_pane) == 1
    assert capture_state(pane) == before
    assert (pane.sync_with_target().conflicts, pane.read_file("new/big")) == ((), source.read_file("new/big"))
