"""The pane list of the side panel: each pane's state, its counts, and notes such as its question."""

from collections import Counter, defaultdict
from itertools import chain
from typing import NamedTuple
lazy from collections.abc import Iterable, Iterator

from nonet.app.grid.grid import Grid
from nonet.app.widgets.bar import BarSegment, justify_segments, measure_segments, truncate_text
from nonet.config.themes import Theme
from nonet.presentation.merge_order import iter_tree
from nonet.presentation.pull_requests import format_status, get_status_colour
from nonet.presentation.status import (
    format_breakage,
    format_change_badges,
    format_stack_note,
    format_state_age,
    get_state_colour,
    get_state_glyph,
)
from nonet.presentation.summaries import format_failure, format_line, format_reply, format_request, wrap_line
from nonet.presentation.usage import WARNING_PERCENT, format_limit, format_usage, list_current_limits
from nonet.protocol.views import PaneView
from nonet.util.text import format_count, format_paths

_NOTE_INDENT = "     "
_LINE_RANK_OFFSETS = (0, 3, 5)
"""Added to the rank of a note that wraps, for each of its lines."""
_MAX_TREE_DEPTH = 5
# The ranks of the summary line of a pane in another lane, on the scale of `_Note.rank`.
_URGENT_PANE_RANK, _OTHER_PANE_RANK = 1, 5


class _Note(NamedTuple):
    """A line under a pane's summary."""

    rank: int
    """If not all notes fit, those with the lowest ranks are shown."""
    text: str
    colour: str
    can_wrap: bool = False
    url: str = ""


def build_pane_list(grid: Grid) -> list[list[BarSegment]]:
    """List the current lane's panes and a heading for every lane, then as much else as fits, by rank."""
    theme, width, lanes, focused_pane = grid.theme, grid.geometry.panel, grid.view.lanes, grid.pane
    if not focused_pane:
        return []
    line_budget = max(
        grid.geometry.area.height * 2 // 3 - len(grid.panes) - len(lanes) - 1 - bool(grid.view.usage), 0
    )
    note_width = width - len(_NOTE_INDENT) - 1
    notes_by_pane = _allocate_lines(_list_optional_lines(grid, focused_pane), line_budget, note_width)
    lines = []
    for lane in lanes:
        panes = [pane for pane in grid.view.panes if pane.lane == lane.name]
        listed = [pane for pane in panes if lane.name == focused_pane.lane or pane.id in notes_by_pane]
        unlisted = [pane for pane in panes if pane not in listed]
        lines.append(_build_lane_heading(lane.name if len(lanes) > 1 else "", unlisted, width, theme))
        for pane, depth in iter_tree(listed):
            lines.append(_build_summary(pane, depth, pane is focused_pane, width, theme))
            lines += [
                _build_note_line(text, note, pane)
                for note, line_count in notes_by_pane.get(pane.id, {}).items()
                for text in wrap_line(note.text, note_width, line_count)
            ]
    return [
        *lines,
        *_build_session_usage(grid, focused_pane, width),
        _build_diff_heading(focused_pane, width, theme),
    ]


def _allocate_lines(
    entries: Iterable[tuple[int, str, _Note | None]], line_budget: int, width: int
) -> dict[str, Counter[_Note]]:
    """Spend `line_budget` on `entries` by rank. Return the number of lines of each note, by pane id."""
    candidates = []
    for rank, pane_id, note in entries:
        line_count = (
            len(wrap_line(note.text, width, len(_LINE_RANK_OFFSETS))) if note and note.can_wrap else 1
        )
        candidates += [(rank + offset, pane_id, note) for offset in _LINE_RANK_OFFSETS[:line_count]]
    line_counts: dict[str, Counter[_Note]] = defaultdict(Counter)
    for _, pane_id, note in sorted(candidates, key=lambda candidate: candidate[0])[:line_budget]:
        line_counts[pane_id].update([note] if note else [])
    return line_counts


