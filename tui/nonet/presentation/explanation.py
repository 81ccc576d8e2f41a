"""Describes a pane's detected state, and the observation that it is based on."""

import time

from nonet.presentation.status import format_reset_time
from nonet.protocol.agents import Explanation
from nonet.util.text import escape_control_characters, format_count, format_duration

_PROGRESS_LABELS = {1: "a percentage", 2: "an error", 3: "busy", 4: "paused"}


def describe_detection(explanation: Explanation) -> list[tuple[str, str]]:
    """Return rows of a label and a value, with the signals in order of priority."""
    status, detection, observation = explanation.status, explanation.detection, explanation.observation
    rows = [("state", f"{status.state} for {format_duration(time.time() - status.since)}")]
    rows += [("detail", status.detail)] if status.detail else []
    if status.failure:
        notes = (status.failure.kind, format_reset_time(status), "`nonet continue` resumes the turn")
        rows.append(("failure", "; ".join(filter(None, notes))))
    rows.append(("because", detection.reason))
    if status.queued_count:
        reason = status.delay_reason or "one is being sent"
        rows.append(("queue", f"{format_count(status.queued_count, 'message')}: {reason}"))
    if status.asks_trust:
        rows.append(("trust", "`nonet agents --trust` answers this in every clone of the repository"))
    if observation:
        reports = [
            " ".join(filter(None, (report.state, report.id, report.kind, report.text)))
            for report in observation.reports
        ]
        last_output = (
            "none yet" if observation.quiet is None else f"last {format_duration(observation.quiet)} ago"
        )
        rows += [
            ("reports", "; ".join(reports) or "none (OSC 7501)"),
            ("title", observation.title.strip() or "none"),
            ("progress", _PROGRESS_LABELS.get(observation.progress, "none")),
            ("cursor", f"column {observation.cursor[0] + 1}, row {observation.cursor[1] + 1}"),
            ("output", last_output),
        ]
    rows.append(("records", describe_transcript(explanation)))
    return [(label, escape_control_characters(value)) for label, value in rows]


def describe_transcript(explanation: Explanation) -> str:
    problem = escape_control_characters(explanation.transcript_problem)
    if not (count := explanation.transcript_entry_count):
        return f"no transcript: {problem}"
    return f"no transcript of a part, and no usage: {problem}" if problem else f"{count:,} transcript entries"
