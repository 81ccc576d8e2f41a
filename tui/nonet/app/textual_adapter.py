"""Runs Textual on a terminal that it doesn't control. All use of Textual's private API is here."""

import asyncio
import re
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, cast

from textual import events
from textual._styles_cache import StylesCache
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.driver import Driver
from textual.geometry import Offset, Size
from textual.keys import _character_to_key
from textual.message import Message
from textual.message_pump import MessagePump
from textual.screen import Screen

from nonet.app.actions import Action
from nonet.app.outer_terminal.terminal import OuterTerminal
from nonet.model.terminal import Mouse
from nonet.terminal.framing import Paste
from nonet.terminal.keys import MODIFIERS, SHIFT, Key

PANE_AREA_PLACEHOLDER = "\ufdd0"
"""The noncharacter that Textual draws where the panes are. It is written as a cursor move to the right."""
_PLACEHOLDER_RUN = re.compile(f"{PANE_AREA_PLACEHOLDER}+")
_MESSAGE_QUEUE_TIMEOUT_SECONDS = 5

# Textual caches this method by `self`, which retains the rendered lines of up to 1,024 removed widgets.
StylesCache.get_inner_outer = staticmethod(partial(StylesCache.get_inner_outer, None))  # type: ignore[assignment]


class EmbeddedApp[T](App[T], inherit_bindings=False):
    """An app that is handed its input, and whose output goes to `write_output`."""

    def __init__(self, terminal: OuterTerminal) -> None:
        super().__init__(driver_class=_OuterTerminalDriver, ansi_color=True)
        self.terminal = terminal

    def write_output(self, text: str) -> None:
        """Write `text`, which Textual has rendered, to the outer terminal."""
        raise NotImplementedError

    async def run_until_exit(self) -> T | None:
        """Run the app, and raise the exception that ends it, if any.

        Textual would print that exception, with the value of every variable, and return.
        """
        vars(self).update(_fatal_error=self._close_messages_no_wait, _print_error_renderables=lambda: None)
        result = await self.run_async()
        if self._exception:
            raise self._exception
        return result

    def handle_fatal_error(self, error: Exception) -> None:
        self._handle_exception(error)

    def activate_context(self) -> AbstractContextManager[None]:
        """Make this the active app, for a callback that runs outside Textual's tasks."""
        return self._context()

    @property
    def has_modal_screen(self) -> bool:
        return len(self._screen_stack) > 1  # The public `screen_stack` is a copy, and every key asks.

    @property
    def is_editing_text(self) -> bool:
        """Return whether the focused widget takes letters as text."""
        return bool(self.screen_stack and self.focused and self.focused.check_consume_key("a", "a"))

    def post_input(self, event: Key | Mouse | Paste) -> None:
        if isinstance(event, Key) and event.us_key:
            is_text = self.is_editing_text and not event.modifiers & ~SHIFT
            if not is_text and _create_key_event(event).key not in self.active_bindings:
                event = event.to_us_layout()
        cast(_OuterTerminalDriver, self._driver).post_input(event)

    def post_resize(self) -> None:
        cast(_OuterTerminalDriver, self._driver).post_resize()

    @property
    def is_driver_running(self) -> bool:
        return bool(self._driver) and self.is_running

    def copy_to_clipboard(self, text: str) -> None:
        self._clipboard = text
        self.terminal.copy_to_clipboard(text.encode(errors="replace"))

    def rebind_keys(self, keys_by_name: dict[str, list[str]]) -> None:
        """Replace the keys of the actions that `keys_by_name` names, on every screen."""
        # Textual ignores an empty entry. An action's name stands in for it, as a key that nobody can press.
        self.set_keymap(
            {name: ",".join(map(_convert_key_name, keys)) or name for name, keys in keys_by_name.items()}
        )

    def push_screen(self, *args: Any, **options: Any) -> Any:
        self._release_closed_widgets()
        return super().push_screen(*args, **options)

    def _release_closed_widgets(self) -> None:
        """Drop the watchers of detached widgets. A TextArea watches the theme, and would never be freed."""
        for watchers in getattr(self, "__watchers", {}).values():
            watchers[:] = [(node, callback) for node, callback in watchers if node.is_attached]

    async def run_action(self, action: Any, *args: Any, **options: Any) -> bool:
        """Ignore an action for the focused widget if there is none, as in a tiny window. Textual raises."""
        if isinstance(action, str) and action.startswith("focused.") and not self.focused:
            return False
        return await super().run_action(action, *args, **options)


