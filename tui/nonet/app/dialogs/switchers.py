"""Searchable lists of the panes and of the sessions."""

import asyncio

from textual.content import Content

from nonet.app.context import AppContext
from nonet.app.dialogs.base import Choice, prompt_for_choice
from nonet.app.dialogs.progress import run_with_progress_dialog
from nonet.client.sessions import list_sessions
from nonet.config.session_directory import shorten_session_name
from nonet.presentation.status import get_state_colour, get_state_glyph, get_state_label
from nonet.protocol.views import PaneView
from nonet.util.errors import NotFoundError


async def switch_pane(app: AppContext) -> None:
    def create_choice(pane: PaneView) -> Choice[str]:
        position = f"{pane.lane}:{pane.slot}" if len(app.view.lanes) > 1 else str(pane.slot)
        state = (f"{get_state_glyph(pane)} {get_state_label(pane):10}", get_state_colour(pane, app.colours))
        label = Content.assemble(state, (f"{position} ", "$nonet-muted"), pane.name)
        return Choice(pane.id, label, " ".join((pane.prompt or pane.task).split()) or pane.program)

    if pane_id := await prompt_for_choice(app, "Panes", list(map(create_choice, app.view.panes))):
        app.grid.focus_pane(pane_id)


async def switch_session(app: AppContext) -> None:
    sessions = await run_with_progress_dialog(app, "Looking for sessions", asyncio.to_thread(list_sessions))
    choices = [
        Choice(session.name, shorten_session_name(session.name), f"{session.summary}  {session.source or ''}")
        for session in sessions
        if session.name != app.view.name
    ]
    if not choices:
        raise NotFoundError(
            "There is no other session.",
            hint="Run nonet in another repository to start one.",
            code="session_not_found",
        )
    if name := await prompt_for_choice(app, "Sessions", choices):
        app.detach("--session", name)
