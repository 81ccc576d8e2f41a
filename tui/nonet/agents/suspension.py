"""Resumes a program that has suspended itself. No shell runs in its pane, so nobody can type `fg`.

The kernel discards SIGTSTP for such a program, which therefore never appears as stopped. It only restores
the terminal's modes, and waits for SIGCONT.
"""

import asyncio
import os
import signal
from contextlib import suppress

from nonet.agents.terminal import AgentTerminal, get_foreground_group

# SIGCONT must follow the program's attempt to stop, whose time is unknown. An early one is harmless.
_DELAYS_SECONDS = (0.05, 0.15, 0.5, 1.5)


async def resume_program(terminal: AgentTerminal) -> None:
    for delay in _DELAYS_SECONDS:
        await asyncio.sleep(delay)
        if (
            group := get_foreground_group(terminal)
        ) == terminal.pid:  # A shell's jobs are the shell's matter.
            with suppress(OSError):
                os.killpg(group, signal.SIGCONT)
