from hypothesis import given
from hypothesis import strategies as st

from nonet.util.text import escape_control_characters, format_duration, format_list


def test_controls_and_direction_overrides_become_visible():
    assert escape_control_characters("a\x1b[2J\u202eb\x9b") == "a␛[2J<U+202E>b<U+009B>"


def test_other_scripts_and_joined_emoji_stay():
    assert escape_control_characters("日本 👩‍💻 é") == "日本 👩‍💻 é"


@given(st.binary())
def test_no_bytes_give_a_control_character(data):
    assert not any(char < " " or "\x7f" <= char <= "\x9f" for char in escape_control_characters(data))


def test_durations_use_their_largest_unit():
    assert [format_duration(s) for s in (0, 59, 60, 7200, 90000)] == ["0s", "59s", "1m", "2h", "1d"]


def test_a_long_listing_counts_the_rest():
    assert format_list(list("abcd"), limit=2) == "a, b and 2 more"
