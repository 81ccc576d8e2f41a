"""The merge queue and its approval prompts, in the real app."""

from nonet.model.agent import AgentState
from tests.server.test_merge_queue import REFORMAT_HOOK, TOKEN, create_panes, get_subjects
from tests.support.clone_fixture import install_hook
from tests.support.repository import Repository


def start_queue(nonet, pane_count):
    for name in nonet.list_panes():
        nonet.wait_for_pane(name, lambda pane: pane.changes.files and pane.status.state is AgentState.IDLE)
    terminal = nonet.open_app(size=(80, 24))
    terminal.press_after_prefix("Q")
    terminal.wait_for_text("Merge queue")
    terminal.send_keys("j".join(" " * pane_count), "\r")
    return terminal


def test_queue_respects_land_setting_of_each_repository(source, nonet, tmp_path):
    library = Repository.create(tmp_path / "library", {".nonet.toml": 'land = "branch"\n'})
    create_panes(nonet, one="1\n")
    nonet.create_pane("two", options=("--repo", library.path)).write_file("two", "2\n")

    start_queue(nonet, 2).wait_for_text("Landed one. Landed two on a branch.")

    assert (get_subjects(source), get_subjects(library)) == (["Start", "one"], ["Start"])
    assert library.read_committed_file("two", "nonet-two") == "2\n"


def test_accepted_hook_change_continues_with_pinned_snapshots(source, nonet):
    install_hook(source, "pre-commit", REFORMAT_HOOK)
    clones = create_panes(nonet, one="untidy\n", two="seen\n")
    terminal = start_queue(nonet, 2)
    terminal.wait_for_text(
        "one: A hook changed one", "two: Not merged: the queue stopped at one.", "accept this change"
    )
    clones["two"].write_file("two", "unseen\n")

    terminal.send_keys("a")

    terminal.wait_for_text("Landed one, two.")
    assert (source.read_committed_file("one"), source.read_committed_file("two")) == ("tidy\n", "seen\n")


def test_secret_is_merged_only_after_approval(source, nonet):
    create_panes(nonet, one=f"{TOKEN}\n")
    terminal = nonet.open_app(size=(80, 24))
    terminal.press_after_prefix("v")
    terminal.wait_for_text("looks like a secret")
    terminal.send_keys("m")
    terminal.wait_for_text("Merge one", "There may be a secret in one.")
    terminal.send_keys("\r")
    terminal.wait_for_text("a GitHub token in one", "Land it anyway?")
    assert get_subjects(source) == ["Start"]

    terminal.send_keys("y")

    terminal.wait_for_text("one: Landed on main")
