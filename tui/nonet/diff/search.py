"""Searches a diff for text."""

import re
from itertools import islice
from pathlib import Path
lazy from collections.abc import Iterator

from nonet.diff.file_cache import CachedDiff, load_diffs
from nonet.diff.highlighting import decode_line
from nonet.model.changes import FileChange
from nonet.model.diff import (
    CONTEXT_LINES,
    MAX_MATCHES,
    Comparison,
    LineReference,
    SearchMatch,
    compile_search_pattern,
)
from nonet.util.job_context import get_current_job

_MAX_BATCH_FILES, _MAX_BATCH_LINES = 200, 100_000


def search_diff(
    repository: Path, comparison: Comparison, changes: list[FileChange], text: str
) -> list[SearchMatch]:
    """Return the paths, changed lines and context lines of `changes` that contain `text`."""
    matches = _find_matches(repository, comparison, changes, compile_search_pattern(text))
    return list(islice(matches, MAX_MATCHES))


def _find_matches(
    repository: Path, comparison: Comparison, changes: list[FileChange], pattern: re.Pattern[str]
) -> Iterator[SearchMatch]:
    for batch in _split_into_batches(changes):
        if get_current_job().cancelled.is_set():
            return
        for change, file in zip(batch, load_diffs(repository, comparison, batch), strict=True):
            if pattern.search(decode_line(change.path)):
                yield SearchMatch(change.path, None)
            for reference in _list_visible_lines(file):
                version = file.old if reference.old else file.new
                if pattern.search(decode_line(version.lines[reference.line])):
                    yield SearchMatch(change.path, reference)


def _split_into_batches(changes: list[FileChange]) -> Iterator[list[FileChange]]:
    """Yield batches that are large enough to amortize a git process, and small enough for memory."""
    batch: list[FileChange] = []
    line_count = 0
    for change in changes:
        batch.append(change)
        line_count += change.added + change.removed
        if len(batch) == _MAX_BATCH_FILES or line_count > _MAX_BATCH_LINES:
            yield batch
            batch, line_count = [], 0
    yield batch


def _list_visible_lines(file: CachedDiff) -> Iterator[LineReference]:
    hunks = file.diff.hunks
    next_line = 0
    for index, hunk in enumerate(hunks):
        limit = hunks[index + 1].new if index + 1 < len(hunks) else file.diff.lines
        context_start = max(next_line, hunk.new - CONTEXT_LINES)
        yield from (LineReference(False, line) for line in range(context_start, hunk.new))
        yield from (LineReference(True, line) for line in range(hunk.old, hunk.old_end))
        next_line = min(limit, hunk.new_end + CONTEXT_LINES)
        yield from (LineReference(False, line) for line in range(hunk.new, next_line))
