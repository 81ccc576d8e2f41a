from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.segment import Segment

from nonet.app.widgets.diff.document import Document, RowPosition
from nonet.app.widgets.diff.tree import build_tree_entries
from nonet.config.themes import load_theme
from nonet.model.changes import FileChange, FileVersion, Hunk
from nonet.model.diff import Comparison, DiffLine, FileDiff, LineReference, Span
from nonet.model.review import Comment
from nonet.presentation.diff.cells import wrap_segments
from nonet.presentation.diff.palette import get_palette
from nonet.presentation.diff.renderer import DiffRenderer
from nonet.presentation.diff.section import Row, RowKind, Section

CHANGE = FileChange(FileVersion(b"src/a.py", 0o100644, "1"), FileVersion(b"src/a.py", 0o100644, "2"), 1, 1)
PALETTE = get_palette(load_theme("dark"), opaque=True, true_colour=True)

small_integers = st.integers(0, 3)
mixed_texts = st.lists(
    st.sampled_from(["a", " ", "word", "日本", "👩‍💻", "e\u0301", "[b]"]), max_size=30
).map("".join)


@st.composite
def generate_sections(draw):
    hunks, old, new = [], 0, 0
    shapes = st.tuples(st.integers(0, 14), small_integers, small_integers).filter(
        lambda shape: shape[1] + shape[2]
    )
    for context_count, removed, added in draw(st.lists(shapes, max_size=4)):
        context_count += bool(hunks)
        hunks.append(Hunk(old + context_count, removed, new + context_count, added))
        old, new = hunks[-1].old_end, hunks[-1].new_end
    lines = new + draw(st.integers(0, 12))
    section = Section(CHANGE)
    section.diff, section.split = FileDiff(hunks, lines, ["a note"]), draw(st.booleans())
    starts = draw(st.lists(st.integers(0, 60), max_size=2))
    section.revealed = [range(start, start + 5) for start in starts]
    for line in draw(st.lists(st.integers(0, lines), max_size=3)):
        section.comments.append(
            Comment("", section.change.new, False, max(0, line - 1), line, draw(mixed_texts))
        )
    section.update_layout()
    return section


@given(generate_sections())
def test_each_line_is_in_exactly_one_row_or_gap(section):
    rows = list(map(section.get_row, range(section.row_count)))
    hunks = section.diff.hunks

    new = [
        line
        for row in rows
        if row.new is not None
        for line in range(row.new, row.new + (row.hidden_line_count or 1))
    ]
    assert new == list(range(section.diff.lines))
    changed = {reference for row in rows if row.kind is RowKind.CHANGE for reference in row.line_references}
    assert changed == {
        LineReference(True, line) for hunk in hunks for line in range(hunk.old, hunk.old_end)
    } | {LineReference(False, line) for hunk in hunks for line in range(hunk.new, hunk.new_end)}
    assert all(
        section.find_row_index(reference) == index
        for index, row in enumerate(rows)
        for reference in row.line_references
    )
    assert [rows[index].hunk for index in section.get_hunk_rows()] == hunks


@given(generate_sections())
def test_comment_row_follows_its_last_line(section):
    rows = list(map(section.get_row, range(section.row_count)))

    assert len(section.get_comment_rows()) == len(section.comments)
    for index in section.get_comment_rows():
        above = next(row for row in rows[index::-1] if row.kind is not RowKind.COMMENT)
        end = rows[index].comment.end
        assert (
            above.line_references[-1] == LineReference(False, end - 1)
            if end
            else above.kind is RowKind.HEADER
        )


@given(generate_sections(), mixed_texts, st.integers(10, 90), st.booleans(), st.booleans(), small_integers)
def test_each_screen_line_has_exact_width(section, text, width, wrapped, is_selected, shift):
    renderer = DiffRenderer(PALETTE, width, wrapped, horizontal_offset=shift)
    for row in map(section.get_row, range(section.row_count)):
        section.lines = dict.fromkeys(
            row.line_references, DiffLine([Span(text), Span(text, changed=True)], True)
        )
        for line in renderer.render_row(section, row, is_selected):
            assert sum(cell_len(segment.text) for segment in line) == width


def test_wrapped_comment_never_splits_joined_emoji():
    section = Section(CHANGE)
    comment = Comment("", CHANGE.new, False, 0, 1, "a👩‍💻" * 20)

    lines = DiffRenderer(PALETTE, 30).render_row(section, Row(RowKind.COMMENT, comment=comment))

    assert sum(segment.text.count("👩‍💻") for line in lines for segment in line) == 20


@given(st.lists(mixed_texts, max_size=4), st.integers(2, 12))
def test_wrapping_preserves_text(pieces, width):
    lines = wrap_segments(list(map(Segment, pieces)), width)

    assert "".join(segment.text for line in lines for segment in line) == "".join(pieces)
    assert all(sum(cell_len(segment.text) for segment in line) <= width for line in lines)


@given(
    st.lists(generate_sections(), min_size=1, max_size=3),
    st.lists(
        st.tuples(st.sampled_from(["scroll", "step", "fold", "split"]), st.integers(-20, 20)), max_size=12
    ),
)
def test_cursor_stays_in_viewport(sections, operations):
    document = Document("", Comparison("", ""), sections)
    document.height, document.measure_row = 9, lambda position: 1 + position.row % 3
    for operation, amount in operations:
        if operation == "scroll":
            document.scroll(amount)
        elif operation == "step":
            document.move_cursor(amount)
        else:
            with document.preserve_position():
                section = sections[amount % len(sections)]
                section.folded, section.split = operation == "fold", amount > 0
                section.update_layout()
            document.scroll_to_cursor()
        assert document.cursor in [position for position, _ in document.get_visible_lines()]
        assert document.get_row(document.cursor).kind is not RowKind.BLANK


@given(generate_sections())
def test_layout_change_preserves_cursor_line(section):
    document = Document("", Comparison("", ""), [section])
    document.jump_to(RowPosition(0, section.row_count // 2))
    reference = section.get_line_reference(document.cursor.row)

    with document.preserve_position():
        section.split, section.revealed = not section.split, [range(100)]
        section.update_layout()

    assert (
        reference is None
        or reference in document.get_row(document.cursor).line_references
        or document.get_row(document.cursor).comment
    )


def test_directory_with_single_subdirectory_shares_its_entry():
    paths = [path.split(b"/") for path in (b"a/b/c/x", b"a/b/y", b"d/z", b"d", b"top")]

    assert [(entry.depth, entry.name) for entry in build_tree_entries(paths, range(5))] == [
        (0, b"a/b"),
        (1, b"c"),
        (2, b"x"),
        (1, b"y"),
        (0, b"d"),
        (1, b"z"),
        (0, b"d"),
        (0, b"top"),
    ]
