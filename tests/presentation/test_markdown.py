import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from nonet.config.themes import load_theme
from nonet.presentation.markdown import render_markdown

FRAGMENTS = [
    "# ",
    "- ",
    "> ",
    "1. ",
    "```",
    "`",
    "**",
    "|",
    "|-|-|",
    "\n",
    "\n\n",
    "  ",
    "[a](b)",
    "日本",
    "word",
]
HOSTILE_FRAGMENTS = ["\x1b[2J", "\x9b", "\u202e", "&#27;", "&#x202e;", "[a](%1b)", "[red]", "\t", "\r"]


def render_lines(text, width=40):
    lines = render_markdown(text, width, load_theme("dark"))
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def test_markup_is_rendered():
    assert render_lines("## Done\n\n- **one** `two`") == ["Done", "", " • one two"]


@pytest.mark.parametrize(
    "text",
    ["Vec<T>", "<details>hidden</details>", "<!-- hidden -->", "[note]: hidden", "https://a.example/b"],
)
def test_no_text_is_hidden(text):
    assert render_lines(text) == [text]


def test_link_shows_its_target():
    assert render_lines("[docs](https://a.example)") == ["docs (https://a.example)"]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(FRAGMENTS + HOSTILE_FRAGMENTS), max_size=25).map("".join), st.integers(10, 50)
)
def test_lines_are_printable_and_fit(text, width):
    assert all(line.isprintable() and cell_len(line) <= width for line in render_lines(text, width))
