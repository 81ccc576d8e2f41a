"""Interrupts a pane when its cost reaches its budget."""

import asyncio
import math
import time
from contextlib import suppress

from nonet.config.profiles import Profile
from nonet.model.agent import AgentState, AgentStatus
from nonet.model.failure import Failure, FailureKind
from nonet.model.session import PaneRecord
from nonet.model.transcript import TranscriptSummary
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.services.agents import AgentService
from nonet.server.services.transcripts import TranscriptService
from nonet.util.errors import InvalidArgumentError
from nonet.util.text import escape_control_characters

_FIRST_RECORD_TIMEOUT_SECONDS = 60
_MIN_RECORDED_TURN_SECONDS = 2


def validate_budget(budget_usd: float, profile: Profile | None) -> None:
    """Raise unless a pane that runs `profile`, or else a plain command, can be held to `budget_usd`."""
    if not 0 < budget_usd < math.inf:
        raise InvalidArgumentError(
            f"The budget {budget_usd:g} is not a positive amount.",
            hint="Give it in US dollars, such as 2.50.",
            code="invalid_budget",
        )
    if not (profile and profile.transcript_format not in ("", "copilot")):
        raise InvalidArgumentError(
            f"nonet can't read the cost of {profile.name if profile else 'a plain command'}.",
            hint="Leave the budget out, or choose another agent.",
            code="budget_unsupported",
        )


def check_budget(
    record: PaneRecord, summary: TranscriptSummary, *, is_overdue: bool = False
) -> Failure | None:
    """Return the failure if the pane has reached its budget, or if its cost can't be known.

    With `is_overdue`, the agent has had time to record its turn, so a missing transcript is a failure too.
    """
    if not record.budget_usd:
        return None
    if _has_reached_budget(record, summary):
        budget, cost = f"${record.budget_usd:,.6g}", f"${summary.min_cost_usd:,.4g}"
        return Failure(FailureKind.BUDGET, f"It has cost {cost}. Continue to allow another {budget}.")
    lacks_usage = not summary.usage and (summary.problem or summary.reply or not summary.entry_count)
    if summary.is_cost_unknown or (is_overdue and lacks_usage):
        model = escape_control_characters(summary.usage.model or "Its model") if summary.usage else ""
        cause = f"{model} has no known price" if model else "nonet can't read its usage"
        return Failure(
            FailureKind.BUDGET, f"{cause}, so the budget can't be kept. Continue to run without it."
        )
    return None


def _has_reached_budget(record: PaneRecord, summary: TranscriptSummary) -> bool:
    return round(summary.min_cost_usd - record.budget_start_usd, 9) >= (record.budget_usd or math.inf)


class BudgetService:
    def __init__(
        self, store: SessionStore, events: SessionEvents, agents: AgentService, transcripts: TranscriptService
    ) -> None:
        self._store, self._agents, self._transcripts = store, agents, transcripts
        events.transcript_changed.connect(lambda pane, previous: self._enforce_budget(pane))
        events.status_changed.connect(self._handle_status_change)

    def _handle_status_change(self, pane: Pane, previous: AgentStatus) -> None:
        has_started_work = (
            pane.status.state is AgentState.WORKING and previous.state is not AgentState.WORKING
        )
        if has_started_work and pane.record.budget_usd and pane.record.launched:
            pane.start_task(self._verify_usage_is_readable(pane))

    async def _verify_usage_is_readable(self, pane: Pane) -> None:
        """Check the transcript after the turn, or after a while. A very short turn may record nothing."""
        start_time = time.monotonic()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_RECORD_TIMEOUT_SECONDS):
                await self._store.wait_until(lambda: not pane.is_in_turn)
        if time.monotonic() - start_time >= _MIN_RECORDED_TURN_SECONDS and not pane.status.failure:
            await self._transcripts.read_summary(pane.record)
            self._enforce_budget(pane, is_overdue=True)

    def _enforce_budget(self, pane: Pane, *, is_overdue: bool = False) -> None:
        record, summary = pane.record, pane.transcript
        if not pane.terminal.pid or not (failure := check_budget(record, summary, is_overdue=is_overdue)):
            return
        if _has_reached_budget(record, summary):
            record.budget_start_usd = summary.min_cost_usd
        else:
            record.budget_usd = None
        self._store.save_soon()
        self._agents.get_supervisor(pane).interrupt_turn(failure)
