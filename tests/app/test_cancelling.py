"""Esc during a slow operation, in the real app. The tests block the operation with a lock or a hook."""

import psutil

from nonet.clones.checkpoints import create_checkpoint
from nonet.git.checkpoint_store import open_checkpoint_store
from nonet.merge.log import lock_merge_log
from tests.support.waiting import wait_until

ESCAPE = "\x1b[27u"
CANCELLED_MESSAGE = "Cancelled. Nothing was changed."


def cancel_operation(terminal, nonet, *closing_keys):
    """Press Esc, then `closing_keys`, and wait until the worker has received the cancellation.

    It has once a later key has been echoed and a later job has run.
    """
    terminal.wait_for_text("…", "Esc cancel")
    terminal.send_keys(ESCAPE)
    terminal.wait_for_text_to_disappear("Esc cancel")
    terminal.send_keys(*closing_keys)
    terminal.wait_for_text("1 tax")
    terminal.send_keys("later")
    terminal.wait_for_text("later")
    nonet.run_command("merges")


def test_cancelled_undo_leaves_target_unchanged(source, nonet):
    nonet.create_pane("tax").write_file("a", "work\n")
    nonet.run_command("merge", "tax")
    merged_head, terminal = source.head, nonet.open_app(size=(100, 24))
    with lock_merge_log(source.path):
        terminal.press_after_prefix("u")
        terminal.wait_for_text("Take back the last merge?")
        terminal.send_keys("\r")
        cancel_operation(terminal, nonet)
        terminal.wait_for_text(CANCELLED_MESSAGE)
    assert source.head == merged_head


def test_cancelled_sync_leaves_clone_unchanged(source, nonet):
    clone, terminal = nonet.create_pane("tax"), nonet.open_app(size=(100, 24))
    source.commit_files("More", {"more": "news\n"})
    with open_checkpoint_store(nonet.load_record("tax").clone):
        terminal.press_after_prefix("y")
        cancel_operation(terminal, nonet)
    terminal.wait_for_text(CANCELLED_MESSAGE)
    assert not (clone.path / "more").exists()
    nonet.run_command("wait", "tax")
    nonet.run_command("sync", "tax")
    assert clone.read_file("more") == "news\n"


def test_cancelled_rewind_leaves_clone_unchanged(nonet):
    clone, terminal = nonet.create_pane("tax"), nonet.open_app(size=(100, 24))
    clone.write_file("a", "work\n")
    create_checkpoint(clone_record := nonet.load_record("tax").clone, "turn")
    terminal.press_after_prefix("c")
    terminal.wait_for_text("2 checkpoints")
    terminal.send_keys("j", "r")
    terminal.wait_for_text("Rewind tax?")
    with open_checkpoint_store(clone_record):
        terminal.send_keys("\r")
        cancel_operation(terminal, nonet, "q")
    terminal.wait_for_text(CANCELLED_MESSAGE)
    assert clone.read_file("a") == "work\n"


def test_undo_that_has_started_updating_target_completes_despite_cancel(source, nonet, tmp_path):
    initial_head = source.head
    nonet.create_pane("tax").write_file("a", "work\n")
    nonet.run_command("merge", "tax")
    source.write_file(
        hook := ".git/hooks/reference-transaction",
        f"#!/bin/sh\ntouch {tmp_path}/started\nuntil test -f {tmp_path}/gate; do sleep 0.05; done\n",
    )
    (source.path / hook).chmod(0o755)
    terminal = nonet.open_app(size=(100, 24))
    terminal.press_after_prefix("u")
    terminal.wait_for_text("Take back the last merge?")
    terminal.send_keys("\r")
    terminal.wait_until((tmp_path / "started").exists)
    cancel_operation(terminal, nonet)
    (tmp_path / "gate").touch()
    terminal.wait_for_text("Took back")
    assert source.head == initial_head


def test_cancelled_fetch_terminates_git(source, nonet, tmp_path):
    pid_path = tmp_path / "fetch.pid"
    nonet.create_pane("tax")
    source.run_git("remote", "add", "origin", source.path)
    source.run_git("config", "remote.origin.uploadpack", f"echo $$ > {pid_path}; exec sleep 99; :")
    terminal = nonet.open_app(size=(80, 24))
    terminal.press_after_prefix(":")
    terminal.send_keys("fetch\r")
    terminal.wait_for_text("Fetching for tax…", "Esc cancel")
    process = psutil.Process(int(wait_until(lambda: pid_path.exists() and pid_path.read_text())))

    terminal.send_keys(ESCAPE)

    terminal.wait_until(lambda: "cancelled" in terminal.text.lower())
    wait_until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
