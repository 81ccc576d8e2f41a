"""What screens, dialogs and widgets may use of the app, and how they show errors."""

from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, cast
lazy from collections.abc import Awaitable, Callable, Coroutine, Iterator

from textual.screen import Screen
from textual.signal import Signal
from textual.widget import Widget
from textual.worker import Worker

from nonet.app.grid.grid import Grid
from nonet.app.input.keymap import Keymap
from nonet.app.outer_terminal.terminal import OuterTerminal
from nonet.client.async_connection import AsyncConnection
from nonet.config.themes import Theme
from nonet.config.user import Config
from nonet.protocol.views import PaneView, SessionView
from nonet.util.errors import InternalError, NonetError, format_error
lazy from nonet.presentation.diff.palette import Palette, get_palette


class AppContext(Protocol):
    connection: AsyncConnection
    terminal: OuterTerminal
    grid: Grid
    keymap: Keymap
    config: Config
    view_changed: Signal[SessionView]

    @property
    def view(self) -> SessionView: ...

    @property
    def colours(self) -> Theme: ...

    @property
    def screen(self) -> Screen[object]: ...

    @property
    def has_modal_screen(self) -> bool:
        """Return whether a dialog or a screen other than the grid receives the keys."""

    def require_focused_pane(self) -> PaneView:
        """Return the focused pane. Raise `NotFoundError` if the session has none."""

    def set_colours(self, theme: Theme) -> None: ...

    def redraw(self) -> None: ...

    def show_message(self, text: str, *, failed: bool = False) -> None:
        """Show `text` at the bottom of the screen for a few seconds."""

    def push_screen(self, screen: Screen[Any]) -> object: ...

    async def push_screen_wait[T](self, screen: Screen[T]) -> T: ...

    def start_task(self, operation: Awaitable[object], *, exclusive_group: str = "") -> Worker[None]:
        """Await `operation` in the background, and show its error. Cancel others in `exclusive_group`."""

    async def perform_action(self, name: str) -> None:
        """Run the grid's action `name`, and return once it has ended or has opened a screen."""

    def hold_input(self, operation: Awaitable[object]) -> Coroutine[Any, Any, None]:
        """Queue further input until `operation` ends or opens a screen. The caller must run the result."""

    def release_input(self) -> None:
        """Deliver input again, although the operation that holds it continues."""

    async def run_external_program(self, argv: list[str], cwd: Path | None = None) -> int:
        """Run `argv` on the outer terminal, in place of the app, and return its exit status."""

    def detach(self, *next_command: str) -> None:
        """Exit the app. If `next_command` is given, nonet runs next with those arguments."""


def get_app(widget: Widget) -> AppContext:
    return cast(AppContext, widget.app)


def get_connection(widget: Widget) -> AsyncConnection:
    return get_app(widget).connection


def get_widget_palette(widget: Widget, *, opaque: bool = True) -> Palette:
    true_colour = widget.app.console.color_system == "truecolor"
    return get_palette(get_app(widget).colours, opaque=opaque, true_colour=true_colour)


@contextmanager
def redirect_errors(show_error: Callable[[str], object]) -> Iterator[None]:
    """Suppress a failure of the block, and pass its one-line form to `show_error`.

    This is the top level of a user's action, so it includes a programming error in the server.
    """
    try:
        yield
    except (NonetError, InternalError, OSError) as error:
        show_error(format_error(error))


async def report_errors(widget: Widget, operation: Awaitable[object]) -> None:
    """Await `operation`, and show its error, if any, at the bottom of the screen."""
    with redirect_errors(lambda text: get_app(widget).show_message(text, failed=True)):
        await operation
