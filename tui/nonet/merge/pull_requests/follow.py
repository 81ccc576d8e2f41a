"""Reads the status and the feedback of the panes' pull requests, and records those that have ended."""

import logging
from collections import defaultdict
from functools import cache
from typing import NamedTuple
lazy from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec.structs import replace

from nonet.forge.interface import Forge, RateLimitError
from nonet.forge.prompts import build_feedback_message, list_unsent_items
from nonet.forge.records import SavedFeedback, edit_feedback, edit_record, load_feedback, load_record
from nonet.forge.urls import parse_item_url
from nonet.git.merge_records import load_merge_records, save_merge_record
from nonet.git.repository import find_commit, has_ancestor
from nonet.git.scratch_repository import ScratchRepository
from nonet.merge.command_runner import strip_terminal_sequences
from nonet.merge.pull_requests.routes import create_forge
from nonet.merge.pull_requests.start import find_existing_pull_request
from nonet.merge.remote import fetch_branch_if_exists
from nonet.model.clone import Clone
from nonet.model.pull_request import (
    FailedCheck,
    Feedback,
    FeedbackMessage,
    PullRequestRecord,
    PullRequestState,
    PullRequestStatus,
)
from nonet.util.errors import (
    ExternalCommandError,
    InvalidArgumentError,
    NonetError,
    OperationCancelledError,
    OperationTimeoutError,
    PreconditionError,
)
from nonet.util.job_context import get_current_job

_logger = logging.getLogger(__name__)

MAX_LOG_COUNT = 10
MAX_LOG_LINES = 60
_MAX_LOG_LINE_CHARACTERS = 300


class PollReport(NamedTuple):
    """Progress of `poll_pull_requests`: the new status of one clone, or the reason why there is none."""

    clone_id: str
    status: PullRequestStatus | None
    problem: str = ""
    retry_at: float = 0.0


def load_initial_status(clone: Clone) -> PullRequestStatus | None:
    """Return what is known of the pull request of `clone` without the network, if it has one."""
    record = load_record(clone)
    try:
        return PullRequestStatus(parse_item_url(record.url)[1], record.url, record.state)
    except InvalidArgumentError:  # It hasn't been opened.
        return None


def attach_existing_pull_request(clone: Clone, user_environment: Mapping[str, str]) -> None:
    """Record the open pull request of the branch that `clone` continues, if there is one."""
    record = load_record(clone)
    if record.url or not record.is_continuing(clone.target):
        return
    if found := find_existing_pull_request(clone.source, record, user_environment):
        with edit_record(clone) as record:
            if not record.url:
                record.url, record.head, record.base = found


def poll_pull_requests(clones: Sequence[Clone], user_environment: Mapping[str, str]) -> None:
    """Report a `PollReport` for each of `clones`, and another once its feedback has been read."""
    records_by_host: defaultdict[str, dict[Clone, PullRequestRecord]] = defaultdict(dict)
    for clone in clones:
        if (record := load_record(clone)).url:
            records_by_host[parse_item_url(record.url)[0].host][clone] = record
    for records in records_by_host.values():
        try:
            _poll_host(create_forge(user_environment), records, user_environment)
        except OperationCancelledError:
            raise
        except NonetError as error:
            retry_at = error.retry_at if isinstance(error, RateLimitError) else 0
            for clone in records:
                get_current_job().report(PollReport(clone.id, None, str(error), retry_at))


def _poll_host(
    forge: Forge, records: Mapping[Clone, PullRequestRecord], user_environment: Mapping[str, str]
) -> None:
    report = get_current_job().report
    statuses = forge.read_statuses(
        {url for record in records.values() for url in (record.url, *record.parent_urls)}
    )
    outdated = {}
    for clone, record in records.items():
        if (status := statuses.get(record.url)) is None:
            report(PollReport(clone.id, None, f"{record.url} doesn't exist, or your login can't read it."))
            continue
        if status.is_open:
            status = retarget_child(forge, record, statuses)
            with edit_record(clone) as saved_record:
                saved_record.state = status.state if saved_record.url == record.url else saved_record.state
        else:
            record_end(clone, status, user_environment)
        saved = load_feedback(clone)
        if (saved.url, saved.revision) != (record.url, status.revision) or not status.is_open:
            outdated[clone] = status
        report(PollReport(clone.id, replace(status, unsent_count=_count_unsent(saved))))
    read_feedback, read_log = (
        cache(forge.read_feedback),
        cache(forge.read_log),
    )  # Rivals share a pull request.
    for clone, status in outdated.items():
        feedback = read_feedback(url := records[clone].url) if status.is_open else Feedback()
        previous = {
            check.id: check for check in load_feedback(clone).feedback.failed_checks if not check.job_id
        }
        checks = tuple(
            previous.get(check.id) or _add_log(read_log, url, check, should_download=index < MAX_LOG_COUNT)
            for index, check in enumerate(feedback.failed_checks)
        )
        with edit_feedback(clone) as saved:
            saved.url, saved.feedback = records[clone].url, replace(feedback, failed_checks=checks)
            saved.revision = status.revision
        report(PollReport(clone.id, replace(status, unsent_count=_count_unsent(saved))))


