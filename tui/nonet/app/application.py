"""The Textual app, which implements `AppContext` and joins the grid to the screens around the panes."""

import asyncio
import gc
import importlib
import inspect
import logging
from functools import partial
from pathlib import Path
from typing import Any
lazy from collections.abc import Awaitable, Coroutine

from textual.app import App
from textual.await_complete import AwaitComplete
from textual.screen import Screen
from textual.signal import Signal
from textual.worker import Worker

from nonet.app.action_handlers import HANDLERS
from nonet.app.actions import ACTIONS
from nonet.app.context import redirect_errors
from nonet.app.grid.geometry import Rect
from nonet.app.grid.grid import Grid
from nonet.app.input.barrier import InputBarrier
from nonet.app.input.router import InputRouter
from nonet.app.notifications import (
    DirectoryTrustPrompter,
    WindowTitle,
    show_alert,
    show_copy_outcome,
    show_program_alert,
)
from nonet.app.outer_terminal.terminal import OuterTerminal
from nonet.app.screens.grid.screen import GridScreen
from nonet.app.textual_adapter import EmbeddedApp
from nonet.app.theming import build_textual_theme
from nonet.app.widgets.message_line import BottomLine, MessageLine
from nonet.client.async_connection import AsyncConnection
from nonet.config.themes import Theme
from nonet.config.user import Config
from nonet.model.terminal import Mouse
from nonet.protocol.adoption import DescribeAdoptable
from nonet.protocol.messages import Alert
from nonet.protocol.project import TrustRequested
from nonet.protocol.terminals import Notice, ProgramAlert
from nonet.protocol.views import PaneView, SessionView
from nonet.protocol.wire import Refused
from nonet.terminal.framing import Paste
from nonet.terminal.keys import Key
from nonet.util.errors import NotFoundError, ServerUnavailableError
lazy from nonet.app.dialogs.base import show_information
lazy from nonet.app.dialogs.clones import offer_gc
lazy from nonet.app.dialogs.project_trust import handle_trust_requested
lazy from nonet.app.dialogs.theme import watch_theme_files
lazy from nonet.app.outer_terminal.external_editor import run_in_foreground

_logger = logging.getLogger(__name__)


