"""Delays the next input event until the previous one has taken effect."""

import asyncio
from contextlib import suppress
from typing import Any
lazy from collections.abc import Awaitable, Coroutine

from textual.app import App

from nonet.app.textual_adapter import wait_for_message_queue

_HOLD_TIMEOUT_SECONDS = 2.0


class InputBarrier:
    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._released = asyncio.Event()
        self._released.set()

    def hold_during(self, operation: Awaitable[object]) -> Coroutine[Any, Any, None]:
        """Close the barrier now. Return a coroutine that awaits `operation`, and then opens the barrier."""
        self.release()
        released = self._released = asyncio.Event()

        async def run_operation() -> None:
            try:
                await operation
            finally:
                released.set()

        return run_operation()

    def release(self) -> None:
        self._released.set()

    async def wait_until_ready(self) -> None:
        """Wait until the barrier is open and Textual has handled its events, in any new screen too."""
        app, drained_screen = self._app, None
        while True:
            if not (released := self._released).is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(released.wait(), _HOLD_TIMEOUT_SECONDS)
                released.set()
                drained_screen = None
            if not (app.is_running and app.screen_stack) or (screen := app.screen) is drained_screen:
                return
            # An event travels from the app down to the focused widget, and bubbles back up.
            focus_chain = app.focused.ancestors_with_self if app.focused else ()
            for pump in (app, screen, *focus_chain, screen, app):
                await wait_for_message_queue(pump)
            drained_screen = screen
