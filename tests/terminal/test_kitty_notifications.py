from hypothesis import given
from hypothesis import strategies as st

from nonet.model.terminal import Notification
from nonet.terminal.kitty_notifications import KittyNotificationScanner

OUTPUT = (
    b"a]\x1b]99;;one\a\x1b]99;i=q:p=?;\x1b\\\x1b]99;i=1:d=0;Bui\x1b\\text\x1b]99;i=1:d=0;ld\a"
    b"\x1b]99;i=1:p=body:e=1;ZG9uZQ\x1b\\\x1b]99;;unfinished\x1b[m\x1b]99;e=1;x\a"
)


@given(st.lists(st.integers(0, len(OUTPUT))))
def test_notifications_are_found_once_wherever_reads_split_output(offsets):
    notifications, offsets = [], sorted(offsets)
    scanner = KittyNotificationScanner(notifications.append)

    for start, end in zip([0, *offsets], [*offsets, len(OUTPUT)], strict=True):
        scanner.feed(OUTPUT[start:end])

    assert notifications == [Notification("one", ""), Notification("Build", "done")]
