"""Sends and edits messages, waits for states, and saves the message editor's history."""

import asyncio
import time
from contextlib import contextmanager
lazy from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nonet.model.addressing import ALL_PANES
from nonet.model.agent import AgentState
from nonet.model.message import DeliveryStage, Message, sanitize_message_text
from nonet.protocol.messages import MessageHistory, QueuedMessage, SendMessage, WaitResult
from nonet.protocol.panes import WarningEvent
from nonet.server.core.caller import Caller
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.phase import PanePhase
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.agents import AgentService
from nonet.util.async_storage import AsyncJsonFile
from nonet.util.errors import ExternalCommandError, OperationTimeoutError, PreconditionError
from nonet.util.text import format_count, format_list

# A steered agent may end one turn and begin the next, and is briefly idle in between.
_MIN_IDLE_SECONDS = 0.25
_MAX_HISTORY_ENTRIES = 200
_MAX_HISTORY_CHARACTERS = 2 << 20


class MessageService:
    def __init__(
        self, store: SessionStore, events: SessionEvents, tasks: TaskSupervisor, agents: AgentService
    ) -> None:
        self._store, self._events, self._tasks, self._agents = store, events, tasks, agents
        self._history_file = AsyncJsonFile(store.directory / "notebook.json", MessageHistory())
        events.pane_closed.connect(lambda pane: self.save_draft(pane.id, ""))

    async def send_message(self, request: SendMessage, caller: Caller) -> list[QueuedMessage]:
        panes, text = self._store.find_panes(request.panes, caller.env), sanitize_message_text(request.text)
        if not panes:
            raise PreconditionError(
                "There is no pane to send it to.", hint="Start one: nonet new", code="no_panes"
            )
        if request.panes == ALL_PANES:
            panes = self._exclude_plain_panes(panes, caller)
        for pane in panes:
            self._agents.get_supervisor(pane).queue_file.value.check_capacity(text)
        sends = (self._agents.queue_message(pane, text, now=request.now) for pane in panes)
        messages = dict(zip(panes, await asyncio.gather(*map(self._tasks.run_shielded, sends)), strict=True))
        if request.wait:
            await self._wait_for_delivery(messages)
        return [
            QueuedMessage(
                pane.name,
                message.id,
                pane.status.delay_reason if message.stage is DeliveryStage.QUEUED else "",
            )
            for pane, message in messages.items()
        ]

    def _exclude_plain_panes(self, panes: list[Pane], caller: Caller) -> list[Pane]:
        """In a session with agents, a message to all is prose, which a shell would run as a command."""
        plain_names = [pane.name for pane in panes if not pane.is_agent]
        if not plain_names or not any(pane.is_agent for pane in self._store.panes.values()):
            return panes
        warning = (
            f"Left out {format_list(plain_names, 9)}: --all skips shells and plain commands. "
            "Name them to send it."
        )
        if len(plain_names) == len(panes):
            raise PreconditionError("There is no other agent to send it to.", hint=warning, code="no_agents")
        caller.report_event(WarningEvent(warning))
        return [pane for pane in panes if pane.is_agent]

    async def _wait_for_delivery(self, messages: dict[Pane, Message]) -> None:
        await self._store.wait_until(
            lambda: not any(_is_delivery_expected(pane, message) for pane, message in messages.items())
        )
        if failures := [
            _describe_delivery_failure(pane, message)
            for pane, message in messages.items()
            if message.stage is not DeliveryStage.DELIVERED
        ]:
            raise ExternalCommandError(" ".join(failures), code="message_not_delivered")

    def list_messages(self, pane: Pane) -> list[Message]:
        """Return the completed messages, then the pending ones. Only the first of those has a reason."""
        queue = self._agents.get_supervisor(pane).queue_file.value
        pending = queue.pending
        return [
            *(message for message in queue.messages if not message.is_pending),
            *(replace(message, reason=pane.status.delay_reason) for message in pending[:1]),
            *(replace(message, reason="") for message in pending[1:]),
        ]

    async def edit_message(self, pane: Pane, message_id: int, text: str | None, *, now: bool | None) -> None:
        supervisor = self._agents.get_supervisor(pane)
        supervisor.queue_file.value.edit(message_id, text, now=now)
        await supervisor.save_message_changes()

    @contextmanager
    def hold_message(self, pane: Pane, message_id: int) -> Iterator[None]:
        """Prevent the delivery of a message until the block ends."""
        supervisor = self._agents.get_supervisor(pane)
        message = supervisor.queue_file.value.get_editable_message(message_id)
        supervisor.message_ids_in_editor.append(message.id)
        try:
            supervisor.update_state()
            yield
        finally:
            supervisor.message_ids_in_editor.remove(message.id)
            supervisor.update_state()

    async def cancel_messages(self, pane: Pane, message_id: int | None) -> int:
        supervisor = self._agents.get_supervisor(pane)
        cancelled = supervisor.queue_file.value.cancel(message_id)
        await supervisor.save_message_changes()
        return len(cancelled)

    async def wait_for_states(
        self, panes: Sequence[Pane], states: Sequence[AgentState], *, any_pane: bool, timeout: float | None
    ) -> list[WaitResult]:
        """Wait until all `panes`, or with `any_pane` one, are in `states`. Return those that are."""
        required_count = min(1, len(panes)) if any_pane else len(panes)

        def list_matching_panes() -> list[Pane]:
            for pane in panes:
                pane.check_open()
            return [pane for pane in panes if has_reached_state(pane, states)]

        def is_satisfied() -> bool:
            return len(list_matching_panes()) >= required_count

        try:
            async with asyncio.timeout(timeout):
                await self._store.wait_until(is_satisfied)
                while (delay := _get_remaining_idle_seconds(list_matching_panes())) > 0:
                    await asyncio.sleep(delay)
                    await self._store.wait_until(is_satisfied)
        except TimeoutError:
            if not is_satisfied():
                late_panes = [pane for pane in panes if not has_reached_state(pane, states)]
                descriptions = format_list(list(map(_describe_state, late_panes)), 9)
                raise OperationTimeoutError(
                    f"Timed out after {timeout:g} s: {descriptions}.",
                    hint=f"Increase --timeout, or run `nonet explain {late_panes[0].name}`.",
                ) from None
        return [
            WaitResult(pane.name, pane.status.state, pane.status.failed_count, pane.status.failure)
            for pane in list_matching_panes()
        ]

    def read_history(self) -> MessageHistory:
        if self._history_file.problem:
            self._events.notify_failure(self._history_file.problem)
            self._history_file.problem = ""
        return self._history_file.value

    def save_draft(self, key: str, text: str, *, sent: bool = False) -> None:
        """Save `text` as the draft of `key`. With `sent`, delete that draft and add `text` to the history."""
        saved = self._history_file.value
        saved.drafts.pop(key, None)
        if sent:
            saved.history = [*(entry for entry in saved.history if entry != text), text][
                -_MAX_HISTORY_ENTRIES:
            ]
            while sum(map(len, saved.history)) > _MAX_HISTORY_CHARACTERS:
                del saved.history[0]
        elif text.strip():
            saved.drafts[key] = text
        self._history_file.save_soon()


