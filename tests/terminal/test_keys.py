import pytest
from hypothesis import given
from hypothesis import strategies as st

from nonet.terminal.framing import InputFramer
from nonet.terminal.keys import normalize_key_name, parse_key


@pytest.mark.parametrize(
    ("name", "encodings"),
    [
        ("ctrl+\\", ["\x1c", "\x1b[92;5u", "\x1b[27;5;92~", "\x1b[92;133u", "\x1b[92;5:1u"]),
        ("alt+1", ["\x1b1", "\x1b[49;3u", "\x1b[27;3;49~"]),
        ("escape", ["\x1b", "\x1b[27u"]),
        ("shift+tab", ["\x1b[Z", "\x1b[9;2u", "\x1b[27;2;9~"]),
        ("shift+enter", ["\x1b[13;2u", "\x1b[27;2;13~"]),
        ("alt+enter", ["\x1b\r", "\x1b[13;3u"]),
        ("up", ["\x1b[A", "\x1bOA", "\x1b[1;129A"]),
        ("alt+up", ["\x1b[1;3A", "\x1b\x1b[A"]),
        ("f1", ["\x1bOP", "\x1b[P", "\x1b[11~"]),
        ("M", ["M", "\x1b[109:77;2u", "\x1b[27;2;77~"]),
        ("?", ["?", "\x1b[47:63;2u", "\x1b[27;2;63~"]),
        ("ctrl+c", ["\x03", "\x1b[99;5u", "\x1b[1089::99;5u"]),
    ],
)
def test_key_has_same_name_in_every_encoding(name, encodings):
    assert {parse_key(encoding.encode()).name for encoding in encodings} == {name}


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("Ctrl+A", "ctrl+a"),
        ("shift+m", "M"),
        ("ALT + ESC", "alt+escape"),
        ("+", "+"),
        ("hyper+a", None),
        ("xy", None),
    ],
)
def test_key_name_is_normalized(written, name):
    assert normalize_key_name(written) == name


@given(st.from_regex(rb"\x1b[\[O][\d;:]{0,20}[u~A-Z]", fullmatch=True) | st.binary(min_size=1, max_size=6))
def test_any_bytes_parse_to_named_key_or_none(data):
    key = parse_key(data)
    assert key is None or key.name.encode()


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("\x1b[35::92;5u", "ctrl+\\"),  # German, kitty
        ("\x1b[27;5;35~", "ctrl+\\"),  # German, modifyOtherKeys
        ("\x1b[27;6;35~", "ctrl+shift+#"),
        ("\x1b[38::49;3u", "alt+1"),  # French
        ("\x1b[252::91;;252u", "["),  # German
        ("\x1b[56;;91u", "["),  # German, with AltGr
        ("\x1b[122::121;;122u", "z"),  # German: a Latin letter keeps its meaning
        ("\x1b[120::98;5u", "ctrl+x"),  # Dvorak
        ("\x1b[1093::104;;1093u", "h"),  # Serbian: the terminal's report outranks the table
        ("\x1b[27;5;1089~", "ctrl+c"),
        ("\x1b[0;;229u", "å"),
        *zip("мЬХБіωאضฟㅂ", "vM{<svtqaq", strict=True),
    ],
)
def test_unbound_key_resolves_to_its_position(encoding, expected):
    assert parse_key(encoding.encode()).resolve_name() == expected


def test_bound_character_outranks_its_position():
    assert parse_key(b"\x1b[35::92;5u").resolve_name({"ctrl+#"}) == "ctrl+#"


def test_modifier_pressed_alone_is_no_frame():
    assert InputFramer().feed(b"\x1b[57441;2u\x1b[109:77;2;77u") == [b"\x1b[109:77;2;77u"]
