"""The server's connection to the keeper."""

import asyncio
import marshal
import os
import socket
import sys
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
lazy from collections.abc import Callable

from nonet import keeper
from nonet.model.terminal import Size
from nonet.util.errors import ExternalCommandError
from nonet.util.framing import FrameDecoder
from nonet.util.signal import Signal
from nonet.util.text import escape_control_characters


@dataclass
class Program:
    pid: int
    pty_descriptor: int
    exit_status: asyncio.Future[int] = field(default_factory=asyncio.Future)


class KeeperClient:
    def __init__(self, descriptor: int, on_disconnect: Callable[[], object]) -> None:
        self.pid = os.getppid()
        self.programs: dict[str, Program] = {}
        self.environments: dict[str, dict[str, str]] = {}
        self.ready = asyncio.Event()
        self.python = Path(sys.executable)
        """The interpreter with which the keeper starts the next server."""
        self.on_program: Signal[int] = Signal()
        """Emitted with the pid of each program whose pty the keeper sends."""
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(False)
        self._on_disconnect = on_disconnect
        self._decoder = FrameDecoder()
        self._received_descriptors: deque[int] = deque()
        self._send_buffer = bytearray()
        self._pending_spawns: dict[str, asyncio.Future[Program]] = {}
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(descriptor, self._receive_messages)

    async def spawn_program(
        self, id: str, argv: list[str], directory: Path, env: dict[str, str], size: Size
    ) -> Program:
        self._send_message("spawn", id, argv, str(directory), env, size.rows, size.columns)
        self._pending_spawns[id] = self._loop.create_future()
        return await self._pending_spawns[id]

    def save_environment(self, id: str, env: dict[str, str]) -> None:
        """Store `env` in the keeper's memory for the next server. It is never written to disk."""
        self.environments[id] = env
        self._send_message("remember", id, env)

    def release_terminal(self, id: str) -> None:
        self.programs.pop(id, None)
        self.environments.pop(id, None)
        self._send_message("release", id)

    def use_python(self, python: Path) -> None:
        if python != self.python:
            self.python = python
            self._send_message("python", str(python))

    def _send_message(self, *message: object) -> None:
        self._send_buffer += keeper.encode_message(*message)
        self._flush_send_buffer()

    def _flush_send_buffer(self) -> None:
        try:
            del self._send_buffer[: self._socket.send(self._send_buffer)]
        except BlockingIOError:
            pass
        except OSError:
            self._send_buffer.clear()
        if self._send_buffer:
            self._loop.add_writer(self._socket.fileno(), self._flush_send_buffer)
        else:
            self._loop.remove_writer(self._socket.fileno())

    def _receive_messages(self) -> None:
        try:
            data, descriptors, *_ = socket.recv_fds(self._socket, 1 << 16, 16)
        except ConnectionError:
            data, descriptors = b"", []
        self._received_descriptors += descriptors
        for payload in self._decoder.decode_payloads(data):
            self._handle_message(payload)
        if not data:
            self._loop.remove_reader(self._socket.fileno())
            self._on_disconnect()

    def _handle_message(self, payload: bytes) -> None:
        match marshal.loads(payload):
            case ("program", id, pid):
                program = self.programs[id] = Program(pid, self._received_descriptors.popleft())
                os.set_inheritable(program.pty_descriptor, False)
                self.on_program(pid)
                if (spawn_result := self._pending_spawns.pop(id, None)) and spawn_result.cancelled():
                    os.close(program.pty_descriptor)
                    self.release_terminal(id)
                elif spawn_result:
                    spawn_result.set_result(program)
            case ("failed", id, reason) if not (spawn_result := self._pending_spawns.pop(id)).cancelled():
                spawn_result.set_exception(
                    ExternalCommandError(
                        f"The program didn't start: {escape_control_characters(reason)}", code="spawn_failed"
                    )
                )
            case ("exited", id, status) if id in self.programs and not self.programs[id].exit_status.done():
                self.programs[id].exit_status.set_result(status)
            case ("environment", id, env):
                self.environments[id] = env
            case ("ready",):
                self.ready.set()
