"""The agent's account in the review: the band above the diff, its full text, and the origin of a hunk."""

import time
lazy from collections.abc import Callable

from rich.segment import Segment
from rich.segment import Segments as SegmentList
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Static

from nonet.app.actions import Action
from nonet.app.context import get_app, get_widget_palette
from nonet.app.dialogs.base import CLOSE, SCROLL, Dialog
from nonet.app.dialogs.text import LINE_SCROLL_ACTIONS
from nonet.app.input.keymap import format_hint_key
from nonet.app.screen_actions import REVIEW_ACTIONS
from nonet.app.textual_adapter import build_bindings
from nonet.model.account import AgentAccount, HunkOrigin
from nonet.presentation.diff.cells import Segments, fit_to_width, justify_line
from nonet.presentation.diff.palette import Palette
from nonet.util.text import format_count, format_duration
lazy from nonet.presentation.transcript import TranscriptRenderer

_BAND_HEIGHT_FRACTION = 0.3
_MAX_BAND_TEST_RUNS = 3
_MAX_TEXT_COLUMNS = 140
_DIALOG_COLUMNS, _DIALOG_FRAME_COLUMNS = 110, 7
_OPEN_TRANSCRIPT = Action("account.transcript", "enter L", "open the transcript", method="open_transcript")
_CLOSE = Action("account.close", "q R B", "close", method="cancel")

type _RenderLines = Callable[[TranscriptRenderer, Palette], list[Segments]]


def _format_test_warning(account: AgentAccount, palette: Palette) -> list[Segments]:
    if not account.test_warning:
        return []
    colour = "failed" if account.test_runs[-1].result == "failed" else "blocked"
    return [[palette.create_segment(f"⚑ {account.test_warning}", colour, effects="bold")]]


def _shorten_lines(lines: list[Segments], max_lines: int, palette: Palette) -> list[Segments]:
    """Keep the start of `lines` and their end, where an agent puts its warnings and questions."""
    if len(lines) > max_lines:
        lines = [line for line in lines if any(segment.text.strip() for segment in line)]
    if len(lines) <= max_lines:
        return lines
    end_count = max_lines // 3
    marker = palette.create_segment(f"  ⋯ {format_count(len(lines) - max_lines + 1, 'more line')}", "blocked")
    return [*lines[: max_lines - end_count - 1], [marker], *lines[len(lines) - end_count :]]


