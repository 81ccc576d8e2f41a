"""The dialog that starts a new pane."""

import os
import shlex

from textual import events, on
from textual.app import ComposeResult
from textual.content import Content
from textual.message import Message
from textual.suggester import SuggestFromList
from textual.widgets import Static

from nonet.app.actions import Action
from nonet.app.context import AppContext, get_app, redirect_errors
from nonet.app.dialogs.base import CANCEL
from nonet.app.dialogs.pane_form import START, PaneFormDialog, create_form_row, set_row_visible
from nonet.app.dialogs.start_points import (
    NO_START_POINT,
    choose_start_point,
    create_from_start_point,
    format_start_point,
)
from nonet.app.input.keymap import format_hint_key
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.fields import create_text_input
from nonet.app.widgets.option_row import PREVIOUS_OPTION, TOGGLE_OPTION, OptionRow, RowOption
from nonet.config.profiles import Profile, list_installed_profiles, load_profiles
from nonet.config.user import load_config
from nonet.model.pull_request import StartPoint
from nonet.protocol.panes import CreatePanes
from nonet.util.text import escape_control_characters

_CHOOSE_START = Action(
    "new-pane.from", "ctrl+o", "an issue, a pull request or a branch", method="choose_start"
)
_SET_COUNT = Action("new-pane.count", "0 1 2 3 4 5 6 7 8 9", "that many of it", key_label="1-9")

_COMMAND_LABEL = "command…"
_FEATURE_DESCRIPTIONS = {
    "race": "Of several agents, the first to pass the check wins.",
    "retry": "A failed check goes back to the agent, to try again.",
    "sandbox": "Of your files, the agent can reach only its clone.",
}
_RETRY_COUNTS = (0, 1, 2, 3, 5)


class _AgentRow(OptionRow):
    """The installed agents, and a plain command. A digit sets the count of the agent under the cursor."""

    class Changed(Message):
        pass

    def __init__(self, agent_names: list[str], default_name: str) -> None:
        super().__init__(agent_names.index(default_name) if default_name in agent_names else 0)
        self._names = [*agent_names, _COMMAND_LABEL]
        self._counts: dict[str, int] = {}

    @property
    def _cursor_name(self) -> str:
        return self._names[self.cursor_index]

    @property
    def is_command_selected(self) -> bool:
        return self._cursor_name == _COMMAND_LABEL and not self._counts

    @property
    def selected_names(self) -> list[str]:
        return [] if self.is_command_selected else list(self._counts or [self._cursor_name])

    def format_agents(self) -> str:
        """Return the selection in the syntax of `--agent`."""
        return ",".join(f"{name}:{count}" for name, count in self._counts.items()) or self._cursor_name

    def list_options(self) -> list[RowOption]:
        selected_names = self._counts or {self._cursor_name}
        return [
            RowOption(
                f" {name}×{self._counts[name]} " if name in self._counts else f" {name} ",
                name in selected_names,
            )
            for name in self._names
        ]

    def on_key(self, event: events.Key) -> None:
        if event.key in _SET_COUNT.keys.split() and self._cursor_name != _COMMAND_LABEL:
            counts = self._counts | {self._cursor_name: int(event.key)}
            self._counts = {name: count for name, count in counts.items() if count}
            self.handle_change()

    def handle_change(self) -> None:
        self.post_message(self.Changed())
        super().handle_change()


class _FeatureRow(OptionRow):
    """Check boxes for race, retry and sandbox, above the description of the one under the cursor."""

    def __init__(self) -> None:
        super().__init__()
        self.values = dict.fromkeys(_FEATURE_DESCRIPTIONS, 0)

    def list_options(self) -> list[RowOption]:
        options = []
        for name, value in self.values.items():
            count = f" ×{value}" if name == "retry" and value else ""
            options.append(RowOption(f" {'■' if value else '□'} {name}{count} ", bool(value)))
        return options

    def render(self) -> Content:
        description = list(_FEATURE_DESCRIPTIONS.values())[self.cursor_index] if self.has_focus else ""
        return Content.assemble(super().render(), (f"\n {description}", "$nonet-muted"))

    def action_toggle_option(self) -> None:
        name = list(self.values)[self.cursor_index]
        cycle = _RETRY_COUNTS if name == "retry" else (0, 1)
        self.values[name] = cycle[(cycle.index(self.values[name]) + 1) % len(cycle)]
        self.handle_change()

    def handle_option_click(self, index: int) -> None:
        self.cursor_index = index
        self.action_toggle_option()


def _format_start_line(start: StartPoint | None) -> Content:
    key = (f" {format_hint_key(_CHOOSE_START)} ", "bold $nonet-accent")
    if start is None:
        return Content.assemble(key, (_CHOOSE_START.label, "$nonet-muted"))
    return Content.assemble(
        key, (format_start_point(start), "bold"), f" {escape_control_characters(start.title)}"
    )


