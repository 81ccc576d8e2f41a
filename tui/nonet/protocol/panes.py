"""Requests that start, end, rearrange and read panes. `pane` and `panes` are as on the command line."""

from pathlib import Path

from msgspec import Struct

from nonet.model.pull_request import StartPoint
from nonet.model.task import Task
from nonet.protocol.views import PaneView
from nonet.protocol.wire import Event, Request


class PaneAdded(Event):
    """The pane is in the session, and its clone is being created."""

    id: str


class PaneCloned(Event):
    name: str


class WarningEvent(Event):
    """A message for the user that doesn't fail the request."""

    text: str


class PaneOptions(Struct, kw_only=True):
    """The options that pass unchanged from `CreatePanes`, through `PaneSpec`, to the record or its clone."""

    command: list[str] = []
    model: str = ""
    mode: str = ""
    budget_usd: float | None = None
    start: str | None = None
    target: str | None = None
    subdirectory: str = ""
    here: bool = False
    with_changes: bool = False
    base: str = ""
    """The pane whose unmerged work it starts from."""
    after: str = ""
    """The panes that must land before it starts, separated by commas."""
    lane: str = ""
    sandbox: bool = False


class CreatePanes(Request[list[str]], PaneOptions):
    name: str = ""
    agents: str = ""
    """As in `claude:2,codex`."""
    prompt: str = ""
    repos: list[Path] = []
    preset: str = ""
    arguments: dict[str, str] = {}
    """Values for the preset's placeholders."""
    angles: list[str] = []
    tasks: list[Task] = []
    race: bool = False
    retry: int = 0
    start_point: StartPoint | None = None
    trusts_code: bool = False
    """The user approves the code of `start_point`, if it is a stranger's pull request."""


class FindPanes(Request[list[PaneView]]):
    panes: str


class RestartPanes(Request[list[str]]):
    panes: str
    fresh: bool = False


class RemovePanes(Request[list[str]]):
    panes: str


class RestorePane(Request[str]):
    name: str


class RenamePane(Request[None]):
    pane: str
    name: str


class MovePane(Request[None]):
    pane: str
    destination: str
    """`LANE`, `LANE:N` or `N`."""


class ReadScreen(Request[str]):
    pane: str
    history: bool = False


class ExecutionContext(Struct):
    name: str
    clone: Path
    directory: Path
    """The working directory: the clone, or a subdirectory of it."""
    variables: dict[str, str]
    """The environment variables that nonet adds."""
    sandbox: list[str] = []
    """The command prefix that confines the program."""


class GetExecutionContexts(Request[list[ExecutionContext]]):
    """Return how to run a command in each pane's clone, once the clone exists."""

    panes: str
    program: str = ""
    """The program that is going to run, if any."""


class OpenShell(Request[str]):
    """Start the pane's companion shell unless it runs, and return its terminal id."""

    pane: str


class LogEntry(Struct, array_like=True):
    time: float
    kind: str
    text: str


class ReadLog(Request[list[LogEntry]]):
    pane: str
