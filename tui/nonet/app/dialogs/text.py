"""A scrollable page of text, such as the keys of a screen."""

from itertools import starmap
lazy from collections.abc import Iterable, Mapping

from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Static

from nonet.app.actions import Action
from nonet.app.dialogs.base import CLOSE, SCROLL, Dialog
from nonet.app.input.keymap import Keymap, format_hint_key
from nonet.app.textual_adapter import build_bindings

_BOX_WIDTH_CELLS = 90
_BOX_FRAME_CELLS = 6
LINE_SCROLL_ACTIONS = (
    Action("dialog.scroll-down", "j", "scroll down", method="focused.scroll_down"),
    Action("dialog.scroll-up", "k", "scroll up", method="focused.scroll_up"),
)


class TextDialog(Dialog[None]):
    DEFAULT_CSS = f"""
    TextDialog > #box {{ width: {_BOX_WIDTH_CELLS}; }}
    TextDialog VerticalScroll {{ height: auto; max-height: 75vh; scrollbar-size-vertical: 1; }}
    TextDialog Horizontal {{ height: auto; & > Static {{ width: 1fr; }} }}
    """
    BINDINGS = build_bindings(
        Action("text.close", "q p ? enter", "close", method="cancel"), *LINE_SCROLL_ACTIONS
    )
    hints = (SCROLL, CLOSE)

    def __init__(self, heading: str, *columns: Content) -> None:
        super().__init__()
        self.heading, self._columns = heading, columns

    def compose_body(self) -> ComposeResult:
        columns = self._columns
        column_width = (min(self.app.size.width, _BOX_WIDTH_CELLS) - _BOX_FRAME_CELLS) // len(columns)
        if any(line.cell_length > column_width for column in columns for line in column.split()):
            columns = (Content("\n\n").join(columns),)  # Wrapped lines would run into the column of keys.
        with VerticalScroll(), Horizontal():
            yield from map(Static, columns)


def format_key_table(title: str, rows: Iterable[tuple[str, str]], key_width: int) -> Content:
    """Return `title` above `rows`, which are pairs of keys and a label."""
    lines = [
        Content.assemble((f"{keys:>{key_width}}  ", "bold $nonet-accent"), label) for keys, label in rows
    ]
    return Content("\n").join([Content.styled(f"{'':{key_width}}  {title}", "bold $nonet-muted"), *lines])


def create_keys_dialog(keymap: Keymap, *columns: Mapping[str, Iterable[Action]]) -> TextDialog:
    """Return a dialog that lists keys. Each of `columns` maps titles to actions."""

    def format_section(title: str, actions: Iterable[Action]) -> Content:
        rows = [(format_hint_key(keymap.apply_override(action)), action.label) for action in actions]
        return format_key_table(title, rows, key_width=6)

    return TextDialog(
        "Keys", *(Content("\n\n").join(starmap(format_section, column.items())) for column in columns)
    )
