"""What the dialogs that start a pane share: the task, the name, the model and the mode."""

from pathlib import Path
from typing import Any
lazy from collections.abc import Iterable

from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Static

from nonet.app.actions import Action
from nonet.app.context import get_app, redirect_errors
from nonet.app.dialogs.base import CANCEL, FOCUS_NEXT, Dialog
from nonet.app.dialogs.pane_creation import add_and_focus
from nonet.app.dialogs.presets import choose_preset
from nonet.app.screen_actions import NEW_LINE
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.fields import TextBox, create_text_input
from nonet.app.widgets.option_row import PREVIOUS_OPTION, OptionRow, RadioRow
from nonet.config.profiles import Profile
from nonet.protocol.wire import Request

START = Action("new-pane.start", "enter", "start", method="start")
_INSERT_PRESET = Action("new-pane.preset", "ctrl+p", "preset", method="insert_preset")


def create_form_row(label: str, field: Widget, *, starts_group: bool = False) -> Horizontal:
    return Horizontal(Static(label, classes="label"), field, classes="group" * starts_group)


def set_row_visible(field: Widget, is_visible: bool) -> None:
    """Show or hide the row of `field`. A hidden row is skipped by Tab."""
    assert isinstance(field.parent, Horizontal)
    field.parent.display = is_visible


class PaneFormDialog(Dialog[bool]):
    """Opens on the task. Returns True once the pane has been added."""

    DEFAULT_CSS = """
    PaneFormDialog Horizontal { height: auto; &.group { margin-top: 1; } }
    PaneFormDialog .label { width: 9; color: $nonet-muted; }
    PaneFormDialog Input, PaneFormDialog TextArea, PaneFormDialog OptionRow { width: 1fr; }
    PaneFormDialog TextArea { height: 5; }
    """
    BINDINGS = build_bindings(START, _INSERT_PRESET, priority=True)
    AUTO_FOCUS = "TextBox"
    hints = (START, FOCUS_NEXT, NEW_LINE, _INSERT_PRESET, CANCEL)

    def __init__(self, task_placeholder: str, name_placeholder: str, default_label: str) -> None:
        """`default_label` describes the model and the mode that apply if the user chooses none."""
        super().__init__()
        self._default_label, self._takes_model = default_label, False
        self._task_box = TextBox(placeholder=task_placeholder)
        self._name_input = create_text_input(placeholder=name_placeholder)
        self._model_input = create_text_input(placeholder=default_label)
        self._mode_row = RadioRow({"": default_label}, "")

    def build_request(self) -> Request[Any] | None:
        """Return the request that creates the pane, or None after showing what is missing."""
        raise NotImplementedError

    def offer_settings_of(self, profiles: Iterable[Profile]) -> None:
        """Offer the modes that all `profiles` have, and a model if there is one profile and it takes one."""
        profiles = list(profiles)
        modes = [
            mode for first in profiles[:1] for mode in first.modes if all(mode in p.modes for p in profiles)
        ]
        self._mode_row.set_labels({"": self._default_label} | {mode: mode for mode in modes})
        self._takes_model = len(profiles) == 1 and bool(profiles[0].model_options)
        set_row_visible(self._mode_row, bool(modes))
        set_row_visible(self._model_input, self._takes_model)

    @property
    def model(self) -> str:
        return self._model_input.value.strip() if self._takes_model else ""

    def get_focus_hints(self) -> tuple[Action, ...]:
        return (
            (START, FOCUS_NEXT, PREVIOUS_OPTION, CANCEL)
            if isinstance(self.focused, OptionRow)
            else self.hints
        )

    def on_descendant_focus(self) -> None:
        self.set_hints(self.get_focus_hints())

    def action_insert_preset(self) -> None:
        get_app(self).start_task(self._insert_preset())

    async def _insert_preset(self) -> None:
        app = get_app(self)
        with redirect_errors(self.show_error):
            text = await choose_preset(app, app.view.source or Path.cwd())
            self._task_box.insert(f"\n\n{text}" if text and self._task_box.text.strip() else text)
            self._task_box.focus()

    async def action_start(self) -> None:
        if request := self.build_request():
            # The dialog stays open until the pane exists, so that an error loses nothing that was typed.
            with redirect_errors(self.show_error):
                await add_and_focus(get_app(self), request)
                self.dismiss(True)
