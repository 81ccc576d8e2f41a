"""Requests about a project's `.nonet.toml`."""

from pathlib import Path

from msgspec import Struct

from nonet.protocol.wire import Event, Request


class ProjectCommand(Struct):
    purpose: str
    text: str
    trusted: bool


class ProjectCommands(Struct):
    source: Path
    commands: list[ProjectCommand]


class ReadProjectCommands(Request[ProjectCommands]):
    """Return the commands of the source of `pane`, or else of the client's repository."""

    pane: str = ""
    with_code: bool = True
    """Include the unapproved commits of a stranger that `pane` has."""


class TrustCommands(Request[None]):
    """Approve `texts`, the commands that the user read: the file may have changed since."""

    source: Path
    texts: list[str]


class TrustRequested(Event):
    """The user asked, in a pane that waits for approval, to see the commands."""

    pane: str


class ProjectProposal(Struct):
    file: Path
    text: str


class ProposeProject(Request[ProjectProposal]):
    """Return a `.nonet.toml` for the source of `pane`, or else for the client's. Nothing is written."""

    pane: str = ""


class WriteProject(Request[None]):
    proposal: ProjectProposal
