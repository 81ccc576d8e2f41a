import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nonet.model.terminal import Clipboard, Colours, Cursor, Size
from nonet.terminal.colour import create_colour_converter
from nonet.terminal.ghostty.api import ffi, lib
from nonet.terminal.ghostty.emulator import Emulator
from nonet.terminal.ghostty.reader import (
    CONTENT_SHIFT,
    LINK_SHIFT,
    STYLE_SHIFT,
    TAG_BITS,
    WIDE_SHIFT,
    RowReader,
)
from nonet.terminal.rows import get_row_text, parse_cells, position_row, slice_row
from tests.support.output import generate_output


def create_emulator(text="", size=(40, 8), history_lines=100):
    emulator = Emulator.create(Size(*size), history_lines)
    emulator.feed(text.encode())
    return emulator


def read_rows(emulator):
    return RowReader(emulator).read()[0]


def test_library_cell_layout_matches_reader_constants():
    types = json.loads(ffi.string(lib.ghostty_type_json()))["types"]
    bits = {name: (field["lsb"], field["width"]) for name, field in types["GhosttyCell"]["bits"].items()}
    assert bits["content_tag"] == (0, TAG_BITS.bit_length())
    assert bits["content"] == (CONTENT_SHIFT, 24)
    assert bits["style_id"] == (STYLE_SHIFT, 16)
    assert bits["wide"] == (WIDE_SHIFT, 2)
    assert bits["hyperlink"] == (LINK_SHIFT, 1)
    assert ffi.sizeof("NonetScroll") == ffi.sizeof("GhosttyTerminalScrollViewport")


@pytest.mark.parametrize(
    ("output", "row"),
    [
        ("a\x1b[1;31mb\x1b[mc", "a\x1b[0;1;31mb\x1b[mc\x1b[37X"),
        ("\x1b[38;2;1;2;3;48;5;200mx", "\x1b[0;38;2;1;2;3;48;5;200mx\x1b[m\x1b[39X"),
        ("\x1b[4:3;58;2;1;2;3mx", "\x1b[0;4:3;58:2::1:2:3mx\x1b[m\x1b[39X"),
        ("\x1b[44m\x1b[2X", "\x1b[0;44m  \x1b[m\x1b[38X"),
        ("👩‍💻e\u0301", "\x1b[2X👩‍💻\x1b[3G\x1b[1Xe\u0301\x1b[4G\x1b[37X"),
        ("\x1b]8;;http://a/é b\x1b\\x", "\x1b]8;;http://a/%C3%A9%20b\x1b\\x\x1b]8;;\x1b\\\x1b[39X"),
    ],
)
def test_output_is_read_as_expected_row(output, row):
    assert read_rows(create_emulator(output))[0] == row


@given(generate_output, generate_output)
def test_rows_painted_on_another_terminal_reproduce_screen(first, second):
    emulator = create_emulator(first)
    reader = RowReader(emulator)
    reader.read()
    emulator.feed(second.encode())
    screen = reader.read()[0]
    assert [get_row_text(row).rstrip() for row in screen] == [line.rstrip() for line in emulator.get_lines()]

    outer_terminal = create_emulator(
        "\x1b[?7l\x1b[41m" + "\r\n".join(["#" * 50] * 8) + "\x1b[m", size=(50, 8)
    )
    outer_terminal.feed("".join(position_row(row, 5, y) for y, row in enumerate(screen)).encode())

    assert [slice_row(row, 5, 45) for row in read_rows(outer_terminal)] == [
        slice_row(row, 0, 40) for row in screen
    ]
    assert all(line.startswith("#####") and line.endswith("#####") for line in outer_terminal.get_lines())


@given(generate_output, st.integers(0, 40), st.integers(0, 50))
def test_sliced_row_has_requested_width(text, start, width):
    for row in read_rows(create_emulator(text)):
        assert len(parse_cells(slice_row(row, start, start + width))) == width


@given(st.binary() | st.text().map(lambda text: text.encode(errors="replace")))
def test_cells_never_contain_control_characters(data):
    emulator = create_emulator()
    emulator.feed(data)
    for row in read_rows(emulator):
        assert len(parse_cells(row)) == 40
        assert not any(char < " " or "\x7f" <= char <= "\x9f" for char in get_row_text(row))


