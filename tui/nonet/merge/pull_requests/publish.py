"""Merges a pane's work onto a branch, pushes it, and opens or updates its pull request."""

import logging
from dataclasses import dataclass
from typing import NamedTuple
lazy from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nonet.forge.interface import Repository
from nonet.forge.records import edit_feedback, edit_record, get_commit_prompt, load_record, save_record
from nonet.forge.urls import parse_item_url
from nonet.git.clone import get_pane_branch_name
from nonet.git.repository import Branch, resolve_target
from nonet.git.scratch_repository import ScratchRepository
from nonet.merge.log import record_pull_request
from nonet.merge.pipeline import check_has_own_clone, merge_clone, pin_snapshot
from nonet.merge.pull_requests.branches import (
    find_local_branch,
    list_branch_names,
    merge_parent_work,
    pull_branch,
)
from nonet.merge.pull_requests.follow import record_end, retarget_child
from nonet.merge.pull_requests.proposal import complete_text
from nonet.merge.pull_requests.routes import Remote, Router
from nonet.merge.remote import fetch_branch, fetch_branch_if_exists, find_remote_branch, push_branch
from nonet.model.clone import Clone, Snapshot
from nonet.model.merge import JobProgress, MergeAttempt, MergeInput, MergeMode, MergeOptions
from nonet.model.pull_request import (
    AgentAccount,
    PullRequestRecord,
    PullRequestState,
    PullRequestStatus,
    RemoteBranch,
)
from nonet.util.errors import (
    ExternalCommandError,
    NonetError,
    NotAllowedError,
    OperationTimeoutError,
    PreconditionError,
)
from nonet.util.job_context import JobCancelledError, get_current_job

_logger = logging.getLogger(__name__)


class _Proposal(NamedTuple):
    """A pull request that has yet to be opened."""

    repository: Repository
    head_repository: Repository
    title: str
    body: str


def open_pull_request(
    merge_input: MergeInput,
    options: MergeOptions,
    user_environment: Mapping[str, str],
    account: AgentAccount = AgentAccount(),  # noqa: B008 (it is frozen)
) -> MergeAttempt:
    """Publish the work of `merge_input`. After a failure, calling this again resumes at the failed step.

    Whatever the forge would refuse is found first, so that nothing lands in that case.
    """
    clone = merge_input.clone
    check_has_own_clone(clone, "open a pull request for")
    snapshot = pin_snapshot(clone, options.snapshot)  # before the network, so that no later edit lands
    options = replace(options, snapshot=snapshot, pinned=not options.is_reviewed)
    merge_input = replace(merge_input, prompt=get_commit_prompt(clone, merge_input.prompt))
    router = Router(clone.source, user_environment)
    return _Publication(
        merge_input, options, snapshot, user_environment, account, router, load_record(clone)
    ).publish_work()


