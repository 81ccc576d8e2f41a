"""Answers requests about transcripts: their entries, searches, usage, and the account for a review."""

import asyncio
from itertools import batched

from nonet.model.account import AgentAccount, HunkOrigin
from nonet.model.session import PaneRecord
from nonet.model.transcript import MAX_MATCHES_PER_PANE, Entry, EntryKind, TranscriptPage
from nonet.model.usage import Usage
from nonet.protocol.transcripts import (
    MAX_PAGE_ENTRIES,
    FindHunkOrigin,
    LastReply,
    PaneMatches,
    PaneUsage,
    ReadTranscript,
)
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.transcripts import TranscriptService
from nonet.util.errors import InvalidArgumentError, NotFoundError, PreconditionError
from nonet.util.text import escape_control_characters
from nonet.worker.client import WorkerClient
lazy from nonet.agents.transcripts import queries, search
lazy from nonet.review import account, hunk_origin

MAX_SEARCH_CHARACTERS = 1_000

_SEARCH_JOB_COUNT = 4  # SQLite releases the GIL.


def _list_changed_paths(pane: Pane | None) -> list[bytes]:
    return [change.path for change in pane.changes.files] if pane and pane.changes else []


class TranscriptQueryService:
    def __init__(
        self,
        store: SessionStore,
        events: SessionEvents,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        transcripts: TranscriptService,
    ) -> None:
        self._store, self._tasks, self._worker, self._transcripts = store, tasks, worker, transcripts
        events.pane_merged.connect(self._save_changed_paths)
        events.pane_closed.connect(self._save_changed_paths)

    async def read_page(self, record: PaneRecord, request: ReadTranscript) -> TranscriptPage:
        count = max(1, min(request.count, MAX_PAGE_ENTRIES))
        if request.allow_preview and (preview := await self._transcripts.read_preview(record, count)):
            return preview
        if not request.start:  # The later pages of one reading need no update.
            summary = await self._transcripts.read_summary(record, needs_cost=False)
            if not summary.entry_count:
                raise self._create_absence_error(record, self._transcripts.describe_absence(record, summary))
        return await self._worker.run_job(
            queries.read_page, record.clone.state_directory, request.start, count, request.entry_id
        )

    async def read_last_reply(self, record: PaneRecord) -> LastReply:
        pane = self._store.panes.get(record.id)
        preview = await self._transcripts.read_preview(record, 1)
        if preview and preview.entries and preview.entries[-1].is_final and pane and pane.is_done:
            return LastReply(preview.entries[-1], is_outdated=False)
        summary = await self._transcripts.read_summary(record, needs_cost=False)
        if failure := pane.status.failure if pane else summary.failure:
            raise PreconditionError(
                f"The last turn of {record.name} failed: {failure.message}",
                hint=f"Read what came before it: nonet transcript {record.name}",
                code="turn_failed",
            )
        if not summary.reply and (reason := self._transcripts.describe_absence(record, summary)):
            raise self._create_absence_error(record, reason)
        if not summary.reply:
            raise NotFoundError(
                f"{record.name} hasn't replied yet.",
                hint=f"Wait for it: nonet wait {record.name}",
                code="no_reply",
            )
        entry = Entry(EntryKind.REPLY, summary.reply, summary.reply_time, is_final=True)
        return LastReply(entry, summary.is_reply_outdated)

    async def search_panes(self, text: str, record: PaneRecord | None) -> list[PaneMatches]:
        """Search the pane of `record`, or else the open panes and then the removed ones, the last first."""
        if not text.strip() or "\0" in text or len(text) > MAX_SEARCH_CHARACTERS:
            raise InvalidArgumentError(
                f"The text to search for must have 1 to {MAX_SEARCH_CHARACTERS:,} characters, and no NUL.",
                code="invalid_search_text",
            )
        session, panes = self._store.session, self._store.panes
        await self._transcripts.wait_until_current(list(panes.values()), needs_cost=False)
        records = [record] if record else [*session.panes, *(entry.record for entry in session.trash[::-1])]
        inputs = [
            (other.clone.state_directory, other.prompt, _list_changed_paths(panes.get(other.id)))
            for other in records
        ]
        batches = batched(inputs, len(inputs) // _SEARCH_JOB_COUNT + 1, strict=False)
        jobs = (self._worker.run_job(search.search_panes, list(batch), text) for batch in batches)
        results = [matches for batch in await asyncio.gather(*jobs) for matches in batch]
        return [
            PaneMatches(
                other.name,
                f"@{other.id}",
                other.id not in panes,
                matches[:MAX_MATCHES_PER_PANE],
                len(matches) > MAX_MATCHES_PER_PANE,
            )
            for other, matches in zip(records, results, strict=True)
            if matches
        ]

    async def list_usage(self, panes: list[Pane] | None) -> list[PaneUsage]:
        """Return the usage of `panes`. If that is None, of the open panes and of the removed ones."""
        store = self._store
        selected = [store.panes[record.id] for record in store.session.panes] if panes is None else panes
        await asyncio.gather(*(self._transcripts.read_summary(pane.record) for pane in selected))
        rows = [
            PaneUsage(
                pane.name,
                pane.program_name,
                False,
                pane.transcript.usage or Usage(),
                pane.transcript.limits,
                pane.record.budget_usd,
            )
            for pane in selected
        ]
        trash = list(store.session.trash) if panes is None else []
        for entry in trash:
            await self._transcripts.finalize_usage(entry)
        return rows + [
            PaneUsage(entry.record.name, entry.record.agent, True, entry.usage)
            for entry in trash
            if entry.usage
        ]

    async def read_account(self, pane: Pane) -> AgentAccount:
        await self._transcripts.wait_until_current([pane], needs_cost=False)
        if not pane.transcript.entry_count:
            return AgentAccount()
        since = max(pane.record.created, pane.record.reused)
        return await self._worker.run_job(
            account.read_account, pane.clone, pane.transcript, _list_changed_paths(pane), since
        )

    async def find_hunk_origin(self, pane: Pane, request: FindHunkOrigin) -> HunkOrigin:
        await self._transcripts.wait_until_current([pane], needs_cost=False)
        return await self._worker.run_job(
            hunk_origin.find_hunk_origin,
            pane.clone,
            request.comparison,
            request.change,
            request.hunk,
            request.line,
        )

    def _create_absence_error(self, record: PaneRecord, reason: str) -> NotFoundError:
        return NotFoundError(
            f"{record.name} has no transcript: {escape_control_characters(reason)}.",
            hint=f"Read its screen: nonet read {record.name} --history"
            if record.id in self._store.panes
            else "",
            code="no_transcript",
        )

    def _save_changed_paths(self, pane: Pane) -> None:
        if paths := _list_changed_paths(pane):
            self._tasks.start_task(
                self._worker.run_job(search.save_changed_paths, pane.state_directory, paths)
            )
