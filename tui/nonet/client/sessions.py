"""Summarizes all sessions, without starting any."""

from pathlib import Path

from msgspec import Struct

from nonet.client.connection import connect_if_running
from nonet.config.session_directory import SESSION_FILE_NAME, list_session_directories
from nonet.model.addressing import ALL_PANES
from nonet.model.session import Session
from nonet.protocol.panes import FindPanes
from nonet.util import storage
from nonet.util.errors import NonetError
from nonet.util.text import format_count


class SessionSummary(Struct):
    name: str
    source: Path | None = None
    running: bool = False
    panes: int = 0
    needing_you: int = 0
    problem: str = ""

    @property
    def summary(self) -> str:
        state = f"{'running' if self.running else 'stopped'}, {format_count(self.panes, 'pane')}"
        return self.problem or state + (f", {self.needing_you} waiting for you" if self.needing_you else "")


def list_sessions() -> list[SessionSummary]:
    return [_summarize_session(directory) for directory in list_session_directories()]


def _summarize_session(directory: Path) -> SessionSummary:
    try:
        session = storage.load_json(directory / SESSION_FILE_NAME, Session) or Session()
        summary = SessionSummary(directory.name, session.source, panes=len(session.panes))
        if client := connect_if_running(directory):
            with client:
                panes = client.send_request(FindPanes(ALL_PANES))
            summary.running, summary.needing_you = True, sum(pane.status.needs_user for pane in panes)
    except NonetError as error:  # No session's error may hide the other sessions.
        return SessionSummary(directory.name, problem=str(error))
    return summary
