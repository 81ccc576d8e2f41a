"""The part of a pane's terminal that this package uses."""

import os
import termios
from typing import Protocol

lazy from nonet.terminal.ghostty.emulator import Emulator


class AgentPty(Protocol):
    @property
    def descriptor(self) -> int: ...


class AgentTerminal(Protocol):
    @property
    def emulator(self) -> Emulator: ...
    @property
    def pty(self) -> AgentPty | None: ...
    @property
    def pid(self) -> int | None: ...
    @property
    def output_at(self) -> float: ...
    def write(self, data: bytes) -> bool: ...
    def write_user_input(self, data: bytes) -> bool: ...


def get_foreground_group(terminal: AgentTerminal) -> int:
    """Return the foreground process group of `terminal`, or 0."""
    try:
        return os.tcgetpgrp(terminal.pty.descriptor) if terminal.pty else 0
    except OSError:
        return 0


def get_line_flush_key(terminal: AgentTerminal) -> bytes:
    """Return the EOF character, which flushes a partial line, or `b""` outside canonical mode."""
    try:
        attributes = termios.tcgetattr(terminal.pty.descriptor) if terminal.pty else None
    except termios.error:
        return b""
    return attributes[6][termios.VEOF] if attributes and attributes[3] & termios.ICANON else b""
