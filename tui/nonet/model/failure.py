"""Why a turn ended without a reply, and the classification of an agent's error text."""

import re
from enum import StrEnum
lazy from datetime import datetime, timedelta

import msgspec

from nonet.util.text import escape_control_characters

MAX_FAILURE_MESSAGE_LENGTH = 300
UNKNOWN_CAUSE_MESSAGE = "The turn failed."


class FailureKind(StrEnum):
    USAGE_LIMIT = "usage_limit"
    RATE_LIMIT = "rate_limit"
    AUTH = "auth"
    CONTEXT = "context"
    SERVER = "server"
    BUDGET = "budget"
    INTERRUPTED = "interrupted"
    OTHER = "other"

    @property
    def label(self) -> str:
        return _LABELS.get(self) or self.replace("_", " ")

    @property
    def is_reported_by_agent(self) -> bool:
        """Whether the agent ended the turn. Otherwise nonet did, and the agent's own error is irrelevant."""
        return self not in (FailureKind.BUDGET, FailureKind.INTERRUPTED)


_LABELS = {
    FailureKind.AUTH: "login failed",
    FailureKind.CONTEXT: "context full",
    FailureKind.SERVER: "server error",
    FailureKind.BUDGET: "over budget",
    FailureKind.OTHER: "failed",
}


class Failure(msgspec.Struct, frozen=True):
    kind: FailureKind
    message: str
    """One printable line."""
    resets_at: float | None = None
    """When the limit resets, in seconds since the epoch."""

    @property
    def summary(self) -> str:
        return self.message if self.kind is FailureKind.OTHER else f"{self.kind.label}: {self.message}"


# The first match decides. A usage limit is also a 429, and a context overflow is also a 400.
_PATTERNS_BY_KIND = {
    FailureKind.CONTEXT: (
        r"context.?(?:window|length|limit|overflow)|(?:prompt|input) is too long"
        r"|exceeds the maximum number of tokens|token.limits?\b"
    ),
    FailureKind.USAGE_LIMIT: (
        r"usage.limit|(?:hit|reached) your (?!rate).{0,30}limit|(?:hour|weekly|session) limit|daily quota"
        r"|insufficient.(?:quota|credit|balance)|exceeded your (?:current|monthly) quota|quota exceeded\."
        r"|credit balance|out of (?:credit|extra usage)|billing.error|payment required|(?<![:.\d])\b402\b"
    ),
    FailureKind.AUTH: (
        r"authenticat|unauthori[sz]ed|api.key|/login|not logged in|token .{0,20}(?:expired|revoked)"
        r"|sign in again|(?<![:.\d])\b40[13]\b"
    ),
    FailureKind.RATE_LIMIT: r"rate.?limit|too many requests|resource.exhausted|(?<![:.\d])\b429\b",
    FailureKind.SERVER: (
        r"server.?error|overloaded|unavailable|high demand|at capacity|bad gateway|timed? ?out|connect"
        r"|fetch failed|(?<![:.\d])\b5[0-2]\d\b"
    ),
}
_JSON_MESSAGE = r'"message":\s*"((?:[^"\\]|\\.)+)"'
_RESET_TIME = r"(?i:\b(?:resets|resets at|try again at) (\d\d?)(?::(\d\d))? ?([ap])m)\b(?! ?(?:\(|[A-Z]{2}))"
_SECONDS_PER_MINUTE = 60


def classify_failure(
    text: str, status_code: int | None = None, *, resets_at: float | None = None, now: float = 0
) -> Failure:
    """Return the failure that an agent's error `text` and the HTTP `status_code` describe.

    If `now`, the time of the error, is given, a local reset time in `text` is the default for `resets_at`.
    """
    text = " ".join(text[:4000].split())
    subject = f"{status_code or ''} {text}".lower()
    kinds = (kind for kind, pattern in _PATTERNS_BY_KIND.items() if re.search(pattern, subject))
    kind = next(kinds, FailureKind.OTHER)
    if now and resets_at is None and kind is FailureKind.USAGE_LIMIT:
        resets_at = _parse_reset_time(text, now)
    message = match[1] if (match := re.search(_JSON_MESSAGE, text)) else text or UNKNOWN_CAUSE_MESSAGE
    return Failure(kind, escape_control_characters(message)[:MAX_FAILURE_MESSAGE_LENGTH], resets_at)


def _parse_reset_time(text: str, now: float) -> float | None:
    """Return the end of the minute that `text` names. Return None if it has a date or a time zone."""
    match = re.search(_RESET_TIME, text)
    if not match or int(match[1]) > 12 or int(match[2] or 0) > 59:
        return None
    hour = int(match[1]) % 12 + 12 * (match[3].lower() == "p")
    reset = datetime.fromtimestamp(now).replace(hour=hour, minute=int(match[2] or 0), second=0, microsecond=0)
    if reset.timestamp() + _SECONDS_PER_MINUTE < now:
        reset += timedelta(days=1)
    return reset.timestamp() + _SECONDS_PER_MINUTE