class AccountBand(Widget):
    """The last reply, the last test runs, and their flag. It is empty without a transcript."""

    DEFAULT_CSS = "AccountBand { height: 0; }"
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.account = AgentAccount()
        self.is_collapsed = False
        self._lines: list[Segments] = []

    def update_lines(self) -> None:
        """Render `account` for the current size and theme."""
        has_content = self.account.reply or self.account.answer or self.account.test_runs
        self._lines = self._build_lines() if has_content else []
        self.styles.height = len(self._lines)
        self.refresh()

    def _build_lines(self) -> list[Segments]:
        account, palette, (width, height) = self.account, get_widget_palette(self), self.app.size
        warning = [[palette.create_segment(" "), *line] for line in _format_test_warning(account, palette)]
        if self.is_collapsed:
            return warning
        renderer = TranscriptRenderer(get_app(self).colours, palette, min(width - 1, _MAX_TEXT_COLUMNS))
        runs = account.test_runs[-(_MAX_BAND_TEST_RUNS if height >= 30 else 1) :]
        sections = account.list_replies()
        max_lines = max(int(height * _BAND_HEIGHT_FRACTION) // max(len(sections), 1) - 1, 2)
        lines: list[Segments] = []
        for heading, text in sections:
            body = _shorten_lines(renderer.render_reply(text), max_lines, palette)
            lines += [self._build_rule(heading, "", has_hints=not lines), *body]
        if runs:
            earlier_count = account.test_run_count - len(runs)
            note = format_count(earlier_count, "earlier run") if earlier_count else ""
            lines.append(self._build_rule("Tests that the agent ran", note, has_hints=not lines))
            lines += [[palette.create_segment("  "), *renderer.render_test_run(run)] for run in runs]
        return [*lines, *([palette.create_segment(" "), *line] for line in warning)]

    def _build_rule(self, heading: str, note: str, *, has_hints: bool) -> Segments:
        app, palette, width = get_app(self), get_widget_palette(self), self.app.size.width
        right = [palette.create_segment(f" {note} ", "muted")] if note else []
        for name, label in (("review.account", "read all"), ("review.toggle-account", "hide")) * has_hints:
            key = format_hint_key(app.keymap.apply_override(REVIEW_ACTIONS[name]))
            right += [
                palette.create_segment(f" {key}", "accent", effects="bold"),
                palette.create_segment(f" {label} ", "muted"),
            ]
        left = [palette.create_segment("─", "border"), palette.create_segment(f" {heading} ", effects="bold")]
        rule_width = width - sum(segment.cell_length for segment in left + right)
        return justify_line(
            [*left, palette.create_segment("─" * rule_width, "border")], right, width, palette.style()
        )

    def render_line(self, y: int) -> Strip:
        line = self._lines[y] if y < len(self._lines) else []
        return Strip(fit_to_width(line, self.size.width, get_widget_palette(self).style()))

    async def on_click(self) -> None:
        await self.screen.run_action(REVIEW_ACTIONS["review.account"].method)


class AccountDialog(Dialog[bool]):
    """Scrollable lines of a transcript. It returns True if the user wants the transcript itself."""

    DEFAULT_CSS = f"""
    AccountDialog > #box {{ width: {_DIALOG_COLUMNS}; background: $nonet-background; }}
    AccountDialog VerticalScroll {{ height: auto; max-height: 75vh; scrollbar-size-vertical: 1; }}
    """
    BINDINGS = build_bindings(_OPEN_TRANSCRIPT, _CLOSE, *LINE_SCROLL_ACTIONS)

    def __init__(self, heading: str, render_lines: _RenderLines, *, has_transcript: bool = True) -> None:
        super().__init__()
        self.heading, self._build_lines, self._has_transcript = heading, render_lines, has_transcript
        self.hints = (SCROLL, *[_OPEN_TRANSCRIPT] * has_transcript, CLOSE)
        self._text = Static()

    def compose_body(self) -> ComposeResult:
        yield VerticalScroll(self._text)

    def on_resize(self) -> None:
        palette, width = (
            get_widget_palette(self),
            min(self.app.size.width, _DIALOG_COLUMNS) - _DIALOG_FRAME_COLUMNS,
        )
        lines = self._build_lines(TranscriptRenderer(get_app(self).colours, palette, width), palette)
        fitted_lines = (fit_to_width(line, width, palette.style()) for line in lines)
        self._text.update(
            SegmentList(segment for line in fitted_lines for segment in (*line, Segment.line()))
        )

    def action_open_transcript(self) -> None:
        self.dismiss(self._has_transcript)


def create_account_dialog(pane_name: str, account: AgentAccount) -> AccountDialog:
    def render_lines(renderer: TranscriptRenderer, palette: Palette) -> list[Segments]:
        blocks = [(heading, renderer.render_reply(text)) for heading, text in account.list_replies()]
        runs = [*map(renderer.render_test_run, account.test_runs), *_format_test_warning(account, palette)]
        runs = runs or [[palette.create_segment("None.", "muted")]]
        blocks.append(("Tests that the agent ran", [[palette.create_segment("  "), *line] for line in runs]))
        return [
            line
            for heading, body in blocks
            for line in ([], [palette.create_segment(heading, "accent", effects="bold")], *body)
        ][1:]

    return AccountDialog(pane_name, render_lines)


def create_origin_dialog(origin: HunkOrigin) -> AccountDialog:
    def render_lines(renderer: TranscriptRenderer, palette: Palette) -> list[Segments]:
        lines = renderer.render_prompt(origin.prompt or "(its prompt is unknown)")
        return [*lines, [], *renderer.render_reply(origin.reply)] if origin.reply else lines

    verb, age = (
        "Changed during" if origin.is_inferred else "Written in",
        format_duration(time.time() - origin.time),
    )
    heading = f"{verb} turn {origin.turn_number} of {origin.turn_count}, {age} ago"
    return AccountDialog(heading, render_lines, has_transcript=origin.entry_id is not None)
