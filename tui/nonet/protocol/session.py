"""Requests about the session as a whole."""

from pathlib import Path

from msgspec import Struct

from nonet.model.session import Arrangement
from nonet.protocol.views import SessionView
from nonet.protocol.wire import Request


class Welcome(Struct):
    version: str
    server_pid: int
    keeper_pid: int


class Hello(Request[Welcome]):
    """Opens every connection. Every release must understand it, so it may only gain fields with defaults."""

    protocol: int
    version: str
    python: Path
    cwd: Path
    env: dict[bytes, bytes]


class Ping(Request[None]):
    """Sent without a Hello, so every release rejects it at once. That shows that its event loop runs."""


class CheckUserLookup(Request[bool]):
    """Return whether a program that the session starts can look up the user's name."""


class ListPanes(Request[SessionView]):
    with_full_text: bool = False
    """Return whole tasks and replies, with that of a turn that has just ended."""


class StopSession(Request[int]):
    """Return the number of programs that it ended."""


class RenameLane(Request[None]):
    lane: str
    name: str


class SetArrangement(Request[None]):
    lane: str
    arrangement: Arrangement


class SaveLayout(Request[Path]):
    name: str


class LoadLayout(Request[list[str]]):
    """Return the names of the panes that it added."""

    name: str
    send_prompts: bool = True


class CancelRequest(Request[None]):
    """Cancel an earlier request of this connection."""

    id: int