@dataclass
class _Publication:
    merge_input: MergeInput
    options: MergeOptions
    snapshot: Snapshot
    user_environment: Mapping[str, str]
    account: AgentAccount
    router: Router
    record: PullRequestRecord
    parent_statuses: Sequence[PullRequestStatus] = ()

    @property
    def clone(self) -> Clone:
        return self.merge_input.clone

    @property
    def is_continued(self) -> bool:
        return self.record.is_continuing(self.clone.target)

    def publish_work(self) -> MergeAttempt:
        source, job, target = self.clone.source, get_current_job(), resolve_target(self.clone)
        job.report(JobProgress("Asking the forge"))
        proposal = None if self._prepare_update(target) else self._prepare_proposal(target)
        record = self.record
        assert record.base and record.head
        if self.is_continued:
            attempt = merge_clone(
                self.merge_input, replace(self.options, mode=MergeMode.MERGE), self.user_environment
            )
        else:
            job.report(JobProgress(f"Fetching {record.base.remote}"))
            base = fetch_branch(source, record.base, self.user_environment)
            if parent_commit := self._find_parent_commit(base):
                merge_parent_work(self.clone, record, parent_commit, self.user_environment)
            options = replace(self.options, mode=MergeMode.PR, branch=record.branch)
            attempt = merge_clone(self.merge_input, options, self.user_environment, base)
        if attempt.stops_queue or (branch := find_local_branch(source, record.branch)) is None:
            return attempt
        save_record(self.clone, record)
        try:
            detail = self._push_and_propose(attempt, branch, proposal)
        except JobCancelledError:
            record_pull_request(attempt, f"The work is on {attempt.branch}, but the push was cancelled.")
            raise
        except NonetError as error:
            record_pull_request(attempt, str(error))
            raise
        return record_pull_request(attempt, detail, record.url)

    def _prepare_update(self, target: Branch) -> bool:
        """Return whether the pane has an open pull request, and if so, pull what others pushed to it."""
        record, source = self.record, self.clone.source
        if not record.url:
            return False
        record.base = record.base or find_remote_branch(source, target)
        record.head = record.head or RemoteBranch(record.base.remote, record.branch)
        try:
            statuses = self.router.forge.read_statuses([record.url, *record.parent_urls])
        except (ExternalCommandError, OperationTimeoutError) as error:  # Adding a commit needs only git.
            if not record.is_open or not pull_branch(source, record, record.head, self.user_environment):
                raise
            if self._has_base_all_commits(record.base):
                raise
            _logger.warning("Assuming that %s is open: %s", record.url, error)
            return True
        status = statuses.get(record.url)
        if status and status.is_open:
            if record.untrusted_author:
                self._check_can_push_to_fork()
            self.parent_statuses = [statuses[url] for url in record.parent_urls if url in statuses]
            status = retarget_child(self.router.forge, record, statuses)
            record.state, record.base = status.state, replace(record.base, name=status.base)
            pull_branch(source, record, record.head, self.user_environment)
            return True
        if self.is_continued and not (status and status.state is PullRequestState.MERGED):
            raise PreconditionError(
                f"{record.url} is closed.", hint="Reopen it, and try again.", code="pull_request_ended"
            )
        if status:
            record_end(self.clone, status, self.user_environment)
        self.record = PullRequestRecord(base=record.base, continued_branch=record.continued_branch)
        self.record.issue = None if status and status.state is PullRequestState.MERGED else record.issue
        return False

    def _find_parent_commit(self, base: Branch) -> str:
        """Return the commit of `base` that has the work of the pane's parents, or an empty string."""
        assert self.record.base
        for parent in self.parent_statuses:
            if parent.head == self.record.base.name:
                return base.tip
            if parent.base == self.record.base.name and parent.merge_commit:
                return parent.merge_commit
        return ""

    def _has_base_all_commits(self, base: RemoteBranch) -> bool:
        """Return whether the pull request was evidently merged, perhaps as a squash."""
        branch = find_local_branch(self.clone.source, self.record.branch)
        fetched, scratch = (
            fetch_branch(self.clone.source, base, self.user_environment),
            ScratchRepository(self.clone),
        )
        return bool(branch and scratch.merge_commits(fetched.tip, branch.tip) == (fetched.tree, ()))

    def _check_can_push_to_fork(self) -> None:
        head = self.router.forge.get_pull_request_head(*parse_item_url(self.record.url))
        if not head.can_push:
            raise NotAllowedError(
                f"You can't push to the branch of {self.record.url}.",
                hint="Ask its author to allow edits by maintainers.",
                code="no_push_access",
            )

    def _prepare_proposal(self, target: Branch) -> _Proposal | None:
        """Choose the branches and the text of a new pull request. Return None if its branch has one."""
        record, router, source = self.record, self.router, self.clone.source
        remote, base = self._choose_base(target)
        if self.is_continued:
            tracked = record.head or find_remote_branch(source, target)
            is_counterpart = bool(record.head) or (bool(target.upstream) and tracked.name == target.name)
            name = tracked.name if is_counterpart else target.name
            head, head_repository = router.choose_head(target, remote, name, tracked.remote * is_counterpart)
        else:
            head, head_repository = router.choose_head(target, remote, record.branch)
        if not record.branch:
            head = self._find_unused_branch(head)
            record.branch = head.name
        if head == base:
            raise PreconditionError(
                f"{base.name} is the branch that a pull request would be for.",
                hint="Use `nonet merge`, or start a pane without --branch.",
                code="branch_is_base",
            )
        record.head, record.base, repository = head, base, router.get_repository(remote)
        if find_local_branch(source, record.branch):
            pull_branch(source, record, head, self.user_environment)
            if existing := router.forge.find_pull_request(repository.id, head_repository.id, head.name):
                record.url, record.base = existing.url, replace(base, name=existing.base)
                return None
        title, body = complete_text(self.merge_input, self.snapshot, self.options, self.account)
        return _Proposal(repository, head_repository, title, body)

    def _choose_base(self, target: Branch) -> tuple[Remote, RemoteBranch]:
        router, record, source = self.router, self.record, self.clone.source
        remote, tracked = router.choose_base_remote(target), find_remote_branch(source, target)
        if parent_head := self._find_parent_head(remote):
            return remote, parent_head
        if record.continued_branch == target.name:
            return remote, record.base or RemoteBranch(
                remote.name, router.get_repository(remote).default_branch
            )
        base = RemoteBranch(remote.name, tracked.name)
        if base != tracked and not fetch_branch_if_exists(source, base, self.user_environment):
            return router.get_remote(tracked.remote), tracked  # The target exists only in the fork.
        return remote, base

    def _find_parent_head(self, remote: Remote) -> RemoteBranch | None:
        """Return the branch of the nearest open pull request that the pane is stacked on."""
        records = [load_record(parent.clone) for parent in reversed(self.merge_input.parents)]
        statuses = self.router.forge.read_statuses([record.url for record in records if record.url])
        parents = [
            (record, status) for record in records if (status := statuses.get(record.url)) and status.is_open
        ]
        self.record.parent_urls = [record.url for record, _ in parents]
        self.parent_statuses = [status for _, status in parents]
        if not parents:
            return None
        record, status = parents[0]
        if record.head and record.head.remote != remote.name:
            raise PreconditionError(
                f"Its parent's #{status.number} is from a fork, so no pull request can be based on it.",
                hint="Open this one once that has been merged.",
                code="parent_in_fork",
            )
        return RemoteBranch(remote.name, status.head)

    def _find_unused_branch(self, example: RemoteBranch) -> RemoteBranch:
        """Return a branch that neither the source nor the remote has: another may be someone else's."""
        names = list_branch_names(get_pane_branch_name(self.merge_input.name))
        return next(
            head
            for head in (replace(example, name=name) for name in names)
            if not find_local_branch(self.clone.source, head.name)
            and not fetch_branch_if_exists(self.clone.source, head, self.user_environment)
        )

    def _push_and_propose(self, attempt: MergeAttempt, branch: Branch, proposal: _Proposal | None) -> str:
        """Push `branch`, open the pull request of `proposal`, and return a sentence for the user."""
        record, job = self.record, get_current_job()
        assert record.base and record.head
        job.report(JobProgress(f"Pushing to {record.head.remote}"))
        has_pushed = push_branch(self.clone.source, branch, record.head, self.user_environment, attempt.log)
        with edit_record(self.clone) as saved:
            saved.pushed_commit, saved.pushed_tree = branch.tip, self.snapshot.tree
        with edit_feedback(self.clone) as feedback:
            feedback.is_unanswered &= not has_pushed
        if proposal is None:
            has_text = self.options.text.title is not None or self.options.text.body is not None
            note = " (its title and body are unchanged)" if has_text else ""
            return f"{'Added a commit to' if has_pushed else 'Nothing new for'} {record.url}{note}"
        job.report(JobProgress("Opening the pull request"))
        try:
            record.url = self.router.forge.create_pull_request(
                proposal.repository,
                record.base.name,
                proposal.head_repository,
                record.head.name,
                proposal.title,
                proposal.body,
                self.options.text.is_draft,
            ).url
        except (ExternalCommandError, OperationTimeoutError) as error:
            message = f"{record.head.name} is pushed, but no pull request was opened. {error.message}"
            raise ExternalCommandError(message, hint=error.hint, code=error.code) from None
        with edit_record(self.clone) as saved:
            saved.url = record.url
        return f"Opened {record.url}"