def has_reached_state(pane: Pane, states: Sequence[AgentState]) -> bool:
    """Return whether `pane` is in one of `states`, and not merely between two turns or two programs.

    A failed pane always has, since it reaches no other state without the user.
    """
    state = pane.status.state
    if state is AgentState.FAILED:
        return not pane.status.is_continuing
    if state not in (AgentState.IDLE, AgentState.EXITED):
        return state in states
    is_final = pane.is_done if state is AgentState.IDLE else _has_exited(pane)
    return state in states and is_final and not pane.record.attempt.check_pending  # a retry may follow


def _is_delivery_expected(pane: Pane, message: Message) -> bool:
    return message.is_pending and not (_has_exited(pane) or has_reached_state(pane, ()))


def _has_exited(pane: Pane) -> bool:
    is_replacing_program = pane.phase in (PanePhase.RESTARTING, PanePhase.REMOVING)
    return not pane.is_open or (pane.status.state is AgentState.EXITED and not is_replacing_program)


def _get_remaining_idle_seconds(panes: list[Pane]) -> float:
    idle_since = max((pane.status.since for pane in panes if pane.status.state is AgentState.IDLE), default=0)
    return idle_since + _MIN_IDLE_SECONDS - time.time() if idle_since <= time.time() else 0


def _describe_delivery_failure(pane: Pane, message: Message) -> str:
    if message.stage is DeliveryStage.FAILED:
        return f"{pane.name} didn't take the message. {message.reason}"
    if failure := pane.status.failure:
        cause = f"{pane.name} has failed ({failure.kind.label}), so the message stays in its queue."
        return f"{cause} Resume it: nonet continue {pane.name}"
    return f"{pane.name} isn't running, so the message stays in its queue. See `nonet queue {pane.name}`."


def _describe_state(pane: Pane) -> str:
    status = pane.status
    queue = f" with {format_count(status.queued_count, 'message')} waiting ({status.delay_reason})"
    return f"{pane.name} is {status.state}{queue if status.delay_reason else ''}"
