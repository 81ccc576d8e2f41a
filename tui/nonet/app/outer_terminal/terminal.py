"""The outer terminal's modes and capabilities, and non-blocking I/O on it."""

import asyncio
import base64
import contextlib
import os
import re
import signal
import termios
import tty
lazy from collections.abc import Callable

from nonet.app.outer_terminal.clipboard import CopyOutcome, DesktopClipboard, infer_terminal_outcome
from nonet.model.terminal import Colours, Rgb, Size
from nonet.terminal.framing import Input, InputFramer, QueryReply

_STDIN_FD, _STDOUT_FD = 0, 1
_ALTERNATE_SCREEN = "\x1b[22;2t\x1b[?1049h"
# Disables autowrap. Enables bracketed paste, focus and mouse events, grapheme clusters and colour scheme
# reports. Of the kitty keyboard flags, only "disambiguate" and "alternate keys": others break input methods.
_SET_APP_MODES = "\x1b[?25;7l\x1b[?2004;1004;1002;1006;2027;2031h\x1b[>4;2m\x1b[>5u\x1b[m\x1b[2J"
_RESTORE_MODES = (
    "\x18\x1b[<u\x1b[>4;0m\x1b[?2026;2004;1004;1003;1002;1006;2031l\x1b]8;;\x1b\\\x1b[m\x1b[0 q"
    "\x1b[?1049l\x1b[?25;7h\x1b[23;2t"
)
_QUERY_COLOURS = (
    "".join(f"\x1b]{colour_id};?\x1b\\" for colour_id in ("10", "11", *(f"4;{n}" for n in range(16))))
    + "\x1b[c"
)
_QUERY_MODES = "\x1b[?2026$p\x1b[?2027$p\x1b[?u"
# The second set adds "all keys" and "associated text", with which a letter has its position too.
_SET_KEYBOARD_FLAGS = {False: "\x1b[=5u", True: "\x1b[=29u"}
_COLOUR_REPLY_PATTERN = re.compile(
    rb"\x1b\](10|11|4;\d{1,2});rgba?:([0-9a-f]{1,4})/([0-9a-f]{1,4})/([0-9a-f]{1,4})", re.IGNORECASE
)


