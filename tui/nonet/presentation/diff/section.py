"""One file of a diff, laid out as rows. Rows are computed on demand, so a long file is cheap."""

from bisect import bisect_left, bisect_right
from enum import Enum, auto
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple
lazy from collections.abc import Iterator

from nonet.model.changes import ChangeStatus, FileChange, Hunk, map_line
from nonet.model.diff import CONTEXT_LINES, DiffLine, FileDiff, LineReference, is_generated
from nonet.model.review import Comment, FlagReason

_MIN_GAP_LINES = 3
_REVEAL_LINES = 20
_MAX_BRIEF_HUNKS = 500
"""The side panel is laid out while the user types, so its layout is limited to this many hunks."""


class RowKind(Enum):
    HEADER = auto()
    GAP = auto()
    CONTEXT = auto()
    CHANGE = auto()
    COMMENT = auto()
    BLANK = auto()


class Row(NamedTuple):
    kind: RowKind
    old: int | None = None
    new: int | None = None
    hunk: Hunk | None = None
    """The hunk that a change is in, or that follows a gap."""
    hidden_line_count: int = 0
    """The number of lines that a gap hides, starting at `new`."""
    comment: Comment | None = None

    @property
    def line_references(self) -> list[LineReference]:
        """Return the lines whose text this row shows, the old one first."""
        old = [LineReference(True, self.old)] if self.kind is RowKind.CHANGE and self.old is not None else []
        return old + (
            [LineReference(False, self.new)] if self.kind is not RowKind.GAP and self.new is not None else []
        )


class _Block(NamedTuple):
    kind: RowKind
    old: int
    new: int
    lines: int
    hunk: Hunk | None = None


