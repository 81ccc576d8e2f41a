"""A widget that shows lines of text segments, some of which are clickable."""

from typing import NamedTuple
lazy from collections.abc import Callable

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from nonet.config.themes import to_rich_colour


class BarSegment(NamedTuple):
    text: str
    colour: str = "ansi_default"
    bold: bool = False
    reverse: bool = False
    target: str = ""
    """The argument for the bar's `on_click` callback, or empty if the segment isn't clickable."""
    url: str = ""


def measure_segments(segments: list[BarSegment]) -> int:
    return sum(cell_len(segment.text) for segment in segments)


def truncate_text(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, max(width - 1, 0)) + "…"[:width]


def justify_segments(
    left: list[BarSegment], right: list[BarSegment], width: int, filler: BarSegment | None = None
) -> list[BarSegment]:
    filler = filler or BarSegment(" ")
    return [
        *left,
        filler._replace(text=filler.text * (width - measure_segments(left) - measure_segments(right))),
        *right,
    ]


class Bar(Widget):
    def __init__(self, on_click: Callable[[str], object], id: str) -> None:
        super().__init__(id=id)
        self._on_target_click = on_click
        self._lines: list[list[BarSegment]] = []

    def set_lines(self, lines: list[list[BarSegment]]) -> None:
        """Show `lines`. Only those that have changed are redrawn."""
        previous_lines, self._lines = self._lines, lines
        if len(lines) != len(previous_lines):
            self.styles.height = len(lines)
            self.refresh()
        elif changed_rows := [y for y, line in enumerate(lines) if line != previous_lines[y]]:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed_rows))

    def render_line(self, y: int) -> Strip:
        segments = self._lines[y] if y < len(self._lines) else []
        rich_segments = [
            Segment(
                segment.text,
                Style(
                    color=to_rich_colour(segment.colour),
                    bold=segment.bold,
                    reverse=segment.reverse,
                    link=segment.url or None,
                ),
            )
            for segment in segments
        ]
        return Strip(rich_segments).adjust_cell_length(self.size.width, Style())

    def on_click(self, event: events.Click) -> None:
        x = event.x
        for segment in self._lines[event.y] if event.y < len(self._lines) else []:
            if (x := x - cell_len(segment.text)) < 0:
                if segment.target:
                    self._on_target_click(segment.target)
                return
