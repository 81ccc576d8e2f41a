"""Proposes a commit message for work that the agent hasn't committed."""

import re

from nonet.util.text import escape_control_characters

_REQUEST_PHRASE = re.compile(
    r"(?:(?:hi|hey|hello|ok|okay|so|now|please|pls|kindly)\b[,!]?\s+|(?:can|could|would|will) (?:you|u|we)\s+"
    r"|I(?:(?:'d| would) like| want| need)(?: you)? to\s+|let's\s+|go ahead and\s+|help me(?: to)?\s+)+",
    re.IGNORECASE,
)
_CLOSING_PHRASE = re.compile(
    r"(?:,? (?:for me|please))*[?.!]*(?: (?:thanks|thank you)[.!]*)?$", re.IGNORECASE
)
_MAX_SUBJECT_CHARACTERS = 300


def propose_message(title: str, task: str) -> str:
    """Return the conversation's `title` if the agent wrote one, or else `task` as an instruction."""
    title, task = escape_control_characters(" ".join(title.split())), task.strip()
    # An agent that generates no title uses the start of the prompt.
    if title and not " ".join(task.split()).startswith(title.rstrip(".…")):
        return _format_imperative(title)
    subject, newline, body = task.partition("\n")
    return f"{_format_imperative(subject)}{newline}{body}"


def _format_imperative(line: str) -> str:
    match = _REQUEST_PHRASE.match(line)
    if not match or not (rest := line[match.end() :]):
        return line
    if len(rest) <= _MAX_SUBJECT_CHARACTERS:
        rest = _CLOSING_PHRASE.sub("", rest, count=1) or rest
    return rest[0].upper() + rest[1:].replace("? ", ". ", 1)
