"""The state of a pane's program, and the observations from which it is detected."""

from enum import StrEnum
from typing import Literal

import msgspec

from nonet.model.failure import Failure


class AgentState(StrEnum):
    QUEUED = "queued"
    STARTING = "starting"
    WORKING = "working"
    BLOCKED = "blocked"
    IDLE = "idle"
    FAILED = "failed"
    UNKNOWN = "unknown"
    EXITED = "exited"


class AgentStatus(msgspec.Struct, frozen=True):
    """A pane's state and its details. Every text is one printable line."""

    state: AgentState = AgentState.QUEUED
    detail: str = ""
    """The question if it is blocked; otherwise an error or a notice, if there is one."""
    since: float = 0.0
    """When it entered `state`, in seconds since the epoch."""
    unread: bool = msgspec.field(default=False, name="unseen")
    """It has finished or exited, and the user hasn't focused it since."""
    foreground_agent: str = msgspec.field(default="", name="guest")
    """The profile of an agent that the user started in the pane's shell."""
    queued_count: int = msgspec.field(default=0, name="waiting")
    """Messages that are not delivered yet."""
    failed_count: int = msgspec.field(default=0, name="failed")
    """Failed messages that the user has neither retried nor cancelled."""
    delay_reason: str = msgspec.field(default="", name="note")
    """Why the first queued message is not being sent."""
    plain: bool = False
    """The program is no agent: it gets a message at once, and a shell would execute it."""
    asks_trust: bool = False
    """The agent shows its directory trust dialog, and nonet has no answer from the user."""
    failure: Failure | None = None
    """Why the last turn failed. It remains until the next turn starts, even while no program runs."""
    continues_at: float | None = None
    """When nonet continues the failed turn by itself."""
    is_continuing: bool = msgspec.field(default=False, name="continuing")
    """A queued message is going to resume the failed turn."""
    has_request: bool = False
    """Only in a view: a request is open. The agent need not be blocked, as for a sandbox's connection."""

    @property
    def displayed_state(self) -> AgentState:
        return AgentState.BLOCKED if self.has_request else self.state

    @property
    def needs_user(self) -> bool:
        return self.displayed_state in (AgentState.BLOCKED, AgentState.FAILED) or self.unread


type DetectionSource = Literal["process", "report", "title", "progress", "screen", "activity"]


class ScreenObservation(msgspec.Struct, kw_only=True, omit_defaults=True):
    reports: list[StatusReport] = []
    title: str = ""
    progress: int = 0  # the state of OSC 9;4
    lines: list[str] = []
    cursor: tuple[int, int] = (0, 0)  # column and row
    is_faint_after_cursor: bool = False  # as a placeholder in an input is
    reading: bool = False  # bracketed paste is on, as it is while a line editor waits for input
    age: float = 0.0  # seconds since the program started
    quiet: float | None = None  # seconds since it last wrote, if it ever did
    was_ready: bool = False  # it has signalled idle or working since it started


class StateDetection(msgspec.Struct, frozen=True):
    state: AgentState
    source: DetectionSource
    reason: str
    detail: str = ""
    failure: Failure | None = None
    """The error that the program displays or reports. `state` says whether it accepts input."""
    closing_keys: tuple[str, ...] = ()
    """The keys that close the dialog that shows `failure`."""

    @property
    def is_signalled(self) -> bool:
        """Return whether the program signalled `state`, which is otherwise inferred from output timing."""
        return self.source not in ("process", "activity")


class StatusReport(msgspec.Struct, frozen=True, omit_defaults=True):
    state: str
    id: str = ""  # empty for the program as a whole, else a path such as `startup/trust`
    kind: str = ""
    text: str = ""

    def __str__(self) -> str:
        """Return the text that a rule's `report` is matched against."""
        fields = {"state": self.state, "id": self.id, "kind": self.kind, "msg": self.text}
        return ":".join(f"{key}={value}" for key, value in fields.items() if value)
