"""Builds the inbox's title and footer."""

from collections import Counter

from nonet.app.actions import Action
from nonet.app.context import AppContext
from nonet.app.screens.inbox.actions import CLOSE, HELP, SESSIONS
from nonet.app.screens.inbox.rendering import KIND_STYLES
from nonet.app.screens.inbox.state import InboxList
from nonet.app.widgets.bar import BarSegment, justify_segments, measure_segments
from nonet.app.widgets.diff.hints import build_hint, build_hint_footer
from nonet.protocol.inbox import InboxKind
from nonet.util.text import format_count

_MIN_COLUMNS_FOR_LONG_HINTS = 70
_SHORT_HINTS = {"deny with a reason": "reason", "drop the turn": "drop", "mark read": "read"}


def build_title(
    app: AppContext, items: InboxList, width: int, *, includes_other_sessions: bool, hidden_line_count: int
) -> list[BarSegment]:
    theme = app.colours
    heading = [BarSegment(" Inbox", theme.accent, bold=True)]
    if includes_other_sessions:
        heading.append(BarSegment(" · all sessions", theme.muted))
    right = [BarSegment(f"{items.index + 1}/{len(items.entries)} ", theme.muted)] if items.entries else []
    if hidden_line_count:
        right.insert(
            0, BarSegment(f" ↓ {format_count(hidden_line_count, 'line')}  ", theme.blocked, bold=True)
        )
    counts = Counter(entry.item.kind for entry in items.entries)
    for template in ("  {glyph} {count} {kind}", " {glyph}{count}", ""):
        counters = [
            BarSegment(template.format(glyph=glyph, count=counts[kind], kind=kind), getattr(theme, colour))
            for kind in InboxKind
            if counts[kind]
            for glyph, colour in [KIND_STYLES[kind]]
        ]
        if measure_segments(heading + counters + right) < width:
            break
    return justify_segments(heading + counters, right, width)


def build_footer(app: AppContext, actions: list[Action], width: int, *, is_editing: bool) -> list[BarSegment]:
    is_narrow = width < _MIN_COLUMNS_FOR_LONG_HINTS
    hints = [
        build_hint(app, action, _SHORT_HINTS.get(action.hint, action.hint) if is_narrow else action.hint)
        for action in (actions if is_editing else [*actions, SESSIONS])
    ]
    general_actions = [] if is_editing else [HELP] if is_narrow else [HELP, CLOSE]
    right = [segment for action in general_actions for segment in build_hint(app, action, action.hint)]
    return build_hint_footer(hints, right, width)
