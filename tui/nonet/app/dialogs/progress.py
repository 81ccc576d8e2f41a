"""Awaits an operation that can be slow, and shows a spinner after `SPINNER_DELAY_SECONDS`."""

import asyncio
from typing import Any
lazy from collections.abc import Awaitable

from textual.app import ComposeResult

from nonet.app.context import AppContext
from nonet.app.dialogs.base import CANCEL, Dialog
from nonet.app.widgets.message_line import BottomLine
from nonet.app.widgets.spinner import SPINNER_DELAY_SECONDS, SpinnerLine
from nonet.util.errors import OperationCancelledError


class _ProgressDialog(Dialog[None]):
    DEFAULT_CSS = "_ProgressDialog > #box { width: 56; }"
    hints = (CANCEL,)

    def __init__(self, spinner: SpinnerLine, operation: asyncio.Future[Any]) -> None:
        super().__init__()
        self._spinner, self._operation = spinner, operation

    def compose_body(self) -> ComposeResult:
        yield self._spinner

    def on_mount(self) -> None:
        self._operation.add_done_callback(lambda _: self.call_later(self.action_cancel))


class _StatusLine(BottomLine, SpinnerLine):
    pass


async def run_with_progress_dialog[T](
    app: AppContext, label: str | SpinnerLine, operation: Awaitable[T]
) -> T:
    """Await `operation` behind a dialog in which Esc cancels it. A `label` that changes is a spinner."""
    task = asyncio.ensure_future(operation)
    spinner = SpinnerLine(label) if isinstance(label, str) else label
    initial_label = spinner.label
    try:
        await asyncio.wait([task], timeout=SPINNER_DELAY_SECONDS)
        if not task.done():
            await app.push_screen_wait(_ProgressDialog(spinner, task))
            task.cancel()
            await run_with_status_line(app, "Cancelling", asyncio.wait([task]))
        if task.cancelled():
            raise OperationCancelledError(f"{initial_label}: cancelled.")
        return task.result()
    finally:
        task.cancel()


async def run_with_status_line[T](
    app: AppContext, label: str, operation: Awaitable[T], hint: str = "", *, release_input: bool = True
) -> T:
    """Await `operation` with `label` and `hint` at the bottom of the screen, which takes no keys.

    With `release_input`, held keys are delivered once that line appears.
    """
    task, line = asyncio.ensure_future(operation), _StatusLine(label, hint)
    try:
        await asyncio.wait([task], timeout=SPINNER_DELAY_SECONDS)
        if not task.done():
            if release_input:
                app.release_input()
            app.screen.mount(line)
        return await task
    finally:
        task.cancel()
        if line.is_attached:
            line.remove()