@pytest.mark.parametrize(
    ("query", "expected_reply"),
    [
        ("\x1b[6n", b"\x1b[1;1R"),
        ("\x1b[c", b"\x1b[?62;22c"),
        ("\x1b[18t", b"\x1b[8;8;40t"),
        ("\x1b[?u", b"\x1b[?0u"),
        ("\x1b[?2026$p", b"\x1b[?2026;2$y"),
        ("\x1b[?996n", b"\x1b[?997;2n"),
        ("\x1b]11;?\a", b"\x1b]11;rgb:fafa/fbfb/fcfc\a"),
        ("\x1b]4;1;?\a", b"\x1b]4;1;rgb:0101/0202/0303\a"),
        ("\x1b]52;c;?\a", b""),
        ("\x1b]2;secret\a\x1b[21t", b""),
        ("\x1b_Gi=1,a=q,s=1,v=1,f=24;AAAA\x1b\\", b""),
    ],
)
def test_queries_are_answered_except_for_clipboard_title_and_images(query, expected_reply):
    emulator, replies = create_emulator(), bytearray()
    emulator.set_colours(Colours((0, 0, 0), (250, 251, 252), {1: (1, 2, 3)}))
    emulator.connect(replies.extend, lambda event: None)
    emulator.feed(query.encode())
    assert replies == expected_reply


def test_clipboard_write_is_reported_as_event():
    emulator, events = create_emulator(), []
    emulator.connect(print, events.append)
    emulator.feed(b"\x1b]52;c;aGk=\a")
    assert events == [Clipboard(b"hi")]


def test_cursor_has_default_shape_until_program_sets_one():
    cursors = [
        RowReader(create_emulator(text)).read()[1]
        for text in ("ab", "\x1b[5 q", "\x1b[2 q\x1b[0 q", "\x1b[?25l")
    ]
    assert cursors == [Cursor(2, 0, 0), Cursor(0, 0, 5), Cursor(0, 0, 0), None]


@pytest.mark.parametrize("columns", [40, 200, 400])
def test_history_holds_requested_lines_and_is_bounded(columns):
    emulator = create_emulator(
        "".join(f"{n}\r\n" for n in range(30_000)), size=(columns, 10), history_lines=10_000
    )
    assert 10_000 <= emulator.history_rows <= 11_500


def test_lines_leaving_scroll_region_at_top_enter_history():
    emulator = create_emulator("\x1b[8;1Hprompt\x1b[1;5r" + "".join(f"line {n}\r\n" for n in range(20)))
    assert emulator.get_text_with_history().split("\n")[:20] == [f"line {n}" for n in range(20)]
    assert emulator.get_lines()[-1] == "prompt"


def test_resize_round_trip_preserves_text():
    emulator = create_emulator("".join(f"{n} {'x' * 70}\r\n" for n in range(50)))
    before = emulator.get_text_with_history()
    emulator.resize(Size(200, 48))
    emulator.resize(Size(40, 8))
    assert emulator.get_text_with_history() == before


def test_emulator_saved_inside_sequence_resumes_it():
    saved = create_emulator("a\x1b[3").save()
    loaded = Emulator.load(saved)
    loaded.feed(b"1mb")
    assert read_rows(loaded)[0] == "a\x1b[0;31mb\x1b[m\x1b[38X"


def test_truncated_save_is_rejected():
    assert Emulator.load(create_emulator("a").save()[:-9]) is None


def test_colours_are_converted_for_outer_terminal():
    row = "\x1b[0;1;38;2;255;0;0;48;2;30;30;30;58:2::0:0:255mx\x1b[0;4:3;31my"
    assert create_colour_converter({"COLORTERM": "truecolor"}) is None
    assert (
        create_colour_converter({"TERM": "xterm-256color"})(row)
        == "\x1b[0;1;38;5;196;48;5;234m\x1b[58:5:21mx\x1b[0;4;31m\x1b[4:3my"
    )
    assert create_colour_converter({"NO_COLOR": "1"})(row) == "\x1b[0;1mx\x1b[0;4m\x1b[4:3my"
