"""The JSON that commands print. Every field name here is a documented key, and must never change.

No internal struct is encoded directly, so renaming one of its fields can't affect a user's script.
"""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from nonet.model.review import Flag, Review
from nonet.util.storage import encode_path
lazy from nonet.model.account import AgentAccount
lazy from nonet.model.agent import ScreenObservation
lazy from nonet.model.changes import ChangeStatus, FileChange
lazy from nonet.model.clone import Checkpoint, MergePreview
lazy from nonet.model.merge import MergeAttempt
lazy from nonet.model.message import Message
lazy from nonet.model.pull_request import PullRequestStatus
lazy from nonet.model.usage import Usage
lazy from nonet.presentation.explanation import describe_transcript
lazy from nonet.protocol.agents import Explanation
lazy from nonet.protocol.attempts import AttemptSummary
lazy from nonet.protocol.events import PaneEvent
lazy from nonet.protocol.views import PaneView


def encode_json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=encode_path)


def format_json_path(path: bytes) -> str:
    """Decode `path`. A byte that isn't UTF-8 is written like `\\xe9`."""
    return path.decode(errors="backslashreplace")


class ConflictJson(Struct):
    other: str = field(name="with")
    paths: list[str]


class UsageJson(Struct):
    model: str | None
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    cost_estimated: bool
    context_percent: float | None


def build_usage_json(usage: Usage) -> UsageJson:
    return UsageJson(
        model=usage.model,
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=usage.cost_usd,
        cost_estimated=usage.is_cost_estimated,
        context_percent=usage.context_percent,
    )


class FailureJson(Struct):
    kind: str
    message: str
    resets_at: float | None


class PullRequestJson(Struct):
    number: int
    url: str
    state: str
    checks: str | None
    review: str | None
    unresolved_comments: int | None
    conflicts: bool | None
    draft: bool
    title: str | None
    read_at: float | None
    stale: bool
    problem: str | None


def build_pull_request_json(status: PullRequestStatus) -> PullRequestJson:
    return PullRequestJson(
        status.number,
        status.url,
        status.state,
        checks=status.checks or None,
        review=status.review or None,
        unresolved_comments=status.unresolved_count if status.read_at else None,
        conflicts=status.has_conflicts,
        draft=status.is_draft,
        title=status.title or None,
        read_at=round(status.read_at, 3) or None,
        stale=status.is_stale,
        problem=status.problem or None,
    )


class PaneJson(Struct, kw_only=True):
    """An element of `ls --json`."""

    name: str
    agent: str
    lane: str
    slot: int
    state: str
    detail: str
    failure: FailureJson | None
    queued: int
    failed: int
    pid: int | None
    exit_code: int | None
    path: Path
    repo: Path
    target: str
    files: int
    added: int
    removed: int
    conflicts: list[ConflictJson]
    problem: str | None
    check: str | None
    landed: bool
    to_review: bool
    port: int | None
    dev_url: str | None
    applied: bool
    group: str | None
    angle: str | None
    race: str | None
    retried: int
    picked: bool
    sandbox: bool
    parent: str | None
    parent_moved: bool
    after: list[str] | None
    breaks_with: list[str]
    pull_request: PullRequestJson | None
    task: str | None
    reply: str | None
    usage: UsageJson | None


def build_pane_json(pane: PaneView) -> PaneJson:
    status, changes, attempt, failure = pane.status, pane.changes, pane.attempt, pane.status.failure
    return PaneJson(
        name=pane.name,
        agent=pane.program,
        lane=pane.lane,
        slot=pane.slot,
        state=status.state,
        detail=status.detail,
        failure=FailureJson(failure.kind, failure.message, failure.resets_at) if failure else None,
        queued=status.queued_count,
        failed=status.failed_count,
        pid=pane.pid,
        exit_code=pane.exit_code,
        path=pane.path,
        repo=pane.source,
        target=pane.target,
        files=changes.files,
        added=changes.added,
        removed=changes.removed,
        conflicts=[
            ConflictJson(conflict.other, list(map(format_json_path, conflict.paths)))
            for conflict in changes.conflicts
        ],
        problem=changes.problem or None,
        check=changes.check or None,
        landed=changes.landed,
        to_review=changes.to_review,
        port=changes.port,
        dev_url=(pane.dev_server and pane.dev_server.url) or None,
        applied=pane.is_applied,
        group=pane.group or None,
        angle=attempt.angle or None,
        race=attempt.race or None,
        retried=attempt.retried,
        picked=attempt.picked,
        sandbox=pane.sandbox,
        parent=pane.parent or None,
        parent_moved=pane.has_parent_moved,
        after=pane.after or None,
        breaks_with=changes.breaks_with,
        pull_request=build_pull_request_json(pane.pull_request) if pane.pull_request else None,
        task=pane.task or None,
        reply=pane.reply or None,
        usage=build_usage_json(pane.usage) if pane.usage else None,
    )


