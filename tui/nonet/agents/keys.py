"""Presses keys in an agent on nonet's own behalf."""

import asyncio
lazy from collections.abc import Callable

from nonet.agents.detection.monitor import StateMonitor
from nonet.model.agent import AgentState
from nonet.terminal.ghostty.encoder import translate_input

_CTRL_C = "\x03"
_KEY_INTERVAL_SECONDS = 0.2


async def press_keys(monitor: StateMonitor, keys: list[str], condition: Callable[[], bool]) -> None:
    """Press each of `keys` only if `condition` still holds, since a key means something else otherwise."""
    for key in keys:
        monitor.update_state()
        if not condition():
            return
        monitor.terminal.write(translate_input(monitor.terminal.emulator, key.encode()))
        await asyncio.sleep(_KEY_INTERVAL_SECONDS)


async def press_interrupt_keys(monitor: StateMonitor) -> None:
    keys = monitor.profile.interrupt if monitor.profile else [_CTRL_C]
    await press_keys(monitor, keys, lambda: monitor.detection.state is AgentState.WORKING)


async def close_failure_dialog(monitor: StateMonitor) -> None:
    """Close the dialog in which the agent reports a failure, if one is open."""
    keys = monitor.detection.closing_keys
    await press_keys(monitor, list(keys), lambda: monitor.detection.closing_keys == keys)
