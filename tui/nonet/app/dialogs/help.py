"""The grid's help: its keys, and the legend of its glyphs."""

from itertools import groupby
lazy from collections.abc import Iterable

from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Static

from nonet.app.actions import SECTIONS, Action
from nonet.app.context import AppContext
from nonet.app.dialogs.base import CLOSE, SCROLL, Dialog
from nonet.app.dialogs.text import LINE_SCROLL_ACTIONS, format_key_table
from nonet.app.input.keymap import Keymap, format_hint_key, format_key
from nonet.app.screen_actions import HISTORY_ACTIONS
from nonet.app.textual_adapter import build_bindings
from nonet.presentation.status import LEGEND

_COLUMN_WIDTH_CELLS = 56
_KEY_WIDTH_CELLS = 12
_CHANGE_LEGEND = {"◆": "has work to review", "⚠": "will conflict", "✔ ✘": "passed or failed the check"}


def _list_key_rows(keymap: Keymap, actions: Iterable[Action]) -> list[tuple[str, str]]:
    """Return the keys and the label of each action, or family of actions, that has a key."""
    rows = []
    for label, family in groupby(actions, lambda action: action.family or action.label):
        keys_by_action = [
            keymap.get_prefixed_keys(action.name) + keymap.get_direct_keys(action.name) for action in family
        ]
        # A family's first keys form one group and its second keys another, as in `1-9 Alt+1-9`.
        groups = zip(*keys_by_action, strict=False)
        if text := " ".join(
            f"{keys[0]}-{keys[-1][-1]}" if len(keys) > 4 else "".join(keys) for keys in groups
        ):
            rows.append((text, label))
    return rows


class HelpDialog(Dialog[None]):
    DEFAULT_CSS = f"""
    HelpDialog > #box {{ width: auto; }}
    HelpDialog VerticalScroll {{ width: auto; height: auto; max-height: 75vh; scrollbar-size-vertical: 1; }}
    HelpDialog Horizontal {{ width: auto; height: auto; }}
    HelpDialog .column {{ width: {_COLUMN_WIDTH_CELLS}; }}
    """
    BINDINGS = build_bindings(
        Action("help.close", "q ? enter", "close", method="cancel"),
        Action("help.page-down", "space", "page down", method="focused.page_down"),
        *LINE_SCROLL_ACTIONS,
    )
    hints = (SCROLL, CLOSE)

    def __init__(self, keymap: Keymap) -> None:
        super().__init__()
        self.heading = f"Press {format_key(keymap.prefix)}, then a key. Twice sends it to the pane."
        sections = {title: _list_key_rows(keymap, actions) for title, actions in SECTIONS.items()}
        sections["In the history"] = [(format_hint_key(action), action.label) for action in HISTORY_ACTIONS]
        sections["Marks"] = [*LEGEND.items(), *_CHANGE_LEGEND.items()]
        self._tables = [format_key_table(title, rows, _KEY_WIDTH_CELLS) for title, rows in sections.items()]

    def compose_body(self) -> ComposeResult:
        column_count = max(min((self.app.size.width - 8) // _COLUMN_WIDTH_CELLS, 3), 1)
        columns: list[list[Content]] = [[] for _ in range(column_count)]
        for table in self._tables:  # Each goes to the shortest column, so the first ones need no scrolling.
            min(columns, key=lambda column: sum(len(other.split()) + 1 for other in column)).append(table)
        with VerticalScroll(), Horizontal():
            yield from (Static(Content("\n\n").join(column), classes="column") for column in columns)


async def show_help(app: AppContext) -> None:
    await app.push_screen_wait(HelpDialog(app.keymap))