def _build_note_line(text: str, note: _Note, pane: PaneView) -> list[BarSegment]:
    segment = BarSegment(text, note.colour, target=f"pane:{pane.id}", url=note.url)
    return [segment._replace(text=_NOTE_INDENT, url=""), segment]


def _list_optional_lines(grid: Grid, focused_pane: PaneView) -> Iterator[tuple[int, str, _Note | None]]:
    """Yield the rank, the pane id and the note of each line. A pane's summary line has no note."""
    for pane in grid.view.panes:
        if pane.lane == focused_pane.lane:
            notes = chain(_list_stack_notes(pane, grid), _list_notes(pane, pane is focused_pane, grid.theme))
            if not grid.geometry.cards:  # A card has the same text.
                notes = chain(_list_messages(pane, pane is focused_pane, grid.theme), notes)
            yield from ((note.rank, pane.id, note) for note in notes)
        elif pane.status.needs_user:
            yield _URGENT_PANE_RANK, pane.id, None
            messages = _list_messages(pane, False, grid.theme)
            yield from ((note.rank + _URGENT_PANE_RANK + 1, pane.id, note) for note in messages)
        else:
            yield _OTHER_PANE_RANK, pane.id, None


def _build_lane_heading(name: str, unlisted: list[PaneView], width: int, theme: Theme) -> list[BarSegment]:
    """Return a rule with `name`, and the glyph of each of the lane's panes that has no line of its own."""
    rule = BarSegment("─", theme.border)
    glyphs = [
        BarSegment(get_state_glyph(pane), get_state_colour(pane, theme), target=f"pane:{pane.id}")
        for pane in unlisted
    ]
    right = [BarSegment(" "), *glyphs, BarSegment(" "), rule] if glyphs else []
    title = f" {truncate_text(name, width - measure_segments(right) - 4)} " if name else ""
    return justify_segments([rule, BarSegment(title, theme.muted, target=f"lane:{name}")], right, width, rule)


def _build_session_usage(grid: Grid, focused_pane: PaneView, width: int) -> list[list[BarSegment]]:
    """Return the session's total and the plan limits of the focused agent, if there is any usage."""
    if not grid.view.usage:
        return []
    lines = [[BarSegment(truncate_text(f"   Σ {format_usage(grid.view.usage)}", width), grid.theme.muted)]]
    if limits := list_current_limits(focused_pane.limits):
        is_high = any(limit.used_percent >= WARNING_PERCENT for limit in limits)
        text = truncate_text(f"{_NOTE_INDENT}plan {' · '.join(map(format_limit, limits))}", width)
        lines.append([BarSegment(text, grid.theme.blocked if is_high else grid.theme.muted)])
    return lines


def _build_diff_heading(pane: PaneView, width: int, theme: Theme) -> list[BarSegment]:
    rule, port = BarSegment("─", theme.border), pane.changes.port
    left = [rule, BarSegment(f" {truncate_text(pane.name, width - 17)} ", bold=True, target="action:review")]
    right = [BarSegment(f" port {port} ", theme.muted), rule] if port else []
    return justify_segments(left, right, width, rule)


def _build_summary(
    pane: PaneView, depth: int, is_focused: bool, width: int, theme: Theme
) -> list[BarSegment]:
    right = [
        *(BarSegment(*badge) for badge in format_change_badges(pane, theme)),
        BarSegment(" ◆ " if pane.changes.to_review else "   ", theme.accent),
    ]
    left = [
        BarSegment("▌" if is_focused else " ", theme.accent),
        BarSegment(f"{pane.slot} ", theme.accent if is_focused else theme.muted),
        BarSegment(f"{get_state_glyph(pane)} ", get_state_colour(pane, theme), bold=True),
    ]
    if depth:
        left.append(BarSegment(f"{' ' * (min(depth, _MAX_TREE_DEPTH) - 1)}└ ", theme.muted))
    name = truncate_text(pane.name, width - measure_segments(left + right))
    left.append(BarSegment(name, theme.accent if is_focused else "ansi_default", bold=is_focused))
    return [segment._replace(target=f"pane:{pane.id}") for segment in justify_segments(left, right, width)]


