"""What the user types, pastes and clicks reaches the program as it would in a bare terminal."""

from nonet.model.terminal import Clipboard
from tests.support.terminal import PREFIX

LEGACY_KEYS = [
    "\x1b\r",
    "\x1b[Z",
    "\x03",
    "\x10",
    "\x11",
    "\x1a",
    "\x1bb",
    "\x1bf",
    "\x1bOP",
    "\x1b[24~",
    "日本語",
    b"\xff",
]


def test_legacy_keys_reach_pane_unchanged(nonet, create_recording_pane):
    pane = create_recording_pane()
    app = nonet.open_app()
    sent = b""
    for key in ["\x1b", *LEGACY_KEYS, "\x1b"]:
        app.send_keys(key)
        pane.wait_for_input(app, sent := sent + (key if isinstance(key, bytes) else key.encode()))


def test_keys_and_prefix_are_translated_for_each_pane(nonet, create_recording_pane):
    plain, kitty = create_recording_pane("plain", "\x1b[?1h"), create_recording_pane("kitty", "\x1b[>1u")
    app = nonet.open_app()
    keys = "\x1b[13;2u\x1b[27;5;99~\x1b[A\x1b[27u"

    app.send_keys(keys, "\x1b[92;5u2", keys, "\x1b[27;5;92~1", PREFIX, PREFIX, "\x1b[50;3u", PREFIX, PREFIX)

    plain.wait_for_input(app, "\r\x03\x1bOA\x1b\x1c")
    kitty.wait_for_input(app, "\x1b[13;2u\x1b[99;5u\x1b[A\x1b[27u\x1b[92;5u")


def test_late_query_reply_is_not_forwarded_to_pane(nonet, create_recording_pane):
    pane = create_recording_pane()
    app = nonet.open_app()
    app.send_keys("a\x1b]11;rgb:00", "00/0000/0000\x1b\\\x1b[?1;2cb")
    pane.wait_for_input(app, "ab")


def test_large_paste_arrives_intact_while_another_pane_is_stalled(nonet, create_recording_pane):
    nonet.create_pane("stalled", "sh", "-c", "stty raw -echo; sleep 999")
    bracketed, plain = create_recording_pane("bracketed", "\x1b[?2004h"), create_recording_pane("plain")
    app = nonet.open_app()
    text = f"\x1b[A\r{PREFIX}x\x1b1é" + "0123456789abcde\n" * 65536
    paste = f"\x1b[200~{text}\x1b[201~"

    app.send_keys(paste, "\x1b2", paste, "\x1b3", paste)

    bracketed.wait_for_input(app, paste)
    plain.wait_for_input(app, text)


def test_mouse_and_focus_events_reach_tracking_program_in_pane_coordinates(nonet, create_recording_pane):
    untracked, tracking = (
        create_recording_pane("untracked"),
        create_recording_pane("tracking", "\x1b[?1003;1006;1004h"),
    )
    app = nonet.open_app()
    app.wait_until(lambda: app.emulator.is_mode_set(1003))
    x, y = app.find_text("2 tracking")
    x, y = x - 2, y + 1

    app.click(x + 4, y + 2)
    app.send_keys(f"\x1b[<35;{x + 1};{y + 1}M\x1b[<64;{x + 1};{y + 1}M\x1b[O\x1b[I")
    app.click(3, 5)
    app.send_keys("q")

    tracking.wait_for_input(app, "\x1b[I\x1b[<0;5;3M\x1b[<0;5;3m\x1b[<35;1;1M\x1b[<64;1;1M\x1b[O\x1b[I\x1b[O")
    untracked.wait_for_input(app, "q")


def test_type_ahead_after_opening_dialog_goes_to_dialog(nonet, create_recording_pane):
    pane = create_recording_pane()
    app = nonet.open_app()
    app.send_keys(PREFIX, ",", "renamed\r", "after")
    pane.wait_for_input(app, "after")
    assert list(nonet.list_panes()) == ["renamed"]


def test_history_is_searched_and_copied_while_output_continues(nonet, create_recording_pane):
    pane = create_recording_pane()
    app = nonet.open_app(size=(80, 24))
    pane.write_output(f"\r\nneedle {'wrapped ' * 20}end\r\n" + "".join(f"line {n}\r\n" for n in range(200)))
    app.wait_for_text("line 199")

    app.send_keys("\x1b[<64;5;5M" * 10)
    app.wait_for_text("history 30/", "line 150")
    pane.write_output("newer\r\n" * 50)
    nonet.wait_for_screen_text("pane", "newer")
    app.press_after_prefix("[/NEEDLE\r")
    app.wait_for_text("NEEDLE: 1/1")
    app.send_keys("Vy")

    app.wait_until(lambda: Clipboard(f"needle {'wrapped ' * 20}end".encode()) in app.signals)
    app.wait_for_text("newer")
    assert pane.received == b""


def test_drag_selects_within_one_pane(nonet, create_recording_pane):
    left, _ = create_recording_pane("left"), create_recording_pane("right")
    app = nonet.open_app()
    left.write_output("\r\nsecond row")
    x, y = app.find_text("second row")
    app.send_keys(f"\x1b[<0;{x + 3};{y}M\x1b[<32;150;{y + 1}M\x1b[<0;150;{y + 1}m")
    app.wait_until(lambda: Clipboard(b"ft\nsecond row") in app.signals)


def test_wheel_sends_arrow_keys_on_alternate_screen(nonet, create_recording_pane):
    pane = create_recording_pane(modes="\x1b[?1049h")
    app = nonet.open_app()
    app.send_keys("\x1b[<65;5;5M")
    pane.wait_for_input(app, "\x1b[B" * 3)


def test_output_throttled_by_typing_resumes(nonet, create_recording_pane):
    pane = create_recording_pane()
    clone = nonet.create_pane(
        "flood", "sh", "-c", "until test -e stop; do seq 99999; done; echo finished; cat"
    )
    app = nonet.open_app()
    for length in range(1, 6):
        app.send_keys("x")
        pane.wait_for_input(app, "x" * length)
    clone.write_file("stop", "")
    app.wait_for_text("finished")


def test_prefixed_key_is_not_handled_by_review(nonet):
    nonet.create_pane("a").write_file("new.py", "x = 1\n")
    app = nonet.open_app()
    app.press_after_prefix("v")
    app.wait_for_text("0/1 viewed")
    app.press_after_prefix("v")
    app.wait_for_text("Close this first", "0/1 viewed")
    app.press_after_prefix("d")
    assert app.wait_for_exit() == 0
