"""Formats a pane's state, always with a glyph as well as a colour."""

import time

from nonet.config.themes import Theme
from nonet.model.agent import AgentState, AgentStatus
from nonet.protocol.views import PaneView
from nonet.util.text import format_duration, format_list

LEGEND = {
    "◐": "working",
    "▲": "needs you",
    "●": "finished",
    "○": "idle",
    "?": "unknown",
    "◌": "starting",
    "■": "exited",
    "✗": "failed",
}
_GLYPHS = {
    AgentState.QUEUED: "◌",
    AgentState.STARTING: "◌",
    AgentState.WORKING: "◐",
    AgentState.BLOCKED: "▲",
    AgentState.IDLE: "○",
    AgentState.FAILED: "✗",
    AgentState.UNKNOWN: "?",
    AgentState.EXITED: "■",
}


def has_failed(pane: PaneView) -> bool:
    """Return whether `pane` is at rest after a failed turn, or its program has exited with an error."""
    is_at_rest = pane.status.displayed_state in (AgentState.FAILED, AgentState.EXITED)
    return bool(pane.exit_code or (is_at_rest and pane.status.failure))


def get_state_glyph(pane: PaneView) -> str:
    if has_failed(pane):
        return "✗"
    state = pane.status.displayed_state
    return "●" if pane.status.unread and state is AgentState.IDLE else _GLYPHS[state]


def get_state_label(pane: PaneView) -> str:
    return LEGEND[get_state_glyph(pane)]


def get_state_colour(pane: PaneView, theme: Theme) -> str:
    colours = {
        AgentState.WORKING: theme.working,
        AgentState.BLOCKED: theme.blocked,
        AgentState.IDLE: theme.idle,
    }
    return theme.failed if has_failed(pane) else colours.get(pane.status.displayed_state, theme.muted)


def _get_age_resolution_seconds(pane: PaneView) -> int:
    """Return the smallest age that is shown for `pane`, or 0 if its state shows no age."""
    resolutions = {AgentState.WORKING: 60, AgentState.BLOCKED: 60, AgentState.STARTING: 1}
    return resolutions.get(pane.status.state, 0) if pane.status.since else 0


def format_state_age(pane: PaneView) -> str:
    """Return how long `pane` has been working or blocked (from a minute on), or starting."""
    seconds = time.time() - pane.status.since
    return format_duration(seconds) if 0 < _get_age_resolution_seconds(pane) <= seconds else ""


def get_seconds_until_age_changes(panes: list[PaneView]) -> float | None:
    """Return the time until `format_state_age` changes for one of `panes`.

    Return None if no pane shows an age, so that no timer runs in an idle session.
    """
    ages = [
        (_get_age_resolution_seconds(pane), time.time() - pane.status.since)
        for pane in panes
        if _get_age_resolution_seconds(pane)
    ]
    statuses = (pane.pull_request for pane in panes)
    ages += [
        (60, time.time() - status.read_at)
        for status in statuses
        if status and status.is_stale and status.read_at
    ]
    steps = [
        (resolution if seconds < 60 else 60 if seconds < 3600 else 3600, seconds)
        for resolution, seconds in ages
    ]
    return min((step - seconds % step for step, seconds in steps), default=None)


def format_state_caption(pane: PaneView) -> str:
    """Return the text that follows the state's glyph."""
    if pane.exit_code is not None:
        return f"exit {pane.exit_code}"
    if pane.status.state is AgentState.FAILED and pane.status.failure:
        return ", ".join(filter(None, (pane.status.failure.kind.label, format_reset_time(pane.status))))
    if pane.status.state in (AgentState.QUEUED, AgentState.STARTING, AgentState.EXITED):
        return f"{(pane.status.detail or pane.status.state)[:20]} {format_state_age(pane)}".rstrip()
    return format_state_age(pane)


def format_reset_time(status: AgentStatus) -> str:
    """Return when nonet continues the failed turn or else when its limit resets, or an empty string."""
    if not (timestamp := status.continues_at or (status.failure and status.failure.resets_at)):
        return ""
    is_today = time.localtime(timestamp)[:3] == time.localtime()[:3]
    clock_time = time.strftime("%H:%M" if is_today else "%a %H:%M", time.localtime(timestamp))
    return f"{'continues' if status.continues_at else 'resets'} {clock_time}"


def format_change_badges(pane: PaneView, theme: Theme) -> list[tuple[str, str]]:
    """Return (text, colour) badges for the changes of `pane`. The counts are last, so that they align."""
    changes = pane.changes
    check_badges = {
        "running": (" …", theme.working),
        "passed": (" ✔", theme.idle),
        "failed": (" ✘", theme.failed),
    }
    badges = [(" ⚠", theme.failed)] if changes.conflicts or changes.breaks_with else []
    if changes.check:
        badges.append(check_badges[changes.check])
    if changes.files and not changes.landed:
        badges += [
            (f" +{_abbreviate_number(changes.added)}", theme.added),
            (f" -{_abbreviate_number(changes.removed)}", theme.removed),
        ]
    elif changes.landed:
        badges.append((" landed", theme.muted))
    return badges


def format_stack_note(pane: PaneView) -> str:
    """Return which pane `pane` is stacked on, and whether that has changed, or an empty string."""
    return f"on {pane.parent}{', which has moved' if pane.has_parent_moved else ''}" if pane.parent else ""


def format_breakage(pane: PaneView) -> str:
    return f"breaks with {format_list(pane.changes.breaks_with)}" if pane.changes.breaks_with else ""


def _abbreviate_number(number: int) -> str:
    return f"{number // 1000}k" if number > 9999 else str(number)
