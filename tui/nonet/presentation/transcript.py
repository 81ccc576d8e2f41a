"""Renders the entries of a transcript, and the agent's account of its work, as lines of segments."""

import time

from rich.segment import Segment

from nonet.config.themes import Theme
from nonet.model.account import AgentTestRun
from nonet.model.transcript import Entry, EntryKind
from nonet.presentation.diff.cells import Segments, fit_to_width, justify_line, wrap_segments
from nonet.presentation.diff.palette import Palette
from nonet.presentation.markdown import render_markdown, render_text
from nonet.util.multiline import escape_lines
from nonet.util.text import escape_control_characters

_TEST_MARKS = {"passed": ("✔", "idle"), "failed": ("✘", "failed"), "unknown": ("?", "muted")}
_DIFF_COLOURS = {"+": "added", "-": "removed"}
_MAX_SUMMARY_CHARACTERS = 400


def format_single_line(text: str) -> str:
    return escape_control_characters(" ".join(text[:_MAX_SUMMARY_CHARACTERS].split()))


class TranscriptRenderer:
    def __init__(self, theme: Theme, palette: Palette, width: int) -> None:
        self._theme, self._palette, self._width = theme, palette, width

    def render_entry(self, entry: Entry, *, is_unfolded: bool = False) -> list[Segments]:
        """Return the lines of `entry`. A tool call has one line unless `is_unfolded`."""
        create_segment = self._palette.create_segment
        match entry.kind:
            case EntryKind.PROMPT:
                return [[], *self.render_prompt(entry.text, entry.time)]
            case EntryKind.REPLY:
                return [[], *self.render_reply(entry.text)]
            case EntryKind.ERROR | EntryKind.UNREADABLE:
                lines = render_text(entry.text, self._width - 2, self._theme)
                return self._indent(lines, create_segment("✘ ", "failed"), "failed")
            case EntryKind.NOTICE:
                return [[create_segment(f"· {format_single_line(entry.text)}", "muted", effects="italic")]]
        heading = self._render_call(entry, is_unfolded)
        return [heading, *self._render_details(entry)] if is_unfolded else [heading]

    def render_prompt(self, text: str, timestamp: float = 0) -> list[Segments]:
        clock = _format_time(timestamp) if timestamp else ""
        lines = render_text(text, self._width - len(clock) - 4, self._theme)
        fill, create_segment = self._palette.style(on="selection"), self._palette.create_segment
        return [
            justify_line(
                [create_segment("  " if index else "❯ ", "accent", "selection", "bold")]
                + [Segment(segment.text, fill) for segment in line],
                [] if index else [create_segment(f"{clock} ", "muted", "selection")],
                self._width,
                fill,
            )
            for index, line in enumerate(lines)
        ]

    def render_reply(self, text: str) -> list[Segments]:
        lines = render_markdown(text, self._width - 2, self._theme)
        return self._indent(lines, self._palette.create_segment("  "))

    def render_test_run(self, run: AgentTestRun) -> Segments:
        mark, colour = _TEST_MARKS[run.result]
        exit_note = f" (exit {run.exit_code})" if run.exit_code else ""
        return [
            self._palette.create_segment(f"{mark} ", colour, effects="bold"),
            self._palette.create_segment(format_single_line(run.command)),
            self._palette.create_segment(exit_note, "failed"),
        ]

    def _indent(self, lines: list[Segments], marker: Segment, colour: str = "text") -> list[Segments]:
        style, blank = self._palette.style(colour), self._palette.create_segment("  ")
        return [
            [blank if index else marker, *Segment.apply_style(line, style)]
            for index, line in enumerate(lines)
        ]

    def _render_call(self, entry: Entry, is_unfolded: bool) -> Segments:
        create_segment = self._palette.create_segment
        marker = {EntryKind.COMMAND: "$", EntryKind.EDIT: "✎"}.get(entry.kind, "·")
        left = [
            create_segment(f"{'▾' if is_unfolded else '▸'} {marker} ", "muted"),
            create_segment(
                format_single_line(entry.text), "muted" if entry.kind is EntryKind.TOOL else "text"
            ),
        ]
        if entry.is_error:
            right = [
                create_segment(f" ✘ exit {entry.exit_code}" if entry.exit_code else " ✘ failed", "failed")
            ]
        elif entry.kind is EntryKind.EDIT:
            right = self._palette.format_counts(entry.output.count("\n+"), entry.output.count("\n-"))
        else:
            right = [create_segment(" ✔", "idle")] if entry.exit_code == 0 else []
        available_width = self._width - sum(segment.cell_length for segment in right)
        if sum(segment.cell_length for segment in left) > available_width:
            left = fit_to_width(left, available_width, self._palette.style())
        return left + right

    def _render_details(self, entry: Entry) -> list[Segments]:
        create_segment, is_diff = self._palette.create_segment, entry.kind is EntryKind.EDIT
        is_heading_complete = "\n" not in entry.text and len(entry.text) < self._width - 16
        rows = (
            [] if is_heading_complete else [(line, "text") for line in escape_lines(entry.text).split("\n")]
        )
        rows += [
            (line, _DIFF_COLOURS.get(line[:1], "muted") if is_diff else "muted")
            for line in escape_lines(entry.output.rstrip() or "(no output)", drop_styles=True).split("\n")
        ]
        return [
            [create_segment("  │ ", "border"), *part]
            for line, colour in rows
            for part in wrap_segments([create_segment(line, colour)], max(self._width - 4, 1)) or [[]]
        ]


def _format_time(timestamp: float) -> str:
    is_today = time.localtime(timestamp)[:3] == time.localtime()[:3]
    return time.strftime("%H:%M" if is_today else "%b %d %H:%M", time.localtime(timestamp))
