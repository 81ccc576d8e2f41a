import pytest

from nonet.clones.watcher import read_changes
from nonet.git.merge_preview import compute_merge_preview, find_snapshot, narrow_snapshot
from nonet.git.snapshot import Snapshotter, take_snapshot
from tests.support.clone_fixture import CloneFixture
from tests.support.permissions import call_unprivileged


@pytest.fixture
def pane(source):
    source.commit_files("Add a directory", {"tracked/deep/old.py": "old\n", ".gitignore": "ignored/\n"})
    files = {"tracked/deep/old.py": "edited\n", "new dir/deep/new.py": "new\n", "new dir/top.py": "new\n"}
    pane = CloneFixture(source, files={**files, "ignored/cache": ""})
    yield pane
    for directory in pane.path.glob("*/"):
        directory.chmod(0o700)


@pytest.mark.parametrize("mode", [0o000, 0o400, 0o100], ids=oct)
@pytest.mark.parametrize("directory", ["tracked", "new dir"])
def test_unreadable_directory_is_named(pane, directory, mode):
    (pane.path / directory).chmod(mode)
    changes = call_unprivileged(read_changes, pane.clone)
    assert changes.omission_summary == f"Not in the diff: {directory} (unreadable)"


def test_ignored_unreadable_directory_is_not_named(pane):
    (pane.path / "ignored").chmod(0)
    assert call_unprivileged(take_snapshot, pane.clone).unreadable == ()


def test_merge_refuses_to_leave_out_unreadable_directory(pane):
    (pane.path / "new dir").chmod(0)
    assert call_unprivileged(pane.attempt_merge).detail.startswith(
        "A merge would leave out new dir: permission denied."
    )


def test_incremental_snapshot_follows_permission_changes(pane):
    with Snapshotter(pane.clone) as snapshotter:
        complete = snapshotter.take_snapshot()
        (pane.path / "new dir").chmod(0)
        assert call_unprivileged(snapshotter.take_snapshot, [b"new dir"]).unreadable == (b"new dir",)
        (pane.path / "new dir").chmod(0o700)
        assert call_unprivileged(snapshotter.take_snapshot, [b"new dir"]) == complete


def test_snapshot_id_preserves_unreadable_directories(pane):
    (pane.path / "new dir").chmod(0)
    preview = call_unprivileged(pane.compute_preview)
    assert find_snapshot(pane.clone, preview.snapshot).unreadable == (b"new dir",)


def test_partial_snapshot_preserves_unreadable_directories(pane):
    (pane.path / "new dir").chmod(0)
    snapshot = call_unprivileged(take_snapshot, pane.clone)
    preview = compute_merge_preview(pane.clone, snapshot)
    assert narrow_snapshot(pane.clone, snapshot, preview, preview.tree).unreadable == (b"new dir",)
