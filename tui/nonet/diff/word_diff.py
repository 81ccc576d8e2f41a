"""Pairs removed lines with added lines, and finds the words that differ between them."""

import re
lazy from difflib import SequenceMatcher

_TOKEN = re.compile(r"\w+|\s+|.")
_LOOKAHEAD_LINES = 12
_MAX_TOKENS = 300
"""Matching is quadratic, so with more tokens the whole middle of a line counts as changed."""

type Ranges = list[tuple[int, int]]


def _split_words(line: str) -> set[str]:
    return set(re.findall(r"\w+|[^\w\s]", line[:1000]))


def _compute_similarity(old: set[str], new: set[str]) -> float:
    """Return the similarity of two lines, from 0 to 1. Words are weighted by their length."""
    total = sum(map(len, old)) + sum(map(len, new))
    return 2 * sum(map(len, old & new)) / total if total else 1


def pair_lines(removed: list[str], added: list[str]) -> dict[int, int]:
    """Map the index of each edited line in `removed` to its index in `added`. Pairs never cross."""
    old, new = list(map(_split_words, removed)), list(map(_split_words, added))
    threshold = 0.2 if len(old) == len(new) == 1 else 0.45
    pairs = {}
    start = 0
    for index, words in enumerate(old):
        candidates = range(start, min(start + _LOOKAHEAD_LINES, len(new)))
        scores = ((_compute_similarity(words, new[i]), -i) for i in candidates)  # the first wins a tie
        similarity, negated_index = max(scores, default=(0, 0))
        best = -negated_index
        has_better_match = similarity >= threshold and any(
            _compute_similarity(other, new[best]) > similarity for other in old[index + 1 : index + 3]
        )
        if similarity >= threshold and not has_better_match and (words or best == start):
            pairs[index] = best
            start = best + 1
    return pairs


def find_changed_words(old: str, new: str) -> tuple[Ranges, Ranges]:
    """Return the column ranges of `old` that `new` lacks, and those of `new` that `old` lacks."""
    old_tokens, new_tokens = _TOKEN.findall(old), _TOKEN.findall(new)
    prefix_count = _count_common_prefix(old_tokens, new_tokens)
    suffix_count = _count_common_prefix(old_tokens[prefix_count:][::-1], new_tokens[prefix_count:][::-1])
    start = sum(map(len, old_tokens[:prefix_count]))
    old_tokens = old_tokens[prefix_count : len(old_tokens) - suffix_count]
    new_tokens = new_tokens[prefix_count : len(new_tokens) - suffix_count]
    if max(len(old_tokens), len(new_tokens)) > _MAX_TOKENS:
        blocks = []
    else:
        blocks = SequenceMatcher(None, old_tokens, new_tokens, autojunk=False).get_matching_blocks()[:-1]
    # A lone space or comma between two changes would only fragment the highlighting.
    blocks = [block for block in blocks if len("".join(old_tokens[block.a : block.a + block.size])) > 1]
    return (
        _find_gaps(old_tokens, [(block.a, block.size) for block in blocks], start),
        _find_gaps(new_tokens, [(block.b, block.size) for block in blocks], start),
    )


def _count_common_prefix(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (first, second) in pairs if first != second), min(len(old), len(new)))


def _find_gaps(tokens: list[str], matching_blocks: list[tuple[int, int]], column: int) -> Ranges:
    """Return the column ranges of the `tokens` outside `matching_blocks`. `tokens` start at `column`."""
    ranges = []
    position = 0
    for start, size in [*matching_blocks, (len(tokens), 0)]:
        if length := sum(map(len, tokens[position:start])):
            ranges.append((column, column + length))
        column += length + sum(map(len, tokens[start : start + size]))
        position = start + size
    return ranges
