"""The parts of a diff that the server sends for display."""

import re
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from nonet.model.changes import FileChange, Hunk

CONTEXT_LINES = 3
"""Unchanged lines that show on each side of a hunk."""
MAX_MATCHES = 5000

_GENERATED_PATH = re.compile(
    rb"""( \.lock | \.lockb | \.lockfile | [-.]lock\.(json|ya?ml|hcl) | \.min\.(js|css) | \.(js|css)\.map
         | \.pb\.(go|cc|h) | _pb2(_grpc)?\.pyi? | \.generated\.\w+ | \.g\.dart
         | (^|/) (go\.sum | go\.work\.sum | npm-shrinkwrap\.json | Package\.resolved | pylock\.toml) )\Z""",
    re.VERBOSE,
)


class Comparison(Struct, frozen=True):
    """Two trees or commits, by id."""

    old: str
    new: str
    ignore_space: bool = False


class FileDiff(Struct, frozen=True):
    """The structure of one file's change: enough to lay out its rows, without their text."""

    hunks: list[Hunk]
    lines: int
    """The length of the new file."""
    notes: list[str]
    """Changes that the lines don't show: a mode, a size, line endings."""
    generated: bool = False


class TokenStyle(StrEnum):
    """The syntax class of a span. Each value is the key of its colour in a theme."""

    PLAIN = "text"
    KEYWORD = "keyword"
    STRING = "string"
    NUMBER = "number"
    COMMENT = "comment"
    FUNCTION = "function"
    TYPE = "type"
    OPERATOR = "operator"
    CONTROL_CHARACTER = "blocked"
    ANNOTATION = "muted"


class Span(NamedTuple):
    text: str
    style: TokenStyle = TokenStyle.PLAIN
    changed: bool = False


class DiffLine(Struct, array_like=True, gc=False):
    """Printable text, with tabs expanded."""

    spans: list[Span]
    coloured: bool
    """False if highlighting timed out, so that another request may return more spans."""


class LineReference(NamedTuple):
    """A line of a file: of its old version if `old`, else of its new one."""

    old: bool
    line: int


class LineRequest(Struct, array_like=True):
    change: FileChange
    line_references: list[LineReference]


class SearchMatch(NamedTuple):
    path: bytes
    line_reference: LineReference | None
    """None for a match in the path itself."""


def compile_search_pattern(text: str) -> re.Pattern[str]:
    """Return a pattern for the literal `text`. It ignores case unless `text` has a capital letter."""
    return re.compile(re.escape(text), re.NOFLAG if text != text.lower() else re.IGNORECASE)


def is_generated(path: bytes) -> bool:
    """Return whether `path` is the name of a generated file, such as a lock file."""
    return bool(_GENERATED_PATH.search(path))
