"""The compare screen's tables: a row for each attempt, and a row for each file with a column per attempt."""

from rich.cells import cell_len

from nonet.app.screens.compare.model import ComparisonModel
from nonet.app.widgets.bar import BarSegment, justify_segments, measure_segments, truncate_text
from nonet.config.themes import Theme
from nonet.model.changes import FileChange
from nonet.presentation.status import get_state_colour, get_state_glyph
from nonet.presentation.summaries import format_failure, format_reply_start, wrap_line
from nonet.presentation.usage import format_cost, format_usage
from nonet.protocol.attempts import AttemptSummary
from nonet.util.text import escape_control_characters, format_count

_RESULT_GLYPHS = {
    "passed": "✔",
    "failed": "✘",
    "conflict": "⚠",
    "checking": "…",
    "no change": "–",
    "unchecked": "·",
}
_WIDE_LAYOUT_COLUMNS = 110
_MIN_PATH_COLUMNS = 24
_WIDE_CELL_COLUMNS, _NARROW_CELL_COLUMNS = 13, 4


def _get_visible_range(item_count: int, cursor_index: int, max_count: int) -> range:
    start = max(0, min(cursor_index - max_count // 2, item_count - max_count))
    return range(start, min(item_count, start + max_count))


def _fit_text(text: str, width: int) -> str:
    text = truncate_text(text, width)
    return text + " " * (width - cell_len(text))


def build_separator(label: list[BarSegment], right_text: str, theme: Theme, width: int) -> list[BarSegment]:
    rule = BarSegment("─", theme.border)
    right = [BarSegment(f" {right_text} ", theme.muted), rule] if right_text else []
    return justify_segments([rule, *label], right, width, rule)


def build_attempt_rows(
    model: ComparisonModel, theme: Theme, width: int, max_rows: int, *, has_cursor: bool
) -> list[list[BarSegment]]:
    indexes = _get_visible_range(len(model.attempts), model.attempt_index, max_rows)
    rows = [_build_attempt_cells(model, index, theme, width, has_cursor) for index in indexes]
    column_widths = [max(cell_len(cell.text) for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for index, row in zip(indexes, rows, strict=True):
        line = [
            cell._replace(text=_fit_text(cell.text, column_width))
            for cell, column_width in zip(row, column_widths, strict=True)
        ]
        for note in _build_attempt_notes(model, model.attempts[index], theme):
            if (free_width := width - measure_segments(line)) > 3:
                line.append(note._replace(text=truncate_text(f"  {note.text}", free_width)))
        lines.append([segment._replace(target=f"select({index})") for segment in line])
    return lines


def _build_attempt_cells(
    model: ComparisonModel, index: int, theme: Theme, width: int, has_cursor: bool
) -> list[BarSegment]:
    attempt, is_selected, is_wide = (
        model.attempts[index],
        index == model.attempt_index,
        width >= _WIDE_LAYOUT_COLUMNS,
    )
    pane, changes, result = attempt.pane, attempt.pane.changes, attempt.result
    name = truncate_text(pane.name, 30 if is_wide else 16)
    program = truncate_text(escape_control_characters(pane.program), 12 if is_wide else 8)
    result_colours = {"passed": theme.idle, "failed": theme.failed, "conflict": theme.failed}
    return [
        BarSegment("▌" if is_selected and has_cursor else " ", theme.accent),
        BarSegment(f"{index + 1} ", theme.accent if is_selected else theme.muted),
        BarSegment(f"{get_state_glyph(pane)} ", get_state_colour(pane, theme), bold=True),
        BarSegment(name, theme.accent if is_selected else theme.text, bold=is_selected),
        BarSegment(f"  {program}", theme.muted),
        BarSegment(f"  {pane.status.state}" if is_wide else "", get_state_colour(pane, theme)),
        BarSegment(f"  {attempt.time}", theme.muted),
        BarSegment(f"  {_RESULT_GLYPHS[result]} {result}", result_colours.get(result, theme.muted)),
        BarSegment(
            f"  {format_count(changes.files, 'file')}" if is_wide and changes.files else "", theme.muted
        ),
        BarSegment(f"  +{changes.added}" if changes.files else "", theme.added),
        BarSegment(f" -{changes.removed}" if changes.files else "", theme.removed),
        BarSegment(
            f"  {format_cost(pane.usage) or format_usage(pane.usage)}" if pane.usage else "", theme.muted
        ),
    ]


def _build_attempt_notes(model: ComparisonModel, attempt: AttemptSummary, theme: Theme) -> list[BarSegment]:
    pane, state = attempt.pane, attempt.pane.attempt
    has_several_sources = len({other.pane.source for other in model.attempts}) > 1
    notes = [
        BarSegment("⚑ edited tests" if attempt.edited_tests else "", theme.blocked),
        BarSegment(state.summary, theme.accent if state.is_leading else theme.muted, bold=state.is_leading),
        BarSegment(f"= {', '.join(attempt.same_as)}" if attempt.same_as else "", theme.text),
        BarSegment(escape_control_characters(pane.source.name) if has_several_sources else "", theme.text),
        BarSegment(escape_control_characters(pane.changes.problem), theme.failed),
        BarSegment(escape_control_characters(state.angle), theme.muted),
    ]
    return [note for note in notes if note.text]


def build_reply_rows(
    model: ComparisonModel, theme: Theme, width: int, max_lines: int
) -> list[list[BarSegment]]:
    """Return the usage and the start of the reply of the selected attempt, if any attempt has either."""
    if not any(attempt.pane.reply or attempt.pane.usage for attempt in model.attempts):
        return []
    pane = model.selected_attempt.pane
    failure = format_failure(pane)
    lines = wrap_line(failure or format_reply_start(pane), width - 3, max_lines)
    label = BarSegment(
        f" {truncate_text(pane.name, width // 3)} {'failed' if failure else 'said'} ", theme.muted
    )
    return [  # The height is constant, so that the rows below stay in place when the selection moves.
        build_separator([label], format_usage(pane.usage), theme, width),
        *([BarSegment(f"  {line}", theme.failed if failure else theme.text)] for line in lines),
        *[[]] * (max_lines - len(lines)),
    ]


def build_file_rows(
    model: ComparisonModel, theme: Theme, width: int, max_rows: int, *, has_cursor: bool
) -> list[list[BarSegment]]:
    if not model.paths:
        return []
    attempt_count, rule = len(model.attempts), BarSegment("─", theme.border)
    fits_wide_cells = _MIN_PATH_COLUMNS + _WIDE_CELL_COLUMNS * attempt_count < width
    cell_width = _WIDE_CELL_COLUMNS if fits_wide_cells else _NARROW_CELL_COLUMNS
    rows = _get_visible_range(len(model.paths), model.file_index, max_rows)
    max_columns = max(1, (width - _MIN_PATH_COLUMNS) // cell_width)
    columns = _get_visible_range(attempt_count, model.attempt_index, max_columns)
    longest_path = max(cell_len(escape_control_characters(model.paths[row])) for row in rows)
    path_width = max(_MIN_PATH_COLUMNS - 2, min(longest_path + 3, width - cell_width * len(columns) - 2))

    title_colour = theme.accent if has_cursor else theme.muted
    title = BarSegment(f" {format_count(len(model.paths), 'file')} ", title_colour, bold=has_cursor)
    heading = justify_segments([title], [], path_width + 1, rule)
    for column in columns:
        number = BarSegment(f" {column + 1} ", theme.accent if column == model.attempt_index else theme.muted)
        heading += justify_segments([number], [], cell_width, rule)
    lines = [build_separator(heading, "", theme, width)]
    for row in rows:
        path, is_cursor_row = (
            escape_control_characters(model.paths[row]),
            has_cursor and row == model.file_index,
        )
        path = path if cell_len(path) < path_width else f"…{path[2 - path_width :]}"
        colour = theme.accent if is_cursor_row else theme.text
        line = [
            BarSegment("▌" if is_cursor_row else " ", theme.accent),
            BarSegment(f" {_fit_text(path, path_width)}", colour, target=f"select(None, {row})"),
        ]
        for column in columns:
            line += _build_file_cell(model, row, column, cell_width, theme, is_cursor_row)
        lines.append(line)
    return lines


def _build_file_cell(
    model: ComparisonModel, row: int, column: int, width: int, theme: Theme, is_cursor_row: bool
) -> list[BarSegment]:
    """Return what attempt `column` did to file `row`: `=` if its version equals the selected attempt's."""
    path, attempt = model.paths[row], model.attempts[column]
    change = model.changes_by_attempt[column].get(path)
    selected_change = model.changes_by_attempt[model.attempt_index].get(path)
    is_marked = model.marked_paths.get(path) == attempt.pane.address
    segments = [BarSegment("✚" if is_marked else " ", theme.accent, bold=True)]
    if change is None:
        segments.append(BarSegment("·", theme.muted))
    elif column != model.attempt_index and selected_change and selected_change.new == change.new:
        segments.append(BarSegment("=", theme.muted))
    else:
        is_edited_test = change.old.path in attempt.edited_tests
        segments.append(BarSegment(change.status.letter, theme.blocked if is_edited_test else theme.text))
        segments += _build_line_counts(change, theme) if width > _NARROW_CELL_COLUMNS else []
    segments.append(BarSegment(" "))
    if is_cursor_row and column == model.attempt_index:
        segments = [BarSegment(segment.text, theme.accent, reverse=True) for segment in segments]
    target = f"select({column}, {row})"
    return justify_segments([segment._replace(target=target) for segment in segments], [], width)


def _build_line_counts(change: FileChange, theme: Theme) -> list[BarSegment]:
    if change.binary:
        return [BarSegment(" binary", theme.muted)]
    counts = change.added, min(change.removed, 99_000)
    added, removed = (f"{count // 1000}k" if count > 999 else count for count in counts)
    return [BarSegment(f" +{added}", theme.added), BarSegment(f" -{removed}", theme.removed)]
