"""Highlights the code and the diffs of a request, which are in no repository."""

import math
import re
import time
from itertools import groupby

from msgspec.structs import replace

from nonet.diff.highlighting import MAX_LINE_BYTES, FileHighlighter, TokenRanges
from nonet.diff.lines import build_spans
from nonet.diff.word_diff import Ranges, find_changed_words, pair_lines
from nonet.model.approval import Block, BlockLine
from nonet.model.diff import TokenStyle

_HIGHLIGHT_TIMEOUT_SECONDS = 1.0
_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")


def highlight_blocks(blocks: list[Block]) -> list[Block]:
    """Return `blocks` with the `lines` of each code and diff block. No line is truncated."""
    deadline = time.monotonic() + _HIGHLIGHT_TIMEOUT_SECONDS
    builders = {"code": _build_code_lines, "diff": _build_diff_lines}
    return [
        replace(block, lines=builders[block.kind](block, deadline))
        if block.kind in builders and block.text
        else block
        for block in blocks
    ]


def _lex_lines(file_name: str, lines: list[str], deadline: float) -> list[TokenRanges]:
    highlighter = FileHighlighter(file_name.encode(), [line.encode() for line in lines])
    if lines:  # Loading a lexer may take longer than the timeout.
        highlighter.get_token_ranges(0, math.inf)
    return [highlighter.get_token_ranges(index, deadline) or [] for index in range(len(lines))]


def _build_code_lines(block: Block, deadline: float) -> list[BlockLine]:
    lines = block.text.split("\n")
    token_ranges = _lex_lines(block.file_name, lines, deadline)
    return [
        BlockLine(build_spans(line, ranges, [])) for line, ranges in zip(lines, token_ranges, strict=True)
    ]


def _build_diff_lines(block: Block, deadline: float) -> list[BlockLine]:
    lines = [line or " " for line in block.text.split("\n")]
    old_ranges, new_ranges = (
        iter(_lex_lines(block.file_name, [line[1:] for line in lines if line[0] in signs], deadline))
        for signs in ("- ", "+ ")
    )
    changed_ranges = _find_changed_ranges(lines, deadline)
    old_number = new_number = 0
    result = []
    for index, line in enumerate(lines):
        text, changed = line[1:], changed_ranges.get(index, [])
        if line[0] == "-":
            result.append(BlockLine(build_spans(text, next(old_ranges), changed), "-", old_number))
        elif line[0] == "+":
            result.append(BlockLine(build_spans(text, next(new_ranges), changed), "+", new_number))
        elif line[0] == " ":
            next(old_ranges)
            result.append(BlockLine(build_spans(text, next(new_ranges), []), " ", new_number))
        else:
            header = _HUNK_HEADER.fullmatch(line)
            old_number, new_number = (int(header[1]), int(header[2])) if header else (0, 0)
            text = "" if header else line.removeprefix("@@").strip()
            result.append(BlockLine(build_spans(text, [(len(text), TokenStyle.ANNOTATION)], []), "@"))
        old_number += bool(old_number) and line[0] in "- "
        new_number += bool(new_number) and line[0] in "+ "
    return result


def _find_changed_ranges(lines: list[str], deadline: float) -> dict[int, Ranges]:
    """Return the changed words of each edited one of `lines`, by its index."""
    ranges: dict[int, Ranges] = {}
    for _, group in groupby(range(len(lines)), lambda index: lines[index][0] in "+-"):
        if time.monotonic() > deadline:
            break
        indexes = [index for index in group if len(lines[index]) <= MAX_LINE_BYTES]
        removed, added = ([index for index in indexes if lines[index][0] == sign] for sign in "-+")
        old, new = ([lines[index][1:] for index in side] for side in (removed, added))
        for before, after in pair_lines(old, new).items():
            ranges[removed[before]], ranges[added[after]] = find_changed_words(old[before], new[after])
    return ranges
