"""Resizing, stalling and closing the outer terminal, and restoring its modes."""

import os
import signal
import sys

import psutil
import pytest

from tests.support.terminal import TerminalDriver
from tests.support.waiting import wait_until

PRINT_SIZE_ON_RESIZE = "trap 'stty size' WINCH; echo up; while :; do sleep 999 & wait; done"


@pytest.mark.parametrize("exit_cause", ["detach", signal.SIGTERM, signal.SIGKILL, "stop"])
def test_terminal_modes_are_restored_on_exit(nonet, exit_cause):
    nonet.create_pane("a")
    app = nonet.open_app_in_shell()
    assert not app.is_restored
    if exit_cause == "detach":
        app.press_after_prefix("d")
    elif exit_cause == "stop":
        nonet.run_command("stop")
    else:
        psutil.Process(app.process.pid).children()[0].send_signal(exit_cause)
    app.wait_until(lambda: app.is_restored)


def test_closing_terminal_detaches(nonet):
    nonet.create_pane("a")
    pid, app = nonet.get_pane("a").pid, nonet.open_app()
    app.process.fileobj.close()
    app.process.closed = True
    wait_until(lambda: not app.process.isalive())
    assert nonet.get_pane("a").pid == pid


def test_rapid_resizes_are_coalesced(nonet):
    nonet.create_pane("a", "sh", "-c", PRINT_SIZE_ON_RESIZE)
    nonet.wait_for_screen_text("a", "up")
    app = nonet.open_app()
    for step in range(200):
        app.resize(100 + step % 50, 30 + step % 20)
        app.exchange_bytes(0.002)
    app.resize(400, 100)
    app.wait_for_text("97 339", "? help")
    assert len(nonet.read_screen("a", history=True).splitlines()) < 30


def test_client_with_latest_input_sets_pane_size(nonet):
    nonet.create_pane("a", "sh", "-c", PRINT_SIZE_ON_RESIZE)
    nonet.wait_for_screen_text("a", "up")
    large, small = nonet.open_app(), nonet.open_app(size=(80, 24))
    wait_until(lambda: nonet.read_screen("a").endswith("21 80"))
    large.send_keys("x")
    wait_until(lambda: nonet.read_screen("a").replace("x", "").split()[-2:] == ["47", "159"])
    for app in (large, small):
        app.wait_until(lambda app=app: app.text.count("47 159") == 2 and "x" in app.text.split("^")[0])


@pytest.mark.parametrize("stalled", ["terminal", "app"])
def test_stalled_client_blocks_nothing_and_recovers(nonet, stalled):
    script = "input()\nfor n in range(300_000): print(n, 'x' * (n % 100))\nprint('finished'); input()"
    nonet.create_pane("flood", sys.executable, "-c", script)
    slow, responsive = nonet.open_app(), nonet.open_app()
    if stalled == "app":
        os.kill(slow.process.pid, signal.SIGSTOP)

    responsive.send_keys("\r")
    responsive.wait_for_text("finished")

    os.kill(slow.process.pid, signal.SIGCONT)
    slow.wait_for_text("299999", "finished")


def test_pane_cannot_attach_to_its_session(nonet):
    nonet.create_pane("a", "sh", "-c", "nonet; echo status $?; cat")
    nonet.wait_for_screen_text("a", "status 1")
    assert "same session" in nonet.read_screen("a", history=True)


def test_app_crash_prints_one_line_and_preserves_agents(nonet):
    nonet.create_pane("a")
    faulty_app = (
        "import nonet.app.grid.grid as grid, nonet.__main__ as main; "
        "grid.GridPainter.write_overlay = lambda *args, **options: 1 / 0; main.main()"
    )
    script = '"$0" -c "$1"; echo status $?; exec sleep 999'
    nonet.terminals.append(
        app := TerminalDriver(["sh", "-c", script, sys.executable, faulty_app], nonet.directory)
    )
    app.wait_for_text("nonet: ", "ZeroDivisionError", "status 1")
    assert "Traceback" not in app.text and nonet.get_pane("a").pid

    log = nonet.session / "server.log"
    assert "ZeroDivisionError" in log.read_text()
    log.write_text("")
