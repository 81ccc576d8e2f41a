"""Keeps each pane's transcript index and summary current. It reads only during and just after a turn."""

import asyncio
import logging
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
lazy from collections.abc import Iterable

from msgspec.structs import replace

from nonet.agents.supervisor import AGENT_DIRECTORY_NAME
from nonet.config.profiles import Profile
from nonet.model.agent import AgentState, AgentStatus
from nonet.model.approval import ToolCall
from nonet.model.session import PaneRecord, RemovedPane
from nonet.model.transcript import Entry, TranscriptPage, TranscriptSummary
from nonet.server.core.config import ConfigHolder
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.core.turn import Turn
from nonet.server.services.agents import AgentService
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.util.errors import InternalError, NonetError, format_error
from nonet.util.paths import StateFile
from nonet.worker.client import WorkerClient
lazy from nonet.agents.transcripts import indexer, prices, queries, recorder

_logger = logging.getLogger(__name__)

_MAX_SAVED_TASK_CHARACTERS = 300
_INLINE_PRICE_COUNT, _PRICE_BATCH_SIZE = 20, 250  # Each takes 0.3 ms, during which readers wait.
_POLL_SECONDS = 1.5
_BUDGET_POLL_SECONDS = 0.25
_TURN_END_POLL_SECONDS = 0.05
_TURN_END_TIMEOUT_SECONDS = 1.0  # claude writes its last response about 0.2 s after it reports `done`
_FOLLOW_UP_DELAYS_SECONDS = (0.5, 1.5, 4.0)  # for the status line, the title, and a subagent that goes on


