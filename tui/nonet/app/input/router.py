"""Routes each input event to a pane, to an action or to Textual."""

import asyncio
from collections import deque
from typing import Protocol

from nonet.app.actions import Action
from nonet.app.grid.geometry import Rect
from nonet.app.grid.grid import Grid
from nonet.app.input.keymap import Keymap
from nonet.client.async_connection import AsyncConnection
from nonet.model.terminal import Mouse
from nonet.protocol.terminals import PasteText, SendKeys, SendMouseEvent
from nonet.terminal.framing import MAX_PASTE_BYTES, Focus, Input, Paste
from nonet.terminal.keys import Key, is_text, parse_key


class InputTarget(Protocol):
    """The app, as the router uses it. The router runs before the app is imported."""

    @property
    def has_modal_screen(self) -> bool: ...

    async def deliver_input(self, event: Key | Mouse | Paste) -> None:
        """Post `event` to Textual, and return once it has taken effect."""

    async def perform_action(self, name: str) -> None: ...

    def show_message(self, text: str, *, failed: bool = False) -> None: ...

    def handle_prefix_change(self, is_pending: bool) -> None: ...

    def handle_fatal_error(self, error: Exception) -> None: ...


class InputRouter:
    """Sends keys to the focused pane at once. After any other event, queues input until it has taken effect.

    So text that is typed right after the key that opens a dialog goes to the dialog, and never to an agent.
    """

    def __init__(self, grid: Grid, connection: AsyncConnection, keymap: Keymap) -> None:
        self.keymap = keymap
        self._grid, self._connection = grid, connection
        self._app: InputTarget | None = None
        self._is_prefix_pending = False
        self._queue: deque[Input] = deque()
        self._queue_task: asyncio.Task[None] | None = None
        self._drag_target: tuple[str, Rect] | None = None
        """The terminal id and the cell in which a button was pressed that is still down."""

    def set_target(self, app: InputTarget) -> None:
        """Start routing to `app`, beginning with the events that were queued for it."""
        self._app = app
        self.route_input([])

    def route_input(self, frames: list[Input]) -> None:
        queue = self._queue
        queue += frames
        if self._queue_task:
            return
        self._send_pane_keys()
        if queue and self._app:
            self._queue_task = asyncio.Task(self._process_queue(self._app))

    def _send_pane_keys(self) -> None:
        """Send the keys at the head of the queue that belong to the focused pane. This is the fast path."""
        queue, terminal_id = self._queue, self._grid.focused_terminal_id
        if self._is_prefix_pending or not terminal_id or (self._app and self._app.has_modal_screen):
            return
        keys = []
        while queue and type(frame := queue[0]) is bytes and not self.keymap.is_intercepted(frame):
            keys.append(frame)
            queue.popleft()
        if keys:
            self._connection.send_without_reply(SendKeys(terminal_id, keys))

    async def _process_queue(self, app: InputTarget) -> None:
        try:
            while self._queue:
                match self._queue.popleft():
                    case bytes(data):
                        await self._route_key(app, data)
                    case Mouse() as mouse:
                        await self._route_mouse(app, mouse)
                    case Paste() as paste:
                        await self._route_paste(app, paste)
                    case Focus(gained):
                        self._grid.has_terminal_focus = gained
                        self._grid.update()
                self._send_pane_keys()
        except Exception as error:
            app.handle_fatal_error(error)
        finally:
            self._queue_task = None

    async def _route_key(self, app: InputTarget, data: bytes) -> None:
        if is_text(data) and len(text := data.decode(errors="surrogateescape")) > 1:
            data, remainder = (part.encode(errors="surrogateescape") for part in (text[0], text[1:]))
            self._queue.appendleft(remainder)
        key = parse_key(data)
        key_name, is_prefixed = self.keymap.resolve_name(key) if key else "", self._is_prefix_pending
        self._set_prefix_pending(app, key_name == self.keymap.prefix and not is_prefixed)
        action = self._find_action(key_name, is_prefixed)
        if app.has_modal_screen and not self._is_prefix_pending:
            # A key after the prefix was meant for the grid, and must not run an action of this screen.
            if not is_prefixed or key_name in (self.keymap.prefix, "escape"):
                if key:
                    await app.deliver_input(key)
            elif action and action.name == "detach":
                await app.perform_action(action.name)
            else:
                app.show_message("Close this first, with Esc.")
        elif is_prefixed and key_name == self.keymap.prefix:
            self._connection.send_without_reply(SendKeys(self._grid.focused_terminal_id, [data]))
        elif action:
            await app.perform_action(action.name)
        elif is_prefixed and key_name != "escape":
            help_shortcut = self.keymap.format_shortcut("help")
            app.show_message(f"{key_name or 'That key'} does nothing here. {help_shortcut} lists the keys.")

    def _find_action(self, key_name: str, is_prefixed: bool) -> Action | None:
        """Return the action of `key_name`, if any. While there is no pane, no key needs the prefix."""
        if action := self.keymap.direct_actions.get(key_name):
            return action
        return (
            self.keymap.prefixed_actions.get(key_name)
            if is_prefixed or not self._grid.focused_terminal_id
            else None
        )

    def _set_prefix_pending(self, app: InputTarget, is_pending: bool) -> None:
        if is_pending != self._is_prefix_pending:
            self._is_prefix_pending = is_pending
            app.handle_prefix_change(is_pending)

    async def _route_paste(self, app: InputTarget, paste: Paste) -> None:
        self._set_prefix_pending(app, False)
        if paste.too_large:
            app.show_message(f"Nothing was pasted: the limit is {MAX_PASTE_BYTES >> 20} MiB.", failed=True)
        elif app.has_modal_screen:
            await app.deliver_input(paste)
        else:
            self._connection.send_without_reply(PasteText(self._grid.focused_terminal_id, paste.content))

    async def _route_mouse(self, app: InputTarget, mouse: Mouse) -> None:
        grid, is_drag = self._grid, mouse.moved and mouse.button
        target = self._drag_target if mouse.released or is_drag else None
        if mouse.released or mouse.pressed:
            self._drag_target = None
        if mouse.pressed:
            self._set_prefix_pending(app, False)
        if not target and (app.has_modal_screen or not grid.geometry.area.contains_point(mouse.x, mouse.y)):
            await app.deliver_input(mouse)
            return
        if not target and not mouse.released and (pane := grid.find_pane_at(mouse.x, mouse.y)):
            cell = grid.geometry.cells.get(pane.id)
            if cell and cell.contains_point(mouse.x, mouse.y) and not is_drag:
                target = grid.get_terminal_id(pane), cell
            if mouse.pressed:
                grid.focus_pane(pane.id)
                if grid.geometry.cells.get(pane.id) != cell:  # Enlarged, it has other text under the mouse.
                    target = None
                self._drag_target = target
        if target:
            terminal_id, cell = target
            relative_mouse = Mouse(mouse.code, mouse.x - cell.x, mouse.y - cell.y, mouse.released)
            self._connection.send_without_reply(SendMouseEvent(terminal_id, relative_mouse))