class _OuterTerminalDriver(Driver):
    """A driver that is handed events. Textual's drivers read the terminal, and lose keys that agents need."""

    _app: EmbeddedApp[Any]

    def __init__(self, app: EmbeddedApp[Any], **options: object) -> None:
        super().__init__(app)
        self._output_chunks: list[str] = []
        self._parser = XTermParser()

    def start_application_mode(self) -> None:
        self.post_resize()

    def stop_application_mode(self) -> None:
        self._app.terminal.restore_modes()

    def disable_input(self) -> None:
        pass

    def write(self, data: str) -> None:
        self._output_chunks.append(data)

    def flush(self) -> None:
        # In raw mode a line feed doesn't return to the first column, and Textual expects it to.
        text = "".join(self._output_chunks).replace("\n", "\r\n")
        self._output_chunks.clear()
        self._app.write_output(_PLACEHOLDER_RUN.sub(lambda match: f"\x1b[{len(match[0])}C", text))

    def send_message(self, message: Message) -> None:
        self._app.post_message(message)

    def post_resize(self) -> None:
        size = Size(self._app.terminal.size.columns, self._app.terminal.size.rows)
        self._size = size.width, size.height
        self.send_message(events.Resize(size, size))

    def post_input(self, event: Key | Mouse | Paste) -> None:
        message: Message | None
        match event:
            case Paste(content):
                message = events.Paste(re.sub(r"\r\n?", "\n", content.decode(errors="replace")))
            case Mouse(code, x, y, released):
                # Textual drops the focus when the mouse is over no widget, as in a drag past the edge.
                x, y = self._app.screen.size.clamp_offset(Offset(x, y))
                sequence = f"\x1b[<{code};{x + 1};{y + 1}{'m' if released else 'M'}"
                message = self._parser.parse_mouse_code(sequence)
            case key:
                message = _create_key_event(key)
        if message:
            self.process_message(message)


def _create_key_event(key: Key) -> events.Key:
    if key.text and not key.modifiers & ~SHIFT:
        return events.Key(_character_to_key(key.text), key.text)
    modifiers = sorted(name for name, bit in MODIFIERS.items() if key.modifiers & bit)
    name = _character_to_key(key.latin or key.code) if key.text else key.code
    return events.Key("+".join([*modifiers, name]), None)


def _convert_key_name(name: str) -> str:
    """Spell `name` for Textual, which sorts the modifiers and separates keys with commas."""
    *modifiers, key = re.split(r"\+(?=.)", name)
    return "+".join([*sorted(modifiers), _character_to_key(key) if len(key) == 1 else key])


def build_bindings(*actions: Action, priority: bool = False) -> list[BindingType]:
    """Return Textual's bindings for `actions`. With `priority`, the focused widget doesn't get their keys."""
    bindings: list[BindingType] = []
    for action in actions:
        keys = ",".join(map(_convert_key_name, action.keys.split()))
        bindings.append(Binding(keys, action.method, action.label, priority=priority, id=action.name))
    return bindings


async def wait_for_message_queue(pump: MessagePump) -> None:
    """Wait until `pump` has handled every message in its queue, or has stopped."""
    drained = asyncio.Event()
    if pump.is_running and pump.call_later(drained.set):
        waiter = asyncio.create_task(drained.wait())
        await asyncio.wait(
            [waiter, pump._task or waiter],
            timeout=_MESSAGE_QUEUE_TIMEOUT_SECONDS,
            return_when=asyncio.FIRST_COMPLETED,
        )
        waiter.cancel()


class TransientScreen[T](Screen[T]):
    def remove(self) -> Any:
        """Wait until the screen is mounted. Otherwise Textual drops its children, but still sends `Mount`."""
        remove_screen = super().remove

        async def remove_when_mounted() -> None:
            await self._mounted_event.wait()
            await remove_screen()

        return remove_screen() if self.is_mounted else AwaitComplete(remove_when_mounted())

    async def _message_loop_exit(self) -> None:
        """Cancel the workers first. Textual cancels them after it removes the widgets that they use."""
        for node in self.walk_children(with_self=True):
            self.workers.cancel_node(node)
        await super()._message_loop_exit()
