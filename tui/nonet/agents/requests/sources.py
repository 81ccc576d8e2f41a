"""The calls that an agent's permission dialog may be about. Each CLI reveals them differently."""

import asyncio
import time
from pathlib import Path
lazy from collections.abc import Awaitable, Callable

from nonet.agents.requests.hook import HookChannel
from nonet.model.approval import ToolCall

_REPORT_DELAY_SECONDS = 0.5  # A hook may be read before the end of the previous dialog is.
_UNSHOWN_CALL_SECONDS = 5.0  # With no dialog after this long, something else has decided the call.
_PARALLEL_CALL_SECONDS = 1.0


class CallSource:
    """The base class, for an agent that reveals nothing."""

    revision = 0
    """Incremented when the result of `list_calls` changes for a reason that the screen may not show."""

    async def list_calls(self) -> list[ToolCall]:
        return []

    def handle_dialog_opened(self) -> None:
        pass

    def handle_dialog_closed(self, call: ToolCall | None, last_input_time: float) -> None:
        """`call` is what the dialog was about, if known. `last_input_time` is the user's, in the pane."""

    def handle_turn_end(self) -> None:
        pass

    def close(self) -> None:
        pass


class TranscriptSource(CallSource):
    """gemini and opencode record a call before they ask about it."""

    def __init__(self, read_pending_calls: Callable[[], Awaitable[list[ToolCall]]]) -> None:
        self._read_pending_calls = read_pending_calls

    async def list_calls(self) -> list[ToolCall]:
        return await self._read_pending_calls()


class _HookSource(CallSource):
    def __init__(self, directory: Path, on_change: Callable[[], None]) -> None:
        self.channel = HookChannel(directory, self._handle_wake)
        self._on_change = on_change
        self._calls: dict[str, tuple[ToolCall, float]] = {}
        """Each candidate for the dialog, and the time at which it became one."""

    def discard_call(self, id: str) -> None:
        self._calls.pop(id, None)
        self.channel.discard_call(id)

    def close(self) -> None:
        self.channel.close()

    def _receive_calls(self) -> None:
        raise NotImplementedError

    def _handle_wake(self) -> None:
        self._receive_calls()
        self.revision += 1
        self._on_change()

    def _discard_calls_before(self, deadline: float) -> None:
        for id in [id for id, (_, start_time) in self._calls.items() if start_time <= deadline]:
            self.discard_call(id)


class ClaudeSource(_HookSource):
    """claude shows its dialog while the hook waits, and takes the first answer from either.

    A hook keeps running after its call was allowed in the pane, so the end of the dialog discards it.
    """

    async def list_calls(self) -> list[ToolCall]:
        self._receive_calls()
        for id in [id for id in self._calls if not self.channel.is_waiting(id)]:
            self.discard_call(id)
        return [call for call, _ in self._calls.values()]

    def handle_dialog_opened(self) -> None:
        self._discard_calls_before(time.monotonic() - _UNSHOWN_CALL_SECONDS)

    def handle_dialog_closed(self, call: ToolCall | None, last_input_time: float) -> None:
        if call:
            self.discard_call(call.id)
        self._discard_calls_before(max(last_input_time, time.monotonic() - _REPORT_DELAY_SECONDS))

    def _receive_calls(self) -> None:
        self._calls |= {call.id: (call, time.monotonic()) for call in self.channel.read_new_calls()}


class CodexSource(_HookSource):
    """codex shows a dialog only after its hook has exited, and a small pane shows nothing of the command.

    So the hooks of parallel calls are released one at a time, and the dialog is about the released one.
    """

    def __init__(self, directory: Path, on_change: Callable[[], None], *, has_dialog: bool) -> None:
        super().__init__(directory, on_change)
        self._has_dialog = has_dialog
        self._held_calls: list[ToolCall] = []
        self._timer: asyncio.TimerHandle | None = None
        for call in self.channel.read_new_calls():  # These were left by the previous server.
            if self.channel.is_waiting(call.id):
                self._held_calls.append(call)
            elif has_dialog:
                self._calls[call.id] = call, time.monotonic()
            else:
                self.channel.discard_call(call.id)
        self._receive_calls()

    async def list_calls(self) -> list[ToolCall]:
        return [call for call, _ in self._calls.values()]

    def handle_dialog_opened(self) -> None:
        self._has_dialog = True
        self._cancel_timer()

    def handle_dialog_closed(self, call: ToolCall | None, last_input_time: float) -> None:
        self._has_dialog = False
        for id in list(self._calls) if len(self._calls) == 1 else [call.id] if call else []:
            self.discard_call(id)
        self._release_calls(1)

    def handle_turn_end(self) -> None:
        """Forget the calls that got no dialog. A subagent may go on, so a recent one may still get it."""
        self._discard_calls_before(time.monotonic() - _REPORT_DELAY_SECONDS)

    def close(self) -> None:
        self._cancel_timer()
        super().close()

    def _receive_calls(self) -> None:
        self._held_calls += self.channel.read_new_calls()
        parallel_start_time = time.monotonic() - _PARALLEL_CALL_SECONDS
        is_dialog_due = any(start_time > parallel_start_time for _, start_time in self._calls.values())
        if not self._has_dialog:
            self._release_calls(0 if is_dialog_due or self._timer else 1)

    def _release_calls(self, count: int) -> None:
        """Release `count` held hooks. Release the others too if no dialog follows."""
        for call in [call for call in self._held_calls if not self.channel.is_waiting(call.id)]:
            self._held_calls.remove(call)
            self.channel.discard_call(call.id)
        for call in self._held_calls[:count]:
            self._calls[call.id] = call, time.monotonic()
            self.channel.release_hook(call.id)
        del self._held_calls[:count]
        if not self._held_calls:
            self._cancel_timer()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(
                _UNSHOWN_CALL_SECONDS, lambda: self._release_calls(len(self._held_calls))
            )

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
