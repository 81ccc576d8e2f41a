"""An open pane: its saved record, its terminals and its run-time state."""

import asyncio
import time
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
lazy from collections.abc import AsyncIterator, Coroutine

from msgspec import structs

from nonet.model.agent import AgentState, AgentStatus
from nonet.model.approval import RequestSummary
from nonet.model.clone import Clone, CloneChanges
from nonet.model.session import PaneRecord
from nonet.model.transcript import TranscriptSummary
from nonet.protocol.views import ChangeSummary, DevServerView, PaneView
from nonet.server.core.config import ConfigHolder
from nonet.server.core.pane_log import append_log_entry
from nonet.server.core.phase import PanePhase, compute_phase
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.terminals.display import Display
from nonet.util.errors import PreconditionError
from nonet.util.signal import Signal

_MAX_VIEW_PROMPT_LENGTH = 300
_SHELL_NAMES = ("sh", "bash", "zsh", "fish", "dash", "ksh", "tcsh", "nu", "pwsh")


def runs_interactive_shell(record: PaneRecord) -> bool:
    """Return whether the program of `record` is a shell with no script to run."""
    program, *arguments = record.command or [""]
    has_only_options = all(argument.startswith("-") for argument in arguments)
    return record.agent == "shell" or (Path(program).name in _SHELL_NAMES and has_only_options)


