"""Merging in the real app, on a pty."""

import pytest

from nonet.model.agent import AgentState
from tests.support.clone_fixture import write_script
from tests.support.waiting import wait_until

ESCAPE = "\x1b[27u"


@pytest.fixture
def check_gate(source, tmp_path):
    """Configure a check that requires "good" in the file `a`, then waits for the returned path to exist."""
    gate = tmp_path / "gate"
    write_script(
        tmp_path / "check",
        f"seq 200; cat a; grep -q good a || exit 1\nuntil test -f {gate}; do sleep 0.05; done",
    )
    source.commit_files("Configure", {".nonet.toml": f'check = "{tmp_path}/check"'})
    return gate


def start_merge(nonet, diff_text, message_suffix=""):
    """Merge `tax` from its review, approve the check, and return the app's terminal."""
    nonet.wait_for_pane("tax", lambda pane: pane.changes.files)
    terminal = nonet.open_app(size=(80, 24))
    terminal.press_after_prefix("v")
    terminal.wait_for_text(diff_text)
    terminal.send_keys("m")
    terminal.wait_for_text("Merge tax", "1 file +1 -0", "Enter land")
    x, y = terminal.find_text("│   tax ")
    assert "7" in terminal.cells[y][x + 7].style[2:-1].split(";"), "The cursor is drawn in reverse video."
    terminal.send_keys(message_suffix, "\r")
    terminal.wait_for_text("Run the commands of shop?")
    terminal.send_keys("y")
    return terminal


def test_output_of_failed_check_can_be_sent_to_agent(nonet, check_gate):
    nonet.create_pane("tax").write_file("a", "[b]bad\n")
    terminal = start_merge(nonet, "[b]bad")
    terminal.wait_for_text("The check failed", "200", "send the output")

    terminal.send_keys("s")

    nonet.wait_for_screen_text("tax", "[b]bad")
    terminal.wait_for_text("on its way", "1 tax ")


def test_merge_is_cancelled_by_key_but_not_by_closing_terminal(source, nonet, check_gate):
    clone, initial_head = nonet.create_pane("tax"), source.head
    clone.write_file("a", "good\n")
    terminal = start_merge(nonet, "good", " at last")
    terminal.wait_for_text("Running the check", "good")
    terminal.send_keys("c")
    terminal.wait_for_text("Cancelled", "Esc close")
    terminal.send_keys("\r")
    terminal.wait_for_text_to_disappear("Cancelled")
    assert source.head == initial_head

    terminal.send_keys("m")
    terminal.wait_for_text("Merge tax")
    terminal.send_keys(" at last\r")
    terminal.wait_for_text("Running the check")
    terminal.close()
    clone.write_file("a", "unreviewed\n")
    check_gate.touch()

    wait_until(lambda: source.head != initial_head)
    assert source.run_git("log", "-1", "--format=%s") == "tax at last"
    assert source.read_committed_file("a") == "good\n"


def test_queue_merges_in_selected_order_until_conflict(source, nonet):
    for name in ("one", "two"):
        nonet.create_pane(name).write_file("cart.py", f"{name}\n")
    terminal = nonet.open_app()
    for name in ("one", "two"):
        nonet.wait_for_pane(
            name, lambda pane: pane.changes.conflicts and pane.status.state is AgentState.IDLE
        )

    terminal.press_after_prefix("v")
    terminal.wait_for_text("⚠ conflicts with two", "def total")
    terminal.send_keys("m")
    terminal.wait_for_text("After this, two will conflict in cart.py")
    terminal.send_keys(ESCAPE, "y")
    terminal.wait_for_text("one: ")
    terminal.send_keys("q")
    terminal.press_after_prefix("Q")
    terminal.wait_for_text("Merge queue", "⚠ two")
    terminal.send_keys("j k \r")
    terminal.wait_for_text("two: Landed on main", "one: It conflicts with main in cart.py", "s sync")
    terminal.send_keys("s")
    nonet.wait_for_screen_text("one", "Resolve each conflict")
    assert source.read_file("cart.py") == "two\n"

    terminal.wait_for_text("with the agent")
    terminal.press_after_prefix("Q")
    terminal.wait_for_text("Log", "conflict", "landed")
    terminal.send_keys("u")
    terminal.wait_for_text("Take back the last merge?")
    terminal.send_keys("\r")
    terminal.wait_for_text("Took back")
    assert source.run_git("log", "--format=%s") == "Start"
