"""Splits the requested lines of a diff into printable spans of one style each."""

import time
from bisect import bisect_right
from itertools import pairwise
from pathlib import Path

from nonet.diff.file_cache import CachedDiff, cache_diffs, load_diffs
from nonet.diff.highlighting import MAX_LINE_BYTES, TokenRanges, decode_line
from nonet.diff.word_diff import Ranges, find_changed_words, pair_lines
from nonet.model.changes import SYMLINK, FileChange, Hunk
from nonet.model.diff import Comparison, DiffLine, LineReference, LineRequest, Span, TokenStyle
from nonet.util.text import escape_control_characters, format_size

_TAB_WIDTH = 4
_CHUNK_LINES = 200
"""A long hunk's lines are paired this many at a time, so that only visible lines cost time."""


def read_diff_lines(
    repository: Path, comparison: Comparison, line_requests: list[LineRequest], highlight_timeout: float
) -> list[list[DiffLine]]:
    """Return the lines of `line_requests`. After `highlight_timeout` seconds, omit syntax highlighting.

    This needs no cancellation: lexing of a file stops when its lines are no longer requested.
    """
    changes = [request.change for request in line_requests]
    files = load_diffs(repository, comparison, changes)
    deadline = time.monotonic() + highlight_timeout
    lines = [
        [_build_line(request.change, file, reference, deadline) for reference in request.line_references]
        for request, file in zip(line_requests, files, strict=True)
    ]
    cache_diffs(comparison, zip(changes, files, strict=True))
    return lines


def _build_line(change: FileChange, file: CachedDiff, reference: LineReference, deadline: float) -> DiffLine:
    version, file_text = (change.old, file.old) if reference.old else (change.new, file.new)
    raw_line = file_text.lines[reference.line]
    hunk = _find_hunk(file.diff.hunks, reference)
    token_ranges = file_text.highlighter.get_token_ranges(reference.line, deadline)
    is_truncated = len(raw_line) > MAX_LINE_BYTES
    paired_line = None
    if hunk and (token_ranges is not None or is_truncated):
        paired_line = _find_paired_line(file, hunk, reference)
    start = _find_first_difference(raw_line, paired_line) if paired_line and is_truncated else 0
    text = decode_line(raw_line[start : start + MAX_LINE_BYTES])
    changed_ranges: Ranges = []
    if paired_line:
        other = decode_line(paired_line[start : start + MAX_LINE_BYTES])
        removed, added = find_changed_words(text, other) if reference.old else find_changed_words(other, text)
        changed_ranges = removed if reference.old else added
    spans = build_spans(text, token_ranges or [], changed_ranges)
    if start:
        spans.insert(0, Span(f"{format_size(start)} unchanged … ", TokenStyle.ANNOTATION))
    if (omitted_bytes := len(raw_line.rstrip(b"\r\n")) - start - MAX_LINE_BYTES) > 0:
        spans.append(Span(f" … {format_size(omitted_bytes)} more", TokenStyle.CONTROL_CHARACTER))
    if hunk and raw_line.removesuffix(b"\n").endswith(b"\r") and not _is_crlf_throughout(file, raw_line):
        spans.append(Span("␍", TokenStyle.CONTROL_CHARACTER))
    if hunk and not raw_line.endswith(b"\n") and version.mode != SYMLINK:
        spans.append(Span("  ⊘ no final newline", TokenStyle.ANNOTATION))
    return DiffLine(spans, coloured=token_ranges is not None)


def _is_crlf_throughout(file: CachedDiff, line: bytes) -> bool:
    return line.endswith(b"\n") and {file.old.line_endings, file.new.line_endings} <= {"CRLF", ""}


def _find_hunk(hunks: list[Hunk], reference: LineReference) -> Hunk | None:
    index = bisect_right(hunks, reference.line, key=lambda hunk: hunk.old if reference.old else hunk.new)
    hunk = hunks[index - 1] if index else None
    return hunk if hunk and reference.line < (hunk.old_end if reference.old else hunk.new_end) else None


def _find_paired_line(file: CachedDiff, hunk: Hunk, reference: LineReference) -> bytes | None:
    """Return the line on the other side of `hunk` that corresponds to `reference`, or None."""
    if not (hunk.old_count and hunk.new_count):
        return None
    chunk_index, offset = divmod(reference.line - (hunk.old if reference.old else hunk.new), _CHUNK_LINES)
    old, new = hunk.old + chunk_index * _CHUNK_LINES, hunk.new + chunk_index * _CHUNK_LINES
    removed = file.old.lines[old : min(old + _CHUNK_LINES, hunk.old_end)]
    added = file.new.lines[new : min(new + _CHUNK_LINES, hunk.new_end)]
    if not (removed and added):
        return None
    if (pairs := file.line_pairs.get((old, new))) is None:
        prefixes = ([decode_line(line[:1000]) for line in lines] for lines in (removed, added))
        pairs = file.line_pairs[old, new] = pair_lines(*prefixes)
    if reference.old:
        return added[pairs[offset]] if offset in pairs else None
    return next((removed[before] for before, after in pairs.items() if after == offset), None)


def _find_first_difference(line: bytes, other: bytes, step: int = 200) -> int:
    """Return an offset shortly before the first byte in which `line` differs from `other`."""
    difference = next((i for i in range(0, len(line), step) if line[i : i + step] != other[i : i + step]), 0)
    return max(0, difference - step)


def build_spans(text: str, token_ranges: TokenRanges, changed_ranges: Ranges) -> list[Span]:
    ends = [end for end, _ in token_ranges]
    edges = [edge for word in changed_ranges for edge in word]
    unprintable = [] if text.isprintable() else [i for i, char in enumerate(text) if not char.isprintable()]
    boundaries = {0, len(text), *ends, *edges, *unprintable, *(index + 1 for index in unprintable)}
    spans: list[Span] = []
    column = 0
    for start, end in pairwise(sorted(boundary for boundary in boundaries if boundary <= len(text))):
        fragment, token_index = text[start:end], bisect_right(ends, start)
        style = token_ranges[token_index][1] if token_index < len(token_ranges) else TokenStyle.PLAIN
        if fragment == "\t":
            fragment = " " * (_TAB_WIDTH - column % _TAB_WIDTH)
        elif (escaped := escape_control_characters(fragment)) != fragment:
            fragment, style = escaped, TokenStyle.CONTROL_CHARACTER
        column += len(fragment)
        changed = bisect_right(edges, start) % 2 == 1
        if spans and spans[-1][1:] == (style, changed):  # keeps a joined emoji in one span
            fragment = spans.pop().text + fragment
        spans.append(Span(fragment, style, changed))
    return spans
