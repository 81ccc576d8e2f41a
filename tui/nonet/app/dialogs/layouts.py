"""Handlers of the actions on lanes and layouts."""

from pathlib import Path

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from nonet.app.actions import Action
from nonet.app.context import AppContext
from nonet.app.dialogs.base import CANCEL, Choice, Dialog, prompt_for_choice, prompt_for_text
from nonet.app.dialogs.progress import run_with_status_line
from nonet.app.textual_adapter import build_bindings
from nonet.config.layouts import LayoutPane, list_layout_files, read_layout, summarize_layout
from nonet.protocol.session import LoadLayout, RenameLane, SaveLayout, SetArrangement
from nonet.util.errors import NotFoundError
from nonet.util.text import escape_control_characters, format_count

# Enter has just chosen the layout, so a second one must not start nine agents on old tasks.
_OMIT_PROMPTS = Action("layout.omit-prompts", "enter n", "open without them", method="choose(False)")
_SEND_PROMPTS = Action("layout.send-prompts", "y", "send them", method="choose(True)")


class _PromptsDialog(Dialog[bool]):
    """Shows the prompts of a layout, and returns whether to send them."""

    DEFAULT_CSS = """
    _PromptsDialog VerticalScroll { height: auto; max-height: 60vh; scrollbar-size-vertical: 1; }
    _PromptsDialog .prompt { padding-left: 2; }
    """
    BINDINGS = build_bindings(_SEND_PROMPTS, _OMIT_PROMPTS)
    hints = (_SEND_PROMPTS, _OMIT_PROMPTS, CANCEL)

    def __init__(self, layout_name: str, panes: list[LayoutPane]) -> None:
        super().__init__()
        self.heading, self._panes = f"Send the prompts of {layout_name} again?", panes

    def compose_body(self) -> ComposeResult:
        with VerticalScroll():
            for pane in self._panes:
                name, agent = map(escape_control_characters, (pane.name, f" {pane.agent} {pane.mode}"))
                yield Static(Content.assemble((name, "bold $nonet-accent"), (agent, "$nonet-muted")))
                lines = f"{pane.prompt}\n{pane.angle}".strip().splitlines()
                yield Static(Content("\n".join(map(escape_control_characters, lines))), classes="prompt")

    def action_choose(self, should_send: bool) -> None:
        self.dismiss(should_send)


async def prompt_to_save_layout(app: AppContext) -> None:
    note = "The lanes, and each pane's agent and prompt."
    if existing_names := ", ".join(list_layout_files(None)):
        note += f"\nA name in use is replaced: {existing_names}"
    if name := await prompt_for_text(
        app, "Save a layout as", note=note, submit=lambda name: app.connection.send_request(SaveLayout(name))
    ):
        app.show_message(f"Saved {list_layout_files(None)[name.casefold()]}")


async def prompt_to_load_layout(app: AppContext) -> None:
    if not (paths := list_layout_files(app.view.source or Path.cwd())):
        hint = f"Save one with {app.keymap.format_shortcut('save-layout') or '`nonet layout save`'}."
        raise NotFoundError("There are no layouts yet.", hint=hint, code="layout_not_found")
    choices = [Choice(name, path.stem, summarize_layout(path)) for name, path in paths.items()]
    if not (name := await prompt_for_choice(app, "Open a layout", choices)):
        return
    taken_names = {taken.casefold() for pane in app.view.panes for taken in (pane.name, pane.group)}
    prompted_panes = [
        pane
        for pane in read_layout(paths[name]).panes
        if (pane.prompt or pane.angle) and pane.name.casefold() not in taken_names
    ]
    should_send = (
        await app.push_screen_wait(_PromptsDialog(name, prompted_panes)) if prompted_panes else False
    )
    if should_send is not None:
        reply = app.connection.send_request(LoadLayout(name, should_send))
        panes = await run_with_status_line(app, f"Opening {name}", reply)
        app.show_message(
            f"Added {format_count(len(panes), 'pane')}." if panes else "All its panes are here already."
        )


async def rename_lane(app: AppContext) -> None:
    lane = app.require_focused_pane().lane
    await prompt_for_text(
        app,
        f"Rename the lane {lane}",
        lane,
        submit=lambda name: app.connection.send_request(RenameLane(lane, name)),
    )


async def toggle_arrangement(app: AppContext) -> None:
    if lane := app.grid.lane:
        app.grid.zoomed = False
        request = SetArrangement(lane.name, "large" if lane.arrangement == "grid" else "grid")
        await app.connection.send_request(request)
