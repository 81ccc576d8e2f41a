"""The session's records, its open panes, and saving."""

import asyncio
import logging
from contextlib import asynccontextmanager
from pathlib import Path
lazy from collections.abc import AsyncIterator, Callable, Mapping

from msgspec.structs import replace

from nonet.config.session_files import SessionWriter, load_session
from nonet.merge.message import propose_message
from nonet.model.addressing import find_pane, find_panes
from nonet.model.merge import MergeInput
from nonet.model.session import PaneRecord, RemovedPane, Session
from nonet.model.usage import sum_usages
from nonet.protocol.views import PaneView, SessionView
from nonet.server.core.config import ConfigHolder
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.tasks import TaskSupervisor
from nonet.util.errors import LimitExceededError, NonetError, NotFoundError, format_error, format_suggestion
from nonet.util.text import escape_control_characters

_logger = logging.getLogger(__name__)

_SAVE_RETRY_SECONDS = 2


class SessionStore:
    def __init__(
        self, directory: Path, config: ConfigHolder, events: SessionEvents, tasks: TaskSupervisor
    ) -> None:
        self.directory, self.name = directory, directory.name
        self.session = Session()
        self.panes: dict[str, Pane] = {}
        self.name_lock = asyncio.Lock()
        """Held from the validation of a new pane's name until the session has that name."""
        self.load_error: NonetError | None = None
        """Why the saved session is unreadable. While it is set, nothing is saved."""
        self.is_closing = False
        """Whether the server is exiting, so that nothing new may start."""
        self._config, self._events, self._tasks = config, events, tasks
        self._writer = SessionWriter(directory)
        self._write_lock = asyncio.Lock()
        self._retry_timer: asyncio.TimerHandle | None = None
        self._change_event = asyncio.Event()

    def load(self) -> None:
        try:
            self.session = load_session(self.directory)
        except NonetError as error:  # each client receives it as the reply to `Hello`
            self.load_error = error
        self._writer.skip_unchanged(self.session)

    def get_calling_pane(self, env: Mapping[str, str]) -> Pane | None:
        """Return the pane in which the client with `env` runs, if it is in this session."""
        return self.panes.get(env.get("NONET_PANE_ID", ""))

    def find_pane(self, address: str, env: Mapping[str, str]) -> Pane:
        """Return the pane that `address` means to the client with `env`."""
        return self.panes[find_pane(self.session, self._resolve_stale_name(address, env)).id]

    def find_panes(self, addresses: str, env: Mapping[str, str]) -> list[Pane]:
        calling_pane = self.get_calling_pane(env)
        addresses = self._resolve_stale_name(addresses, env)
        records = find_panes(self.session, addresses, calling_pane.id if calling_pane else "")
        return [self.panes[record.id] for record in records]

    def _resolve_stale_name(self, address: str, env: Mapping[str, str]) -> str:
        """Let `$NONET_PANE` address the calling pane after a rename, unless another pane has that name."""
        is_stale = address == env.get("NONET_PANE") and address.casefold() not in self.session.taken_names
        return f"@{pane.id}" if is_stale and (pane := self.get_calling_pane(env)) else address

    def find_record(self, address: str) -> PaneRecord:
        """Return the record of the open pane at `address`, or else of the last removed pane of that name."""
        try:
            return find_pane(self.session, address)
        except NonetError:
            removed_by_address = {f"@{removed.record.id}": removed for removed in self.session.trash}
            if removed := removed_by_address.get(address) or self._index_trash().get(address.casefold()):
                return removed.record
            raise

    def find_removed_pane(self, name: str) -> RemovedPane:
        """Return the most recently removed pane called `name`."""
        trash = self._index_trash()
        if removed := trash.get(name.casefold()):
            return removed
        default_hint = "`nonet trash` lists what it has." if trash else "It is empty."
        raise NotFoundError(
            f"The trash has no pane called {escape_control_characters(name)}.",
            hint=format_suggestion(name, trash) or default_hint,
            code="pane_not_found",
        )

    def _index_trash(self) -> dict[str, RemovedPane]:
        return {removed.record.name.casefold(): removed for removed in self.session.trash}

    def get_rivals(self, pane: Pane) -> list[Pane]:
        """Return the other attempts at the task of `pane` in the same repository."""
        return [self.panes[record.id] for record in self.session.get_rivals(pane.record)]

    def build_merge_input(self, pane: Pane) -> MergeInput:
        pane.check_cloned()
        message = propose_message(pane.transcript.title, pane.record.prompt or pane.transcript.task)
        return replace(self.session.build_merge_input(pane.record), prompt=message)

    def build_pane_view(self, pane: Pane, *, with_full_text: bool = False) -> PaneView:
        """Return the view of `pane`, with the current names of the panes that it refers to."""
        view = pane.build_view()
        view.entry_count, view.limits = pane.transcript.entry_count, pane.transcript.limits
        view.budget_usd = pane.record.budget_usd and pane.record.budget_start_usd + pane.record.budget_usd
        if with_full_text:
            view.task, view.reply = pane.task, pane.transcript.reply
        elif len(view.reply) < len(pane.transcript.reply):
            view.reply += "…"
        if parent := self.panes.get(pane.parent_id):
            view.parent, view.has_parent_moved = parent.name, pane.is_behind(parent)
        view.has_rivals = bool(pane.record.rival_group_id and self.session.get_rivals(pane.record))
        view.after = [self.session.get_name(dependency.id) for dependency in pane.record.dependencies]
        return view

    def check_pane_limit(self, additional_count: int) -> None:
        count, limit = len(self.panes) + additional_count, self._config.settings.max_panes
        if count > limit:
            raise LimitExceededError(
                f"A session holds at most {limit} panes, and this would make {count:,}.",
                hint="Remove some, or raise max_panes in config.toml.",
                code="too_many_panes",
            )

    def build_view(self, *, with_full_text: bool = False) -> SessionView:
        session = self.session
        panes = [
            self.build_pane_view(self.panes[record.id], with_full_text=with_full_text)
            for record in session.panes
            if record.id in self.panes
        ]
        usages = [other.usage for other in panes if other.usage]
        usages += [removed.usage for removed in session.trash if removed.usage]
        usage = sum_usages(usages) if usages else None
        return SessionView(self.name, session.source, session.lanes, panes, session.focus, usage=usage)

    def notify_changed(self) -> None:
        """Emit `session_changed`, and make each `wait_until` evaluate its predicate again."""
        self._events.session_changed()
        self._change_event.set()
        self._change_event.clear()

    async def wait_until(self, predicate: Callable[[], object]) -> None:
        """Wait until `predicate`, a condition on phases, statuses or messages, is true."""
        while not predicate():
            await self._change_event.wait()

    async def wait_for_stable_phase(self, pane: Pane) -> None:
        await self.wait_until(lambda: not pane.phase.is_transient)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Save the changes that the block makes. If the session is unwritable, raise before it runs.

        There is no rollback, so the block must validate its input before it changes a record.
        """
        await self._write_session(force=True)
        try:
            yield
        finally:
            await self.save()

    async def save(self) -> None:
        """Publish and write the records. They have already changed, so a failure is retried, not raised."""
        self.notify_changed()
        try:
            await self._write_session()
        except OSError as error:
            if self._retry_timer:
                self._retry_timer.cancel()
            else:
                _logger.error("Cannot save the session: %s", error)
                self._events.notify_failure(f"The session isn't saved yet. {format_error(error)}")
            self._retry_timer = asyncio.get_running_loop().call_later(_SAVE_RETRY_SECONDS, self.save_soon)
        else:
            self._retry_timer = None

    def save_soon(self) -> None:
        self._tasks.start_task(self.save())

    async def _write_session(self, *, force: bool = False) -> None:
        async with self._write_lock:
            if not self.load_error and (writes := self._writer.plan_writes(self.session, force=force)):
                await asyncio.to_thread(self._writer.write_files, writes)