def _count_unsent(saved: SavedFeedback) -> int:
    return sum(1 for _ in list_unsent_items(saved.feedback, set(saved.sent_keys)))


def _add_log(
    read_log: Callable[[str, FailedCheck], str], url: str, check: FailedCheck, *, should_download: bool
) -> FailedCheck:
    """Return `check` with the end of its log as plain text. Its `job_id` is 0 once that is downloaded."""
    if check.job_id and should_download:
        try:
            check = replace(check, log=read_log(url, check), job_id=0)
        except RateLimitError:
            raise
        except (ExternalCommandError, OperationTimeoutError) as error:  # A log expires, and has its own host.
            check = replace(check, log=f"{check.log}\n[Its log can't be read. {error.message}]")
    lines = check.log.strip().split("\n")[-MAX_LOG_LINES:]
    lines = strip_terminal_sequences("\n".join(lines)).split("\n")
    return replace(check, log="\n".join(line[:_MAX_LOG_LINE_CHARACTERS] for line in lines))


def retarget_child(
    forge: Forge, record: PullRequestRecord, statuses: Mapping[str, PullRequestStatus]
) -> PullRequestStatus:
    """If the pull request of `record` is based on that of a merged parent, give it that one's base."""
    status = statuses[record.url]
    base = status.base
    for parent in filter(None, map(statuses.get, record.parent_urls)):
        if parent.state is PullRequestState.MERGED and parent.head == base:
            base = parent.base
    if base != status.base:
        forge.change_base(record.url, base)
    return replace(status, base=base)


def record_end(clone: Clone, status: PullRequestStatus, user_environment: Mapping[str, str]) -> None:
    """Record that the pull request of `clone` was closed or merged, and what of its work was merged."""
    record, source = load_record(clone), clone.source
    if (
        record.state is status.state
        or load_initial_status(clone) is None
        or parse_item_url(record.url)[1] != status.number
    ):
        return
    is_merged, pushed = status.state is PullRequestState.MERGED, record.pushed_commit
    missed_last_push = pushed not in ("", status.head_commit) and has_ancestor(
        source, pushed, status.head_commit
    )
    if is_merged and record.base:
        try:
            fetch_branch_if_exists(source, replace(record.base, name=status.base), user_environment)
        except ExternalCommandError as error:  # Once the user has pulled, the merge is found by its content.
            _logger.warning("Can't fetch the merge of %s: %s", record.url, error)
        _record_merge_commit(clone, status, status.head_commit if missed_last_push else pushed)
    with edit_record(clone) as record:
        record.state = status.state
        record.pushed_tree = "" if missed_last_push else record.pushed_tree


def _record_merge_commit(clone: Clone, status: PullRequestStatus, pushed_commit: str) -> None:
    """Make the forge's commit count as a merge of the pane's work, even if reviewers changed that work."""
    if not (status.merge_commit and find_commit(clone.source, status.merge_commit)):
        return
    if merged := next(
        (record for record in load_merge_records(clone) if record.commit == pushed_commit), None
    ):
        save_merge_record(
            ScratchRepository(clone), replace(merged, commit=status.merge_commit, authorships=(), paths=())
        )


def read_feedback_message(clone: Clone, number: int) -> FeedbackMessage:
    saved = load_feedback(clone)
    return build_feedback_message(number, saved.feedback, saved.sent_keys)


def mark_feedback_sent(clone: Clone, keys: Collection[str], *, is_sent: bool) -> int:
    """Record whether the agent has the feedback of `keys`, and return how many items it still lacks."""
    with edit_feedback(clone) as saved:
        if is_sent and not set(keys).isdisjoint(saved.sent_keys):
            raise PreconditionError(
                "Some of that feedback has been sent meanwhile.", hint="Open it again.", code="feedback_sent"
            )
        saved.sent_keys = (
            [*saved.sent_keys, *keys] if is_sent else [key for key in saved.sent_keys if key not in keys]
        )
        saved.is_unanswered = is_sent
    return _count_unsent(saved)
