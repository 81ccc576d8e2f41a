"""Validates and generates the names of panes, lanes, layouts and sessions."""

import re
import unicodedata
lazy from collections.abc import Container

from nonet.util.errors import InvalidArgumentError
from nonet.util.text import escape_control_characters

MAX_NAME_LENGTH = 48
_STOP_WORDS = frozenset(
    "a all also an and any are as at be by for from i in into is it its just me my of on our please pls "
    "should so some that the these this those to us we with you your".split()
)
# The phrases with which people open a request. Later in a sentence, the same words have a meaning.
_OPENING_FILLER = re.compile(
    r"(?:\W*+(?:hi|hey|hello|ok(?:ay)?|now|so|then|next|first|thanks|please|kindly|just|also|maybe|quickly"
    r"|(?:can|could|would|will|shall) (?:you|we)(?: mind)?|(?:(?:you|we|me) )?(?:to|should)|let'?s|let us"
    r"|(?:i|we|you)(?:'d| would)? (?:like|want|need|have|think)|help (?:me|us)|go ahead and|try (?:to|and)"
    r"|make sure|is it possible|it would be \w+(?: if)?|(?:take|have) a look at|look into"
    r"|(?:your|the) (?:task|job|goal) is)\b(?![-.]\w))*+"
)


def validate_name(name: str, kind: str) -> str:
    """Return `name` in NFC, if it is safe as a directory, a branch and a shell word. `kind` is for errors."""
    name = unicodedata.normalize("NFC", name)
    if not re.fullmatch(r"\w[\w.-]*", name) or ".." in name or name.endswith((".", ".lock")):
        raise InvalidArgumentError(
            f'"{escape_control_characters(name[:80])}" can\'t name a {kind}.',
            hint='Use letters, digits, "-" and "_".',
            code="invalid_name",
        )
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidArgumentError(
            f"The {kind} name is too long: it has {len(name):,} characters.",
            hint=f"Use at most {MAX_NAME_LENGTH} characters.",
            code="invalid_name",
        )
    if kind == "pane" and name.isdigit():
        raise InvalidArgumentError(
            f"{name} can't name a pane, because a number means a slot.",
            hint="Add a letter.",
            code="invalid_name",
        )
    return name


def derive_name(text: str) -> str:
    """Return a short name from the first words of `text` that are not filler, or else an empty string."""
    text = _OPENING_FILLER.sub("", " ".join(text[:400].lower().replace("’", "'").split()), count=1)
    words = re.findall(r"[^\W_]+", re.sub(r"'(?:s|d|ll|re|ve|m)\b|'(?=t\b)", "", text))
    words = [word for word in words if word not in _STOP_WORDS]
    name = "-".join(words[:3])[:24].rstrip("-")
    return "" if name.isdigit() else name


def append_number(stem: str, number: int) -> str:
    """Return `stem-number`, with `stem` truncated to keep the result within `MAX_NAME_LENGTH`."""
    suffix = f"-{number}"
    return stem[: MAX_NAME_LENGTH - len(suffix)] + suffix


def find_unused_name(stem: str, taken: Container[str]) -> str:
    """Return `stem`, or the first of `stem-2`, `stem-3`, … that is not in the case-folded `taken`."""
    name, number = stem, 1
    while name.casefold() in taken:
        number += 1
        name = append_number(stem, number)
    return name
