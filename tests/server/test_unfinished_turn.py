"""An agent that is blocked between two edits has half a turn in its clone."""

import pytest

from tests.support.repository import Repository


@pytest.fixture
def blocked_clone(agents, nonet):
    agents.start_agent("tax", prompt="work", state="working")
    clone = Repository(nonet.get_pane("tax").path)
    clone.write_file("a", "half\n")
    agents.open_dialog("tax")
    return clone


def test_commands_that_need_whole_turn_refuse_blocked_pane(source, nonet, blocked_clone):
    before, checkpoint = source.head, nonet.run_json("checkpoints", "tax")[0]["id"]

    for arguments in (["merge"], ["pr"], ["sync"], ["reuse"], ["rewind", checkpoint]):
        assert "blocked in the middle of a turn" in nonet.run_expecting_error(
            arguments[0], "tax", *arguments[1:]
        )

    assert (source.head, blocked_clone.read_file("a")) == (before, "half\n")


def test_merge_dialog_names_unfinished_turn(source, nonet, blocked_clone):
    terminal = nonet.open_app(size=(80, 24))
    terminal.press_after_prefix("v")
    terminal.wait_for_text("half")

    terminal.send_keys("m")

    terminal.wait_for_text("tax is blocked, in the middle of a turn")


def test_pane_blocked_on_setup_approval_can_be_synced(source, nonet):
    source.commit_files("Configure", {".nonet.toml": 'setup = "true"'})
    nonet.create_pane("tax")
    nonet.wait_for_pane("tax", lambda pane: pane.status.state == "blocked")
    source.commit_files("Fix", {"fix": "1\n"})

    assert "Brought in 1 commit" in nonet.run_command("sync", "tax")
