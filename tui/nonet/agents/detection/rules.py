"""Detects a program's state from an observation, using the most reliable signal that is available."""

import time

from msgspec.structs import replace

from nonet.agents.detection.screen_patterns import extract_text, matches_screen
from nonet.config.profiles import Profile, StateRule, compile_screen_pattern
from nonet.model.agent import AgentState, DetectionSource, ScreenObservation, StateDetection
from nonet.model.failure import classify_failure
from nonet.util.text import escape_control_characters

QUIET_SECONDS = 2.0
STARTUP_SECONDS = 10.0

_MAX_QUESTION_LENGTH = 200
_DEFAULT_QUESTIONS = {
    "permission": "Asks for permission",
    "question": "Asks a question",
    "auth": "Asks you to log in",
}
_ACTIVE_PROGRESS_STATES = (1, 3)  # in OSC 9;4, a percentage and indeterminate


def detect_state(observation: ScreenObservation, profile: Profile | None) -> StateDetection:
    """Return the state that `observation` indicates. `profile` is None for a plain command."""
    rules, question_patterns = (profile.rules, profile.questions) if profile else ([], [])
    report_rules = [rule for rule in rules if rule.report]
    dialog_rules = [rule for rule in rules if not rule.report and (rule.state == "blocked" or rule.close)]
    other_rules = [rule for rule in rules if not (rule.report or rule.state == "blocked" or rule.close)]
    title_rules = [rule for rule in other_rules if rule.title]
    screen_rules = [rule for rule in other_rules if not rule.title]
    return (
        _detect_from_reports(observation, report_rules, question_patterns)
        # A dialog has priority over the title, which may still say Ready.
        or _detect_from_rules(observation, dialog_rules + title_rules, question_patterns)
        or _detect_from_progress(observation)
        or _detect_from_rules(observation, screen_rules, question_patterns)
        or _detect_from_activity(observation, profile)
    )


def get_seconds_until_state_change(observation: ScreenObservation) -> float | None:
    """Return when a state that was inferred from activity could change without new output, or None."""
    delays = [QUIET_SECONDS - (observation.age if observation.quiet is None else observation.quiet)]
    if not observation.was_ready:
        delays.append(STARTUP_SECONDS - observation.age)
    return min((delay for delay in delays if delay > 0), default=None)


def _detect_from_reports(
    observation: ScreenObservation, rules: list[StateRule], question_patterns: list[str]
) -> StateDetection | None:
    """Return the reported state, unless one of `rules` gives the report another meaning."""
    candidates = (
        [report for report in observation.reports if report.state == "blocked"]
        or [report for report in observation.reports if not report.id]
        or [report for report in observation.reports if report.state == "working"]
    )
    if not candidates:
        return None
    report = candidates[-1]
    reason = f"It reports `{report.state}`{f' for {report.id}' if report.id else ''}."
    report_lines = "\n".join(str(other) for other in observation.reports if other.state == report.state)
    for rule in rules:
        if compile_screen_pattern(rule.report).search(report_lines) and _matches_rule(observation, rule):
            detection = _apply_rule(observation, rule, question_patterns, report.text)
            return replace(detection, source="report", reason=f"{reason} {detection.reason}")
    match report.state:
        case "blocked":
            question = (
                report.text
                or extract_text(observation, question_patterns)
                or _DEFAULT_QUESTIONS.get(report.kind, "")
            )
            return StateDetection(AgentState.BLOCKED, "report", reason, question[:_MAX_QUESTION_LENGTH])
        case "working":
            return StateDetection(AgentState.WORKING, "report", reason)
        case "error":
            failure = classify_failure(report.text, now=time.time())
            return StateDetection(AgentState.IDLE, "report", reason, failure=failure)
    return StateDetection(AgentState.IDLE, "report", reason)


def _detect_from_rules(
    observation: ScreenObservation, rules: list[StateRule], question_patterns: list[str]
) -> StateDetection | None:
    for rule in rules:
        if rule.state == "working" and not (rule.title or rule.screen or observation.was_ready):
            continue  # A program that hasn't read input yet is still starting.
        if _matches_rule(observation, rule):
            return _apply_rule(observation, rule, question_patterns)
    return None


def _apply_rule(
    observation: ScreenObservation, rule: StateRule, question_patterns: list[str], report_text: str = ""
) -> StateDetection:
    """Return the state that `rule` indicates, given that it matches `observation`."""
    source: DetectionSource = "title" if rule.title else "screen"
    reason, detail = f"It matches the rule {rule}.", escape_control_characters(rule.detail)
    if rule.state == "failed":
        screen_text = extract_text(observation, [rule.screen]) if rule.screen else ""
        failure = classify_failure(detail or report_text or screen_text, now=time.time())
        state = AgentState.BLOCKED if rule.close else AgentState.IDLE
        return StateDetection(state, source, reason, failure=failure, closing_keys=tuple(rule.close))
    if rule.state == "blocked":
        detail = detail or extract_text(observation, question_patterns) or "Shows a dialog"
    return StateDetection(AgentState(rule.state), source, reason, detail[:_MAX_QUESTION_LENGTH])


def _matches_rule(observation: ScreenObservation, rule: StateRule) -> bool:
    return (
        rule.reading in (None, observation.reading)
        and (not rule.title or compile_screen_pattern(rule.title).search(observation.title) is not None)
        and (not rule.screen or matches_screen(observation, rule.screen))
    )


def _detect_from_progress(observation: ScreenObservation) -> StateDetection | None:
    if observation.progress in _ACTIVE_PROGRESS_STATES:
        return StateDetection(AgentState.WORKING, "progress", "It shows a progress bar.")
    return None


def _detect_from_activity(observation: ScreenObservation, profile: Profile | None) -> StateDetection:
    expects_signal = profile is not None and bool(profile.rules) and not observation.was_ready
    if expects_signal and observation.age < STARTUP_SECONDS:
        state, reason = AgentState.STARTING, "It has only just started, and has signalled no state yet."
    elif observation.quiet is None and observation.age < QUIET_SECONDS:
        state, reason = AgentState.STARTING, "It has only just started, and has written nothing yet."
    elif observation.quiet is not None and observation.quiet < QUIET_SECONDS:
        state, reason = AgentState.WORKING, "It reports no state, and wrote in the last two seconds."
    elif profile is None or profile.plain:
        state, reason = AgentState.IDLE, "It reports no state, and has been quiet for two seconds."
    elif not profile.rules:
        state = AgentState.UNKNOWN
        reason = (
            "It reports no state, so it may be showing a dialog. "
            f"In config.toml, give [agents.{profile.name}] `rules`, or `plain = true` if it asks nothing."
        )
    else:
        state = AgentState.UNKNOWN
        reason = (
            "It reports no state, and no rule of its profile matches. A quiet agent may be showing a dialog."
        )
    return StateDetection(state, "activity", reason)
