"""Sanitizes and formats text for display."""

import unicodedata
lazy from collections.abc import Sequence

lazy from rich.cells import cell_len

# Controls, format characters (bidirectional overrides among them), surrogates, unassigned, line breaks.
_INVISIBLE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Cn", "Zl", "Zp"})
_JOINERS = "\u200c\u200d"  # emoji and several scripts need them


def escape_control_characters(text: str | bytes) -> str:
    """Return `text` as one line, with each character that could act on a terminal replaced by a symbol."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    return text if text.isprintable() else "".join(map(_escape_character, text))


def _escape_character(char: str) -> str:
    if char in _JOINERS or unicodedata.category(char) not in _INVISIBLE_CATEGORIES:
        return char
    if char < " ":
        return chr(0x2400 + ord(char))
    return f"<U+{ord(char):04X}>"


def escape_file_references(text: str) -> str:
    """Escape each `@` in `text`. In a message, agents replace `@PATH` with that file's content."""
    return text.replace("@", "\\@")


def is_utf8(text: str) -> bool:
    """Return False if `text` was decoded from a file name that is not UTF-8."""
    return not any("\ud800" <= char <= "\udfff" for char in text)


def measure_width(text: str) -> int:
    """Return the number of terminal cells that printable `text` takes."""
    return len(text) if text.isascii() else cell_len(text)


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_list(names: list[str], limit: int = 5) -> str:
    """Join the first `limit` of `names`, and count the rest."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def format_duration(seconds: float) -> str:
    """Format `seconds` in their largest whole unit, such as `2m`."""
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(0, int(seconds))}s"


def format_size(number: float) -> str:
    """Format a `number` of bytes, such as `1.5 MB`."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if number >= scale:
            return f"{number / scale:.1f} {unit}"
    return format_count(int(number), "byte")


def format_paths(paths: Sequence[bytes], limit: int = 5) -> str:
    return format_list([escape_control_characters(path) for path in paths], limit)
