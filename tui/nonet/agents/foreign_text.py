"""Detects text in an agent's input that no key accounts for, such as a prompt that the agent put back."""

import re

from nonet.agents.detection.screen_patterns import matches_screen, split_cursor_line
from nonet.config.profiles import compile_screen_pattern
from nonet.model.agent import ScreenObservation


def _get_word_characters(text: str) -> str:
    return re.sub(r"\W", "", text)


def get_text_after_cursor(observation: ScreenObservation) -> str:
    """Return the words that follow the cursor in the input. A wide gap separates them from a side panel."""
    text = split_cursor_line(observation)[1].partition("   ")[0].strip()
    return text if _get_word_characters(text) else ""


def has_text_after_cursor(observation: ScreenObservation, placeholder_pattern: str) -> bool:
    """Return whether the text after the cursor is no placeholder. Without a pattern, assume that it is."""
    text = get_text_after_cursor(observation)
    if not (text and placeholder_pattern) or observation.is_faint_after_cursor:
        return False
    return not compile_screen_pattern(placeholder_pattern).match(text)


def has_text_before_cursor(observation: ScreenObservation, input_pattern: str, empty_line: str) -> bool:
    """Return whether text precedes the cursor, in an input that `input_pattern` has never matched.

    `empty_line` is the text before the cursor when the input was last known to be empty.
    """
    if "{cursor}" in input_pattern and matches_screen(
        observation, input_pattern.replace("{cursor}", r"\S.*{cursor}")
    ):
        return True
    line = split_cursor_line(observation)[0]
    return bool(empty_line and line.startswith(empty_line) and _get_word_characters(line[len(empty_line) :]))


def is_joined_to_other_text(observation: ScreenObservation, text: str, empty_line: str, suffix: str) -> bool:
    """Return whether the input holds more than `text`, which has just been pasted.

    Before the paste, `empty_line` preceded the cursor and `suffix`, perhaps a placeholder, followed it.
    """
    if suffix and get_text_after_cursor(observation) == suffix:
        return True
    lines = [*observation.lines[: observation.cursor[1]], split_cursor_line(observation)[0]]
    while empty_line and len(lines) > 1 and not lines[-1][: len(empty_line)].strip():  # a continuation line
        lines.pop()
    if not (empty_line and lines[-1].startswith(empty_line)) or text.startswith(("/", "!")):
        return False
    start = re.split(r"\[| {3}", lines[-1][len(empty_line) :].lstrip())[0]  # up to `[Pasted text]`
    return _get_word_characters(start) not in _get_word_characters(text)
