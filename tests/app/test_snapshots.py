"""Compares the text of each screen and main dialog, at two sizes, with the files in `snapshots/`.

After an intended change, run this file with `UPDATE_SNAPSHOTS=1` and review the diff of those files.
"""

import difflib
import os
import re
import time
from pathlib import Path

import pytest

from nonet.protocol.panes import RemovePanes
from tests.support.repository import Repository
from tests.support.terminal import PREFIX
from tests.support.waiting import TIMEOUT_SECONDS

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
SIZES = ((80, 24), (150, 40))
IS_UPDATING = bool(os.environ.get("UPDATE_SNAPSHOTS"))
# When updating, a screen is complete once it has not changed for this long.
STABLE_SECONDS = 1.0
# Each replacement preserves the layout: the width of a port and of an age is fixed, and the column of
# durations in the compare screen only shifts the rest of its own lines.
NORMALIZATIONS = (
    (r"(?<=port )\d{5}", "NNNNN"),
    (r"[ \d]\d[sm](?= ago)", " Ns"),
    (r"(?<=  )\d[\dms ]+(?=[✔✘–] )", "Ns  "),
)
ESCAPE = "\x1b[27u"
CART = '''\
"""The shopping cart."""


def total(cart):
    return sum(item.price for item in cart)


def count(cart):
    return len(cart)
'''
CART_WITH_TAX = CART.replace("\n\n\ndef total", "\n\nTAX_RATE = 0.2\n\n\ndef total").replace(
    "in cart)", "in cart) * (1 + TAX_RATE)"
)


class SnapshotChecker:
    """Opens screens in `app` and compares them with their snapshot files."""

    def __init__(self, app):
        self.app = app

    def check_screen(self, name, keys="", ready_text="", close_keys=ESCAPE):
        """At each size, send `keys`, wait for `ready_text`, compare the screen, and send `close_keys`."""
        for columns, rows in SIZES:
            self.app.resize(columns, rows)
            self.app.wait_until(lambda: "? help" in self.app.text.split("\n")[-1], "the grid")
            keys() if callable(keys) else self.app.send_keys(keys)
            self.app.wait_for_text(ready_text)
            path = SNAPSHOT_DIRECTORY / f"{name}.{columns}x{rows}.txt"
            self._write_snapshot(path) if IS_UPDATING else self._wait_for_snapshot(path)
            if keys:
                self.app.send_keys(close_keys)
                self.app.wait_for_text_to_disappear(ready_text)

    def _read_screen(self):
        text = self.app.text
        for pattern, replacement in NORMALIZATIONS:
            text = re.sub(pattern, replacement, text)
        return f"{text}\n"

    def _write_snapshot(self, path):
        screen, changed_at = "", time.monotonic()
        while time.monotonic() - changed_at < STABLE_SECONDS:
            self.app.exchange_bytes()
            if screen != (screen := self._read_screen()):
                changed_at = time.monotonic()
        path.write_text(screen)

    def _wait_for_snapshot(self, path):
        expected, deadline = path.read_text(), time.monotonic() + TIMEOUT_SECONDS
        while (screen := self._read_screen()) != expected:
            if time.monotonic() > deadline or not self.app.exchange_bytes():
                diff = difflib.unified_diff(
                    expected.splitlines(True), screen.splitlines(True), path.name, "the screen"
                )
                pytest.fail(f"The screen differs. To accept it, set UPDATE_SNAPSHOTS=1.\n{''.join(diff)}")


def test_screens_of_a_session_match_snapshots(source, agents, nonet):
    source.commit_files("Price the items", {"cart.py": CART})
    app = nonet.open_app(size=SIZES[0])
    snapshots = SnapshotChecker(app)
    snapshots.check_screen("welcome")

    for name in ("tax", "docs", "login", "old"):
        agents.start_agent(name, prompt=f"work on {name}", state="working")
    for name, path, content in (("tax", "cart.py", CART_WITH_TAX), ("docs", "docs/usage.md", "# Usage\n")):
        Repository(nonet.get_pane(name).path).write_file(path, content)
        nonet.wait_for_pane(name, lambda pane: pane.changes.files)
    nonet.send_request(RemovePanes("old"))
    app.send_keys("\x1b1")
    app.wait_for_text("TAX_RATE")
    agents.finish_turn("tax")
    agents.wait_for_state("tax", "idle")
    agents.open_dialog("login")
    snapshots.check_screen("grid", ready_text="needs you")

    # A pane that works or is blocked shows its age after a minute, so the other screens have none.
    agents.finish_turn("login")
    agents.wait_for_state("login", "working")
    for name in ("docs", "login"):
        agents.finish_turn(name)
        agents.wait_for_state(name, "idle")

    def open_merge_dialog():
        app.press_after_prefix("v")
        app.wait_for_text("TAX_RATE", "q close")
        app.send_keys("m")

    snapshots.check_screen("zoom", PREFIX + "z", "zoomed", PREFIX + "z")
    snapshots.check_screen("history", PREFIX + "[", "older, newer", "q")
    snapshots.check_screen("help", PREFIX + "?", "Esc close")
    snapshots.check_screen("palette", PREFIX + ":", "Actions")
    snapshots.check_screen("pane-switcher", PREFIX + "w", "Panes")
    snapshots.check_screen("new-pane", PREFIX + "n", "New pane")
    snapshots.check_screen("message-editor", PREFIX + "m", "Enter send")
    snapshots.check_screen("message-several", PREFIX + "M", "Enter send")
    snapshots.check_screen("rename", PREFIX + ",", "Rename tax")
    snapshots.check_screen("remove", PREFIX + "x", "Remove tax?")
    snapshots.check_screen("trash", PREFIX + "X", "Bring back from the trash")
    snapshots.check_screen("theme", PREFIX + ":Choose a theme\r", "colourblind")
    snapshots.check_screen("checkpoints", PREFIX + "c", "rewind to here", "q")
    snapshots.check_screen("merge-queue", PREFIX + "Q", "Merge queue")
    source.write_file(".nonet.toml", 'setup = "make install"\ncheck = "make test"\n')
    snapshots.check_screen("trust", PREFIX + "T", "Run the commands of shop?")
    (source.path / ".nonet.toml").unlink()
    snapshots.check_screen("review", PREFIX + "v", "q close", "q")
    snapshots.check_screen("review-keys", PREFIX + "v?", "Judge", ESCAPE + "q")
    snapshots.check_screen("merge", open_merge_dialog, "Merge tax", ESCAPE + "q")


def test_compare_screen_matches_snapshots(attempts, nonet):
    attempts.create_attempts(3)
    attempts.end_turn("fix-1", {"cart.py": "good\n"})
    attempts.end_turn("fix-2", {"cart.py": "bad\n", "notes.md": "Unfinished.\n"})
    attempts.end_turn("fix-3", {})
    attempts.wait_for_results("passed", "failed", "no change")
    snapshots = SnapshotChecker(nonet.open_app(size=SIZES[0]))

    snapshots.check_screen("compare", PREFIX + "g", "3 attempts", "q")
    snapshots.check_screen("compare-keys", PREFIX + "g?", "Decide", ESCAPE + "q")
