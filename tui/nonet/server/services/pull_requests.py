"""Follows the panes' open pull requests, and sends their feedback to the agents."""

import asyncio
import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
lazy from collections.abc import Sequence

from msgspec.structs import replace

from nonet.model.agent import AgentState, AgentStatus
from nonet.model.clone import Snapshot
from nonet.model.pull_request import AgentAccount, FeedbackMessage, PullRequestStatus, PullRequestText
from nonet.protocol.terminals import Notice
from nonet.server.core.caller import Caller
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.agents import AgentService
from nonet.server.services.changes import ChangeService
from nonet.server.services.permissions import PermissionService
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.util.errors import NonetError, PreconditionError
from nonet.util.paths import StateFile
from nonet.worker.client import WorkerClient
lazy from nonet.merge.pull_requests import follow, proposal

ACTIVE_POLL_SECONDS = 20
POLL_SECONDS = 60
MAX_POLL_SECONDS = 900
_AFTER_PUSH_SECONDS = 120  # A forge takes a while to start the checks of a new commit.


def compute_poll_delay(
    statuses: Sequence[PullRequestStatus],
    failure_count: int,
    seconds_until_retry: float,
    seconds_since_push: float,
) -> float:
    """Return the seconds until the next poll. `failure_count` polls in a row have failed."""
    if failure_count:
        return max(min(POLL_SECONDS << min(failure_count - 1, 10), MAX_POLL_SECONDS), seconds_until_retry)
    is_pending = any(status.checks == "pending" for status in statuses)
    return ACTIVE_POLL_SECONDS if is_pending or seconds_since_push < _AFTER_PUSH_SECONDS else POLL_SECONDS


def describe_change(previous: PullRequestStatus, status: PullRequestStatus) -> str:
    """Return what the user should learn of the change from `previous`, or an empty string."""
    changes = {
        f"was {status.state}": previous.is_open and not status.is_open,
        "failed its checks": previous.checks != status.checks == "failed",
        "has conflicts": status.has_conflicts and not previous.has_conflicts,
        "needs changes": previous.review != status.review == "changes_requested",
        "was approved": previous.review != status.review == "approved",
        "has new comments": status.unresolved_count > previous.unresolved_count,
    }
    return next((f"#{status.number} {text}." for text, applies in changes.items() if applies), "")


def get_account(pane: Pane) -> AgentAccount:
    return AgentAccount(pane.transcript.title, pane.transcript.reply)


