"""The single-line and the multi-line text field that all dialogs use."""

from textual.widgets import Input, TextArea

from nonet.app.screen_actions import NEW_LINE
from nonet.app.textual_adapter import build_bindings


def create_text_input(value: str = "", placeholder: str = "", id: str | None = None) -> Input:
    field = Input(value, placeholder, id=id)
    field.cursor_blink = False  # Blinking would keep a timer running.
    return field


class TextBox(TextArea):
    """A multi-line text field. Its parent handles Enter."""

    DEFAULT_CSS = """
    TextBox {
        scrollbar-size-vertical: 1;
        & .text-area--placeholder { color: $nonet-muted; text-style: italic; }
        & .text-area--cursor {
            color: $nonet-text !important; background: $nonet-surface !important;
            text-style: reverse !important;
        }
    }
    """
    BINDINGS = build_bindings(NEW_LINE, priority=True)

    def __init__(self, text: str = "", placeholder: str = "") -> None:
        super().__init__(text, placeholder=placeholder, highlight_cursor_line=False)
        self.cursor_blink = False

    def action_new_line(self) -> None:
        self.insert("\n")
