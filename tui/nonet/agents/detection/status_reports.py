"""Parses OSC 7501, with which a program reports its state."""

import binascii
import re
from functools import lru_cache

from nonet.model.agent import StatusReport
from nonet.util.text import escape_control_characters

QUERY = b"7501;?"
MAX_REPORT_BYTES = 4096
MAX_REPORTS = 64

_STATES = frozenset({"idle", "working", "done", "blocked", "error", "clear"})
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@lru_cache(maxsize=64)
def parse_report(body: bytes) -> StatusReport | None:
    """Parse the `body` of an OSC sequence. Return None unless it is a valid report."""
    number, _, pairs = body.decode(errors="replace").partition(";")
    if number != "7501" or len(body) > MAX_REPORT_BYTES or _CONTROL_CHARACTER.search(pairs):
        return None
    items = (pair.partition("=") for pair in pairs.split(":"))
    fields = {key.strip(): value.strip() for key, _, value in items}
    if fields.get("state") not in _STATES:
        return None
    text = _decode_text(fields.get("msg", "")) or _decode_text(fields.get("title", ""))
    return StatusReport(
        fields["state"],
        escape_control_characters(fields.get("id", "")),
        escape_control_characters(fields.get("kind", "")),
        text,
    )


def _decode_text(value: str) -> str:
    try:
        text = binascii.a2b_base64(value + "==").decode(errors="replace")
    except ValueError:
        return ""
    return escape_control_characters(" ".join(text.split()))


def apply_report(reports: list[StatusReport], report: StatusReport) -> list[StatusReport]:
    """Return `reports` after `report` has replaced the one with its id, or cleared it and its descendants."""
    if report.state == "clear":
        return [other for other in reports if report.id and not f"{other.id}/".startswith(f"{report.id}/")]
    remaining = [other for other in reports if other.id != report.id]
    if len(remaining) == MAX_REPORTS:
        remaining.remove(min(remaining, key=lambda other: not other.id or other.state == "blocked"))
    return [*remaining, report]
