"""What the outer terminal displays."""

import os
import signal
import time

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from nonet.model.terminal import Clipboard, Colours, Cursor
from nonet.terminal.rows import Cell
from tests.support.output import generate_output
from tests.support.waiting import wait_until

STYLED_OUTPUT = (
    "\r\n\x1b[38;2;255;0;0mR\x1b[0;31mP\x1b[0;4:3mU\x1b[m\x1b]8;;https://example.invalid\x1b\\L\x1b]8;;\x1b\\"
)


@pytest.mark.parametrize(
    ("env", "rgb_style", "palette_style"),
    [({}, "0;38;2;255;0;0", "0;31"), ({"COLORTERM": ""}, "0;38;5;196", "0;31"), ({"NO_COLOR": "1"}, "", "")],
    ids=["true colour", "256 colours", "no colour"],
)
def test_styles_and_links_are_rendered(nonet, create_recording_pane, env, rgb_style, palette_style):
    create_recording_pane().write_output(STYLED_OUTPUT)
    app = nonet.open_app(env=env)
    x, y = app.find_text("RPUL")
    assert app.cells[y][x : x + 4] == [
        Cell("R", f"\x1b[{rgb_style}m"),
        Cell("P", f"\x1b[{palette_style}m"),
        Cell("U", "\x1b[0;4:3m"),
        Cell("L", link="https://example.invalid"),
    ]
    assert not env or b"8;2;" not in app.output


@pytest.mark.parametrize("joins_emoji", [True, False])
def test_wide_characters_preserve_border_alignment(nonet, create_recording_pane, joins_emoji):
    left, _ = create_recording_pane("left"), create_recording_pane("right")
    app = nonet.open_app(unknown_modes=() if joins_emoji else (2027,))
    border_x = app.find_text("┬")[0]
    left.write_output(f"\r\n日本 e\u0301 ❤️ 👩‍💻 x\x1b[{border_x - 1}G👨‍👩‍👧\r\ndone")
    y = app.find_text("done")[1] - 1
    assert [app.cells[y][x].text for x in (13, border_x, border_x + 1, border_x + 3)] == ["x", "│", " ", " "]


def test_cursor_follows_focused_pane_with_its_shape(nonet, create_recording_pane):
    create_recording_pane("bar", "\x1b[6 q"), create_recording_pane("hidden", "\x1b[?25l")
    app = nonet.open_app()
    app.wait_until(lambda: app.cursor == Cursor(3, 2, 6))
    app.send_keys("\x1b2")
    app.wait_until(lambda: app.cursor is None)


def test_unfinished_synchronized_frame_is_shown_after_timeout(nonet, create_recording_pane):
    pane = create_recording_pane()
    app = nonet.open_app()
    started_at = time.monotonic()
    pane.write_output("\x1b[?2026hstuck")
    app.wait_for_text("stuck")
    assert time.monotonic() - started_at > 0.2


def test_program_writes_clipboard_but_cannot_read_it(nonet, create_recording_pane):
    pane = create_recording_pane()
    app = nonet.open_app(colours=Colours((1, 1, 1), (0xFA, 0xFB, 0xFC)))
    pane.write_output("\x1b]52;c;aGk=\a\x1b]52;c;?\a\x1b]11;?\a")
    pane.wait_for_input(app, "\x1b]11;rgb:fafa/fbfb/fcfc\a")
    app.wait_until(lambda: Clipboard(b"hi") in app.signals)
    assert b"52;c;?" not in app.output


def test_colour_query_is_answered_with_outer_terminal_colours_after_detach(nonet, create_recording_pane):
    pane = create_recording_pane()
    app = nonet.open_app(colours=Colours((1, 1, 1), (0xFA, 0xFB, 0xFC)))
    app.press_after_prefix("d")
    app.wait_for_exit()
    pane.write_output("\x1b]11;?\a")
    wait_until(lambda: pane.received == b"\x1b]11;rgb:fafa/fbfb/fcfc\a")


def test_dialog_does_not_resize_panes(nonet):
    nonet.create_pane("a", "sh", "-c", "trap 'stty size' WINCH; echo up; while :; do sleep 999 & wait; done")
    nonet.wait_for_screen_text("a", "up")
    app = nonet.open_app()
    app.wait_for_text("47 159")
    for key, expected_text in (
        ("?", "Twice"),
        (":", "Type to search"),
        ("n", "New pane"),
        ("v", "No changes"),
    ):
        app.press_after_prefix(key)
        app.wait_for_text(expected_text)
        app.send_keys("\x1b[27u")
    app.send_keys("typed")
    app.wait_for_text("typed")
    assert nonet.read_screen("a") == "up\n47 159\ntyped"


STEPS = st.lists(
    st.one_of(
        st.tuples(st.just("write"), st.integers(0, 2), generate_output),
        st.tuples(st.just("write"), st.integers(0, 2), generate_output),
        st.tuples(
            st.just("key"), st.sampled_from(["z", "p", "=", "1", "2", "3", " ", "[", "?", ",", "w", "v"])
        ),
        st.tuples(st.just("resize"), st.sampled_from([(200, 50), (130, 30), (80, 24), (400, 100), (30, 8)])),
        st.just(("escape",)),
    ),
    min_size=8,
    max_size=14,
)


def read_stable_screen(app):
    """Return the cells and the cursor of `app`, once it has written nothing for 0.35 s."""
    length = None
    while length != len(app.output):
        length = len(app.output)
        app.exchange_bytes(0.35)
    return app.cells, app.cursor


def force_repaint(app):
    """Overwrite the screen of `app`, send SIGWINCH to make it redraw, and return the result."""
    app.emulator.feed(b"\x1b#8")
    os.kill(app.process.pid, signal.SIGWINCH)
    app.wait_for_text_to_disappear("EEEE")
    return read_stable_screen(app)


def test_incremental_painting_equals_full_repaint(nonet, create_recording_pane):
    # A reported state has no timeout, so nothing on the screen changes with time alone.
    panes = [create_recording_pane(name, "\x1b]7501;state=idle\a") for name in ("one", "two", "three")]
    app = nonet.open_app()

    @settings(max_examples=12, phases=[Phase.generate])
    @given(STEPS)
    def check_steps(steps):
        for step in steps:
            match step:
                case ("write", index, text):
                    panes[index].write_output(text)
                case ("key", key):
                    app.send_keys("\x1b[27u")
                    app.press_after_prefix(key)
                case ("resize", size):
                    app.resize(*size)
                case _:
                    app.send_keys("\x1b[27u")
            app.exchange_bytes()
        assert read_stable_screen(app) == force_repaint(app), app.text

    check_steps()