class NewPaneDialog(PaneFormDialog):
    DEFAULT_CSS = """
    NewPaneDialog #box > #hints, NewPaneDialog #box > #error { margin-top: 0; }
    NewPaneDialog #start { width: 1fr; text-wrap: nowrap; text-overflow: ellipsis; }
    NewPaneDialog _FeatureRow { height: 2; }
    """
    BINDINGS = build_bindings(_CHOOSE_START, priority=True)
    heading = "New pane"

    def __init__(self, profiles: list[Profile], default_name: str, pane_names: list[str]) -> None:
        super().__init__("What should it do? You can also just type in the pane.", "from the task", "default")
        self._profiles, self._pane_names = {profile.name: profile for profile in profiles}, pane_names
        self._agent_row, self._feature_row = _AgentRow(list(self._profiles), default_name), _FeatureRow()
        self._command_input = create_text_input(placeholder="npm run dev")
        self._base_input = create_text_input(placeholder="the target's tip; or a pane, a branch or a commit")
        self._base_input.suggester = SuggestFromList(pane_names)
        self._after_input = create_text_input(placeholder="at once; or once these panes have landed")
        self._after_input.suggester = SuggestFromList(pane_names)
        self._target_input = create_text_input(placeholder="the current branch")
        self._start_point: StartPoint | None = None
        self._start_line = Static(_format_start_line(None), id="start")

    def compose_body(self) -> ComposeResult:
        yield create_form_row("Task", self._task_box)
        yield create_form_row("From", self._start_line)
        yield create_form_row("Name", self._name_input, starts_group=True)
        yield create_form_row("Agent", self._agent_row)
        yield create_form_row("Command", self._command_input)
        yield create_form_row("Model", self._model_input)
        yield create_form_row("Mode", self._mode_row)
        yield create_form_row("Base", self._base_input, starts_group=True)
        yield create_form_row("Target", self._target_input)
        if self._pane_names:
            yield create_form_row("After", self._after_input)
        yield create_form_row("With", self._feature_row, starts_group=True)

    def on_mount(self) -> None:
        self._update_agent_settings()

    @on(_AgentRow.Changed)
    def _update_agent_settings(self) -> None:
        self.offer_settings_of(self._profiles[name] for name in self._agent_row.selected_names)
        set_row_visible(self._command_input, self._agent_row.is_command_selected)

    def get_focus_hints(self) -> tuple[Action, ...]:
        if self.focused is self._agent_row:
            return START, PREVIOUS_OPTION, _SET_COUNT, CANCEL
        if self.focused is self._feature_row:
            return START, PREVIOUS_OPTION, TOGGLE_OPTION, CANCEL
        return super().get_focus_hints()

    def action_choose_start(self) -> None:
        get_app(self).start_task(self._choose_start())

    async def _choose_start(self) -> None:
        with redirect_errors(self.show_error):
            if chosen := await choose_start_point(get_app(self)):
                self._start_point = start = None if chosen is NO_START_POINT else chosen
                self._start_line.update(_format_start_line(start))
                for field in (self._base_input, self._target_input):
                    set_row_visible(field, start is None or start.kind == "issue")
                    field.value = field.value if start is None or start.kind == "issue" else ""

    async def action_start(self) -> None:
        if self._start_point is None:
            await super().action_start()
        elif request := self.build_request():  # This needs the network, so Esc must still work.
            get_app(self).start_task(self._start_from(request, self._start_point), exclusive_group="new-pane")

    async def _start_from(self, request: CreatePanes, start: StartPoint) -> None:
        with redirect_errors(self.show_error):
            if await create_from_start_point(get_app(self), request, start):
                self.dismiss(True)

    def build_request(self) -> CreatePanes | None:
        values, base = self._feature_row.values, self._base_input.value.strip()
        request = CreatePanes(
            self._name_input.value.strip(),
            prompt=self._task_box.text.strip(),
            model=self.model,
            mode=self._mode_row.value,
            target=self._target_input.value.strip() or None,
            after=",".join(self._after_input.value.replace(",", " ").split()),
            race=bool(values["race"]),
            retry=values["retry"],
            sandbox=bool(values["sandbox"]),
        )
        if base.casefold() in map(str.casefold, self._pane_names):
            request.base = base
        else:
            request.start = base or None
        if not self._agent_row.is_command_selected:
            request.agents = self._agent_row.format_agents()
        elif not self._command_input.value.strip():
            self._command_input.focus()
            return None
        else:
            try:
                request.command = shlex.split(self._command_input.value)
            except ValueError as error:
                self.show_error(f"Cannot parse the command: {error}.")
                return None
        return request


async def open_new_pane_dialog(app: AppContext) -> None:
    config = load_config()
    profiles = list_installed_profiles(load_profiles(config.agents), os.environ)
    pane_names = [pane.name for pane in app.view.panes if pane.cloned and not pane.here]
    await app.push_screen_wait(NewPaneDialog(profiles, config.agent.lower(), pane_names))
