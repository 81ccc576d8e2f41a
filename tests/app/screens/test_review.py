"""The review, in the real app on a pty."""

import os

from nonet.util import paths
from tests.support.waiting import wait_until

ESCAPE = "\x1b[27u"


def make_numbered_lines(**edits):
    """Return 60 lines. A keyword such as `_5` replaces that line."""
    return "".join(f"{edits.get(f'_{line}', f'value_{line} = {line}')}\n" for line in range(1, 61))


def open_review(nonet, name, **options):
    nonet.wait_for_pane(name, lambda pane: pane.changes.files)
    terminal = nonet.open_app("attach", name, **options)
    terminal.press_after_prefix("v")
    terminal.wait_for_text("viewed", "q close")
    return terminal


def test_incremental_review_shows_changes_since_comments_were_sent(source, nonet):
    source.commit_files("Numbers", {"n.py": make_numbered_lines()})
    clone = nonet.create_pane("tax")
    clone.write_file("n.py", make_numbered_lines(_5="rate = 0.2", _50="rounded = True"))
    terminal = open_review(nonet, "tax")
    terminal.wait_for_text("rate = 0.2", "rounded = True")

    terminal.send_keys("]cNot [b]fixed[/b], please\r")
    terminal.wait_for_text("Comment on n.py:5", "Not [b]fixed[/b], please", "send 1 comment")
    terminal.close()

    terminal = open_review(nonet, "tax", size=(80, 24))
    terminal.wait_for_text("Not [b]fixed[/b], please")
    terminal.send_keys("S\r")
    terminal.wait_for_text("1 comment on the way to tax")
    nonet.wait_for_screen_text("tax", "1. n.py:5\n```\nrate = 0.2\n```\nNot [b]fixed[/b], please")
    nonet.wait_for_pane("tax", lambda pane: pane.status.state == "idle" and not pane.changes.to_review)

    clone.write_file(
        "n.py",
        make_numbered_lines(_1="import rates\nvalue_1 = 1", _5="rate = rates.VAT", _50="rounded = True"),
    )
    terminal.wait_for_text("1 to review")
    terminal.press_after_prefix("v")
    terminal.wait_for_text("1 file with work that you haven't reviewed")
    terminal.send_keys("a")
    terminal.wait_for_text(
        "Only what is new", "- rate = 0.2", "+ rate = rates.VAT", "n.py:6 · sent · changed since"
    )
    terminal.wait_for_text_to_disappear("rounded")
    terminal.send_keys("q")
    terminal.wait_for_text("? help")
    terminal.wait_for_text_to_disappear("to review")


def test_merge_contains_displayed_snapshot_without_exclusions(source, nonet):
    source.commit_files("Numbers", {"n.py": make_numbered_lines()})
    clone = nonet.create_pane("tax")
    clone.write_file("a_scratch.txt", "scratch\n")
    clone.write_file("n.py", make_numbered_lines(_5="included = 1", _50="excluded = 1"))
    nonet.wait_for_pane("tax", lambda pane: pane.changes.files == 2)
    terminal = open_review(nonet, "tax")

    terminal.send_keys("XJ]]x")
    terminal.wait_for_text("merge without 1 file and 1 hunk")
    clone.write_file("later.txt", "too late\n")
    terminal.wait_for_text("The agent has gone on")
    assert "too late" not in terminal.text

    terminal.send_keys("m\r")
    wait_until(
        lambda: (
            terminal.exchange_bytes()
            and source.read_committed_file("n.py") == make_numbered_lines(_5="included = 1")
        ),
        lambda: terminal.text,
    )
    assert source.run_git("ls-files").split() == ["README.md", "cart.py", "n.py"]
    terminal.wait_for_text("3 files", "too late", "scratch", "+ excluded = 1")
    assert "+ included" not in terminal.text


def test_review_is_navigated_by_keys_and_mouse(source, nonet, home):
    source.commit_files("Numbers", {"src/n.py": make_numbered_lines()})
    clone = nonet.create_pane("tax", options=("-p", "Add the [tax]"))
    clone.commit_files(
        "Raise thirty", {"src/n.py": make_numbered_lines(_30="thirty = 30", _40="  value_40 = 40")}
    )
    clone.write_file("uv.lock", "pinned = 1\n")
    nonet.create_pane("other").write_file("other.txt", "from the other pane\n")
    (home / "bin/edit").write_text(f'#!/bin/sh\necho "$@" > {home}/edited\n')
    os.chmod(home / "bin/edit", 0o755)
    paths.get_config_path().write_text('[keys]\n"review.story" = "P"\n')
    nonet.wait_for_pane("tax", lambda pane: pane.changes.files == 2)
    terminal = open_review(nonet, "tax", env={"EDITOR": "edit"})
    terminal.wait_for_text("dependencies changed", "generated", "thirty = 30", "P prompt", "1 more pane")
    assert "pinned" not in terminal.text

    terminal.click(*terminal.find_text("26 lines"))
    terminal.wait_for_text("value_7 = 7")
    terminal.send_keys("W")
    terminal.wait_for_text("whitespace ignored")
    terminal.wait_for_text_to_disappear("value_40")
    terminal.send_keys("/pinned\r")
    terminal.wait_for_text("pinned = 1", "1 of 1")
    terminal.send_keys(ESCAPE, "g]e")
    wait_until(
        lambda: terminal.exchange_bytes() and (home / "edited").exists() and (home / "edited").read_text()
    )
    assert (home / "edited").read_text().split() == ["+30", str(clone.path / "src/n.py")]

    terminal.wait_for_text("thirty = 30")
    x, y = terminal.find_text("value_28")
    terminal.send_keys(f"\x1b[<0;{x};{y + 1}M\x1b[<32;{x};{y + 3}M\x1b[<0;{x};{y + 3}m", "c")
    terminal.wait_for_text("Comment on src/n.py:28-30")
    terminal.click(*terminal.find_text("value_27"))
    terminal.send_keys("Never mind", ESCAPE)
    terminal.wait_for_text("Esc again discards")
    terminal.send_keys(ESCAPE, "P")
    terminal.wait_for_text("Add the [tax]", "Raise thirty")
    terminal.send_keys(ESCAPE)
    terminal.click(*terminal.find_text("v viewed"))
    terminal.wait_for_text("1/2 viewed")
    terminal.wait_for_text_to_disappear("thirty = 30")
    terminal.send_keys(">")
    terminal.wait_for_text("from the other pane")


def test_side_panel_scrolls_to_latest_write(source, nonet):
    source.commit_files("Numbers", {"n.py": make_numbered_lines() * 3})
    clone = nonet.create_pane("tax")
    terminal = nonet.open_app(size=(160, 30))
    terminal.wait_for_text("No changes")

    clone.write_file("a.py", make_numbered_lines())
    terminal.wait_for_text("+ value_1 = 1")
    clone.write_file("n.py", make_numbered_lines() * 2 + make_numbered_lines(_59="latest = 1"))
    terminal.wait_for_text("- value_59", "+ latest = 1")
    terminal.click(*terminal.find_text("A a.py"))
    terminal.wait_for_text("+ value_1 = 1")

    terminal.resize(160, 9)  # Only a line or two of the diff fit.
    terminal.wait_until(lambda: "+ value_9 = 9" not in terminal.text and "? help" in terminal.text)
    clone.write_file("b.py", "small = 1\n")
    terminal.wait_for_text("+62")
    terminal.resize(160, 30)
    terminal.wait_for_text("+ small = 1")
