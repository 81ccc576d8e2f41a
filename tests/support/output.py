"""Random output of the kind that programs write."""

from hypothesis import strategies as st

_TEXT = [
    "a",
    "word ",
    " ",
    "{0}",
    "é",
    "e\u0301",
    "日本",
    "😀",
    "👩‍💻",
    "❤️",
    "─",
    "x" * 30,
    "\r\n",
    "\t",
    "\b",
]
_STYLES = (
    "0 1 2 3 7 9 4 4:3 4:5 31 42 95 104 38;5;200 48;5;17 38;2;1;2;3 48;2;9;8;7 58;5;3 58:2::1:2:3".split()
)
_CONTROLS = "K 1K 2J 3X 2P 2@ L M S T ?1049h ?1049l 2;4r r ?25l ?25h".split()

generate_output = st.lists(
    st.one_of(
        st.sampled_from(_TEXT),
        st.sampled_from(_TEXT),
        st.sampled_from(_STYLES).map("\x1b[{}m".format),
        st.sampled_from(_CONTROLS).map("\x1b[{}".format),
        st.builds("\x1b[{};{}H".format, st.integers(1, 12), st.integers(1, 60)),
        st.sampled_from(["\x1b]8;;https://example.invalid/a\x1b\\", "\x1b]8;;\x1b\\"]),
    ),
    max_size=60,
).map("".join)
