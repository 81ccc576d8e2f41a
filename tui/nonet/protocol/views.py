"""A session as clients see it."""

from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from nonet.model.agent import AgentStatus
from nonet.model.approval import RequestSummary
from nonet.model.pull_request import PullRequestStatus
from nonet.model.session import AttemptState, Lane
from nonet.model.usage import PlanLimit, Usage
from nonet.protocol.wire import Event

type CheckState = Literal["", "running", "passed", "failed"]


class Conflict(Struct, frozen=True):
    other: str
    """A pane, or the target."""
    paths: tuple[bytes, ...]


class ChangeSummary(Struct):
    """A summary of the changes in a pane's clone."""

    base: str = ""
    tree: str = ""
    files: int = 0
    added: int = 0
    removed: int = 0
    conflicts: list[Conflict] = []
    check: CheckState = ""
    breaks_with: list[str] = []
    """The names of the panes with whose work the check fails, although it passes without any one of them."""
    landed: bool = False
    to_review: bool = False
    port: int | None = None
    problem: str = ""
    """Why the clone can't be read or used, if so."""


class DevServerView(Struct, frozen=True):
    """The project's `dev` command in one pane."""

    terminal: str
    url: str = ""
    """Empty unless it listens."""
    exit_code: int | None = None
    """Set if it has failed. Its terminal then still has the output."""


class PaneView(Struct, kw_only=True):
    """What clients know of a pane. It is independent of the saved record, and small enough to send often."""

    id: str
    name: str
    lane: str
    slot: int
    agent: str = ""
    """The profile that it was started with. Empty for a plain command."""
    program: str
    """What runs now: a foreground agent, else the profile, else the command's base name."""
    prompt: str = ""
    """Only the start of a long one."""
    task: str = ""
    """`prompt` without its angle, or else the first prompt that was typed in the pane."""
    reply: str = ""
    """The agent's last final reply, in Markdown. Only the start of a long one."""
    entry_count: int = 0
    """It grows with the transcript, and is 0 if there is none."""
    usage: Usage | None = None
    limits: tuple[PlanLimit, ...] = ()
    budget_usd: float | None = None
    """The total cost at which it is interrupted next."""
    path: Path
    """The clone's directory."""
    working_directory: Path
    source: Path
    target: str
    here: bool = False
    sandbox: bool = False
    pull_request: PullRequestStatus | None = None
    group: str = ""
    parent: str = ""
    """The name of the pane that it is stacked on, until that lands."""
    has_parent_moved: bool = False
    has_rivals: bool = False
    after: list[str] = []
    """The names of the panes that must land before it starts."""
    attempt: AttemptState = field(default_factory=AttemptState)
    cloned: bool = True
    launched: bool = True
    exit_code: int | None = None
    status: AgentStatus
    changes: ChangeSummary
    request: RequestSummary | None = None
    """The oldest request that waits for the user's answer."""
    pid: int | None = None
    shell: str = ""
    """The terminal id of its companion shell, if one runs."""
    dev_server: DevServerView | None = None
    is_applied: bool = False
    """Its work is in the source's working tree, uncommitted."""
    is_agent: bool = False
    """False for a shell or a plain command, unless an agent runs in it."""
    is_in_turn: bool = False
    """The clone may hold a partial turn."""

    @property
    def address(self) -> str:
        """Return the string that addresses this pane in a request, even after a rename."""
        return f"@{self.id}"


class SessionView(Event):
    name: str
    source: Path | None = None
    lanes: list[Lane] = []
    panes: list[PaneView] = []
    focus: str = ""
    """The pane that was last in focus."""
    usage: Usage | None = None
    """The sum over the open and the removed panes."""
