"""The state of one pane's open review: its scope, its flags, and what was seen or excluded."""

from nonet.app.widgets.diff.document import Document
from nonet.model.changes import FileVersion
from nonet.model.review import Comment, Exclusion, Flag, FlagReason, Review, ReviewScope
from nonet.presentation.diff.section import RowKind, Section
from nonet.util.errors import PreconditionError
from nonet.util.text import format_count


class ReviewState:
    def __init__(self, address: str, review: Review) -> None:
        self.address = address
        self.is_incremental = False
        self.content_flags: list[Flag] | None = None
        """The flags that come from scanning the diff's content. None until they have loaded."""
        self._exclusions: dict[bytes, Exclusion] = {}
        self._versions_with_start_seen: set[FileVersion] = set()
        self._versions_with_end_seen: set[FileVersion] = set()
        self.set_review(review)

    def set_review(self, review: Review) -> None:
        self.review = review
        self.viewed_versions = set(review.viewed)
        self.is_incremental = self.is_incremental and review.incremental is not None
        changes = {change.path: change for change in review.full.files}
        # Excluded hunks can't be identified after their file has changed. Exclude the whole file then, so
        # that none of them is merged.
        self._exclusions = {
            path: exclusion if exclusion.change == change else Exclusion(change)
            for path, exclusion in self._exclusions.items()
            if (change := changes.get(path))
        }
        self.set_content_flags(self.content_flags)

    def set_content_flags(self, flags: list[Flag] | None) -> None:
        self.content_flags = flags
        self.paths_by_flag: dict[FlagReason, list[bytes]] = {reason: [] for reason in FlagReason}
        for flag in self.review.flags + (flags or []):
            self.paths_by_flag[flag.reason].append(flag.path)
        self._flags_by_path: dict[bytes, list[FlagReason]] = {}
        for reason, paths in self.paths_by_flag.items():
            for path in paths:
                self._flags_by_path.setdefault(path, []).append(reason)

    @property
    def scope(self) -> ReviewScope:
        return (
            self.review.incremental if self.is_incremental and self.review.incremental else self.review.full
        )

    def apply_review_state(self, section: Section) -> None:
        change = section.change
        section.viewed = change.new in self.viewed_versions
        section.flag_reasons = self._flags_by_path.get(change.path, [])
        comments = [*self.scope.forge_comments, *self.scope.comments]
        section.comments = [comment for comment in comments if comment.version in (change.old, change.new)]
        exclusion = self._exclusions.get(change.path)
        section.excluded = bool(exclusion and not exclusion.hunks)
        section.excluded_hunks = set(exclusion.hunks) if exclusion and exclusion.change == change else set()

    def mark_rows_seen(self, document: Document) -> None:
        """Record the visible rows of `document`. A file is seen once both its ends have been visible."""
        for (file_index, row_index), _ in document.get_visible_lines():
            section = document.sections[file_index]
            if section.diff and row_index <= 1:
                self._versions_with_start_seen.add(section.change.new)
            if section.diff and row_index >= section.row_count - 2:
                self._versions_with_end_seen.add(section.change.new)

    def list_unseen_paths(self) -> list[bytes]:
        seen_versions = self.viewed_versions | (self._versions_with_start_seen & self._versions_with_end_seen)
        changes = [change for change in self.review.unreviewed if change.new not in seen_versions]
        return list({version.path for change in changes for version in (change.old, change.new)})

    @property
    def exclusions(self) -> list[Exclusion]:
        return list(self._exclusions.values())

    @property
    def excluded_paths(self) -> set[bytes]:
        """Return the paths of the files that are excluded as a whole."""
        return {path for path, exclusion in self._exclusions.items() if not exclusion.hunks}

    def format_exclusions(self) -> str:
        """Return a text such as `1 file and 2 hunks`, or an empty string if nothing is excluded."""
        hunk_count = sum(len(exclusion.hunks) for exclusion in self.exclusions)
        counts = {"file": len(self.excluded_paths), "hunk": hunk_count}
        return " and ".join(format_count(count, noun) for noun, count in counts.items() if count)

    def toggle_file_exclusion(self, path: bytes) -> None:
        change = self.review.get_file(path)
        previous = self._exclusions.pop(path, None)
        if not previous or previous.hunks:
            self._exclusions[path] = Exclusion(change)

    def toggle_hunk_exclusion(self, document: Document) -> None:
        """Toggle the hunks at the cursor or in the selection of `document`. On a header, toggle the file."""
        section, change = document.section, document.section.change
        rows = list(map(document.get_row, document.get_selection()))
        selected_hunks = {row.hunk for row in rows if row.kind is RowKind.CHANGE and row.hunk}
        if rows[0].kind is RowKind.HEADER and not selected_hunks:
            self.toggle_file_exclusion(change.path)
            return
        if not selected_hunks or not section.diff:
            raise PreconditionError(
                "This line is in no hunk.",
                hint="Move to a changed line, or to a header for the whole file.",
                code="no_hunk_selected",
            )
        if self.is_incremental or document.comparison.ignore_space:
            raise PreconditionError(
                "Hunks can be left out only in the full diff.",
                hint="Show everything, and whitespace, first.",
                code="partial_diff",
            )
        all_hunks = set(section.diff.hunks)
        hunks = all_hunks if section.excluded else section.excluded_hunks
        hunks = hunks - selected_hunks if selected_hunks <= hunks else hunks | selected_hunks
        self._exclusions.pop(change.path, None)
        changes_only_lines = (change.old.path, change.old.mode) == (change.path, change.new.mode)
        if hunks == all_hunks and (changes_only_lines or not change.old.has_same_file_type(change.new)):
            self._exclusions[change.path] = Exclusion(change)
        elif hunks:
            self._exclusions[change.path] = Exclusion(change, tuple(sorted(hunks, key=lambda hunk: hunk.new)))

    def clear_exclusions(self) -> None:
        self._exclusions.clear()


def get_comment_at_cursor(document: Document) -> Comment:
    """Return the comment at the cursor, or an empty one on the selected lines, or else on the file."""
    rows = list(map(document.get_row, document.get_selection()))
    if len(rows) == 1 and (comment := rows[0].comment):
        if comment.author:  # A reviewer's comment can't be edited, so this adds one on its lines.
            return Comment.create(document.section.change, comment.old, comment.start, comment.end)
        return comment
    references = [reference for row in rows for reference in row.line_references]
    is_old_side = bool(references) and all(reference.old for reference in references)
    lines = [reference.line for reference in references if reference.old == is_old_side]
    start, end = (min(lines), max(lines) + 1) if lines else (0, 0)
    return Comment.create(document.section.change, is_old_side, start, end)
