"""Fits styled text into a number of terminal cells."""

lazy from collections.abc import Iterator

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style

type Segments = list[Segment]


def measure_width(segments: Segments) -> int:
    return sum(cell_len(segment.text) for segment in segments)


def fit_to_width(segments: Segments, width: int, fill: Style) -> Segments:
    """Pad `segments`, or truncate them with an ellipsis, to exactly `width` cells."""
    padding = width - measure_width(segments)
    if padding >= 0:
        return [*segments, Segment(" " * padding, fill)]
    return [*Segment.adjust_line_length(segments, width - 1, fill), Segment("…", fill)] if width > 0 else []


def justify_line(left: Segments, right: Segments, width: int, fill: Style) -> Segments:
    """Align `left` and `right` at the two ends of `width` cells, truncating `left` if necessary."""
    left_width = width - measure_width(right)
    return (
        [*fit_to_width(left, left_width, fill), *right] if left_width > 0 else fit_to_width(left, width, fill)
    )


def truncate_start(text: str, width: int) -> str:
    """Truncate `text` to `width` cells by removing its start, which suits a path."""
    if cell_len(text) <= width:
        return text
    return "…" + chop_cells(text[::-1], max(2, width - 1))[0][::-1]


def skip_cells(segments: Segments, cell_count: int) -> Segments:
    end = measure_width(segments)
    return list(Segment.divide(segments, [cell_count, end]))[1] if cell_count < end else []


def wrap_segments(segments: Segments, width: int) -> list[Segments]:
    """Wrap `segments` to `width` cells, after a space if one is near the end of the line.

    No character is dropped, because spaces are significant in code.
    """
    text = "".join(segment.text for segment in segments)
    if cell_len(text) <= width:
        return [segments]
    lines: list[Segments] = []
    lengths = _compute_line_lengths(text, max(width, 2))
    remaining_length = 0
    for piece, style, _ in segments:
        while piece:
            if not remaining_length:
                remaining_length = next(lengths)
                lines.append([])
            head, piece = piece[:remaining_length], piece[remaining_length:]
            lines[-1].append(Segment(head, style))
            remaining_length -= len(head)
    return lines


def _compute_line_lengths(text: str, width: int) -> Iterator[int]:
    while text:
        line = text[:width] if text.isascii() else chop_cells(text[: 16 * width], width)[0] or text[0]
        space = line.rfind(" ", len(line) * 2 // 3) if len(line) < len(text) else -1
        yield (length := space + 1 or len(line))
        text = text[length:]
