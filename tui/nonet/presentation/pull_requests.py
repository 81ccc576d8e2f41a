"""Formats the status of a pull request."""

import time

from nonet.config.themes import Theme
from nonet.model.pull_request import PullRequestStatus
from nonet.util.text import format_duration


def format_staleness(status: PullRequestStatus) -> str:
    """Return the age of `status` if it is no longer current, or else an empty string."""
    if not status.is_stale:
        return ""
    if not status.read_at:
        return "status unknown" if status.problem else "reading…"
    seconds = time.time() - status.read_at  # Screens redraw it once a minute.
    return f"as of {format_duration(seconds) if seconds >= 60 else '<1m'} ago"


def list_status_parts(status: PullRequestStatus) -> list[str]:
    """Return the phrases that follow the number, the most urgent first. The age qualifies all of them."""
    if not status.is_open:
        return [status.state]
    parts = [
        format_staleness(status),
        "has conflicts" if status.has_conflicts else "",
        f"checks {status.checks}" if status.checks else "",
        status.review.replace("_", " "),
        f"{status.unresolved_count:,} unresolved" if status.unresolved_count else "",
        "draft" if status.is_draft else "",
    ]
    parts = list(filter(None, parts))
    return ["open", *parts] if not parts or parts[0][0].isdigit() else parts  # not two numbers in a row


def format_status(status: PullRequestStatus) -> str:
    return " · ".join(list_status_parts(status))


def get_status_colour(status: PullRequestStatus, theme: Theme) -> str:
    return str(getattr(theme, get_status_colour_name(status)))


def get_status_colour_name(status: PullRequestStatus) -> str:
    if status.is_stale or not status.is_open:
        return "muted"
    if status.has_conflicts or status.checks == "failed":
        return "failed"
    if status.review == "changes_requested" or status.unresolved_count:
        return "blocked"
    return {"pending": "working", "passed": "idle"}.get(status.checks, "muted")


def format_link(status: PullRequestStatus) -> str:
    """Return the number as an OSC 8 hyperlink. `status.url` has been parsed, and is printable."""
    return f"\x1b]8;;{status.url}\x1b\\#{status.number}\x1b]8;;\x1b\\"