def _list_messages(pane: PaneView, is_focused: bool, theme: Theme) -> Iterator[_Note]:
    """Yield what `pane` asks, failed with or replied. A reply that the user has seen is the least urgent."""
    if request := format_request(pane):
        yield _Note(
            0, " · ".join(filter(None, (format_state_age(pane), request))), theme.blocked, can_wrap=True
        )
    elif failure := format_failure(pane):
        yield _Note(0, failure, theme.failed, can_wrap=True)
    elif pane.status.detail:
        yield _Note(3, format_line(pane.status.detail, pane), theme.failed if pane.exit_code else theme.muted)
    if (reply := format_reply(pane)) and (is_focused or pane.status.unread):
        yield _Note(2 if is_focused else 3, reply, "ansi_default", can_wrap=True)
    elif reply:
        yield _Note(7, reply, theme.muted)


def _list_stack_notes(pane: PaneView, grid: Grid) -> Iterator[_Note]:
    if pane.has_parent_moved:
        yield _Note(2, f"{pane.parent} has moved: sync", grid.theme.working)
    elif any(other.name == pane.parent and other.lane != pane.lane for other in grid.view.panes):
        yield _Note(4, format_stack_note(pane), grid.theme.muted)  # The tree doesn't span lanes.


def _list_notes(pane: PaneView, is_focused: bool, theme: Theme) -> Iterator[_Note]:
    status, changes = pane.status, pane.changes
    if pull_request := pane.pull_request:
        text, colour = (
            f"#{pull_request.number} {format_status(pull_request)}",
            get_status_colour(pull_request, theme),
        )
        yield _Note(
            1 if is_focused or pull_request.unsent_count else 3,
            text,
            colour,
            can_wrap=True,
            url=pull_request.url,
        )
    if (server := pane.dev_server) and server.exit_code is not None:
        yield _Note(1, f"dev exited with {server.exit_code}", theme.failed)
    elif server:
        text, colour = (server.url, theme.accent) if server.url else ("dev is not listening", theme.muted)
        yield _Note(1 if is_focused else 4, text, colour)
    if summary := pane.attempt.summary:
        yield (
            _Note(1, f"★ {summary}", theme.accent)
            if pane.attempt.is_leading
            else _Note(4, summary, theme.muted)
        )
    if usage := format_usage(pane.usage, pane.budget_usd, is_compact=True):
        is_full = pane.usage and (pane.usage.context_percent or 0) >= WARNING_PERCENT
        rank = 3 if is_focused or is_full else 6
        yield _Note(rank, usage, theme.blocked if is_full else theme.muted)
    if pane.sandbox and is_focused:
        yield _Note(5, "in a sandbox", theme.muted)
    if changes.problem:
        yield _Note(1, format_line(changes.problem, pane), theme.failed, can_wrap=True)
    if status.failed_count:
        yield _Note(1, f"{format_count(status.failed_count, 'message')} failed", theme.failed)
    if status.queued_count:
        reason = f": {status.delay_reason}" if status.delay_reason else ""
        yield _Note(4, f"{status.queued_count} queued{reason}", theme.muted)
    elif status.delay_reason and is_focused:
        yield _Note(5, status.delay_reason, theme.muted)
    if changes.breaks_with:
        yield _Note(2, f"⚠ {format_breakage(pane)}", theme.failed, can_wrap=is_focused)
    for conflict in changes.conflicts[: None if is_focused else 1]:
        text = format_line(f"⚠ {conflict.other}: {format_paths(conflict.paths, 3)}", pane)
        yield _Note(2, text, theme.failed, can_wrap=True) if is_focused else _Note(6, text, theme.muted)