class Pane:
    def __init__(
        self, record: PaneRecord, display: Display, config: ConfigHolder, tasks: TaskSupervisor
    ) -> None:
        self.record = record
        self.display, self.terminal = display, display.terminal
        self.phase = compute_phase(record, has_process=self.terminal.pid is not None)
        """Only `LifecycleService` assigns it."""
        self.phase_start_time = time.monotonic()
        self.status = AgentStatus(AgentState.EXITED)
        """Only `AgentService` assigns it."""
        self.summary = ChangeSummary()
        """Only `ChangeService` assigns it."""
        self.transcript = TranscriptSummary()
        """Only `TranscriptService` assigns it."""
        self.changes: CloneChanges | None = None
        """The watcher's last report. None before the first, and while the clone is unreadable."""
        self.request: RequestSummary | None = None
        """Only `ApprovalService` assigns it."""
        self.shell: Display | None = None
        self.dev_server: DevServerView | None = None
        """Only `DevServerService` assigns it."""
        self.is_applied = False
        """Its work is in the source's working tree. Only `AppliedWorkService` assigns it."""
        self.is_restricted = False
        """Its sandbox has a stranger's unapproved code. Only `CloneService` assigns it."""
        self.warnings: list[str] = []
        """Messages about the new clone, for the client that created the pane."""
        self.on_operations_cancelled: Signal[()] = Signal()
        self._config, self._task_supervisor = config, tasks
        self._lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._operations: set[asyncio.Task[Any]] = set()

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def clone(self) -> Clone:
        return self.record.clone

    @property
    def state_directory(self) -> Path:
        """The directory of nonet's files about this pane. It remains while the pane is in the trash."""
        return self.record.clone.state_directory

    @property
    def task(self) -> str:
        """The first prompt without its angle, whether nonet delivered it or the user typed it."""
        return self.record.task or self.transcript.task

    @property
    def shell_id(self) -> str:
        return f"{self.id}-shell"

    @property
    def is_dev_server_running(self) -> bool:
        return self.dev_server is not None and self.dev_server.exit_code is None

    @property
    def is_open(self) -> bool:
        return self.phase is not PanePhase.REMOVED

    @property
    def program_name(self) -> str:
        return self.status.foreground_agent or self.record.agent or Path(self.record.command[0]).name

    @property
    def is_agent(self) -> bool:
        profile = self._config.profiles.get(self.record.agent)
        if profile and (profile.prompt or not profile.plain):
            return True
        return self.record.launched and self.terminal.pid is not None and not self.status.plain

    @property
    def is_shell(self) -> bool:
        """Whether a message would be run as a command: the program is a shell with no agent in it."""
        return not self.status.foreground_agent and runs_interactive_shell(self.record)

    @property
    def is_in_turn(self) -> bool:
        """Whether the clone may hold a partial turn. A `setup` or directory trust prompt is in no turn."""
        status = self.status
        if status.state is AgentState.BLOCKED:
            return self.record.launched and not status.asks_trust
        return status.state is AgentState.WORKING

    @property
    def is_busy(self) -> bool:
        """Whether a turn is in progress, or a queued message is going to start one."""
        return self.is_in_turn or self.status.queued_count > 0

    @property
    def is_done(self) -> bool:
        """Whether the program has exited or is idle with an empty queue. An unknown state is not done."""
        state = self.status.state
        return state is AgentState.EXITED or (state is AgentState.IDLE and not self.is_busy)

    @property
    def parent_id(self) -> str:
        """The pane that it is stacked on and that has not landed, or an empty string."""
        open_ids = self.clone.open_parent_ids
        if self.changes and self.changes.preview.parent_id in ("", *open_ids):
            return self.changes.preview.parent_id
        return open_ids[-1] if open_ids else ""

    def is_behind(self, parent: Pane) -> bool:
        """Return whether the files of `parent` have changed since this pane last took them."""
        if not (self.changes and parent.changes) or parent.changes.large:
            return False
        return self.changes.preview.parent_tree != parent.changes.snapshot.tree

    def check_open(self) -> None:
        if not self.is_open:
            raise PreconditionError(
                f"{self.name} has just been removed.",
                hint=f"Bring it back: nonet restore {self.name}",
                code="pane_removed",
            )

    def check_cloned(self) -> None:
        if not self.record.cloned:
            raise PreconditionError(
                f"{self.name} has no clone yet.", hint="`nonet ls` shows its state.", code="clone_not_ready"
            )

    def check_not_shell(self) -> None:
        if self.is_shell:
            raise PreconditionError(
                f"{self.name} runs a shell, which would take the message for commands.",
                hint="Start an agent in it first.",
                code="pane_is_shell",
            )

    def check_not_in_turn(self, alternative: str = "") -> None:
        """Raise `pane_busy` during a turn. `alternative` is another next step to offer in the hint."""
        if not self.is_in_turn:
            return
        if self.status.state is AgentState.WORKING:
            cause, hint = "is still working", f"Wait for it with `nonet wait {self.name}`"
        else:
            cause, hint = "is blocked in the middle of a turn", "Answer it and let it finish"
        hint += f", or {alternative}." if alternative else "."
        raise PreconditionError(f"{self.name} {cause}.", hint=hint, code="pane_busy")

    @asynccontextmanager
    async def acquire_lock(self) -> AsyncIterator[None]:
        """Exclude restarts, removal and other writes to the clone. Raise if the pane was removed first."""
        async with self._lock:
            self.check_open()
            yield

    def write_log(self, kind: str, text: str = "") -> None:
        """Add an entry to the output of `nonet log`."""
        append_log_entry(self.state_directory, kind, text)

    def start_task(self, coroutine: Coroutine[object, None, None]) -> asyncio.Task[None]:
        """Run `coroutine` in the background until it ends or the pane is removed."""
        task = self._task_supervisor.start_task(coroutine, f"pane {self.id}")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def add_operation(self, task: asyncio.Task[Any]) -> None:
        """Make `cancel_operations` cancel `task`, a merge or a check that includes this pane."""
        self._operations.add(task)
        task.add_done_callback(self._operations.discard)

    async def cancel_operations(self) -> None:
        """Cancel the queued and running merges and checks, and wait until they have ended."""
        self.on_operations_cancelled()
        if operations := list(self._operations):
            for operation in operations:
                operation.cancel()
            await asyncio.wait(operations)

    def build_view(self) -> PaneView:
        record, clone = self.record, self.clone
        return PaneView(
            id=record.id,
            name=record.name,
            lane=record.lane,
            slot=record.slot,
            agent=record.agent,
            program=self.program_name,
            prompt=record.prompt[:_MAX_VIEW_PROMPT_LENGTH],
            task=self.task[:_MAX_VIEW_PROMPT_LENGTH],
            reply=self.transcript.reply[:_MAX_VIEW_PROMPT_LENGTH],
            usage=self.transcript.usage,
            path=clone.path,
            working_directory=record.working_directory,
            source=clone.source,
            target=clone.target,
            here=clone.here,
            sandbox=record.sandbox,
            pull_request=record.pull_request,
            group=record.group,
            attempt=structs.replace(record.attempt, angle_text=""),
            cloned=record.cloned,
            launched=record.launched,
            exit_code=record.exit_code,
            status=structs.replace(self.status, has_request=True) if self.request else self.status,
            changes=self.summary,
            request=self.request,
            pid=self.terminal.pid,
            shell=self.shell_id if self.shell else "",
            dev_server=self.dev_server,
            is_applied=self.is_applied,
            is_agent=self.is_agent,
            is_in_turn=self.is_in_turn,
        )
