"""Highlights syntax with Pygments, which lexes a file from its start to the last requested line."""

import re
import sys
import threading
import time
from array import array
from functools import cache, lru_cache
lazy from collections.abc import Iterator

lazy from pygments import lexers
lazy from pygments.lexer import Lexer
lazy from pygments.util import ClassNotFound

from nonet.model.diff import TokenStyle

_MAX_FILE_BYTES = 4 << 20
MAX_LINE_BYTES = 10_000
"""Lexers backtrack on long lines while they hold the GIL, so a minified file stays plain."""
MAX_LINE_SECONDS = 1.0
"""Some text makes a lexer search the whole file at each step. From such a line on, the file stays plain."""
_STYLE_BY_INDEX = list(TokenStyle)
_INDEX_BY_STYLE = {style: index for index, style in enumerate(TokenStyle)}
_STYLE_BITS = 8
_LEXER_BYTES = 8000
"""The state of a suspended lexer, without its text."""

type TokenRanges = list[tuple[int, TokenStyle]]
"""The end column and the style of each range of a line."""

# The most specific token type decides.
_STYLE_BY_TOKEN = {
    "Keyword": TokenStyle.KEYWORD,
    "Keyword.Type": TokenStyle.TYPE,
    "Keyword.Constant": TokenStyle.NUMBER,
    "Operator": TokenStyle.OPERATOR,
    "Operator.Word": TokenStyle.KEYWORD,
    "Punctuation": TokenStyle.OPERATOR,
    "Comment": TokenStyle.COMMENT,
    "Comment.Preproc": TokenStyle.KEYWORD,
    "Literal.String": TokenStyle.STRING,
    "Literal.String.Escape": TokenStyle.NUMBER,
    "Literal.String.Interpol": TokenStyle.NUMBER,
    "Literal.Number": TokenStyle.NUMBER,
    "Literal.Date": TokenStyle.NUMBER,
    "Name.Constant": TokenStyle.NUMBER,
    "Name.Function": TokenStyle.FUNCTION,
    "Name.Decorator": TokenStyle.FUNCTION,
    "Name.Tag": TokenStyle.FUNCTION,
    "Name.Attribute": TokenStyle.TYPE,
    "Name.Builtin": TokenStyle.TYPE,
    "Name.Class": TokenStyle.TYPE,
    "Name.Exception": TokenStyle.TYPE,
    "Generic.Heading": TokenStyle.FUNCTION,
    "Generic.Subheading": TokenStyle.FUNCTION,
    "Generic.Strong": TokenStyle.KEYWORD,
    "Generic.Emph": TokenStyle.KEYWORD,
}


def decode_line(line: bytes) -> str:
    """Decode `line` without its ending. Invalid UTF-8 is escaped, so that a change to it is visible."""
    return line.removesuffix(b"\n").removesuffix(b"\r").decode(errors="backslashreplace")


class FileHighlighter:
    """Computes the token ranges of one file's lines, on demand."""

    def __init__(self, path: bytes, lines: list[bytes]) -> None:
        # Packed, since a tuple for each range takes twenty times the memory.
        self._packed_ranges = array("I")
        self._line_offsets = array("I", [0])
        self._path, self._lines = path, lines
        self._pending_lines: Iterator[TokenRanges] | None = None
        self._lexer_bytes = 0
        self._lock = threading.Lock()

    @property
    def size_bytes(self) -> int:
        return sys.getsizeof(self._packed_ranges) + sys.getsizeof(self._line_offsets) + self._lexer_bytes

    def get_token_ranges(self, line: int, deadline: float) -> TokenRanges | None:
        """Return the ranges of the line at index `line`, or None if the lexer misses `deadline`."""
        with self._lock:
            while len(self._line_offsets) <= line + 1:
                if time.monotonic() > deadline:
                    return None
                if not self._lex_next_line():
                    return []
            packed = self._packed_ranges[self._line_offsets[line] : self._line_offsets[line + 1]]
        return [(value >> _STYLE_BITS, _STYLE_BY_INDEX[value % (1 << _STYLE_BITS)]) for value in packed]

    def _lex_next_line(self) -> bool:
        """Store the ranges of one more line. Return False if the lexer has stopped."""
        if self._pending_lines is None:
            text = _decode_for_lexer(self._lines)
            self._pending_lines, self._lexer_bytes = (
                _lex_lines(self._path, text),
                _LEXER_BYTES + sys.getsizeof(text),
            )
        if (ranges := next(self._pending_lines, None)) is not None:
            self._packed_ranges.extend(end << _STYLE_BITS | _INDEX_BY_STYLE[style] for end, style in ranges)
            self._line_offsets.append(len(self._packed_ranges))
        if ranges is None or len(self._line_offsets) > len(self._lines):
            self._pending_lines, self._lexer_bytes = iter(()), 0
        return ranges is not None


def _decode_for_lexer(lines: list[bytes]) -> str:
    """Return the text of `lines`, or an empty string if it exceeds a limit."""
    sizes = list(map(len, lines))
    if not lines or sum(sizes) > _MAX_FILE_BYTES or max(sizes) > MAX_LINE_BYTES:
        return ""
    return "\n".join(map(decode_line, lines)) + "\n"


def _lex_lines(path: bytes, content: str) -> Iterator[TokenRanges]:
    if not content:
        return
    filename = decode_line(path.rpartition(b"/")[2])
    lexer = _find_lexer_by_filename(filename) or _find_lexer_by_shebang(content.partition("\n")[0])
    if lexer is None:
        return
    ranges: TokenRanges = []
    column = 0
    tokens = lexer().get_tokens_unprocessed(content)
    start_time = time.thread_time()
    for _, token, text in tokens:
        if time.thread_time() - start_time > MAX_LINE_SECONDS:
            return
        style = _get_style(token)
        for index, fragment in enumerate(text.split("\n")):
            if index:
                yield ranges
                ranges, column, start_time = [], 0, time.thread_time()
            if fragment:
                column += len(fragment)
                if ranges and ranges[-1][1] is style:
                    ranges.pop()
                ranges.append((column, style))


@cache
def _get_style(token: tuple[str, ...]) -> TokenStyle:
    return _STYLE_BY_TOKEN.get(".".join(token)) or (_get_style(token[:-1]) if token else TokenStyle.PLAIN)


@lru_cache(maxsize=1024)
def _find_lexer_by_filename(name: str) -> type[Lexer] | None:
    return lexers.find_lexer_class_for_filename(name)


def _find_lexer_by_shebang(first_line: str) -> type[Lexer] | None:
    if program := re.match(r"#!\s*\S*/(?:env\s+(?:-S\s+)?)?([a-z]+)", first_line):
        try:
            return lexers.find_lexer_class_by_name("js" if program[1] == "node" else program[1])
        except ClassNotFound:
            pass
    return None
