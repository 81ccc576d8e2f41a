"""Text in an agent's input that the user didn't type."""

import pytest

from nonet.agents.foreign_text import has_text_before_cursor, is_joined_to_other_text
from nonet.model.agent import ScreenObservation


def create_observation(screen):
    """Return the observation of `screen`, in which `|` marks the cursor."""
    lines = screen.partition("|")[0].split("\n")
    return ScreenObservation(
        lines=screen.replace("|", "").split("\n"), cursor=(len(lines[-1]), len(lines) - 1)
    )


@pytest.mark.parametrize(
    ("screen", "pattern", "empty_line", "expected"),
    [
        ("> old prompt|", "", ">", True),
        ("> old prompt|", "^> {cursor}", "", True),
        ("> |", "^> {cursor}", ">", False),
        (">>> |", "", ">", False),
        ("plan> |", "", ">", False),
    ],
)
def test_text_before_the_cursor(screen, pattern, empty_line, expected):
    assert has_text_before_cursor(create_observation(screen), pattern, empty_line) is expected


@pytest.mark.parametrize(
    ("screen", "suffix", "expected"),
    [
        ("> earlier\n> add a test|", "Type here", False),
        ("> earlier\n> add a\n  test|", "", False),
        ("> [Pasted text #1]|", "", False),
        ("> add a test|          side panel", "", False),
        ("> add a test|old prompt", "old prompt", True),
        ("> old promptadd a\n  test|", "", True),
        ("> old prompt[Pasted text #1]|", "", True),
    ],
)
def test_input_after_the_paste(screen, suffix, expected):
    assert is_joined_to_other_text(create_observation(screen), "add a test", ">", suffix) is expected