class Section:
    """The rows of one file. Call `update_layout` after changing an attribute from `diff` to `comments`."""

    def __init__(self, change: FileChange) -> None:
        self.change = change
        self.diff: FileDiff | None = None
        self.folded: bool | None = None
        """The user's choice, or None for the default."""
        self.viewed = False
        self.split = False
        self.is_compact = False
        """For the side panel: one line of context, and gaps only between hunks or with a heading."""
        self.revealed: list[range] = []
        self.comments: list[Comment] = []

        self.lines: dict[LineReference, DiffLine] = {}
        self.flag_reasons: list[FlagReason] = []
        self.excluded = False
        self.excluded_hunks: set[Hunk] = set()
        self.update_layout()

    @property
    def generated(self) -> bool:
        return is_generated(self.change.path) or bool(self.diff and self.diff.generated)

    @property
    def is_side_by_side(self) -> bool:
        """Return whether the rows are side by side. An added or deleted file takes the whole width."""
        return self.split and self.change.status not in (ChangeStatus.ADDED, ChangeStatus.DELETED)

    def update_layout(self) -> None:
        self.is_collapsed = self.folded
        if self.is_collapsed is None:
            self.is_collapsed = (self.viewed or self.generated) and not self.comments
        self._blocks = [] if self.is_collapsed or not self.diff else list(self._generate_blocks(self.diff))
        self._block_starts = list(accumulate(map(self._get_block_height, self._blocks), initial=1))
        self._comment_rows: dict[int, Comment] = {}
        self._anchors: list[int] = []
        if self.is_collapsed:
            self.row_count = 2
        elif not self.diff:
            self.row_count = 2 + self.change.added + self.change.removed
        else:
            anchored = sorted(
                ((self._get_anchor_index(comment), comment) for comment in self.comments),
                key=lambda pair: pair[0],
            )
            self._anchors = [anchor for anchor, _ in anchored]
            self._comment_rows = {
                anchor + count: comment for count, (anchor, comment) in enumerate(anchored, 1)
            }
            self.row_count = self._block_starts[-1] + len(anchored) + 1

    def _generate_blocks(self, diff: FileDiff) -> Iterator[_Block]:
        revealed = list(self.revealed)
        for comment in self.comments:
            if comment.end:
                start = map_line(diff.hunks, comment.start) if comment.old else comment.start
                revealed.append(range(start - 1, start + comment.end - comment.start + 1))
        context = 1 if self.is_compact else CONTEXT_LINES
        old = new = 0
        for index, hunk in enumerate([*diff.hunks, None][: _MAX_BRIEF_HUNKS if self.is_compact else None]):
            end = hunk.new if hunk else diff.lines
            first, last = min(end, new + (context if index else 0)), end - (context if hunk else 0)
            next_line = new
            for gap in _find_gaps(first, last, revealed) if last - first >= _MIN_GAP_LINES else ():
                if gap.start > next_line:
                    yield _Block(RowKind.CONTEXT, old + next_line - new, next_line, gap.start - next_line)
                if not self.is_compact or (hunk and (index or hunk.heading)):
                    yield _Block(RowKind.GAP, old + gap.start - new, gap.start, len(gap), hunk)
                next_line = gap.stop
            if end > next_line:
                yield _Block(RowKind.CONTEXT, old + next_line - new, next_line, end - next_line)
            if hunk:
                yield _Block(RowKind.CHANGE, hunk.old, hunk.new, 0, hunk)
                old, new = hunk.old_end, hunk.new_end

    def _get_block_height(self, block: _Block) -> int:
        if block.kind is RowKind.CHANGE and (hunk := block.hunk):
            return (
                max(hunk.old_count, hunk.new_count)
                if self.is_side_by_side
                else hunk.old_count + hunk.new_count
            )
        return 1 if block.kind is RowKind.GAP else block.lines

    def _get_anchor_index(self, comment: Comment) -> int:
        return (
            self._find_index_without_comments(LineReference(comment.old, comment.end - 1))
            if comment.end
            else 0
        )

    def get_row(self, index: int) -> Row:
        if index == 0:
            return Row(RowKind.HEADER)
        if comment := self._comment_rows.get(index):
            return Row(RowKind.COMMENT, comment=comment)
        if self._comment_rows:
            index -= sum(row_index < index for row_index in self._comment_rows)
        if index >= self._block_starts[-1]:
            return Row(RowKind.BLANK)
        block_index = bisect_right(self._block_starts, index) - 1
        (kind, old, new, lines, hunk), offset = (
            self._blocks[block_index],
            index - self._block_starts[block_index],
        )
        if kind is RowKind.GAP:
            return Row(kind, old, new, hunk, hidden_line_count=lines)
        if hunk is None:
            return Row(kind, old + offset, new + offset)
        added = offset if self.is_side_by_side else offset - hunk.old_count
        return Row(
            kind,
            old + offset if offset < hunk.old_count else None,
            new + added if 0 <= added < hunk.new_count else None,
            hunk,
        )

    def find_row_index(self, reference: LineReference | None) -> int:
        """Return the index of the row that shows or hides `reference`; for None, that of the header."""
        return self._add_comment_offset(self._find_index_without_comments(reference)) if reference else 0

    def _add_comment_offset(self, index: int) -> int:
        return index + bisect_left(self._anchors, index)

    def _find_index_without_comments(self, reference: LineReference) -> int:
        get_start = attrgetter("old" if reference.old else "new")
        block_index = bisect_right(self._blocks, reference.line, key=get_start) - 1
        if block_index < 0:
            return 0
        block = self._blocks[block_index]
        offset = reference.line - (block.old if reference.old else block.new)
        if block.kind is RowKind.CHANGE and block.hunk and not reference.old and not self.is_side_by_side:
            offset += block.hunk.old_count
        return self._block_starts[block_index] + min(offset, self._get_block_height(block) - 1)

    def get_line_reference(self, index: int) -> LineReference | None:
        """Return the line that row `index` represents. Unlike `index`, it is stable across layouts."""
        row = self.get_row(index)
        if row.comment:
            return LineReference(row.comment.old, row.comment.end - 1) if row.comment.end else None
        if row.new is not None:
            return LineReference(False, row.new)
        return None if row.old is None else LineReference(True, row.old)

    def get_new_line_number(self, index: int) -> int:
        """Return the line of the new file nearest to row `index`; for the header, the first change."""
        hunks = self.diff.hunks if self.diff else []
        if not (reference := self.get_line_reference(index)):
            return hunks[0].new if hunks else 0
        return map_line(hunks, reference.line) if reference.old else reference.line

    def open_gap(self, gap: Row) -> LineReference | None:
        """Reveal lines at each end of `gap` that borders on code. Return a line still hidden, if any."""
        start = gap.new or 0
        end = start + gap.hidden_line_count
        first = min(end, start + _REVEAL_LINES) if start else start
        last = max(first, end - _REVEAL_LINES) if gap.hunk or not start else end
        self.revealed += [range(start, first), range(last, end)]
        return LineReference(False, first) if last - first >= _MIN_GAP_LINES else None

    def get_hunk_rows(self) -> list[int]:
        starts = zip(self._block_starts, self._blocks, strict=False)
        return [self._add_comment_offset(start) for start, block in starts if block.kind is RowKind.CHANGE]

    def get_comment_rows(self) -> list[int]:
        return list(self._comment_rows)


def _find_gaps(start: int, end: int, revealed: list[range]) -> Iterator[range]:
    """Yield the ranges from `start` to `end` that are outside `revealed` and long enough to hide."""
    for span in [*sorted(revealed, key=lambda span: span.start), range(end, end)]:
        if min(span.start, end) - start >= _MIN_GAP_LINES:
            yield range(start, min(span.start, end))
        start = max(start, span.stop)
