"""The checkpoints screen, in the real app on a pty."""

import pytest

from nonet.clones.checkpoints import create_checkpoint

PAGE_DOWN, PAGE_UP = "\x1b[6~", "\x1b[5~"


@pytest.fixture
def clone(nonet):
    """The clone of the pane `tax`, with a checkpoint for each of two rates."""
    clone = nonet.create_pane("tax")
    for rate in ("0.1", "0.2"):
        clone.write_file("tax.py", f"RATE = {rate}\n")
        create_checkpoint(nonet.load_record("tax").clone, "turn", f"Use [red]{rate}")
    clone.run_git("gc", "--prune=now")
    return clone


def test_rewind_restores_files_of_selected_checkpoint(nonet, clone):
    terminal = nonet.open_app(size=(120, 36))
    terminal.press_after_prefix("c")
    terminal.wait_for_text("3 checkpoints", "Use [red]0.2", "RATE = 0.1", "RATE = 0.2")
    terminal.send_keys("j")
    terminal.wait_for_text_to_disappear("RATE = 0.2")

    terminal.send_keys("r")
    terminal.wait_for_text("Rewind tax?")
    terminal.send_keys("\r")

    terminal.wait_for_text("Rewound to checkpoint 2")
    assert clone.read_file("tax.py") == "RATE = 0.1\n"


def test_work_discarded_by_reuse_can_be_forked_from_checkpoint(nonet, clone):
    terminal = nonet.open_app(size=(80, 24))
    terminal.press_after_prefix("R")
    terminal.wait_for_text("Reuse tax")
    terminal.send_keys("Fix the login\r")
    terminal.wait_for_text("fix-login")
    assert not (clone.path / "tax.py").exists()

    terminal.press_after_prefix("c")
    terminal.wait_for_text("before reuse")
    terminal.send_keys("j", "f")
    terminal.wait_for_text("Fork fix-login")
    terminal.send_keys("\r")

    terminal.wait_for_text_to_disappear("before reuse")
    nonet.wait_for_pane("fix-login-fork", lambda pane: pane.changes.files == 1)


def test_page_keys_are_ignored_by_list_without_height(nonet):
    nonet.create_pane("tax")
    terminal = nonet.open_app(size=(24, 6))
    terminal.press_after_prefix("c")
    terminal.wait_for_text("q close")

    terminal.send_keys(PAGE_DOWN, PAGE_UP, "q")

    terminal.wait_for_text("? help")
