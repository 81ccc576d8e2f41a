"""Formats what a pane asks, said or failed with as one line, for the side panel and the cards."""

import re
import textwrap
from functools import lru_cache

from rich.cells import cell_len, chop_cells, set_cell_size

from nonet.model.agent import AgentState
from nonet.presentation.status import format_reset_time
from nonet.protocol.views import PaneView
from nonet.util.text import escape_control_characters

_MAX_REPLY_CHARACTERS = 1_000
_MARKDOWN_MARKERS = re.compile(r"^ *```.*|\*\*|`", re.MULTILINE)
_MARKDOWN_HEADING = re.compile(r"^ *#+ (.*?):? *$", re.MULTILINE)


def format_line(text: str, pane: PaneView) -> str:
    """Return `text` as one printable line, in which paths are relative to the clone of `pane`."""
    return escape_control_characters(" ".join(text.replace(f"{pane.path}/", "").split()))


def format_request(pane: PaneView) -> str:
    """Return what `pane` asks of the user, or an empty string if it asks nothing."""
    if pane.status.state is not AgentState.BLOCKED:
        return f"{format_line(pane.request.text, pane)} · see the inbox" if pane.request else ""
    return format_line(pane.request.text if pane.request else pane.status.detail, pane) or "needs you"


def format_failure(pane: PaneView) -> str:
    failure = pane.status.failure if pane.status.state is AgentState.FAILED else None
    if not failure:
        return ""
    return " · ".join(filter(None, (format_reset_time(pane.status), format_line(failure.message, pane))))


def format_reply(pane: PaneView) -> str:
    """Return the start of the last reply as plain text, or an empty string if a newer turn has begun."""
    is_current = pane.status.state in (AgentState.IDLE, AgentState.EXITED) and not pane.status.failure
    return format_reply_start(pane) if is_current else ""


def format_reply_start(pane: PaneView) -> str:
    text = _MARKDOWN_MARKERS.sub("", pane.reply[:_MAX_REPLY_CHARACTERS])
    return format_line(_MARKDOWN_HEADING.sub(r"\1:", text), pane)


@lru_cache(maxsize=256)
def wrap_line(text: str, width: int, max_lines: int) -> list[str]:
    """Wrap the printable `text` to `width` cells. If it needs more than `max_lines`, end it with `…`."""
    if max_lines < 1 or width < 2:
        return []
    if max_lines == 1 or cell_len(text) <= width:
        lines = [text] if text else []
    else:
        wrapped = textwrap.wrap(text[: width * (max_lines + 1)], width, break_on_hyphens=False)
        lines = wrapped if text.isascii() else [part for line in wrapped for part in chop_cells(line, width)]
    rest = " ".join(lines[max_lines - 1 :])
    is_cut = len(lines) > max_lines or cell_len(rest) > width
    return [*lines[: max_lines - 1], set_cell_size(rest, width - 1).rstrip() + "…"] if is_cut else lines
