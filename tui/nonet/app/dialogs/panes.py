"""Handlers of the actions on the focused pane, and of stopping the session."""

import time

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from nonet.app.context import AppContext
from nonet.app.dialogs.base import CLOSE, SCROLL, Dialog, prompt_for_confirmation, prompt_for_text
from nonet.app.dialogs.clones import offer_gc
from nonet.app.dialogs.progress import run_with_status_line
from nonet.app.outer_terminal.external_editor import get_editor_command
from nonet.app.textual_adapter import build_bindings
from nonet.model.agent import AgentState
from nonet.protocol.panes import LogEntry, MovePane, OpenShell, ReadLog, RemovePanes, RenamePane, RestartPanes
from nonet.protocol.session import StopSession
from nonet.util.text import escape_control_characters, format_count, format_list

_MAX_LOG_ENTRIES = 300


async def restart_pane(app: AppContext, *, fresh: bool = False) -> None:
    """Restart the focused pane's program; with `fresh`, in a new conversation."""
    pane = app.require_focused_pane()
    if pane.status.state in (AgentState.WORKING, AgentState.BLOCKED):
        text = f"{pane.name} is in the middle of a turn. Restarting interrupts it; its files stay."
        if not await prompt_for_confirmation(app, f"Restart {pane.name}?", text, "restart"):
            return
    app.release_input()
    app.grid.show_terminal(pane.id, pane.id)
    reply = app.connection.send_request(RestartPanes(pane.address, fresh))
    await run_with_status_line(app, f"Restarting {pane.name}", reply)


async def remove_pane(app: AppContext) -> None:
    pane = app.require_focused_pane()
    if pane.here:
        text = "Its program ends. It runs in your own repository, where no file is touched."
    elif pane.changes.files:
        changes = f"changes to {format_count(pane.changes.files, 'file')} that aren't merged"
        text = f"Its program ends, and its clone, with {changes}, moves to the trash."
    else:
        text = "Its program ends, and its clone moves to the trash."
    if await prompt_for_confirmation(app, f"Remove {pane.name}?", text, "remove"):
        reply = app.connection.send_request(RemovePanes(pane.address))
        await run_with_status_line(app, f"Removing {pane.name}", reply)
        commands = filter(None, (app.keymap.format_shortcut("restore"), f"nonet restore {pane.name}"))
        app.show_message(f"Removed {pane.name}. To bring it back: {', or '.join(commands)}")
        app.start_task(offer_gc(app, f"Removed {pane.name}. "))


async def toggle_shell(app: AppContext) -> None:
    pane = app.require_focused_pane()
    if pane.shell and app.grid.get_terminal_id(pane) == pane.shell:
        app.grid.show_terminal(pane.id, pane.id)
    else:
        app.grid.show_terminal(pane.id, await app.connection.send_request(OpenShell(pane.address)))


async def open_clone_in_editor(app: AppContext) -> None:
    await app.run_external_program([*get_editor_command(), "."], app.require_focused_pane().working_directory)


async def rename_pane(app: AppContext) -> None:
    pane = app.require_focused_pane()
    await prompt_for_text(
        app,
        f"Rename {pane.name}",
        pane.name,
        submit=lambda name: app.connection.send_request(RenamePane(pane.address, name)),
    )


async def move_pane(app: AppContext) -> None:
    pane = app.require_focused_pane()
    lanes = ", ".join(lane.name for lane in app.view.lanes)
    note = f"To a slot (3), a lane (bugs) or both (bugs:3); two panes swap.\nLanes: {lanes}, or a new name."
    await prompt_for_text(
        app,
        f"Move {pane.name}",
        note=note,
        submit=lambda destination: app.connection.send_request(MovePane(pane.address, destination)),
    )


class _PaneLogDialog(Dialog[None]):
    DEFAULT_CSS = """
    _PaneLogDialog VerticalScroll { height: auto; max-height: 60vh; scrollbar-size-vertical: 1; }
    _PaneLogDialog #entries { text-wrap: nowrap; text-overflow: ellipsis; }
    """
    BINDINGS = build_bindings(CLOSE)
    hints = (SCROLL, CLOSE)

    def __init__(self, pane_name: str, entries: list[LogEntry]) -> None:
        super().__init__()
        self.heading, self._entries = f"Log of {pane_name}, newest first", entries

    def compose_body(self) -> ComposeResult:
        lines = [
            Content.assemble(
                (time.strftime("%a %H:%M:%S  ", time.localtime(entry.time)), "$nonet-muted"),
                (f"{entry.kind:11}", "bold"),
                escape_control_characters(" ".join(entry.text[:200].split())),
            )
            for entry in reversed(self._entries[-_MAX_LOG_ENTRIES:])
        ]
        yield VerticalScroll(Static(Content("\n").join(lines), id="entries"))


async def show_log(app: AppContext) -> None:
    pane = app.require_focused_pane()
    entries = await app.connection.send_request(ReadLog(pane.address))
    await app.push_screen_wait(_PaneLogDialog(pane.name, entries))


async def stop_session_and_exit(app: AppContext) -> None:
    text = "Every agent ends. The clones stay, and `nonet` brings the session back."
    if names := [pane.name for pane in app.view.panes if pane.is_in_turn and pane.is_agent]:
        text += f"\n\nIn the middle of a turn, which will be interrupted: {format_list(names, 18)}."
    if await prompt_for_confirmation(app, "Stop the session?", text, "stop"):
        app.connection.send_without_reply(StopSession())
