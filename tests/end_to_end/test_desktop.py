"""Keyboard layouts, the desktop's clipboard, and the bells and notifications of programs."""

import pytest

from nonet.app.outer_terminal.clipboard import has_user_desktop
from nonet.model.terminal import Bell, Notification


def test_keys_work_by_position_and_text_stays_text(nonet, create_recording_pane):
    pane = create_recording_pane()
    app = nonet.open_app(size=(80, 24))

    app.send_keys("\x1b[35::92;5u")
    app.wait_until(lambda: app.emulator.kitty_flags == 29)
    app.send_keys("\x1b[57441;2u", "Ж", "йж")  # `:` on a Russian keyboard
    app.wait_for_text("йж")
    app.send_keys("\x1b[27u", "\x1c", "м")
    app.wait_for_text("q close")
    app.send_keys("й", "й")

    pane.wait_for_input(app, "й")
    app.wait_until(lambda: app.emulator.kitty_flags == 5)


def test_copy_reaches_desktop_clipboard_or_reports_failure(nonet, home, create_recording_pane):
    pane, clipboard = create_recording_pane(), home / "clipboard"
    app = nonet.open_app(size=(100, 24), env={"DISPLAY": ":99", "VTE_VERSION": "8000"})

    pane.write_output("\x1b]52;c;aGk=\a")
    app.wait_for_text("Nothing was copied")
    (home / "bin" / "xclip").write_text(f"#!/bin/sh\ncat >{clipboard}\n")
    (home / "bin" / "xclip").chmod(0o755)
    pane.write_output("\x1b]52;c;Y2Fmw6k=\a")
    app.wait_for_text("Copied 4 characters.")

    assert clipboard.read_text() == "café"


@pytest.mark.parametrize(
    ("env", "platform", "expected"),
    [
        ({}, "darwin", True),
        ({"SSH_CONNECTION": "remote", "DISPLAY": ":10"}, "darwin", False),
        ({"SSH_CONNECTION": "remote", "DISPLAY": ":10"}, "linux", True),
        ({"SSH_CONNECTION": "remote"}, "linux", False),
    ],
)
def test_clipboard_of_remote_machine_is_not_used(env, platform, expected):
    assert has_user_desktop(env, platform) is expected


def test_flood_of_notifications_and_bells_alerts_once_for_each_pane(nonet, create_recording_pane):
    build, tests = create_recording_pane("build"), create_recording_pane("tests")
    create_recording_pane("focused")
    app = nonet.open_app("attach", "focused", size=(100, 24))

    build.write_output("\x1b]9;old\a" * 50 + "\x1b]777;notify;old;old\a\x1b]99;e=1;ZG9uZRtbMko=\a\a")
    app.wait_for_text("build: done␛[2J")
    tests.write_output("\a" * 50)
    app.wait_for_text("tests rang the bell")

    alerts = [signal for signal in app.signals if isinstance(signal, Bell | Notification)]
    assert alerts == [Notification("", "nonet: build: done␛[2J"), Bell()]
