"""A row of options with a cursor."""

from itertools import accumulate
from typing import NamedTuple

from rich.cells import cell_len
from textual import events
from textual.content import Content
from textual.widgets import Static

from nonet.app.actions import Action
from nonet.app.textual_adapter import build_bindings
from nonet.util.text import escape_control_characters

PREVIOUS_OPTION = Action("options.previous", "left h", "choose", method="move_cursor(-1)", key_label="←→")
_NEXT_OPTION = Action("options.next", "right l", "choose", method="move_cursor(1)")
TOGGLE_OPTION = Action("options.toggle", "space", "switch", method="toggle_option")


class RowOption(NamedTuple):
    label: str
    is_selected: bool


class OptionRow(Static, can_focus=True):
    """Renders the options, and moves the cursor by key and by click. A subclass says what is selected."""

    BINDINGS = build_bindings(PREVIOUS_OPTION, _NEXT_OPTION, TOGGLE_OPTION)
    SEPARATOR = ""

    def __init__(self, cursor_index: int = 0) -> None:
        super().__init__()
        self.cursor_index = cursor_index

    def list_options(self) -> list[RowOption]:
        raise NotImplementedError

    def render(self) -> Content:
        parts = []
        for index, option in enumerate(self.list_options()):
            style = "bold $nonet-accent" if option.is_selected else "$nonet-muted"
            has_cursor = self.has_focus and index == self.cursor_index
            parts.append(Content.styled(option.label, f"{style} reverse" if has_cursor else style))
        return Content(self.SEPARATOR).join(parts)

    def handle_change(self) -> None:
        self.refresh(layout=True)

    def action_move_cursor(self, step: int) -> None:
        self.cursor_index = (self.cursor_index + step) % len(self.list_options())
        self.handle_change()

    def action_toggle_option(self) -> None:
        self.action_move_cursor(1)

    def handle_option_click(self, index: int) -> None:
        self.action_move_cursor(index - self.cursor_index)

    def on_click(self, event: events.Click) -> None:
        end_columns = accumulate(cell_len(option.label + self.SEPARATOR) for option in self.list_options())
        index = next((index for index, end in enumerate(end_columns) if event.x < end), None)
        if index is not None and event.y == 0:
            self.handle_option_click(index)


class RadioRow[T](OptionRow):
    """A row in which the option under the cursor is the selected one."""

    SEPARATOR = " "

    def __init__(self, labels: dict[T, str], value: T) -> None:
        super().__init__(list(labels).index(value))
        self._labels = labels

    @property
    def value(self) -> T:
        return list(self._labels)[self.cursor_index]

    def set_labels(self, labels: dict[T, str]) -> None:
        """Replace the options. The selection stays if `labels` has it, and otherwise moves to the first."""
        self.cursor_index = list(labels).index(self.value) if self.value in labels else 0
        self._labels = labels
        self.handle_change()

    def list_options(self) -> list[RowOption]:
        options = []
        for index, label in enumerate(self._labels.values()):
            is_selected = index == self.cursor_index
            glyph = "●" if is_selected else "○"
            options.append(RowOption(f" {glyph} {escape_control_characters(label)} ", is_selected))
        return options
