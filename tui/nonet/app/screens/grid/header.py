"""The grid's header: the repository, the lanes, and how many panes need the user."""

from nonet.app.grid.grid import Grid
from nonet.app.widgets.bar import BarSegment, justify_segments, measure_segments, truncate_text
from nonet.config.session_directory import shorten_session_name
from nonet.model.agent import AgentState
from nonet.model.attention import get_urgency_rank
from nonet.presentation.status import get_state_colour, get_state_glyph, has_failed
from nonet.util.text import escape_control_characters

_MAX_NAME_COLUMNS = 24


def build_header(grid: Grid, width: int) -> list[BarSegment]:
    pane = grid.pane
    name = pane.source.name if pane else shorten_session_name(grid.view.name)
    left = [BarSegment(f" {_format_name(name)}", bold=True)]
    if pane:
        left.append(BarSegment(f" → {_format_name(pane.target)}", grid.theme.muted))
    left.append(BarSegment("   "))
    right = _build_counters(grid, is_compact=False)
    for lane_name_width in (_MAX_NAME_COLUMNS, 8, 0):
        lane_tabs = _build_lane_tabs(grid, lane_name_width)
        if measure_segments(left + lane_tabs + right) <= width:
            break
        right = _build_counters(grid, is_compact=True)
    return justify_segments(left + lane_tabs, right, width)


def _format_name(name: str) -> str:
    return truncate_text(escape_control_characters(name), _MAX_NAME_COLUMNS)


def _build_lane_tabs(grid: Grid, name_width: int) -> list[BarSegment]:
    if len(grid.view.lanes) < 2:
        return []
    # The first lane and the target are both called main by default, so the tabs need a label.
    segments = [BarSegment("lanes " if name_width else "│", grid.theme.muted)]
    for lane in grid.view.lanes:
        is_current, target = lane == grid.lane, f"lane:{lane.name}"
        colour = grid.theme.accent if is_current else grid.theme.muted
        name = truncate_text(lane.name, max(name_width, 12) if is_current else name_width) or "·"
        segments.append(BarSegment(f" {name} ", colour, bold=is_current, reverse=is_current, target=target))
        needing_user = [pane for pane in grid.view.panes if pane.lane == lane.name and pane.status.needs_user]
        if needing_user and not is_current:
            urgent_pane = min(needing_user, key=lambda pane: get_urgency_rank(pane.status))
            glyph_colour = get_state_colour(urgent_pane, grid.theme)
            segments.append(BarSegment(f"{get_state_glyph(urgent_pane)} ", glyph_colour, target=target))
    return segments


def _build_counters(grid: Grid, *, is_compact: bool) -> list[BarSegment]:
    theme, panes = grid.theme, grid.view.panes
    blocked_count = sum(pane.status.displayed_state is AgentState.BLOCKED for pane in panes)
    failed_count = sum(pane.status.needs_user and has_failed(pane) for pane in panes)
    finished_count = sum(pane.status.needs_user for pane in panes) - blocked_count - failed_count
    blocked_label = "needs you" if blocked_count == 1 else "need you"
    counters = [
        (blocked_count, "▲", blocked_label, theme.blocked, "action:next-needing"),
        (failed_count, "✗", "failed", theme.failed, "action:next-needing"),
        (finished_count, "●", "finished", theme.idle, "action:next-needing"),
        (sum(pane.changes.to_review for pane in panes), "◆", "to review", theme.accent, "to-review:"),
    ]
    segments = []
    if grid.zoomed or grid.is_enlarged:
        text = "zoomed" if grid.zoomed else "enlarged" if is_compact else "enlarged until answered"
        segments += [BarSegment(text, theme.muted, target="action:zoom"), BarSegment("  ")]
    dev_server = grid.pane.dev_server if grid.pane and not grid.geometry.panel else None
    if dev_server and dev_server.url:
        segments += [BarSegment(dev_server.url, theme.accent, target="action:dev"), BarSegment("  ")]
    for pane in panes:
        if pane.is_applied:
            text = "applied" if is_compact else f"{_format_name(pane.name)} is applied"
            segments += [BarSegment(text, theme.working, target=f"pane:{pane.id}"), BarSegment("  ")]
    for count, glyph, label, colour, target in counters:
        if count:
            text = f"{glyph} {count}" if is_compact else f"{glyph} {count} {label}"
            segments += [BarSegment(text, colour, bold=True, target=target), BarSegment("  ")]
    return [*segments[:-1], BarSegment(" ")] if len(segments) > 1 else segments
