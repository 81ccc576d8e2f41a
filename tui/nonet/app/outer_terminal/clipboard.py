"""Copies text to the desktop's clipboard, for terminals that ignore OSC 52."""

import asyncio
import logging
import os
import sys
from enum import Enum, auto
lazy import subprocess
lazy import tempfile
lazy from collections.abc import Callable, Mapping

_logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5


class CopyOutcome(Enum):
    COPIED = auto()
    UNCONFIRMED = auto()
    """Only the terminal received the text, and it doesn't report whether it supports OSC 52."""
    FAILED = auto()


def infer_terminal_outcome(env: Mapping[str, str], *, reports_support: bool) -> CopyOutcome:
    """Return the outcome of a copy by OSC 52 alone, in the terminal that `env` describes."""
    if reports_support:
        return CopyOutcome.COPIED
    ignores_osc_52 = "VTE_VERSION" in env or env.get("TERM_PROGRAM") == "Apple_Terminal"
    return CopyOutcome.FAILED if ignores_osc_52 else CopyOutcome.UNCONFIRMED


def has_user_desktop(env: Mapping[str, str], platform: str) -> bool:
    """Return whether this machine's clipboard may be the user's. Over ssh, only a forwarded X11 one is."""
    return "SSH_CONNECTION" not in env or (platform != "darwin" and "DISPLAY" in env)


class DesktopClipboard:
    """Runs one copy at a time. Of the texts that arrive meanwhile, only the last is copied."""

    def __init__(self, on_finished: Callable[[bytes, bool], None]) -> None:
        """Call `on_finished` with the content of each copy, and whether the desktop took it."""
        self._on_finished = on_finished
        self._next_content: bytes | None = None
        self._task: asyncio.Task[None] | None = None

    def copy(self, content: bytes) -> None:
        self._next_content = content
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._copy_pending_content())

    async def _copy_pending_content(self) -> None:
        while (content := self._next_content) is not None:
            self._next_content = None
            is_available = has_user_desktop(os.environ, sys.platform)
            self._on_finished(content, is_available and await asyncio.to_thread(_run_pyperclip, content))


def _run_pyperclip(content: bytes) -> bool:
    """Copy `content` in a child process, since pyperclip lets its tools print and ignores their status."""
    locale = {"LC_ALL": "en_US.UTF-8"} if sys.platform == "darwin" else {}  # pbcopy decodes by the locale
    try:
        # Not a pipe: xclip and wl-copy stay in the background, and would keep it open.
        with tempfile.TemporaryFile() as error_file:
            result = subprocess.run(
                [sys.executable, "-P", "-X", "utf8", "-m", "pyperclip", "--copy"],
                input=content.decode(errors="replace").encode(),
                env=os.environ | locale,
                stdout=subprocess.DEVNULL,
                stderr=error_file,
                timeout=_TIMEOUT_SECONDS,
                start_new_session=True,
            )
            return not result.returncode and not os.fstat(error_file.fileno()).st_size
    except (OSError, subprocess.TimeoutExpired) as error:
        _logger.info("Can't copy to the desktop's clipboard: %s", error)
        return False