class EventHeaderJson(Struct):
    time: float
    event: str


def build_event_json(event: PaneEvent) -> dict[str, Any]:
    """Return a line of `events`: the keys of `EventHeaderJson`, followed by those of `PaneJson`."""
    header = EventHeaderJson(round(event.time, 3), event.kind)
    return msgspec.structs.asdict(header) | msgspec.structs.asdict(build_pane_json(event.pane))


class FileJson(Struct):
    path: str
    status: str
    added: int
    removed: int
    binary: bool
    old_path: str | None


def build_file_json(change: FileChange) -> FileJson:
    old_path = format_json_path(change.old.path) if change.status is ChangeStatus.RENAMED else None
    return FileJson(
        format_json_path(change.path), change.status, change.added, change.removed, change.binary, old_path
    )


class DiffJson(Struct):
    """The output of `diff --json`."""

    snapshot: str
    base: str
    files: list[FileJson]
    conflicts: list[str]


def build_diff_json(preview: MergePreview, files: list[FileChange]) -> DiffJson:
    conflicts = list(map(format_json_path, preview.conflicts))
    return DiffJson(preview.snapshot, preview.base, list(map(build_file_json, files)), conflicts)


class AttemptJson(PaneJson, kw_only=True):
    """An element of `compare --json`."""

    seconds: float
    result: str
    passed: bool
    changes: list[FileJson]
    edited_tests: list[str]
    same_as: list[str]


def build_attempt_json(attempt: AttemptSummary) -> AttemptJson:
    return AttemptJson(
        **msgspec.structs.asdict(build_pane_json(attempt.pane)),
        seconds=round(attempt.seconds, 1),
        result=attempt.result,
        passed=attempt.result == "passed",
        changes=list(map(build_file_json, attempt.files)),
        edited_tests=list(map(format_json_path, attempt.edited_tests)),
        same_as=attempt.same_as,
    )


class FlagJson(Struct):
    path: str
    reason: str


class CommentJson(Struct):
    location: str = field(name="place")
    text: str
    sent: bool
    outdated: bool


class AgentTestRunJson(Struct):
    command: str
    result: str
    exit_code: int | None


class ReviewJson(Struct):
    """The output of `review --json`."""

    snapshot: str
    unreviewed: list[str]
    flags: list[FlagJson]
    comments: list[CommentJson]
    reply: str | None
    answer: str | None
    tests: list[AgentTestRunJson]
    changed_after_tests: list[str]


def build_review_json(review: Review, flags: list[Flag], account: AgentAccount) -> ReviewJson:
    return ReviewJson(
        review.preview.snapshot,
        [format_json_path(change.path) for change in review.unreviewed],
        [FlagJson(format_json_path(flag.path), flag.reason) for flag in flags],
        [
            CommentJson(comment.location, comment.text, comment.sent, comment.outdated)
            for comment in review.full.comments
        ],
        account.reply or None,
        account.answer or None,
        [AgentTestRunJson(run.command, run.result, run.exit_code) for run in account.test_runs],
        account.paths_changed_after_tests,
    )


class MessageJson(Struct):
    """An element of `queue --json`."""

    id: int
    state: str
    reason: str
    time: float
    text: str


def build_message_json(message: Message) -> MessageJson:
    return MessageJson(message.id, message.state, message.reason, message.time, message.text)


class CheckpointJson(Struct, kw_only=True):
    """An element of `checkpoints --json`."""

    id: str
    time: float
    reason: str
    tree: str
    head: str
    before: str
    note: str
    files: int
    added: int
    removed: int