class NonetApp(EmbeddedApp[tuple[str, ...]]):
    """Exits with the arguments of the nonet command to run next, if any."""

    ENABLE_COMMAND_PALETTE = False
    ESCAPE_TO_MINIMIZE = False
    ALLOW_SELECT = False

    def __init__(
        self,
        terminal: OuterTerminal,
        connection: AsyncConnection,
        grid: Grid,
        router: InputRouter,
        config: Config,
    ) -> None:
        super().__init__(terminal)
        self.connection, self.grid, self.keymap, self.config = connection, grid, router.keymap, config
        self.view_changed: Signal[SessionView] = Signal(self, "view-changed")
        self.animation_level = "none"
        self._router = router
        self._grid_screen = GridScreen(self)
        self._input_barrier = InputBarrier(self)
        self._window_title = WindowTitle(terminal)
        self._last_layout: object = None
        self._apply_theme(grid.theme)
        self.rebind_keys(self.keymap.review_overrides)

    def get_default_screen(self) -> Screen[None]:
        return self._grid_screen

    def on_mount(self) -> None:
        self.grid.on_change = self._handle_grid_change
        self.connection.subscribe(Notice, lambda notice: self.show_message(notice.text, failed=notice.failed))
        self.connection.subscribe(Refused, lambda event: self.show_message(event.reason, failed=True))
        self.terminal.on_copy = partial(show_copy_outcome, self)
        self.connection.subscribe(ProgramAlert, partial(show_program_alert, self))
        self.connection.subscribe(Alert, partial(show_alert, self))
        self._handle_grid_change()
        self.call_after_refresh(self._handle_first_frame)

    def _handle_first_frame(self) -> None:
        if not self.is_running:  # It exited before the first frame, and can't subscribe any more.
            return
        self._router.set_target(self)
        # No dialog may open earlier: its keys would go to the pane behind it.
        self.connection.subscribe(TrustRequested, lambda event: handle_trust_requested(self, event))
        prompter = DirectoryTrustPrompter(self)
        self.view_changed.subscribe(self, prompter.handle_view_change)
        prompter.handle_view_change(self.view)
        self.start_task(self._finish_startup())

    async def _finish_startup(self) -> None:
        """Import the slow modules in a thread, so that neither attaching nor the first review waits."""
        await asyncio.to_thread(importlib.import_module, "nonet.app.widgets.diff.panel")
        await self._grid_screen.mount_diff()
        for module in (
            "nonet.app.dialogs.theme",
            "nonet.app.screens.review.handlers",
            "nonet.app.screens.inbox.screen",
        ):
            await asyncio.to_thread(importlib.import_module, module)
        watch_theme_files(self)
        gc.freeze()
        gc.enable()
        self.keymap.check_review_keys()
        try:
            if not self.view.panes and (advice := await self.connection.send_request(DescribeAdoptable())):
                await show_information(self, "This repository has panes that are not in this session", advice)
            await offer_gc(self)
        except ServerUnavailableError as error:
            _logger.debug("Skipped the start-up notices: %s", error)

    @property
    def view(self) -> SessionView:
        return self.grid.view

    @property
    def colours(self) -> Theme:
        return self.grid.theme

    def require_focused_pane(self) -> PaneView:
        if pane := self.grid.pane:
            return pane
        raise NotFoundError("There is no pane yet.", hint="Start one first.", code="pane_not_found")

    def set_colours(self, theme: Theme) -> None:
        if theme != self.grid.theme:
            self.grid.theme = theme
            self._apply_theme(theme)
            self.mutate_reactive(App.theme)  # An edited theme has the same name, which Textual would ignore.
            self.grid.update()

    def _apply_theme(self, theme: Theme) -> None:
        self.register_theme(textual_theme := build_textual_theme(theme))
        self.theme = textual_theme.name

    def _handle_grid_change(self) -> None:
        self._window_title.update(self.view)
        with self.activate_context():
            self._grid_screen.refresh_from_grid()
            self.view_changed.publish(self.view)

    def handle_prefix_change(self, is_pending: bool) -> None:
        if is_pending:
            MessageLine.hide(self._grid_screen)  # It covers the footer, which lists the keys that can follow.
        self._grid_screen.is_prefix_pending = is_pending
        self._update_key_reporting()
        self._grid_screen.refresh_from_grid()

    def _update_key_reporting(self) -> None:
        takes_commands = self.has_modal_screen and not self.is_editing_text
        self.terminal.set_key_position_reporting(self._grid_screen.is_prefix_pending or takes_commands)

    def show_message(self, text: str, *, failed: bool = False) -> None:
        if self.screen_stack:  # A copy may finish after the app has exited.
            with self.activate_context():
                MessageLine.show(self.screen, text, failed=failed)

    def start_task(self, operation: Awaitable[object], *, exclusive_group: str = "") -> Worker[None]:
        async def run_operation() -> None:
            with redirect_errors(partial(self.show_message, failed=True)):
                await operation

        return self.run_worker(run_operation(), group=exclusive_group, exclusive=bool(exclusive_group))

    async def perform_action(self, name: str) -> None:
        action = ACTIONS[name]
        with self.activate_context():
            MessageLine.hide(self.screen)
            if reason := action.get_disabled_reason(self.view, self.grid.pane):
                self.show_message(f"{action.label}: {reason}.")
            elif inspect.isawaitable(operation := HANDLERS[name](self)):
                self.start_task(self.hold_input(operation))
                await self._input_barrier.wait_until_ready()

    def push_screen(self, *args: Any, **options: Any) -> Any:
        self.release_input()
        return super().push_screen(*args, **options)

    def pop_screen(self) -> AwaitComplete:
        closed_screen = self.screen
        completion = super().pop_screen()
        MessageLine.move_to_screen(closed_screen, self.screen)
        return completion

    def hold_input(self, operation: Awaitable[object]) -> Coroutine[Any, Any, None]:
        return self._input_barrier.hold_during(operation)

    def release_input(self) -> None:
        self._input_barrier.release()

    async def deliver_input(self, event: Key | Mouse | Paste) -> None:
        with self.activate_context():
            self.post_input(event)
            await self._input_barrier.wait_until_ready()

    def write_output(self, text: str) -> None:
        """Write `text`, and have the panes painted around the regions that Textual covers."""
        self._update_key_reporting()  # Any change of the screen or of the focus is followed by output.
        modal_screens = self.screen_stack[1:]
        is_covered = any(screen.styles.background.a == 1 for screen in modal_screens)
        regions = [widget.region for screen in modal_screens for widget in screen.children]
        if is_covered:
            regions.append(self.size.region)
        else:
            regions += [line.region for line in self._grid_screen.query(BottomLine)]
        layout = self._grid_screen.pane_area_region, self.size
        has_moved, self._last_layout = layout != self._last_layout, layout
        self.grid.painter.write_overlay(
            text, [Rect(*region) for region in regions if region], moved=has_moved, cursor=not modal_screens
        )
        if is_covered != self.grid.is_covered:
            self.grid.is_covered = is_covered
            self.call_later(self.grid.update)

    def handle_resize(self) -> None:
        if self.is_driver_running:
            with self.activate_context():
                self.post_resize()
                self.redraw()

    def redraw(self) -> None:
        self._last_layout = None
        self.screen.refresh(layout=True)
        self.screen.refresh()

    async def run_external_program(self, argv: list[str], cwd: Path | None = None) -> int:
        self.release_input()
        self.terminal.restore_modes()
        try:
            return await run_in_foreground(argv, cwd)
        finally:
            if self.is_running:
                self.terminal.enter_app_mode()
                self._window_title.invalidate()
                self.terminal.on_resize()

    def detach(self, *next_command: str) -> None:
        self.exit(next_command)
