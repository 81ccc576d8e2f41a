"""The dialogs of the trash, in the real app on a pty."""


def test_clone_that_gc_retains_can_be_restored(nonet, tmp_path):
    clone = nonet.create_pane("tax", options=("-p", "Fix the login"))
    clone.run_git("worktree", "add", tmp_path / "worktree")
    nonet.run_command("rm", "tax")
    terminal = nonet.open_app(size=(80, 24))
    terminal.press_after_prefix(":")
    terminal.send_keys("free old\r")
    terminal.wait_for_text("Nothing to free", "tax (", "stays: ")
    terminal.send_keys("\r")

    terminal.press_after_prefix("X")
    terminal.wait_for_text("Bring back", "Fix the login")
    terminal.send_keys("\r")

    terminal.wait_until(lambda: "tax" in nonet.list_panes())
