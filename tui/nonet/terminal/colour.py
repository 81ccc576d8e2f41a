"""Converts the colours in rows to those that the outer terminal supports."""

import re
from functools import lru_cache, partial
lazy from collections.abc import Callable, Mapping

_STYLE_PATTERN = re.compile(r"\x1b\[0;([\d;:]+)m")
_COLOUR_PATTERN = re.compile(
    r";(?:([345]8)[;:]2[;:]+(\d+)[;:](\d+)[;:](\d+)|[345]8[;:]5[;:]\d+|(?:[349]|10)[0-7])(?=;|$)"
)
_COLON_CODE_PATTERN = re.compile(r";(\d+:[\d:]*)")
_CUBE_LEVELS = (0, 95, 135, 175, 215, 255)
_TRUE_COLOUR_TERMS = ("direct", "kitty", "ghostty", "alacritty", "wezterm", "foot", "tmux")


def create_colour_converter(env: Mapping[str, str]) -> Callable[[str], str] | None:
    """Return a function that rewrites styles for the terminal that `env` describes, or None if unneeded."""
    if env.get("NO_COLOR"):
        return partial(_STYLE_PATTERN.sub, lambda style: _remove_colours(style[1]))
    if env.get("COLORTERM") in ("truecolor", "24bit") or any(
        term in env.get("TERM", "") for term in _TRUE_COLOUR_TERMS
    ):
        is_terminal_app = env.get("TERM_PROGRAM") == "Apple_Terminal"
        return (
            partial(_STYLE_PATTERN.sub, lambda style: _format_style(";" + style[1]))
            if is_terminal_app
            else None
        )
    return partial(_STYLE_PATTERN.sub, lambda style: _convert_to_256_colours(style[1]))


@lru_cache(maxsize=4096)
def _remove_colours(codes: str) -> str:
    return _format_style(_COLOUR_PATTERN.sub("", ";" + codes))


@lru_cache(maxsize=4096)
def _convert_to_256_colours(codes: str) -> str:
    def convert_colour(colour: re.Match[str]) -> str:
        if not colour[1]:
            return colour[0]
        separator = ":" if colour[1] == "58" else ";"
        index = _find_nearest_palette_index([int(channel) for channel in colour.groups()[1:]])
        return f";{colour[1]}{separator}5{separator}{index}"

    return _format_style(_COLOUR_PATTERN.sub(convert_colour, ";" + codes))


@lru_cache(maxsize=4096)
def _format_style(codes: str) -> str:
    """Build the SGR sequence for `codes`, each of which starts with a semicolon.

    Terminal.app drops a sequence that has a colon, so an underline's style and colour get a second one.
    """
    if not (extended := _COLON_CODE_PATTERN.findall(codes)):
        return f"\x1b[0{codes}m"
    basic = _COLON_CODE_PATTERN.sub(lambda code: ";4" if code[1].startswith("4:") else "", codes)
    return f"\x1b[0{basic}m\x1b[{';'.join(extended)}m"


def _find_nearest_palette_index(rgb: list[int]) -> int:
    red, green, blue = indexes = [
        min(range(6), key=lambda index: abs(_CUBE_LEVELS[index] - channel)) for channel in rgb
    ]
    grey = min(max(round((sum(rgb) / 3 - 8) / 10), 0), 23)
    cube_error = sum(
        (_CUBE_LEVELS[index] - channel) ** 2 for index, channel in zip(indexes, rgb, strict=True)
    )
    grey_error = sum((8 + 10 * grey - channel) ** 2 for channel in rgb)
    return 232 + grey if grey_error < cube_error else 16 + 36 * red + 6 * green + blue