def build_checkpoint_json(checkpoint: Checkpoint) -> CheckpointJson:
    return CheckpointJson(
        id=checkpoint.id,
        time=checkpoint.time,
        reason=checkpoint.reason,
        tree=checkpoint.tree,
        head=checkpoint.head,
        before=checkpoint.before,
        note=checkpoint.note,
        files=checkpoint.files,
        added=checkpoint.added,
        removed=checkpoint.removed,
    )


class MergeJson(Struct, kw_only=True):
    """An element of `merges --json`."""

    number: int
    time: float
    pane: str
    branch: str
    outcome: str
    detail: str
    snapshot: str
    before: str
    commit: str
    url: str
    batch: int | None


def build_merge_json(attempt: MergeAttempt) -> MergeJson:
    return MergeJson(
        number=attempt.number,
        time=attempt.time,
        pane=attempt.pane,
        branch=attempt.branch,
        outcome=attempt.status,
        detail=attempt.detail,
        snapshot=attempt.snapshot,
        before=attempt.before,
        commit=attempt.commit,
        url=attempt.url,
        batch=attempt.batch or None,
    )


class StatusJson(Struct, kw_only=True):
    state: str
    detail: str
    since: float
    unseen: bool
    guest: str
    waiting: int
    failed: int
    note: str
    plain: bool
    asks_trust: bool


class DetectionJson(Struct):
    state: str
    source: str
    reason: str
    detail: str


class StatusReportJson(Struct, omit_defaults=True):
    state: str
    id: str = ""
    kind: str = ""
    text: str = ""


class ObservationJson(Struct, kw_only=True, omit_defaults=True):
    reports: list[StatusReportJson] = []
    title: str = ""
    progress: int = 0
    lines: list[str] = []
    cursor: tuple[int, int] | None = None
    reading: bool = False
    age: float = 0.0
    quiet: float | None = None
    was_ready: bool = False


class ExplanationJson(Struct, kw_only=True):
    """The output of `explain --json`."""

    pane: str
    agent: str
    status: StatusJson
    verdict: DetectionJson
    evidence: ObservationJson | None
    conversation: str
    transcript: str


def build_explanation_json(explanation: Explanation) -> ExplanationJson:
    status, detection, observation = explanation.status, explanation.detection, explanation.observation
    return ExplanationJson(
        pane=explanation.pane,
        agent=explanation.agent,
        status=StatusJson(
            state=status.state,
            detail=status.detail,
            since=status.since,
            unseen=status.unread,
            guest=status.foreground_agent,
            waiting=status.queued_count,
            failed=status.failed_count,
            note=status.delay_reason,
            plain=status.plain,
            asks_trust=status.asks_trust,
        ),
        verdict=DetectionJson(detection.state, detection.source, detection.reason, detection.detail),
        evidence=_build_observation_json(observation) if observation else None,
        conversation=explanation.conversation,
        transcript=describe_transcript(explanation),
    )


def _build_observation_json(observation: ScreenObservation) -> ObservationJson:
    return ObservationJson(
        reports=[
            StatusReportJson(report.state, report.id, report.kind, report.text)
            for report in observation.reports
        ],
        title=observation.title,
        progress=observation.progress,
        lines=observation.lines,
        cursor=observation.cursor,
        reading=observation.reading,
        age=observation.age,
        quiet=observation.quiet,
        was_ready=observation.was_ready,
    )


class LogEntryJson(Struct):
    """An element of `log --json`."""

    time: float
    kind: str
    text: str


class TrashEntryJson(Struct):
    """An element of `trash --json`."""

    name: str
    time: float
    task: str


class SessionJson(Struct):
    """An element of `sessions --json`."""

    name: str
    source: Path | None
    running: bool
    panes: int
    needing_you: int
    problem: str


class ProblemJson(Struct):
    problem: str
    fix: str = ""
    serious: bool = True


class DoctorJson(Struct):
    """The output of `doctor --json`."""

    version: str
    python: str
    git: str | None
    config: Path
    data: Path
    session: str | None = None
    log: Path | None = None
    server_pid: int | None = None
    keeper_pid: int | None = None
    agents: list[str] = []
    problems: list[ProblemJson] = []