class OuterTerminal:
    def __init__(self) -> None:
        self.on_input: Callable[[list[Input]], None] = lambda frames: None
        self.on_resize: Callable[[], None] = lambda: None
        self.on_colours: Callable[[], None] = lambda: None
        self.on_drained: Callable[[], None] = lambda: None
        self.on_hangup: Callable[[], None] = lambda: None
        self.on_copy: Callable[[bytes, CopyOutcome], None] = lambda content, outcome: None
        self.size = _get_terminal_size()
        self.colours = Colours()
        self.queries_answered = asyncio.Event()
        self.supports_synchronized_output = False
        self.joins_emoji = False
        self.is_active = False
        self._loop = asyncio.get_running_loop()
        self._framer = InputFramer()
        self._flush_timer: asyncio.TimerHandle | None = None
        self._write_buffer = bytearray()
        self._reported_colours: dict[bytes, Rgb] = {}
        self._had_grapheme_mode = False
        self._reports_motion = self._reports_key_positions = False
        self._supports_kitty_keyboard = self._reports_clipboard_support = False
        self._desktop_clipboard = DesktopClipboard(self._report_copy)

    @property
    def is_congested(self) -> bool:
        """Return whether output would be buffered or dropped."""
        return bool(self._write_buffer) or not self.is_active

    def enter_app_mode(self) -> None:
        self._attributes = tty.setraw(_STDIN_FD, termios.TCSADRAIN)
        self._start_guard()
        self.is_active, self._reports_motion, self.size = True, False, _get_terminal_size()
        self._reports_key_positions = False
        os.set_blocking(_STDOUT_FD, False)
        self._loop.add_reader(_STDIN_FD, self._read_input)
        self._loop.add_signal_handler(signal.SIGWINCH, self._handle_resize)
        # Terminal.app prints the last letter of each mode query. `_SET_APP_MODES` clears the screen.
        self.write(_ALTERNATE_SCREEN + _QUERY_MODES + _SET_APP_MODES + _QUERY_COLOURS)

    def restore_modes(self) -> None:
        """Restore the modes that the terminal had before `enter_app_mode`."""
        if not self.is_active:
            return
        self.is_active = False
        self._loop.remove_reader(_STDIN_FD)
        self._loop.remove_writer(_STDOUT_FD)
        self._write_buffer.clear()
        with contextlib.suppress(OSError, termios.error):  # the terminal may have been closed
            for descriptor in (_STDIN_FD, _STDOUT_FD):
                os.set_blocking(descriptor, True)
            os.write(
                _STDOUT_FD, (_RESTORE_MODES + ("" if self._had_grapheme_mode else "\x1b[?2027l")).encode()
            )
            termios.tcsetattr(_STDIN_FD, termios.TCSAFLUSH, self._attributes)
        with contextlib.suppress(OSError):
            os.write(self._guard[1], b"\n")
        os.close(self._guard[1])
        os.waitpid(self._guard[0], 0)

    def _start_guard(self) -> None:
        """Start a shell that waits on a pipe, and restores the terminal if this process gets SIGKILL."""
        read_fd, write_fd = os.pipe()
        script = 'trap "" TTOU; read -r _ <&3 || { stty sane; printf %s "$0"; }'
        arguments = ["/bin/sh", "-c", script, _RESTORE_MODES]
        pid = os.posix_spawn("/bin/sh", arguments, {}, file_actions=[(os.POSIX_SPAWN_DUP2, read_fd, 3)])
        os.close(read_fd)
        self._guard = pid, write_fd

    def write(self, text: str) -> None:
        if not self.is_active:
            return
        data = text.encode(errors="replace")
        if not self._write_buffer and (data := data[self._write_available(data) :]):
            self._loop.add_writer(_STDOUT_FD, self._drain_write_buffer)
        self._write_buffer += data

    def copy_to_clipboard(self, content: bytes) -> None:
        """Copy `content` to the user's clipboard, also over ssh."""
        self.write(f"\x1b]52;c;{base64.b64encode(content).decode()}\a")
        self._desktop_clipboard.copy(content)

    def _report_copy(self, content: bytes, is_on_desktop: bool) -> None:
        outcome = infer_terminal_outcome(os.environ, reports_support=self._reports_clipboard_support)
        self.on_copy(content, CopyOutcome.COPIED if is_on_desktop else outcome)

    def set_key_position_reporting(self, enabled: bool) -> None:
        """Have letters reported with their position. This breaks input methods, so it suits only commands."""
        if self._supports_kitty_keyboard and enabled != self._reports_key_positions:
            self._reports_key_positions = enabled
            self.write(_SET_KEYBOARD_FLAGS[enabled])

    def set_motion_reporting(self, enabled: bool) -> None:
        """Enable reports of mouse motion. They wake the app, so they are off unless a program needs them."""
        if enabled != self._reports_motion:
            self._reports_motion = enabled
            self.write("\x1b[?1003h" if enabled else "\x1b[?1003l\x1b[?1002h")

    def _write_available(self, data: bytes | bytearray) -> int:
        try:
            return os.write(_STDOUT_FD, data)
        except BlockingIOError:
            return 0
        except OSError:
            self.on_hangup()
            return len(data)

    def _drain_write_buffer(self) -> None:
        del self._write_buffer[: self._write_available(self._write_buffer)]
        if not self._write_buffer:
            self._loop.remove_writer(_STDOUT_FD)
            self.on_drained()

    def _read_input(self) -> None:
        try:
            data = os.read(_STDIN_FD, 1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self._dispatch_frames(self._framer.feed(data))
        else:
            self._loop.remove_reader(_STDIN_FD)
            self.on_hangup()

    def _dispatch_frames(self, frames: list[Input]) -> None:
        input_frames: list[Input] = []
        for frame in frames:
            if isinstance(frame, QueryReply):
                self._handle_reply(frame.sequence)
            else:
                input_frames.append(frame)
        if input_frames:
            self.on_input(input_frames)
        if self._flush_timer:
            self._flush_timer.cancel()
        seconds = self._framer.flush_timeout
        self._flush_timer = self._loop.call_later(seconds, self._flush_framer) if seconds else None

    def _flush_framer(self) -> None:
        self._dispatch_frames(self._framer.flush())

    def _handle_reply(self, reply: bytes) -> None:
        if colour := _COLOUR_REPLY_PATTERN.match(reply):
            red, green, blue = (int(part, 16) * 255 // (16 ** len(part) - 1) for part in colour.groups()[1:])
            self._reported_colours[colour[1]] = red, green, blue
        elif reply in (b"\x1b[?2026;1$y", b"\x1b[?2026;2$y"):
            self.supports_synchronized_output = True
        elif reply in (b"\x1b[?2027;1$y", b"\x1b[?2027;2$y", b"\x1b[?2027;3$y"):
            self.joins_emoji, self._had_grapheme_mode = True, b";2$" not in reply
        elif reply.startswith(b"\x1b[?997;"):
            self.write(_QUERY_COLOURS)
        elif reply.startswith(b"\x1b[?") and reply.endswith(b"u"):
            self._supports_kitty_keyboard = True
        elif reply.endswith(b"c"):  # The reply to the last query, which every terminal supports.
            self._reports_clipboard_support = b"52" in reply[:-1].split(b";")
            reported, defaults = self._reported_colours, Colours()
            palette = {
                int(colour_id[2:]): rgb for colour_id, rgb in reported.items() if colour_id.startswith(b"4;")
            }
            self.colours = Colours(
                reported.get(b"10", defaults.foreground), reported.get(b"11", defaults.background), palette
            )
            self.queries_answered.set()
            self.on_colours()

    def _handle_resize(self) -> None:
        self.size = _get_terminal_size()
        self.on_resize()


def _get_terminal_size() -> Size:
    try:
        columns, rows = os.get_terminal_size(_STDOUT_FD)
    except OSError:
        columns = rows = 0
    return Size(columns or 80, rows or 24)
