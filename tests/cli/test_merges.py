"""Merging through the real commands and server."""

import signal
import subprocess

from nonet.model.agent import AgentState
from nonet.protocol.views import Conflict
from tests.support.clone_fixture import commit_project_file, install_hook
from tests.support.nonet import COMMAND


def wait_until_idle(nonet, *names):
    for name in names:
        nonet.wait_for_pane(name, lambda pane: pane.status.state is AgentState.IDLE)


def test_merge_queue_stops_at_a_conflict_until_it_is_resolved(source, nonet):
    one, two, three = (nonet.create_pane(name) for name in ("one", "two", "three"))
    one.write_file("cart.py", "one\n")
    two.write_file("cart.py", "two\n")
    three.write_file("three", "3\n")
    nonet.wait_for_pane("one", lambda pane: pane.changes.conflicts == [Conflict("two", (b"cart.py",))])
    wait_until_idle(nonet, "one", "two", "three")

    error = nonet.run_expecting_error("merge", "one,two,three")

    assert error.code == "conflict" and "cart.py" in error and error.endswith("nonet sync two --resolve")
    assert source.run_git("log", "--format=%s").split() == ["one", "Start"]
    nonet.wait_for_pane("two", lambda pane: pane.changes.conflicts == [Conflict("main", (b"cart.py",))])
    assert [pane.changes.landed for pane in nonet.list_panes().values()] == [True, False, False]

    assert nonet.run_expecting_error("sync", "two").code == "conflict"
    assert "with the agent" in nonet.run_command("sync", "two", "--resolve")
    nonet.wait_for_screen_text("two", "cart.py")
    two.write_file("cart.py", "both\n")
    wait_until_idle(nonet, "two")
    nonet.run_command("merge", "--all", "-m", "-", stdin="From a pipe\n")

    assert (source.read_file("cart.py"), source.read_file("three")) == ("both\n", "3\n")
    assert "Took back" in nonet.run_command("undo")
    outcomes = [attempt["outcome"] for attempt in nonet.run_json("merges")]
    assert outcomes == ["landed", "conflict", "empty", "landed", "undone"]


def test_working_pane_is_merged_only_by_snapshot(source, nonet):
    source.run_git("branch", "next")
    pane = nonet.create_pane("busy", "sh", "-c", "while sleep 0.1; do echo more; done")
    pane.write_file("a", "seen\n")
    snapshot = nonet.run_json("diff", "busy")["snapshot"]
    pane.write_file("a", "unseen\n")
    nonet.wait_for_pane("busy", lambda pane: pane.status.state is AgentState.WORKING)

    assert nonet.run_expecting_error("merge", "busy").code == "pane_busy"
    assert nonet.run_expecting_error("sync", "busy").code == "pane_busy"
    nonet.run_expecting_error("merge", "busy", "--snapshot", "", status=2)
    nonet.run_command("retarget", "busy", "next")
    nonet.run_command("merge", "busy", "--snapshot", snapshot)

    assert source.read_committed_file("a", "next") == "seen\n"
    nonet.wait_for_pane("busy", lambda pane: pane.changes.base == source.run_git("rev-parse", "next"))


def test_failed_check_is_shown_until_the_files_change(source, nonet):
    commit_project_file(source, 'check = "cat a; exit 3"')
    pane = nonet.create_pane("tax")
    pane.write_file("a", "bad\n")

    assert nonet.run_unchecked("check", "tax").stdout == "bad\ntax: The check failed with status 3.\n"
    nonet.wait_for_pane("tax", lambda pane: pane.changes.check == "failed")
    pane.write_file("a", "good\n")
    nonet.wait_for_pane("tax", lambda pane: pane.changes.check == "")


def test_interrupt_during_the_check_cancels_the_merge(source, nonet, create_idle_pane):
    commit_project_file(source, 'check = "cat a; sleep 60"')
    initial_head = source.head
    create_idle_pane("tax").write_file("a", "slow\n")
    with subprocess.Popen(
        [COMMAND, "merge", "tax"], cwd=source.path, stdout=subprocess.PIPE
    ) as merge_process:
        assert merge_process.stdout.readline() == b"slow\n"
        assert nonet.get_pane("tax").changes.check == "running"
        merge_process.send_signal(signal.SIGINT)
    nonet.wait_for_pane("tax", lambda pane: pane.changes.check == "")
    assert source.head == initial_head


def test_changes_from_a_hook_are_merged_only_with_accept(source, nonet, create_idle_pane):
    create_idle_pane("tax").write_file("a", "untidy\n")

    install_hook(source, "pre-commit", 'echo "$STYLE" > a; git add a')

    error = nonet.run_expecting_error("merge", "tax", env={"STYLE": "tidy"})
    assert error.code == "reformatted" and "--accept 1" in error

    nonet.run_command("merge", "tax", "--accept", "1")
    assert source.read_file("a") == "tidy\n"
