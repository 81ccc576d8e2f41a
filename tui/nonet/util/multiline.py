"""Sanitizes text of several lines for display."""

import re

from nonet.util.text import escape_control_characters

_STYLE_SEQUENCE = r"\x1b\[[\d;:]*m"
_TAB_WIDTH = 4


def escape_lines(text: str, *, keep_tabs: bool = False, drop_styles: bool = False) -> str:
    """Return `text` with its line ends, and with any other control character replaced by a symbol.

    With `drop_styles`, the sequences with which a program colours its output are removed instead.
    """
    text = (re.sub(_STYLE_SEQUENCE, "", text) if drop_styles else text).replace("\r\n", "\n")
    lines = (text if keep_tabs else text.expandtabs(_TAB_WIDTH)).split("\n")
    return "\n".join("\t".join(map(escape_control_characters, line.split("\t"))) for line in lines)
