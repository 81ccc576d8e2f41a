"""Reads the whole request, failure or reply of each pane that needs the user, and takes the answers."""

import asyncio
import time
from contextlib import suppress
from typing import NoReturn

from nonet.model.agent import AgentState
from nonet.model.approval import Answer, Block
from nonet.presentation.pull_requests import format_status
from nonet.protocol.inbox import InboxDetail, InboxItem, InboxKind, classify_pane, list_inbox_items
from nonet.protocol.views import SessionView
from nonet.server.core.caller import Caller
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.services.agent_requests import LOOKUP_TIMEOUT_SECONDS
from nonet.server.services.agents import AgentService
from nonet.server.services.approvals import ApprovalService
from nonet.server.services.permissions import PermissionService
from nonet.server.services.transcripts import TranscriptService
from nonet.util.text import escape_control_characters, format_count

_MAX_LISTED_FILES = 100
_WATCH_INTERVAL_SECONDS = 0.1


class InboxService:
    def __init__(
        self,
        store: SessionStore,
        agents: AgentService,
        transcripts: TranscriptService,
        approvals: ApprovalService,
        permissions: PermissionService,
    ) -> None:
        self._store, self._agents, self._transcripts = store, agents, transcripts
        self._approvals, self._permissions = approvals, permissions

    async def list_details(self) -> list[InboxDetail]:
        """Wait for the request of a pane that has just blocked, and the reply of one that has finished."""
        panes = self._store.panes

        def has_all_requests() -> bool:
            return all(pane.request for pane in panes.values() if pane.status.state is AgentState.BLOCKED)

        await self._transcripts.wait_until_current(pane for pane in panes.values() if not pane.is_in_turn)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._store.wait_until(has_all_requests), 2 * LOOKUP_TIMEOUT_SECONDS)
        items = list_inbox_items(self._store.build_view().panes)
        return [self._build_detail(panes[item.pane.id], item) for item in items]

    def read_detail(self, pane: Pane) -> InboxDetail | None:
        view = self._store.build_pane_view(pane)
        kind = classify_pane(view)
        return self._build_detail(pane, InboxItem(kind, view)) if kind else None

    async def answer_request(self, pane: Pane, request_id: str, answer: Answer, caller: Caller) -> None:
        await self._permissions.check_caller_may_answer(caller)
        await self._approvals.answer_request(pane, request_id, answer)

    def mark_read(self, pane: Pane) -> None:
        self._agents.get_supervisor(pane).mark_read()

    async def watch_session(self, caller: Caller) -> NoReturn:
        sent_view: SessionView | None = None
        while True:
            await self._store.wait_until(lambda: self._store.build_view() != sent_view)
            caller.report_event(sent_view := self._store.build_view())
            await asyncio.sleep(_WATCH_INTERVAL_SECONDS)

    def _build_detail(self, pane: Pane, item: InboxItem) -> InboxDetail:
        if request := self._approvals.get_request(pane):
            content = request.content
            blocks = content.blocks if request.responder else [_read_screen(pane, content.summary)]
            return InboxDetail(item, blocks, content.questions)
        blocks = self._describe_failure(pane) if item.kind is InboxKind.FAILED else []
        if not blocks:
            reply = pane.transcript.reply
            blocks = [Block("markdown", reply) if reply else _read_screen(pane, "")]
        return InboxDetail(item, _describe_pull_request(pane) + blocks + _list_changed_files(pane))

    def _describe_failure(self, pane: Pane) -> list[Block]:
        status, blocks = pane.status, []
        if failure := status.failure:
            lines = [failure.message]
            if failure.resets_at:
                lines.append(
                    time.strftime("The limit resets on %a at %H:%M.", time.localtime(failure.resets_at))
                )
            if status.queued_count:
                lines.append(f"It holds {format_count(status.queued_count, 'message')} until it continues.")
            blocks.append(Block("text", "\n".join(filter(None, lines)), f"Failed: {failure.kind.label}"))
        if pane.record.exit_code:
            blocks.append(_read_screen(pane, f"Exited with status {pane.record.exit_code}"))
        return blocks + [
            Block("text", f"{message.reason}\n{message.text}", "A message was not delivered")
            for message in self._agents.get_supervisor(pane).queue_file.value.failed
        ]


def _read_screen(pane: Pane, title: str) -> Block:
    return Block("screen", "\n".join(pane.terminal.emulator.get_lines()).strip("\n"), title)


def _describe_pull_request(pane: Pane) -> list[Block]:
    if (status := pane.record.pull_request) is None:
        return []
    unsent = f"{status.unsent_count} not sent to the agent yet" if status.unsent_count else ""
    lines = filter(None, [status.url, format_status(status), unsent, status.problem])
    return [Block("text", "\n".join(lines), f"#{status.number} {status.title}")]


def _list_changed_files(pane: Pane) -> list[Block]:
    if not (files := pane.changes.files if pane.changes else []):
        return []
    lines = [
        f"{file.status.letter} {escape_control_characters(file.path)}  +{file.added:,} -{file.removed:,}"
        for file in files[:_MAX_LISTED_FILES]
    ]
    if len(files) > _MAX_LISTED_FILES:
        lines.append(f"and {len(files) - _MAX_LISTED_FILES:,} more")
    return [Block("text", "\n".join(lines), f"{format_count(len(files), 'file')} changed")]
