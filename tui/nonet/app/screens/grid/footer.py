"""The grid's footer: the keys that can come next."""

from typing import NamedTuple

from nonet.app.actions import ACTIONS
from nonet.app.context import AppContext
from nonet.app.input.keymap import format_hint_key, format_key
from nonet.app.screen_actions import HISTORY_ACTIONS, HISTORY_SEARCH_ACTIONS
from nonet.app.widgets.bar import BarSegment, measure_segments
from nonet.model.agent import AgentState
from nonet.model.failure import FailureKind

_DEFAULT_ACTION_NAMES = ("focus-1", "inbox", "next-needing", "review", "message", "new", "zoom")
"""The actions that the footer lists before the prefix is pressed, apart from `help`."""


class _FooterEntry(NamedTuple):
    key: str
    label: str
    target: str = ""


def build_footer(app: AppContext, width: int, *, is_prefix_pending: bool) -> list[BarSegment]:
    theme = app.colours
    if app.grid.history_label and not is_prefix_pending:
        heading = [BarSegment(" history ", theme.blocked, reverse=True), BarSegment("  ")]
        actions = HISTORY_SEARCH_ACTIONS if app.grid.history_label.endswith("▏") else HISTORY_ACTIONS
        entries = [_FooterEntry(format_hint_key(action), action.label) for action in actions]
    else:
        heading = [
            BarSegment(
                f" {format_key(app.keymap.prefix)} ", theme.accent, bold=True, reverse=is_prefix_pending
            ),
            BarSegment(" " if is_prefix_pending else "then  ", theme.muted),
        ]
        entries = _list_entries(app, is_prefix_pending)
    hints = [
        [
            BarSegment(key, theme.accent, bold=True, target=target),
            BarSegment(f" {label}  ", theme.muted, target=target),
        ]
        for key, label, target in entries
    ]
    while len(hints) > 1 and measure_segments(heading) + sum(map(measure_segments, hints)) - 2 > width:
        del hints[-2]  # The last one stays: it opens the help, which lists the others.
    return heading + [segment for hint in hints for segment in hint]


def _list_entries(app: AppContext, is_prefix_pending: bool) -> list[_FooterEntry]:
    pane, names = app.grid.pane, list(_DEFAULT_ACTION_NAMES)
    if pane and pane.group:
        names.insert(names.index("review"), "compare")
    if pane and pane.exit_code is not None:
        names = ["restart", "remove", *names]
    elif pane and pane.status.state is AgentState.STARTING:
        names = ["remove", *names]
    elif pane and pane.status.failure:
        is_limited = pane.status.failure.kind in (FailureKind.USAGE_LIMIT, FailureKind.RATE_LIMIT)
        names = ["continue", *["hand-over"] * is_limited, *names]
    if pane and pane.pull_request and pane.pull_request.unsent_count:
        names.insert(0, "feedback")
    if is_prefix_pending or not pane:
        names += [name for name, action in ACTIONS.items() if action.hint and not action.family]
        names = [
            name for name in names if name != "help" and not ACTIONS[name].get_disabled_reason(app.view, pane)
        ]
    entries = []
    for name in dict.fromkeys([*names, "help"]):
        if keys := app.keymap.get_prefixed_keys(name):
            key = keys[0]
            if name == "focus-1":
                key += f"-{''.join(app.keymap.get_prefixed_keys('focus-9')[:1])}"
            entries.append(_FooterEntry(key, ACTIONS[name].hint, f"action:{name}"))
    return entries
