"""An outer terminal for tests: a real pty, and an emulator that shows what was written to it."""

import os
import select
import signal
import termios
import time

from ptyprocess import PtyProcess

from nonet.model.terminal import Colours, Size
from nonet.terminal.ghostty.emulator import Emulator
from nonet.terminal.ghostty.reader import RowReader
from nonet.terminal.rows import parse_cells
from tests.support.waiting import TIMEOUT_SECONDS

PREFIX = "\x1c"


class TerminalDriver:
    def __init__(self, argv, cwd, size=(200, 50), env=None, colours=None, unknown_modes=()):
        self.emulator = Emulator.create(Size(*size), 0)
        self.emulator.set_colours(colours or Colours())
        self.signals = []
        self.output = bytearray()
        self.process = PtyProcess.spawn(argv, str(cwd), os.environ | (env or {}), dimensions=size[::-1])
        self.process.delayafterclose = 0
        self._unsent = bytearray()
        self._reader = RowReader(self.emulator)
        self._unknown_modes = unknown_modes
        self.emulator.connect(self._queue_reply, self.signals.append)
        os.set_blocking(self.process.fd, False)

    def _queue_reply(self, data):
        if not any(data.startswith(b"\x1b[?%d;" % mode) for mode in self._unknown_modes):
            self._unsent += data

    def exchange_bytes(self, seconds=0.02):
        """Write and read once. Return False if the other end has closed."""
        fd = self.process.fd
        readable, writable, _ = select.select([fd], [fd] if self._unsent else [], [], seconds)
        try:
            if writable:
                del self._unsent[: os.write(fd, self._unsent[:65536])]
            while readable:
                data = os.read(fd, 65536)
                if not data:
                    return False
                self.output += data
                self.emulator.feed(data)
                self.emulator.feed(
                    b"".join(
                        b"\x1b[?%dl" % mode for mode in self._unknown_modes if self.emulator.is_mode_set(mode)
                    )
                )
        except BlockingIOError:
            pass
        except OSError:
            return False
        return True

    def send_keys(self, *keys):
        for key in keys:
            self._unsent += key.encode() if isinstance(key, str) else key
        while self._unsent and self.exchange_bytes():
            pass

    def press_after_prefix(self, key):
        """Send the prefix, and then `key`."""
        self.send_keys(PREFIX, key)

    def click(self, x, y):
        self.send_keys(f"\x1b[<0;{x + 1};{y + 1}M\x1b[<0;{x + 1};{y + 1}m")

    def resize(self, columns, lines):
        self.emulator.resize(Size(columns, lines))
        self.process.setwinsize(lines, columns)

    @property
    def text(self):
        return "\n".join(self.emulator.get_lines())

    @property
    def cells(self):
        return [parse_cells(row) for row in self._reader.read()[0]]

    @property
    def cursor(self):
        return self._reader.read()[1]

    def find_text(self, text):
        """Return the column and row at which `text` starts."""
        self.wait_for_text(text)
        for y, line in enumerate(self.cells):
            if (x := "".join((cell.text or " ")[0] for cell in line).find(text)) >= 0:
                return x, y
        raise AssertionError(f"{text!r} is not on one row:\n{self.text}")

    def wait_until(self, condition, description="a condition"):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (value := condition()):
            assert time.monotonic() < deadline, f"Timed out waiting for {description}:\n{self.text}"
            if not self.exchange_bytes():
                return condition() or self._fail_on_exit(description)
        return value

    def _fail_on_exit(self, description):
        raise AssertionError(f"The program ended before {description}:\n{self.text}")

    def wait_for_text(self, *texts):
        self.wait_until(lambda: all(text in self.text for text in texts), repr(texts))

    def wait_for_text_to_disappear(self, text):
        self.wait_until(lambda: text not in self.text, f"the end of {text!r}")

    def wait_for_exit(self):
        self.wait_until(lambda: not self.exchange_bytes(), "its exit")
        return self.process.wait()

    @property
    def is_restored(self):
        """Return whether every mode is as a shell expects it."""
        emulator, flags = self.emulator, termios.tcgetattr(self.process.fd)[3]
        return (
            not (emulator.on_alternate_screen or emulator.tracks_mouse or emulator.kitty_flags)
            and not any(map(emulator.is_mode_set, (1004, 2004, 2026)))
            and all(map(emulator.is_mode_set, (7, 25)))
            and bool(flags & termios.ECHO and flags & termios.ICANON)
        )

    def close(self):
        if not self.process.closed:
            if self.process.isalive():
                self.process.kill(signal.SIGKILL)
                self.process.wait()
            self.process.close()