class PullRequestService:
    def __init__(
        self,
        store: SessionStore,
        events: SessionEvents,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        keeper: KeeperClient,
        agents: AgentService,
        changes: ChangeService,
        permissions: PermissionService,
    ) -> None:
        self._store, self._events, self._tasks, self._worker = store, events, tasks, worker
        self._keeper, self._agents, self._changes, self._permissions = keeper, agents, changes, permissions
        self._environments: dict[Path, dict[str, str]] = {}
        """For each source, the environment of the last request that used its forge. It has gh's login."""
        self._poll_task: asyncio.Task[None] | None = None
        self._poll_requested, self._poll_lock = asyncio.Event(), asyncio.Lock()
        self._retry_at = self._push_time = 0.0
        events.pane_opened.connect(self._handle_pane_opened)
        events.status_changed.connect(self._handle_status_change)

    def _handle_pane_opened(self, pane: Pane) -> None:
        if pane.record.pull_request:
            self._start_polling()
        elif (pane.state_directory / StateFile.PULL_REQUEST).exists():
            pane.start_task(self._discover_pull_request(pane))

    def _handle_status_change(self, pane: Pane, previous: AgentStatus) -> None:
        """`reuse` forgets the status, and keeps the pull request of a continued branch."""
        is_restart = previous.state is AgentState.EXITED and pane.status.state is AgentState.STARTING
        if (
            is_restart
            and pane.record.launched is False
            and pane.record.cloned
            and not pane.record.pull_request
        ):
            self._handle_pane_opened(pane)

    def _get_environment(self, pane: Pane) -> dict[str, str]:
        saved = self._environments.get(pane.clone.source) or self._keeper.environments.get(pane.id)
        return saved or dict(os.environ)

    async def _discover_pull_request(self, pane: Pane) -> None:
        await asyncio.sleep(0)  # A new pane's environment is saved just after it is opened.
        await self._worker.run_job(
            follow.attach_existing_pull_request, pane.clone, self._get_environment(pane)
        )
        await self._load_status(pane)

    async def _load_status(self, pane: Pane) -> None:
        status, current = (
            await self._worker.run_job(follow.load_initial_status, pane.clone),
            pane.record.pull_request,
        )
        if not (status and current and (status.number, status.state) == (current.number, current.state)):
            self._set_status(pane, status)
        self._start_polling()

    async def follow_push(self, pane: Pane, env: dict[str, str]) -> None:
        """Show the pull request that `pane` may just have opened or updated, and poll it at once."""
        self._environments[pane.clone.source], self._push_time = env, time.time()
        await self._load_status(pane)

    def _list_followed_panes(self) -> list[Pane]:
        panes = self._store.panes.values()
        return [pane for pane in panes if pane.record.pull_request and pane.record.pull_request.is_open]

    def _start_polling(self) -> None:
        self._poll_requested.set()
        if self._list_followed_panes() and (not self._poll_task or self._poll_task.done()):
            self._poll_task = self._tasks.start_task(self._poll_while_open())

    async def _poll_while_open(self) -> None:
        failure_count = 0
        while panes := self._list_followed_panes():
            self._poll_requested.clear()
            await self._poll_panes(panes)
            statuses = [
                status for pane in self._list_followed_panes() if (status := pane.record.pull_request)
            ]
            has_failed = self._retry_at > time.time() or all(status.problem for status in statuses)
            failure_count, now = failure_count + 1 if has_failed else 0, time.time()
            delay = compute_poll_delay(statuses, failure_count, self._retry_at - now, now - self._push_time)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._poll_requested.wait(), delay if statuses else 0)

    async def _poll_panes(self, panes: Sequence[Pane]) -> None:
        panes_by_source = defaultdict(list)
        for pane in panes:
            panes_by_source[pane.clone.source].append(pane)
        async with self._poll_lock:
            for group in panes_by_source.values():
                clones, env = [pane.clone for pane in group], self._get_environment(group[-1])
                try:
                    await self._worker.run_job_with_progress(
                        self._handle_report, follow.poll_pull_requests, clones, env
                    )
                except NonetError as error:  # such as a worker that exited
                    for clone in clones:
                        self._handle_report(follow.PollReport(clone.id, None, str(error)))

    def _handle_report(self, report: follow.PollReport) -> None:
        self._retry_at = report.retry_at
        if not ((pane := self._store.panes.get(report.clone_id)) and (previous := pane.record.pull_request)):
            return
        status = report.status or replace(previous, problem=report.problem if previous.is_open else "")
        if status.number != previous.number:  # It has opened another one during the poll.
            return
        if status.has_conflicts is None and status.head_commit == previous.head_commit:
            status = replace(status, has_conflicts=previous.has_conflicts)
        self._set_status(pane, status)
        if change := describe_change(previous, status):
            pane.write_log("pull request", change)
            self._events.notification(Notice(f"{pane.name}: {change}"))
        if previous.state is not status.state and pane.record.cloned:
            self._changes.restart_watcher(pane)

    def _set_status(self, pane: Pane, status: PullRequestStatus | None) -> None:
        previous, pane.record.pull_request = pane.record.pull_request, status
        if not (previous and status) or replace(previous, read_at=status.read_at) != status:
            self._store.save_soon()
        self._store.notify_changed()

    def _require_status(self, pane: Pane) -> PullRequestStatus:
        if status := pane.record.pull_request:
            return status
        raise PreconditionError(
            f"{pane.name} has no pull request.",
            hint=f"Open one: nonet pr {pane.name}",
            code="no_pull_request",
        )

    async def refresh_status(self, pane: Pane, env: dict[str, str]) -> PullRequestStatus:
        self._environments[pane.clone.source] = env
        if not pane.record.pull_request:
            await self._discover_pull_request(pane)
        had_problem = bool(self._require_status(pane).problem)
        await self._poll_panes([pane])
        status = self._require_status(pane)
        if not status.problem and (had_problem or not self._poll_task or self._poll_task.done()):
            self._start_polling()  # This ends a backoff, and follows a pull request that was reopened.
        return status

    async def propose_text(
        self, pane: Pane, snapshot: Snapshot | None, message: str
    ) -> PullRequestText | None:
        pane.check_cloned()
        if pane.record.pull_request and pane.record.pull_request.is_open:
            return None
        merge_input = self._store.build_merge_input(pane)
        text = await self._worker.run_job(
            proposal.propose_text, merge_input, snapshot, message, get_account(pane)
        )
        return PullRequestText(*text)

    async def read_feedback(self, pane: Pane) -> FeedbackMessage:
        return await self._worker.run_job(
            follow.read_feedback_message, pane.clone, self._require_status(pane).number
        )

    async def send_feedback(self, pane: Pane, message: FeedbackMessage, caller: Caller) -> None:
        await self._permissions.check_caller_is_user(caller, "send other people's comments to an agent")
        self._require_status(pane)
        pane.check_not_shell()
        await self._tasks.run_shielded(self._queue_feedback(pane, message))

    async def _queue_feedback(self, pane: Pane, message: FeedbackMessage) -> None:
        """Mark it first, so that neither a second request nor a restart sends it again."""
        unsent_count = await self._worker.run_job(
            follow.mark_feedback_sent, pane.clone, message.keys, is_sent=True
        )
        try:
            await self._agents.queue_message(pane, message.text)
        except NonetError:
            await self._worker.run_job(follow.mark_feedback_sent, pane.clone, message.keys, is_sent=False)
            raise
        self._set_status(pane, replace(self._require_status(pane), unsent_count=unsent_count))
