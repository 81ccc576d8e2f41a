"""The everyday workflows, in the real app on a pty."""

from nonet.demo.project import get_demo_source


def test_workflow_from_nine_new_panes_to_merge_and_reattach(source, nonet):
    app = nonet.open_app()
    app.wait_for_text("start an agent", "demo")
    for number in range(1, 10):
        app.press_after_prefix("n")
        app.send_keys(f"\tp{number}\r")
    app.wait_for_text(*(f"{number} p{number} " for number in range(1, 10)), "┼")

    app.send_keys("\x1b5", "echo 'RATE = 0.2' > tax.py; echo wrote-$NONET_PANE\r")
    app.wait_for_text("wrote-p5", "+1 -0", "+ RATE = 0.2", "1 to review")
    app.press_after_prefix("v")
    app.wait_for_text_to_disappear("wrote-p5")
    app.wait_for_text("tax.py", "RATE = 0.2")
    app.send_keys("m")
    app.wait_for_text("Merge p5")
    app.send_keys("\r")
    app.wait_for_text("landed")
    assert source.read_committed_file("tax.py") == source.read_file("tax.py") == "RATE = 0.2\n"
    assert source.run_git("rev-list", "--count", "HEAD") == "2"

    pids = [pane.pid for pane in nonet.list_panes().values()]
    app.close()
    app = nonet.open_app()
    app.wait_for_text("wrote-p5", "landed")
    app.press_after_prefix("d")
    assert (app.wait_for_exit(), app.is_restored) == (0, True)
    assert [pane.pid for pane in nonet.list_panes().values()] == pids

    assert "Stopped 9 panes" in nonet.run_command("stop")
    app = nonet.open_app()
    app.wait_for_text("9 p9 ")
    nonet.wait_for_pane("p5", lambda pane: pane.pid)
    app.send_keys("cat tax.py\r")
    nonet.wait_for_screen_text("p5", "RATE = 0.2")


def test_restart_clears_screen_of_program_that_exited_after_message(nonet):
    nonet.create_pane("a", "sh", "-c", "echo started; read line; echo got $line; exit 4")
    app = nonet.open_app()
    app.press_after_prefix("m")
    app.send_keys("hello\r")
    app.wait_for_text("got hello", "exit 4")

    app.press_after_prefix("r")
    app.wait_for_text_to_disappear("got hello")


def test_saved_layout_recreates_removed_pane(nonet):
    nonet.create_pane("a", "sh", "-c", "echo started; cat")
    nonet.create_pane("b")
    app = nonet.open_app()
    app.press_after_prefix("s")
    app.send_keys("pair\r")
    app.press_after_prefix("x")
    app.send_keys("\r")
    app.wait_for_text("nonet restore a")
    assert list(nonet.list_panes()) == ["b"]

    app.press_after_prefix("o")
    app.send_keys("pa\r")
    app.wait_for_text("1 a ", "started")


def test_error_preserves_dialog_and_its_input(nonet):
    nonet.create_pane("taken")
    app = nonet.open_app(size=(80, 24))
    app.press_after_prefix("n")
    app.send_keys("a long [b]prompt\ttaken\r")
    app.wait_for_text("a long [b]prompt")
    app.wait_until(lambda: app.text.count("taken") >= 3, "the name in the title, the field and the error")


def test_disabled_action_shows_its_reason(nonet):
    nonet.create_pane("a")
    app = nonet.open_app()
    app.press_after_prefix("\t")
    app.wait_for_text("there is only one lane")


def test_switcher_and_palette_move_between_lanes(nonet):
    nonet.create_pane("a")
    app = nonet.open_app()
    nonet.create_pane("b", options=["--lane", "bugs", "-p", "fix the crash"])
    app.wait_for_text("bugs")
    app.press_after_prefix("w")
    app.send_keys("crash\r")
    app.wait_for_text("1 b ")
    app.press_after_prefix(":")
    app.send_keys("previous lane\r")
    app.wait_for_text("1 a ")


def test_companion_shell_does_not_affect_agent(nonet):
    nonet.create_pane("a", "sh", "-c", "echo the agent; cat")
    app = nonet.open_app()
    app.press_after_prefix("t")
    app.send_keys("kept=yes; ls\r")
    app.wait_for_text("cart.py")
    app.press_after_prefix("t")
    app.wait_for_text("the agent")
    app.press_after_prefix("t")
    app.send_keys("echo still-$kept; exit\r")
    app.wait_for_text("the agent")
    assert nonet.read_screen("a") == "the agent"


def test_editor_receives_terminal_and_returns_it(nonet, home):
    (editor := home / "bin/editor").write_text(
        '#!/bin/sh\necho "editing $1"; read line; echo "$line" > edited\n'
    )
    editor.chmod(0o755)
    clone = nonet.create_pane("a", "sh", "-c", "echo the agent; cat")
    app = nonet.open_app(env={"EDITOR": "editor"})
    app.press_after_prefix("e")
    app.wait_for_text("editing .")
    app.send_keys("saved\r")
    app.wait_for_text("the agent", "? help", "+ saved")
    assert (clone.read_file("edited"), nonet.read_screen("a")) == ("saved\n", "the agent")


def test_demo_runs_without_affecting_user_session(nonet):
    nonet.create_pane("mine")
    pid = nonet.get_pane("mine").pid
    app = nonet.open_app("demo")
    app.wait_for_text("scripted", "Run: python -m unittest", "⚠ discounts: shop/cart.py")
    app.press_after_prefix("i")
    app.wait_for_text("Inbox", "login  Run: python -m unittest", "y allow")
    app.send_keys("q\x1b2")
    app.send_keys("y")
    app.wait_for_text("Digests are compared")
    app.press_after_prefix("m")
    app.send_keys("thank you\r")
    app.wait_for_text("made a note", "✗ 1 failed")
    panes = {pane["name"]: pane for pane in nonet.run_json("ls", cwd=get_demo_source())}
    assert panes["search"]["failure"]["kind"] == "server"
    assert panes["discounts"]["reply"].startswith("Large orders") and panes["discounts"]["usage"]["cost_usd"]

    app.press_after_prefix("d")
    assert app.wait_for_exit() == 0
    assert [
        (session["name"], session["running"]) for session in nonet.run_json("sessions") if session["running"]
    ] == [(nonet.session.name, True)]
    assert nonet.get_pane("mine").pid == pid
