"""The dialogs about a pane's agent: directory trust, and the explanation of its state."""

import time
from pathlib import Path

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from nonet.app.actions import Action
from nonet.app.context import AppContext
from nonet.app.dialogs.base import CANCEL, CLOSE, Dialog
from nonet.app.textual_adapter import build_bindings
from nonet.presentation.explanation import describe_detection
from nonet.protocol.agents import ExplainState, Explanation, SetDirectoryTrust
from nonet.util.text import escape_control_characters

_MIN_DISPLAY_SECONDS = 0.5
_TRUST = Action("directory-trust.trust", "enter", "trust every clone", method="trust")
_DENY = Action("directory-trust.deny", "ctrl+n", "no, let each one ask", method="deny")


class _DirectoryTrustDialog(Dialog[bool]):
    BINDINGS = build_bindings(_TRUST, _DENY)
    hints = (_TRUST, _DENY, CANCEL.with_label("not now"))

    def __init__(self, source: Path) -> None:
        super().__init__()
        self.heading, self._source = f"May agents trust {source.name}?", source
        self._has_received_text, self._opened_at = False, time.monotonic()

    def compose_body(self) -> ComposeResult:
        yield Static(
            Content.assemble(
                "An agent asks whether it may trust each new folder, and every clone is one. "
                "Say yes here, once, and nonet passes that on in all clones of\n\n",
                (f"  {escape_control_characters(str(self._source))}\n\n", "bold"),
                "Agents then load its settings and hooks, which can run code. "
                "They still ask you for all other permissions.",
            )
        )

    def on_key(self, event: events.Key) -> None:
        self._has_received_text |= event.is_printable

    def action_trust(self) -> None:
        # The dialog opens by itself, so this Enter may end a line that the user was typing for the agent.
        if self._has_received_text or time.monotonic() - self._opened_at < _MIN_DISPLAY_SECONDS:
            self._has_received_text, self._opened_at = False, 0
            self.show_error("Your keys came here, not to the agent. Press Enter again to trust it.")
        else:
            self.dismiss(True)

    def action_deny(self) -> None:
        self.dismiss(False)


async def prompt_for_directory_trust(app: AppContext) -> None:
    pane = app.require_focused_pane()
    if (is_trusted := await app.push_screen_wait(_DirectoryTrustDialog(pane.source))) is not None:
        await app.connection.send_request(SetDirectoryTrust(is_trusted, pane.address))


class _ExplanationDialog(Dialog[None]):
    BINDINGS = build_bindings(CLOSE)
    hints = (CLOSE,)

    def __init__(self, explanation: Explanation) -> None:
        super().__init__()
        self.heading = f"Why {explanation.pane} is {explanation.status.state}"
        self._rows = describe_detection(explanation)

    def compose_body(self) -> ComposeResult:
        for label, value in self._rows:
            yield Static(Content.assemble((f"{label:10}", "$nonet-muted"), value))


async def explain_state(app: AppContext) -> None:
    explanation = await app.connection.send_request(ExplainState(app.require_focused_pane().address))
    await app.push_screen_wait(_ExplanationDialog(explanation))
