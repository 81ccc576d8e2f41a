"""Opens the app: paints the panes first, then imports Textual for everything around them."""

import asyncio
import contextlib
import importlib
import logging
import signal
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any
lazy import traceback

import uvloop

from nonet.app.grid.grid import Grid
from nonet.app.input.keymap import Keymap
from nonet.app.input.router import InputRouter
from nonet.app.outer_terminal.terminal import OuterTerminal
from nonet.client.async_connection import AsyncConnection, ConnectionLost, Reconnected
from nonet.client.socket import LOG
from nonet.config.themes import Theme, load_theme
from nonet.config.user import Config
from nonet.protocol.session import LoadLayout
from nonet.protocol.terminals import Attach, BellEvent, ClipboardEvent, SessionStopped, SetTerminalColours
from nonet.util.errors import ConfigError, InternalError, NonetError, NotFoundError, ServerUnavailableError
from nonet.util.logs import configure_logging
lazy from nonet.app.application import NonetApp

_logger = logging.getLogger(__name__)
_COLOUR_QUERY_TIMEOUT_SECONDS = 0.1


@dataclass
class ExitResult:
    """How the app ended."""

    stopped: bool = False
    """Whether the session was stopped."""
    next_command: tuple[str, ...] = ()
    """The arguments of the nonet command to run next."""


def open_app(
    session_directory: Path, stream: socket.socket, config: Config, focus: str = "", *, layout: str = ""
) -> ExitResult:
    """Run the app over `stream` until it exits, and restore the terminal in every case.

    `focus` is the id of the pane to focus, and `layout` the name of a layout to load.
    """
    keymap, theme, log_path = Keymap(config), load_theme(config.theme), session_directory / LOG
    configure_logging("app", log_path)

    async def attach_to_session() -> ExitResult:
        return await _Attachment(session_directory, config, keymap, theme).run(stream, focus, layout)

    try:
        return uvloop.run(attach_to_session())
    except NonetError:
        raise
    except Exception as error:
        with log_path.open("a") as log_file:
            traceback.print_exception(error, file=log_file)
        raise InternalError(
            f"The app has a fault: {error!r:.200}. Your agents keep running, and `nonet` attaches again. "
            f"The traceback is in {log_path}"
        ) from None


class _Attachment:
    """The parts of the app that need no Textual, and their wiring. It needs a running event loop."""

    def __init__(self, session_directory: Path, config: Config, keymap: Keymap, theme: Theme) -> None:
        self._config = config
        self._terminal = OuterTerminal()
        self._connection = AsyncConnection(session_directory)
        self._grid = Grid(self._terminal, self._connection, theme)
        self._router = InputRouter(self._grid, self._connection, keymap)
        self._app: NonetApp | None = None
        self._is_attached = False
        self._result: asyncio.Future[ExitResult] = asyncio.get_running_loop().create_future()
        self._register_callbacks()

    async def run(self, stream: socket.socket, focus: str, layout: str) -> ExitResult:
        terminal, connection, grid = self._terminal, self._connection, self._grid
        grid.focus = focus
        await connection.open(stream)
        terminal.enter_app_mode()
        try:
            # Agents that start now query the terminal's colours at once, to choose their theme.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(terminal.queries_answered.wait(), _COLOUR_QUERY_TIMEOUT_SECONDS)
            self._is_attached = True
            grid.set_view(await connection.send_request(Attach(terminal.colours)))
            if layout:
                connection.send_without_reply(LoadLayout(layout))
            # In a thread, so that keys are sent and panes are painted during the import.
            await asyncio.to_thread(importlib.import_module, "nonet.app.application")
            if not self._result.done():
                self._app = NonetApp(terminal, connection, grid, self._router, self._config)
                self._finish(ExitResult(next_command=await self._app.run_until_exit() or ()))
            return self._result.result()
        finally:
            connection.close()
            terminal.restore_modes()

    def _register_callbacks(self) -> None:
        terminal, connection, loop = self._terminal, self._connection, asyncio.get_running_loop()
        terminal.on_input = self._router.route_input
        terminal.on_resize = self._handle_resize
        terminal.on_colours = self._handle_colour_change
        terminal.on_drained = self._grid.painter.repaint_if_stale
        terminal.on_hangup = lambda: self._finish(ExitResult())
        for signal_number in (signal.SIGHUP, signal.SIGTERM):
            loop.add_signal_handler(signal_number, terminal.on_hangup)
        # While an external editor has the terminal, its keys raise these signals in this process too.
        for signal_number in (signal.SIGINT, signal.SIGQUIT):
            loop.add_signal_handler(
                signal_number, lambda: terminal.on_hangup() if terminal.is_active else None
            )
        loop.set_exception_handler(self._handle_loop_exception)
        connection.subscribe(ClipboardEvent, lambda event: terminal.copy_to_clipboard(event.content))
        connection.subscribe(BellEvent, lambda event: terminal.write("\a"))
        connection.subscribe(SessionStopped, lambda event: self._finish(ExitResult(stopped=True)))
        connection.subscribe(ConnectionLost, lambda event: self._finish(ServerUnavailableError(event.reason)))
        connection.subscribe(Reconnected, lambda event: self._handle_reconnect())

    def _handle_resize(self) -> None:
        self._grid.update()
        self._grid.painter.repaint()
        if self._app:
            self._app.handle_resize()

    def _handle_colour_change(self) -> None:
        colours, config = self._terminal.colours, self._app.config if self._app else self._config
        if self._is_attached:
            self._connection.send_without_reply(SetTerminalColours(colours))
        try:
            theme = load_theme(config.theme, dark_terminal=colours.dark)
        except (ConfigError, NotFoundError) as error:  # The watcher of the theme files reports it.
            _logger.debug("Theme %s was not reloaded: %s", config.theme, error)
            return
        if self._app:
            self._app.set_colours(theme)
        else:
            self._grid.theme = theme

    def _handle_reconnect(self) -> None:
        self._connection.send_without_reply(Attach(self._terminal.colours, is_reconnect=True))
        self._grid.handle_reconnect()

    def _handle_loop_exception(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if isinstance(error := context.get("exception"), Exception) and "future" not in context:
            self._finish(error)

    def _finish(self, result: ExitResult | Exception) -> None:
        if self._result.done():
            return
        if isinstance(result, Exception):
            self._result.set_exception(result)
        else:
            self._result.set_result(result)
        self._connection.close()
        if self._app:
            self._app.exit()
