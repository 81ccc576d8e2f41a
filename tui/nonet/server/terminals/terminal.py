"""A program on a pty, connected to the emulator that holds its screen."""

import asyncio
import os
import time
from pathlib import Path
lazy import shutil
lazy from collections.abc import Callable

from nonet.model.terminal import Colours, Size, TerminalEvent
from nonet.server.terminals.keeper_client import KeeperClient, Program
from nonet.server.terminals.pty import Pty
from nonet.server.terminals.recovery import ScreenRecovery
from nonet.terminal.ghostty.emulator import SCHEME_REPORTS, Emulator
from nonet.util.errors import NotFoundError
from nonet.util.processes import terminate_process_tree
from nonet.util.signal import Signal
from nonet.util.text import escape_control_characters

DEFAULT_SIZE = Size(80, 24)
_RESIZE_DEBOUNCE_SECONDS = 0.08
_COMPRESSION_DELAY_SECONDS = 1.0
_COMPRESSION_STEP_INTERVAL_SECONDS = 0.002
_READ_LIMIT_BYTES = 1 << 16
# While the user types in another terminal, limit this pty to 2 MB/s, which is more than any agent writes.
_THROTTLED_READ_LIMIT_BYTES = 8000
_THROTTLE_INTERVAL_SECONDS = 0.004
_MAX_FINAL_READS = 64  # an orphaned child process may write indefinitely

# Resets the modes that the previous program may have set, and scrolls its screen into the history.
_RESET_SEQUENCE = (
    b"\x18\x1b[<99u\x1b[?1047;1;6;9;66;1000;1002;1003;1004;1005;1006;1015;1016;2004;2026;2031;2048;69l"
    b"\x1b[<99u\x1b[>4;0m\x1b[4l\x1b[?7;25h\x1b[r\x1b[m\x1b(B\x0f\x1b[0 q\x1b]8;;\a\x1b]2;\a\x1b[22J\x1b[H"
)


