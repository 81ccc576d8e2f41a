"""Renders the rows of a diff as styled text."""

import re
from dataclasses import dataclass
from itertools import groupby, zip_longest
lazy import textwrap

from rich.cells import chop_cells
from rich.segment import Segment

from nonet.model.changes import ChangeStatus
from nonet.model.diff import DiffLine, LineReference, Span, TokenStyle
from nonet.model.review import Comment
from nonet.presentation.diff.cells import (
    Segments,
    fit_to_width,
    justify_line,
    measure_width,
    skip_cells,
    truncate_start,
    wrap_segments,
)
from nonet.presentation.diff.palette import Palette
from nonet.presentation.diff.section import Row, RowKind, Section
from nonet.util.text import escape_control_characters, format_count

_SIGNS = {"added": "+", "removed": "-", "": " "}


@dataclass(frozen=True)
class DiffRenderer:
    palette: Palette
    width: int
    wrap: bool = True
    show_numbers: bool = True
    horizontal_offset: int = 0
    """The horizontal scroll offset in cells. It applies only without `wrap`."""
    search: re.Pattern[str] | None = None

    def render_row(self, section: Section, row: Row, is_selected: bool = False) -> list[Segments]:
        """Return the screen lines of `row`, each exactly `width` cells wide."""
        if row.kind is RowKind.HEADER:
            lines = self._render_header(section, "selection" if is_selected else "surface")
        elif row.kind is RowKind.GAP:
            lines = [self._render_gap(section, row, "selection" if is_selected else "background")]
        elif row.comment:
            lines = self._render_comment(section, row.comment, is_selected)
        elif row.kind is RowKind.BLANK:
            lines = [[self.palette.create_segment(" ", on="selection" if is_selected else "background")]]
        elif section.is_side_by_side:
            lines = self._render_split_row(section, row, is_selected)
        else:
            numbers = [row.old, row.new] if self.show_numbers else []
            lines = self._render_code(section, row, row.line_references[0], numbers, self.width, is_selected)
        return [fit_to_width(line, self.width, self.palette.style()) for line in lines]

    def _get_number_width(self, section: Section) -> int:
        max_line_number = (section.diff.lines if section.diff else 0) + section.change.removed
        return max(3, len(str(max_line_number))) + 1

    def _get_gutter_width(self, section: Section) -> int:
        return (
            self._get_number_width(section) * (1 if section.is_side_by_side else 2) + 1
            if self.show_numbers
            else 0
        )

    def _render_header(self, section: Section, on: str) -> list[Segments]:
        create_segment, change = self.palette.create_segment, section.change
        right = [*self.palette.format_counts(change.added, change.removed, on), create_segment(" ", on=on)]
        if section.viewed:
            right.insert(0, create_segment(" ✓ viewed", "idle", on))
        if section.excluded or section.excluded_hunks:
            hunk_count = "" if section.excluded else f"{format_count(len(section.excluded_hunks), 'hunk')} "
            right.insert(0, create_segment(f" ✗ {hunk_count}left out", "failed", on))
        left = (
            [create_segment(" ▸ " if section.is_collapsed else " ▾ ", "muted", on)]
            if self.show_numbers
            else [create_segment(" ", on=on)]
        )
        left += [self.palette.format_status(change, on), create_segment(" ", on=on)]
        path = truncate_start(
            escape_control_characters(change.path), self.width - measure_width(left) - measure_width(right)
        )
        directory, slash, name = path.rpartition("/")
        left += [create_segment(directory + slash, "muted", on), create_segment(name, "text", on, "bold")]
        notes = [f"from {escape_control_characters(change.old.path)}"] * (
            change.status is ChangeStatus.RENAMED
        )
        notes += ["generated"] * section.generated + (section.diff.notes if section.diff else [])
        annotations = [create_segment(f"  {' · '.join(notes)}", "muted", on)] if notes else []
        annotations += [create_segment(f"  ⚑ {reason}", "blocked", on) for reason in section.flag_reasons]
        fill = self.palette.style(on=on)
        if measure_width([*left, *annotations, *right]) <= self.width:
            return [justify_line(left + annotations, right, self.width, fill)]
        annotation_lines = [
            fit_to_width([create_segment("   ", on=on), *line], self.width, fill)
            for line in wrap_segments(annotations, self.width - 4)
        ]
        return [justify_line(left, right, self.width, fill), *(annotation_lines if annotations else [])]

    def _render_gap(self, section: Section, row: Row, on: str) -> Segments:
        create_segment, indent = self.palette.create_segment, self._get_gutter_width(section)
        line = [create_segment(" ⋯ ".rjust(indent), "accent", on)]
        if self.show_numbers:
            line.append(create_segment(f"  {format_count(row.hidden_line_count, 'line')}  ", "muted", on))
        if row.hunk and row.hunk.heading:
            line.append(create_segment(f"{row.hunk.heading} ", "muted", on, "italic"))
        line.append(create_segment("┄" * (self.width - measure_width(line)), "border", on))
        return fit_to_width(line, self.width, self.palette.style("muted", on))

    def _render_comment(self, section: Section, comment: Comment, is_selected: bool) -> list[Segments]:
        create_segment = self.palette.create_segment
        indent = create_segment(" " * self._get_gutter_width(section))
        width = max(12, min(104, self.width - len(indent.text) - 1))
        edge_colour, on = "muted" if comment.sent else "accent", "selection" if is_selected else "surface"
        on = on if self.palette.has_tints or is_selected else "background"
        state = "sent" if comment.sent else "not sent yet"
        author = escape_control_characters(comment.author) or "Comment"
        title = [
            create_segment(f"{author} on {comment.location.rpartition('/')[2]}", edge_colour, on, "bold"),
            create_segment(f" · {state}", "muted", on),
        ]
        body = [title]
        if comment.outdated:
            title.append(create_segment(" · changed since", "idle", on))
            body += [
                [create_segment(f"was  {line.expandtabs(4)}", "muted", on)] for line in comment.quote[:4]
            ]
        for paragraph in comment.text.expandtabs(4).splitlines():
            # `chop_cells` breaks long words: `textwrap` would break them inside a joined emoji.
            lines = textwrap.wrap(escape_control_characters(paragraph), width - 3, break_long_words=False)
            for line in lines or [""]:
                body += [[create_segment(piece, on=on)] for piece in chop_cells(line, width - 3) or [""]]
        fill = self.palette.style(on=on)
        return [
            [indent, create_segment("▎ ", edge_colour, on), *fit_to_width(line, width - 2, fill)]
            for line in body
        ]

    def _render_split_row(self, section: Section, row: Row, is_selected: bool) -> list[Segments]:
        widths = (self.width - 1) // 2, self.width // 2
        create_segment = self.palette.create_segment
        halves, fillers = [], []
        for reference, number, width in zip(
            (row.line_references[0], row.line_references[-1]), (row.old, row.new), widths, strict=True
        ):
            lines = (
                []
                if number is None
                else self._render_code(section, row, reference, [number], width, is_selected)
            )
            halves.append(lines)
            # The shorter side is tinted for as many lines as the longer side wraps to.
            fillers.append([Segment(" " * width, lines[0][-1].style if lines else self.palette.style())])
        if is_selected and row.old is None:
            gutter = create_segment("▌".ljust(self._get_number_width(section) + 1), "accent", "selection")
            fillers[0] = fit_to_width([gutter], widths[0], self.palette.style())
        return [
            [*(left or fillers[0]), create_segment("│", "border"), *(right or fillers[1])]
            for left, right in zip_longest(*halves)
        ]

    def _render_code(
        self,
        section: Section,
        row: Row,
        reference: LineReference,
        numbers: list[int | None],
        width: int,
        is_selected: bool,
    ) -> list[Segments]:
        create_segment = self.palette.create_segment
        side = "" if row.kind is RowKind.CONTEXT else "removed" if reference.old else "added"
        is_excluded = bool(side) and (section.excluded or row.hunk in section.excluded_hunks)
        on = f"{side}_line" if side and self.palette.has_tints and not is_excluded else "background"
        colour = side if side and not is_excluded else "muted"
        number_width = self._get_number_width(section)
        gutter = "".join(("" if line is None else str(line + 1)).rjust(number_width) for line in numbers)
        gutter += " " * bool(numbers)
        gutter_style = ("text", "selection", "bold") if is_selected else (colour, on, "")
        sign = f"{_SIGNS[side]} " if self.show_numbers else f" {_SIGNS[side]} "
        code_width = width - len(gutter) - len(sign)
        segments = self._render_spans(section.lines.get(reference), side, on, is_excluded)
        if segments and not self.show_numbers:  # halve the indentation, to leave more cells for the code
            code = segments[0].text.lstrip(" ")
            segments[0] = Segment(" " * ((len(segments[0].text) - len(code)) // 2) + code, segments[0].style)
        # The side panel truncates context, but two truncated changes could look identical.
        if self.wrap or (side and not self.show_numbers):
            pieces = wrap_segments(segments, code_width)
        else:
            pieces = [skip_cells(segments, self.horizontal_offset) if self.horizontal_offset else segments]
        fill = self.palette.style("muted", on)
        cursor_marker = [create_segment("▌", "accent", "selection")] * is_selected
        return [
            [
                *cursor_marker,
                create_segment(
                    ("↪ ".rjust(len(gutter)) if index and gutter else gutter)[len(cursor_marker) :],
                    *gutter_style,
                ),
                create_segment(("" if gutter else " ↪").ljust(len(sign)) if index else sign, colour, on),
                *fit_to_width(piece, code_width, fill),
            ]
            for index, piece in enumerate(pieces)
        ]

    def _render_spans(self, line: DiffLine | None, side: str, on: str, is_excluded: bool) -> Segments:
        if line is None:
            return []
        segments = []
        for span, is_match in _split_at_matches(line.spans, self.search):
            colour, background = span.style.value, on
            effects = "italic" if span.style is TokenStyle.ANNOTATION else ""
            if is_match:
                colour, background, effects = "blocked", "background", "reverse"
            elif is_excluded:
                colour, effects = "muted", "strike"
            elif (
                side
                and not self.palette.has_tints
                and span.style not in (TokenStyle.CONTROL_CHARACTER, TokenStyle.ANNOTATION)
            ):
                colour, effects = side, "reverse" if span.changed else ""
            elif span.style is TokenStyle.STRING and not self.palette.has_tints:
                colour = "number"  # a green string would look like an added line
            elif span.changed and side and self.palette.has_tints:
                colour, background = "text" if span.style is TokenStyle.COMMENT else colour, f"{side}_word"
            segments.append(Segment(span.text, self.palette.style(colour, background, effects)))
        return segments


def _split_at_matches(spans: list[Span], search: re.Pattern[str] | None) -> list[tuple[Span, bool]]:
    """Split `spans` at the edges of the matches of `search`, and flag the pieces inside a match."""
    matches = list(search.finditer("".join(span.text for span in spans))) if search else []
    if not matches:
        return [(span, False) for span in spans]
    matched_offsets = {offset for match in matches for offset in range(*match.span())}
    pieces = []
    column = 0
    for span in spans:
        for is_match, group in groupby(enumerate(span.text, column), lambda pair: pair[0] in matched_offsets):
            pieces.append((span._replace(text="".join(char for _, char in group)), is_match))
        column += len(span.text)
    return pieces
