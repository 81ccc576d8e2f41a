"""Draws the user's attention to a pane: window title, bell, desktop notification, directory trust dialog."""

import os
from pathlib import Path
lazy from collections.abc import Mapping

from nonet.app.context import AppContext
from nonet.app.outer_terminal.clipboard import CopyOutcome
from nonet.app.outer_terminal.terminal import OuterTerminal
from nonet.config.session_directory import shorten_session_name
from nonet.model.attention import format_window_title
from nonet.protocol.messages import Alert
from nonet.protocol.terminals import ProgramAlert
from nonet.protocol.views import SessionView
from nonet.util.text import escape_control_characters, format_count
lazy from nonet.app.dialogs.agents import prompt_for_directory_trust


class WindowTitle:
    def __init__(self, terminal: OuterTerminal) -> None:
        self._terminal, self._current_title = terminal, ""

    def update(self, view: SessionView) -> None:
        title = format_window_title(shorten_session_name(view.name), (pane.status for pane in view.panes))
        if title != self._current_title:
            self._current_title = title
            self._terminal.write(f"\x1b]2;{title}\a")

    def invalidate(self) -> None:
        """Write the title again at the next update, because another program may have changed it."""
        self._current_title = ""


def format_notification(text: str, environment: Mapping[str, str]) -> str:
    """Return `text` as a desktop notification: OSC 99, 777 or 9, by the terminal that `environment` names."""
    text, term = escape_control_characters(text), environment.get("TERM", "")
    if "kitty" in term or "KITTY_WINDOW_ID" in environment:
        sequence = f"\x1b]99;;nonet: {text}\x1b\\"
    elif (
        term.startswith(("foot", "rxvt")) or "VTE_VERSION" in environment or "KONSOLE_VERSION" in environment
    ):
        sequence = f"\x1b]777;notify;nonet;{text.replace(';', ',')}\x1b\\"
    else:
        sequence = f"\x1b]9;nonet: {text}\x1b\\"
    return f"\x1bPtmux;{sequence.replace('\x1b', '\x1b\x1b')}\x1b\\" if "TMUX" in environment else sequence


def show_alert(app: AppContext, alert: Alert) -> None:
    if app.config.bell:
        app.terminal.write("\a")
    if app.config.notify:
        app.terminal.write(format_notification(f"{alert.pane} {alert.text}", os.environ))
    if alert.failed:
        app.show_message(f"{alert.pane} {alert.text}. Its message editor says why.", failed=True)


def show_program_alert(app: AppContext, alert: ProgramAlert) -> None:
    text = f"{alert.pane}: {alert.text}" if alert.text else f"{alert.pane} rang the bell."
    app.show_message(text)
    if not alert.text and app.config.bell:
        app.terminal.write("\a")
    elif alert.text and app.config.notify and not alert.is_repeat:
        app.terminal.write(format_notification(text, os.environ))


def show_copy_outcome(app: AppContext, content: bytes, outcome: CopyOutcome) -> None:
    size = format_count(len(content.decode(errors="replace")), "character")
    match outcome:
        case CopyOutcome.COPIED:
            app.show_message(f"Copied {size}.")
        case CopyOutcome.UNCONFIRMED:
            app.show_message(f"Sent {size} to your terminal's clipboard.")
        case CopyOutcome.FAILED:
            hint = "Install wl-clipboard or xclip, or select with your terminal."
            app.show_message(f"Nothing was copied: this terminal ignores OSC 52. {hint}", failed=True)


class DirectoryTrustPrompter:
    """Opens the directory trust dialog once for each source, when the focused pane's agent asks for trust.

    Over any other pane, the dialog would take keys that were meant for that pane.
    """

    def __init__(self, app: AppContext) -> None:
        self._app = app
        self._prompted_sources: set[Path] = set()

    def handle_view_change(self, view: SessionView) -> None:
        app, pane = self._app, self._app.grid.pane
        if not pane or not pane.status.asks_trust or app.has_modal_screen:
            return
        if pane.source not in self._prompted_sources:
            self._prompted_sources.add(pane.source)
            app.start_task(prompt_for_directory_trust(app))
