import sys
import threading
from pathlib import Path

import pytest

from nonet.clones.file_events import FileWatcher

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


@pytest.fixture
def file_watcher(tmp_path):
    with FileWatcher(cancelled := threading.Event()) as file_watcher:
        file_watcher.set_directories({bytes(tmp_path)})
        yield file_watcher
        cancelled.set()


def test_no_event_is_lost_during_concurrent_writes(file_watcher, tmp_path):
    paths, created = [tmp_path / str(number) for number in range(1000)], set()
    writer = threading.Thread(target=lambda: [path.touch() for path in paths])

    writer.start()
    while writer.is_alive():
        created |= file_watcher.wait(0.001).created
    created |= file_watcher.wait(0).created

    assert created == set(map(bytes, paths))


def test_events_from_before_set_directories_are_preserved_and_later_ones_are_not(file_watcher, tmp_path):
    (tmp_path / "before").touch()
    file_watcher.set_directories(set())
    (tmp_path / "after").touch()

    assert file_watcher.wait(0).paths | file_watcher.wait(0).paths == {bytes(tmp_path / "before")}


def test_queue_overflow_is_reported_as_lost_events(file_watcher, tmp_path):
    max_event_count = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if max_event_count > 1 << 15:
        pytest.skip("the queue is too long to fill quickly")
    with (tmp_path / "a").open("wb", 0) as first, (tmp_path / "b").open("wb", 0) as second:
        for _ in range(max_event_count // 2 + 1):  # the kernel coalesces consecutive equal events
            first.write(b"x")
            second.write(b"x")

    assert file_watcher.wait(0).lost
