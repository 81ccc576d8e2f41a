"""Requests about an agent's detected state, and about directory trust."""

from pathlib import Path

from msgspec import Struct

from nonet.model.agent import AgentStatus, ScreenObservation, StateDetection
from nonet.protocol.wire import Request


class Explanation(Struct):
    pane: str
    agent: str
    status: AgentStatus
    detection: StateDetection
    observation: ScreenObservation | None
    """None while no program runs."""
    conversation: str
    transcript_entry_count: int = 0
    transcript_problem: str = ""
    """Why there is no transcript, or why a part of it is missing."""


class ExplainState(Request[Explanation]):
    pane: str


class SetDirectoryTrust(Request[Path]):
    """Set whether agents trust the directory of a source. Return that source."""

    trusted: bool
    pane: str = ""
    """The source is this pane's; with none, it is the client's."""
