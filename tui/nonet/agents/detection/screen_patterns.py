"""Matches a profile's patterns against a screen."""

import re
import unicodedata

from nonet.config.profiles import CURSOR_PLACEHOLDER, compile_screen_pattern
from nonet.model.agent import ScreenObservation
from nonet.util.text import escape_control_characters

_WHITESPACE_AND_BORDERS = re.compile(r"[\s\u2500-\u259f]+")


def split_cursor_line(observation: ScreenObservation) -> tuple[str, str]:
    """Split the cursor's line into the text before the cursor and the remainder."""
    column, row = observation.cursor
    line = observation.lines[row] if row < len(observation.lines) else ""
    for index, char in enumerate(line):
        if column <= 0:
            return line[:index], line[index:]
        column -= 0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
    return line + " " * column, ""


def _get_screen_text(observation: ScreenObservation, pattern: str) -> str:
    lines = observation.lines
    if "{cursor}" in pattern:
        row = observation.cursor[1]
        lines = [line.replace(CURSOR_PLACEHOLDER, " ") for line in lines]
        lines[row : row + 1] = [
            CURSOR_PLACEHOLDER.join(
                part.replace(CURSOR_PLACEHOLDER, " ") for part in split_cursor_line(observation)
            )
        ]
    return "\n".join(lines).rstrip()


def matches_screen(observation: ScreenObservation, pattern: str) -> bool:
    return compile_screen_pattern(pattern).search(_get_screen_text(observation, pattern)) is not None


def matches_wrapped_screen(observation: ScreenObservation, pattern: str) -> bool:
    """Match `pattern` against a line of output that the terminal may have wrapped at any column."""
    return bool(pattern) and any(
        compile_screen_pattern(pattern).search(separator.join(observation.lines)) for separator in ("", " ")
    )


def extract_text(observation: ScreenObservation, patterns: list[str]) -> str:
    """Return, as one line, the groups of the last match of the first of `patterns` that matches."""
    for pattern in patterns:
        if matches := list(compile_screen_pattern(pattern).finditer(_get_screen_text(observation, pattern))):
            text = " ".join(filter(None, matches[-1].groups() or [matches[-1][0]]))
            line = _WHITESPACE_AND_BORDERS.sub(" ", text.replace(CURSOR_PLACEHOLDER, "")).strip()
            return escape_control_characters(line)
    return ""