class Terminal:
    def __init__(self, id: str, path_prefix: Path, keeper: KeeperClient, history_rows: int) -> None:
        """Restore the screen that is saved under `path_prefix`, and adopt the keeper's program `id`."""
        self.id = id
        self.on_output: Signal[()] = Signal()
        self.on_signal: Signal[TerminalEvent] = Signal()
        self.on_exit: Signal[int] = Signal()
        """Emitted with the exit status, unless `terminate` ended the program."""
        self.output_at = 0.0
        """The time of the last output, on the monotonic clock."""
        self.should_throttle: Callable[[], bool] = lambda: False
        """Returns True while the user is typing in another terminal."""
        self.pty: Pty | None = None
        self._keeper = keeper
        self._program: Program | None = None
        self._previous_program: Program | None = None
        self._loop = asyncio.get_running_loop()
        self._resize_timer: asyncio.TimerHandle | None = None
        self._compression_timer: asyncio.TimerHandle | None = None
        self._is_dark = True
        self._typeahead = None if Path(f"{path_prefix}.1").exists() else bytearray()
        self._recovery = ScreenRecovery(path_prefix)
        self.emulator = self._recovery.recover_emulator(Emulator.create(DEFAULT_SIZE, history_rows))
        self.size = self._requested_size = self.emulator.size
        self.emulator.connect(self._write_reply, self.on_signal)
        if program := keeper.programs.get(id):
            self._adopt_program(program)

    @property
    def pid(self) -> int | None:
        return self._program.pid if self._program else None

    async def start(self, argv: list[str], directory: Path, env: dict[str, str]) -> None:
        """Terminate the current program, clear the screen, and run `argv` in `directory`."""
        await self.terminate()
        self.clear()
        argv = [find_program(argv[0], directory, env), *argv[1:]]
        self._adopt_program(await self._keeper.spawn_program(self.id, argv, directory, env, self.size))

    async def wait_for_exit(self) -> int:
        """Wait for the most recent program to exit, and return its exit status."""
        program = self._program or self._previous_program
        assert program is not None
        return await asyncio.shield(program.exit_status)

    async def terminate(self) -> None:
        """Terminate the program and its descendants."""
        program, previous_program = self._program, self._previous_program
        self._program = self._previous_program = None
        if program:
            self._previous_program = program
            await terminate_process_tree(program.pid)
            self._close_pty()
            self._previous_program = None
        elif previous_program:
            await terminate_process_tree(previous_program.pid, reaped=True)

    def write(self, data: bytes) -> bool:
        """Send `data` without blocking. Return False if no program runs, or its input buffer is full."""
        return self.pty.write(data) if self.pty else False

    def write_user_input(self, data: bytes) -> bool:
        """Send `data` like `write`, but buffer it until the first program of a new pane starts."""
        if self._typeahead is None:
            return self.write(data)
        self._typeahead += data
        return True

    def show_message(self, text: str, style: str = "2") -> None:
        """Print `text` on a new line of the screen, with the SGR parameters in `style`."""
        line_break = "\r\n" if self.emulator.cursor[0] else ""
        self._feed_and_save(
            f"{line_break}\x1b[0;{style}m{escape_control_characters(text)}\x1b[m\r\n".encode()
        )

    def clear(self) -> None:
        self._feed_and_save(_RESET_SEQUENCE)

    def resize(self, size: Size) -> None:
        """Apply the first and the last `size` of a burst. At each resize, agents redraw and lose history."""
        if size == self._requested_size:
            return
        self._requested_size = size
        if self._resize_timer:
            self._resize_timer.cancel()
        else:
            self._apply_requested_size()
        self._resize_timer = self._loop.call_later(_RESIZE_DEBOUNCE_SECONDS, self._apply_requested_size)

    def set_colours(self, colours: Colours) -> None:
        self.emulator.set_colours(colours)
        if colours.dark != self._is_dark and self.emulator.is_mode_set(SCHEME_REPORTS):
            self.write(b"\x1b[?997;1n" if colours.dark else b"\x1b[?997;2n")
        self._is_dark = colours.dark

    def close(self) -> None:
        """Save the screen and release all resources. Call `terminate` first."""
        self._close_pty()
        for timer in (self._resize_timer, self._compression_timer):
            if timer:
                timer.cancel()
        self._recovery.close()
        self._keeper.release_terminal(self.id)
        self.emulator.close()

    def _adopt_program(self, program: Program) -> None:
        self._program = program
        self.pty = Pty(program.pty_descriptor, self._read_output)
        self.pty.resize(self.size)
        self.pty.write(bytes(self._typeahead or b""))
        self._typeahead = None
        program.exit_status.add_done_callback(lambda _: self._handle_exit(program))

    def _write_reply(self, data: bytes) -> None:
        self.write(data)

    def _read_output(self) -> bool:
        """Feed the available output to the emulator. Return False if there was none."""
        assert self.pty is not None
        is_throttled = self.should_throttle()
        limit = _THROTTLED_READ_LIMIT_BYTES if is_throttled else _READ_LIMIT_BYTES
        try:
            byte_count = self._recovery.read_pty(self.pty.descriptor, self.emulator, limit)
        except BlockingIOError:
            return False
        if not byte_count:
            self._loop.remove_reader(self.pty.descriptor)
            return False
        self.output_at = time.monotonic()
        self.on_output()
        if is_throttled and byte_count >= limit:
            self.pty.pause_reading(_THROTTLE_INTERVAL_SECONDS)
        if not self._compression_timer:
            self._schedule_compression(_COMPRESSION_DELAY_SECONDS)
        return True

    def _schedule_compression(self, delay: float) -> None:
        self._compression_timer = self._loop.call_later(delay, self._compress_history)

    def _compress_history(self) -> None:
        """Compress the history once output pauses, in steps that are too short to delay input."""
        self._compression_timer = None
        if time.monotonic() - self.output_at < _COMPRESSION_DELAY_SECONDS / 2:
            self._schedule_compression(_COMPRESSION_DELAY_SECONDS)
        elif self.emulator.compress_history():
            self._schedule_compression(_COMPRESSION_STEP_INTERVAL_SECONDS)

    def _feed_and_save(self, data: bytes) -> None:
        self.emulator.feed(data)
        self._recovery.save_emulator(self.emulator)
        self.on_output()

    def _apply_requested_size(self) -> None:
        self._resize_timer = None
        if self.size != self._requested_size:
            self.size = self._requested_size
            if self.pty:
                self.pty.resize(self.size)
            self.emulator.resize(self.size)
            self._feed_and_save(b"")

    def _handle_exit(self, program: Program) -> None:
        if program is self._program:
            self._program, self._previous_program = None, program
            self._close_pty()
            self.on_exit(program.exit_status.result())

    def _close_pty(self) -> None:
        if self.pty:
            for _ in range(_MAX_FINAL_READS):
                if not self._read_output():
                    break
            self.pty.close()
            self.pty = None
            self._feed_and_save(b"")


def find_program(name: str, directory: Path, env: dict[str, str]) -> str:
    """Return the path of the executable `name`: relative to `directory`, or on the PATH of `env`."""
    path = shutil.which(directory / name if os.sep in name else name, path=env.get("PATH", os.defpath))
    if not path:
        problem = "is not an executable file" if os.sep in name else "is not installed, or not on your PATH"
        raise NotFoundError(
            f"{escape_control_characters(name)} {problem}.", hint="Check the name.", code="program_not_found"
        )
    return os.fspath(path)


def check_program_installed(name: str, env: dict[str, str]) -> None:
    """Raise unless `name` is installed. A relative path is not checked: its clone may not exist yet."""
    if os.sep not in name or os.path.isabs(name):
        find_program(name, Path(), env)
