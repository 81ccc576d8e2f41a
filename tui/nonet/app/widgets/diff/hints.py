"""The key hints in the footer of a diff screen. A click on one runs its action."""

from nonet.app.actions import Action
from nonet.app.context import AppContext
from nonet.app.input.keymap import format_hint_key
from nonet.app.screen_actions import DIFF_ACTIONS
from nonet.app.widgets.bar import BarSegment, justify_segments, measure_segments

type Hint = list[BarSegment]


def build_hint(app: AppContext, action: Action, label: str, *, is_primary: bool = False) -> Hint:
    theme, key = app.colours, format_hint_key(app.keymap.apply_override(action))
    target = f"focused.{action.method}" if action in DIFF_ACTIONS else action.method
    return [
        BarSegment(f" {key}", theme.accent, bold=True, target=target),
        BarSegment(f" {label} ", theme.text if is_primary else theme.muted, target=target),
    ]


def build_navigation_hints(app: AppContext) -> list[Hint]:
    return [build_hint(app, action, action.hint) for action in DIFF_ACTIONS if action.hint]


def build_hint_footer(hints: list[Hint], right: list[BarSegment], width: int) -> list[BarSegment]:
    """Return a line of `width` cells that ends with `right`, and starts with as many of `hints` as fit."""
    left: list[BarSegment] = []
    for hint in hints:
        if measure_segments(left + hint + right) > width:
            break
        left += hint
    return justify_segments(left, right, width)
