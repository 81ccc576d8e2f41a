import pytest

from nonet.model.terminal import Mouse, Size
from nonet.terminal.ghostty.emulator import Emulator
from nonet.terminal.ghostty.encoder import encode_mouse, translate_input

MODES = {"legacy": "", "modifyOtherKeys": "\x1b[>4;2m", "kitty": "\x1b[>1u"}

# Each key in those three encodings. A legacy terminal encodes Shift+Enter as Enter, and Ctrl+[ as Esc.
KEYS = [
    ("\x1b", "\x1b", "\x1b[27u"),
    ("\x1b\r", "\x1b[27;3;13~", "\x1b[13;3u"),
    ("\x1b[Z", "\x1b[27;2;9~", "\x1b[9;2u"),
    *((chr(code - 96), f"\x1b[27;5;{code}~", f"\x1b[{code};5u") for code in b"cpqz"),
    *((f"\x1b{chr(code)}", f"\x1b[27;3;{code}~", f"\x1b[{code};3u") for code in b"bf."),
    ("\x1bOP", "\x1bOP", "\x1b[P"),
    *((same,) * 3 for same in ("\r", "\t", "\x7f", "\x1b[15~", "\x1b[1;5C", "\x1b[24;2~", "日本語", "Ab")),
]
KEYS_AMBIGUOUS_IN_LEGACY = [("\r", "\x1b[27;2;13~", "\x1b[13;2u"), ("\x1b", "\x1b[27;5;91~", "\x1b[91;5u")]


def create_emulator(modes):
    emulator = Emulator.create(Size(40, 8), 0)
    emulator.feed(modes.encode())
    return emulator


@pytest.mark.parametrize("mode", MODES)
def test_key_in_any_encoding_is_translated_to_requested_encoding(mode):
    emulator, mode_index = create_emulator(MODES[mode]), list(MODES).index(mode)
    for key in KEYS + KEYS_AMBIGUOUS_IN_LEGACY:
        for sent in key[key in KEYS_AMBIGUOUS_IN_LEGACY :]:
            assert translate_input(emulator, sent.encode()) == key[mode_index].encode(), sent


def test_arrow_uses_application_cursor_mode():
    assert translate_input(create_emulator("\x1b[?1h"), b"\x1b[A") == b"\x1bOA"


def test_invalid_utf8_is_forwarded_unchanged():
    assert translate_input(create_emulator(""), b"\xff") == b"\xff"


def test_text_is_encoded_as_sequences_when_all_keys_are_reported():
    assert translate_input(create_emulator("\x1b[>24u"), b"aB") == b"\x1b[97;;97u\x1b[98;2;66u"


@pytest.mark.parametrize(
    ("modes", "mouse", "expected"),
    [
        ("", Mouse(0, 2, 3), b""),
        ("\x1b[?1000h", Mouse(0, 2, 3), b"\x1b[M #$"),
        ("\x1b[?1000;1006h", Mouse(2, 2, 3, released=True), b"\x1b[<2;3;4m"),
        ("\x1b[?1000;1006h", Mouse(32, 2, 3), b""),
        ("\x1b[?1002;1006h", Mouse(32, 99, -1), b"\x1b[<32;40;1M"),
        ("\x1b[?1003;1006h", Mouse(35, 0, 0), b"\x1b[<35;1;1M"),
        ("\x1b[?1000;1006h", Mouse(65 + 16, 0, 0), b"\x1b[<81;1;1M"),
    ],
)
def test_mouse_event_is_encoded_for_tracking_mode(modes, mouse, expected):
    assert encode_mouse(create_emulator(modes), mouse) == expected


@pytest.mark.parametrize(
    ("sequence", "expected"),
    [("35::92;5u", b"\x1c"), ("1089::99;5u", b"\x03"), ("228::39;5u", b""), ("107;9u", b""), ("13;9u", b"")],
)
def test_chord_is_encoded_by_position_or_dropped_for_legacy_program(sequence, expected):
    assert translate_input(create_emulator(""), f"\x1b[{sequence}".encode()) == expected


@pytest.mark.parametrize("mode", MODES)
def test_chord_is_never_typed_as_text(mode):
    emulator = create_emulator(MODES[mode])
    for code in [*range(32, 65), *range(91, 127), *map(ord, "äßéфש")]:
        for modifiers in (3, 5, 6, 7, 9, 13):
            encoded = translate_input(emulator, f"\x1b[{code};{modifiers}u".encode())
            assert not encoded or not encoded.decode().isprintable(), (chr(code), modifiers)


@pytest.mark.parametrize("modes", [*MODES.values(), "\x1b[>5u"])
def test_text_that_was_reported_with_its_position_reaches_program_as_text(modes):
    """Keys that are typed just as a screen closes still arrive in that form."""
    reports = [
        "97;;97u",
        "97:65;2;65u",
        "97;65;65u",
        "32;;32u",
        "56;;91u",
        "1084::118;;1084u",
        "0;;229u",
        "13u",
    ]

    encoded = b"".join(
        translate_input(create_emulator(modes), f"\x1b[{report}".encode()) for report in reports
    )

    assert encoded.decode() == "aAA [мå\r"