@dataclass
class _Tracker:
    """The state of reading one pane's transcript."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    task: asyncio.Task[None] | None = None
    pricing_task: asyncio.Task[None] | None = None
    state_changed: asyncio.Event = field(default_factory=asyncio.Event)
    turn_end_deadline: float = 0.0
    """Until then, the transcript may lack the end of a turn that has been observed."""
    previous_turn_end_time: float = 0.0
    """`TranscriptSummary.turn_end_time` before that turn."""


class TranscriptService:
    def __init__(
        self,
        store: SessionStore,
        config: ConfigHolder,
        events: SessionEvents,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        keeper: KeeperClient,
        agents: AgentService,
    ) -> None:
        self._store, self._config, self._events, self._tasks = store, config, events, tasks
        self._worker, self._keeper, self._agents = worker, keeper, agents
        self._trackers: dict[Pane, _Tracker] = {}
        self._has_price_list = False
        events.pane_opened.connect(self._handle_pane_opened)
        events.pane_closed.connect(self._handle_pane_closed)
        events.status_changed.connect(self._handle_status_change)
        events.turn_ended.connect(self._handle_turn_end)

    async def refresh_summary(self, pane: Pane) -> TranscriptSummary:
        """Read what the agent has recorded so far, and return `pane.transcript`. The cost may follow."""
        await self._update_index(pane)
        return pane.transcript

    async def wait_until_current(self, panes: Iterable[Pane], *, needs_cost: bool = True) -> None:
        """Refresh the active ones of `panes`. Wait briefly for the record of a turn that has just ended."""
        trackers = ((pane, self._trackers.get(pane)) for pane in panes)
        active = [pane for pane, tracker in trackers if tracker and tracker.task and not tracker.task.done()]
        await asyncio.gather(*(self._wait_for_summary(pane, needs_cost=needs_cost) for pane in active))

    async def list_pending_calls(self, pane: Pane) -> list[ToolCall]:
        """Return the tool calls that the agent of `pane` has recorded, and not yet completed."""
        conversation_id = (await self.refresh_summary(pane)).conversation_id
        return await self._worker.run_job(
            indexer.list_pending_calls, self._locate(pane.record), conversation_id
        )

    async def read_summary(self, record: PaneRecord, *, needs_cost: bool = True) -> TranscriptSummary:
        """Return the current summary of an open or a removed pane."""
        if pane := self._store.panes.get(record.id):
            await self._wait_for_summary(pane, needs_cost=needs_cost)
            return pane.transcript
        price_limit = sys.maxsize if needs_cost else 0
        update = await self._worker.run_job(
            indexer.update_index, self._locate(record), price_limit=price_limit
        )
        return update.summary

    async def read_preview(self, record: PaneRecord, count: int) -> TranscriptPage | None:
        """Return the last `count` entries if much of the transcript isn't indexed yet, and otherwise None."""
        if not (pane := self._store.panes.get(record.id)) or pane not in self._trackers:
            return None
        with suppress(NonetError):  # The update reports the same problem.
            if preview := await self._worker.run_job(indexer.read_preview, self._locate(record), count):
                if pane.is_open:
                    self._start_tracking(pane)
                return preview
        return None

    async def list_messages(self, record: PaneRecord, count: int) -> list[Entry]:
        """Return the last `count` prompts and replies of an open or a removed pane, oldest first."""
        await self.read_summary(record, needs_cost=False)
        return await self._worker.run_job(queries.read_messages, record.clone.state_directory, count)

    async def finalize_usage(self, removed: RemovedPane) -> None:
        """Index the last records of a removed pane, and save its usage, unless that has been done."""
        if (
            not removed.is_usage_final
            and (removed.record.clone.state_directory / StateFile.TRANSCRIPT).exists()
        ):
            removed.usage, removed.is_usage_final = (await self.read_summary(removed.record)).usage, True
            await self._store.save()

    def describe_absence(self, record: PaneRecord, summary: TranscriptSummary) -> str:
        """Return why `summary` lacks a part of the transcript or all of it, or else an empty string."""
        if summary.entry_count:
            return summary.problem
        pane = self._store.panes.get(record.id)
        if not self._get_profile(record, pane):
            return f"nonet reads none for {pane.program_name if pane else record.agent or 'a plain command'}"
        return summary.problem or "the agent has recorded no conversation yet"

    def _get_profile(self, record: PaneRecord, pane: Pane | None) -> Profile | None:
        """Return the profile of the pane's agent, if that names a transcript format."""
        profile = self._config.profiles.get((pane and pane.status.foreground_agent) or record.agent)
        return profile if profile and profile.transcript_format else None

    def _locate(self, record: PaneRecord) -> indexer.TranscriptSource:
        """Return where the agent of `record` keeps its state. Nothing else derives that from a pane."""
        pane, state_directory, agent = self._store.panes.get(record.id), record.clone.state_directory, None
        profile, env = self._get_profile(record, pane), self._keeper.environments.get(record.id)
        if pane and profile and env is not None:
            supervisor = self._agents.get_supervisor(pane)
            if conversation := supervisor.state_file.value.conversation:
                is_tracked = profile.name == record.agent
                others = (other for other in self._store.panes.values() if other is not pane)
                agent = indexer.RunningAgent(
                    profile,
                    env | profile.env if is_tracked else env,
                    conversation,
                    is_tracked,
                    {other.transcript.conversation_id for other in others} if record.clone.here else None,
                )
        scope = recorder.PaneScope(record.clone.path, record.working_directory, record.created)
        return indexer.TranscriptSource(
            state_directory, state_directory / AGENT_DIRECTORY_NAME, scope, record.reused, agent
        )

    def _handle_pane_opened(self, pane: Pane) -> None:
        has_index = (pane.state_directory / StateFile.TRANSCRIPT).exists()
        if has_index or (pane.record.launched and self._get_profile(pane.record, pane)):
            self._start_tracking(pane)

    def _handle_pane_closed(self, pane: Pane) -> None:
        if self._trackers.pop(pane, None):
            for removed in self._store.session.trash[-1:]:
                if removed.record is pane.record:
                    removed.usage, removed.task = (
                        pane.transcript.usage,
                        pane.task[:_MAX_SAVED_TASK_CHARACTERS],
                    )
                    self._tasks.start_task(self.finalize_usage(removed))

    def _handle_status_change(self, pane: Pane, previous: AgentStatus) -> None:
        is_relevant = pane in self._trackers or (
            pane.record.launched and self._get_profile(pane.record, pane)
        )
        if pane.status.state is not previous.state and is_relevant and pane.is_open:
            tracker = self._start_tracking(pane)
            if pane.status.state is AgentState.WORKING:
                tracker.turn_end_deadline = 0.0

    def _handle_turn_end(self, pane: Pane, turn: Turn) -> None:
        if self._get_profile(pane.record, pane):
            self._start_tracking(pane).turn_end_deadline = time.monotonic() + _TURN_END_TIMEOUT_SECONDS

    def _start_tracking(self, pane: Pane) -> _Tracker:
        tracker = self._trackers.setdefault(pane, _Tracker())
        tracker.state_changed.set()
        if not tracker.task or tracker.task.done():
            tracker.task = pane.start_task(self._track_transcript(pane, tracker))
        return tracker

    async def _track_transcript(self, pane: Pane, tracker: _Tracker) -> None:
        """Read the transcript at each change of state, while the agent works, and a few times afterwards."""
        delays = iter(_FOLLOW_UP_DELAYS_SECONDS)
        while True:
            previous, has_state_changed = pane.transcript, tracker.state_changed.is_set()
            tracker.state_changed.clear()
            needs_prices = await self._wait_for_summary(pane, needs_cost=False)
            # The next reply must not wait for the import of the price list.
            if needs_prices and (not tracker.pricing_task or tracker.pricing_task.done()):
                tracker.pricing_task = pane.start_task(self._add_prices(pane))
            if has_state_changed or pane.transcript != previous:
                delays = iter(_FOLLOW_UP_DELAYS_SECONDS if pane.terminal.pid else ())
            if pane.status.state is AgentState.WORKING and self._get_profile(pane.record, pane):
                delay = _BUDGET_POLL_SECONDS if pane.record.budget_usd else _POLL_SECONDS
            elif not (delay := next(delays, 0)) and not tracker.state_changed.is_set():
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(tracker.state_changed.wait(), delay)

    async def _wait_for_summary(self, pane: Pane, *, needs_cost: bool = True) -> bool:
        """Update the summary until it has the end of the last turn. Return whether it lacks prices."""
        needs_prices = await self._update_index(pane)
        while (tracker := self._trackers.get(pane)) and time.monotonic() < tracker.turn_end_deadline:
            await asyncio.sleep(_TURN_END_POLL_SECONDS)
            needs_prices = await self._update_index(pane)
        if needs_prices and needs_cost:
            await self._add_prices(pane)
        return needs_prices and not needs_cost

    async def _add_prices(self, pane: Pane) -> None:
        await self._worker.run_job(prices.load_price_list)
        self._has_price_list, needs_prices = True, True
        while needs_prices:
            needs_prices = await self._update_index(pane, _PRICE_BATCH_SIZE)

    async def _update_index(self, pane: Pane, price_limit: int = _INLINE_PRICE_COUNT) -> bool:
        """Publish the current summary of `pane`. Return whether it needs the price list."""
        if not (tracker := self._trackers.get(pane)):
            return False
        async with tracker.lock:
            if not pane.is_open:
                return False
            is_between_turns = not pane.is_in_turn and time.monotonic() >= tracker.turn_end_deadline
            try:
                summary, needs_prices = await self._worker.run_job(
                    indexer.update_index,
                    self._locate(pane.record),
                    price_limit=price_limit * self._has_price_list,
                )
            except (NonetError, InternalError) as error:  # A pane must work without its transcript.
                _logger.warning("Cannot index the transcript of pane %s: %s", pane.id, error)
                summary = replace(pane.transcript, usage=None, reply="", problem=format_error(error))
                needs_prices = False
            if tracker.turn_end_deadline and summary.turn_end_time > tracker.previous_turn_end_time:
                tracker.turn_end_deadline, is_between_turns = 0.0, True
            if is_between_turns and not pane.is_in_turn:
                tracker.previous_turn_end_time = summary.turn_end_time
            if summary != pane.transcript and pane.is_open:
                previous, pane.transcript = pane.transcript, summary
                self._events.transcript_changed(pane, previous)
                self._store.notify_changed()
            return needs_prices
