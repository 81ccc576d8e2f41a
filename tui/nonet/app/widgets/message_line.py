"""A message that covers the bottom of the screen."""

from typing import Any

from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static

from nonet.util.text import escape_control_characters

_DISPLAY_SECONDS, _ERROR_DISPLAY_SECONDS = 3, 10


class BottomLine(Static):
    DEFAULT_CSS = """
    BottomLine {
        layer: _toastrack; dock: bottom; height: auto; max-height: 4; padding: 0 1;
        background: $nonet-selection; color: $nonet-text;
        &.failed { color: $nonet-failed; text-style: bold; }
    }
    """


class MessageLine(BottomLine):
    """A message that is removed after a few seconds, or when it is clicked."""

    def __init__(self, text: str, failed: bool) -> None:
        super().__init__(
            Content(("✗ " if failed else "") + escape_control_characters(text)), classes="failed" * failed
        )
        self._text, self._failed = text, failed

    @classmethod
    def show(cls, screen: Screen[Any], text: str, *, failed: bool) -> None:
        cls.hide(screen)
        screen.mount(cls(text, failed))

    @classmethod
    def move_to_screen(cls, closed_screen: Screen[Any], screen: Screen[Any]) -> None:
        """Show the message of `closed_screen` on `screen`, so that the user can still read it."""
        for line in closed_screen.query_children(cls):
            cls.show(screen, line._text, failed=line._failed)

    @classmethod
    def hide(cls, screen: Screen[Any]) -> None:
        for line in screen.query_children(cls):
            line.remove()

    def on_mount(self) -> None:
        self.set_timer(_ERROR_DISPLAY_SECONDS if self._failed else _DISPLAY_SECONDS, self.on_click)

    def on_click(self) -> None:
        self.remove()
