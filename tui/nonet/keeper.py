"""The small process that holds every pty, so that no agent dies with the server, and restarts the server.

It outlives upgrades, so it imports nothing of nonet, and its messages are tuples that only gain kinds:

    from the server                               to the server
    ("spawn", id, argv, cwd, env, rows, cols)     ("program", id, pid) and the pty, or ("failed", id, reason)
    ("remember", id, env)                         ("environment", id, env)
    ("release", id)                               ("exited", id, status)
    ("python", path)                              ("ready",), once a new server has received all state

A client that can't reach a server has two more channels. SIGCONT makes the keeper restore a deleted socket or
lock, and the symlink `python` names the interpreter to try after the server has repeatedly failed to start.
"""

import contextlib
import errno
import fcntl
import marshal
import os
import resource
import select
import signal
import socket
import sys
import termios
import time
from functools import partial
lazy from typing import Any

from ptyprocess import PtyProcess

SOCKET, LOCK, PYTHON_LINK = "socket", "lock", "python"
EXIT_STOPPED, EXIT_UPGRADING = 0, 75
_MAX_CRASHES, _CRASH_WINDOW_SECONDS = 5, 10
_LOCK_TIMEOUT_SECONDS = 2
_EXIT_CANNOT_START = 127
_SPARE_DESCRIPTORS = 1024
_IUTF8 = 0x4000  # the same on Linux and macOS; Python has no name for it


def encode_message(*message: Any) -> bytes:
    payload = marshal.dumps(message, 4)
    return len(payload).to_bytes(4) + payload


class Keeper:
    def __init__(self, listener: socket.socket, lock: int) -> None:
        self._listener, self._lock = listener, lock
        self._socket_stat = os.stat(SOCKET)
        self._python = sys.executable
        self._programs: dict[str, PtyProcess] = {}
        self._exit_statuses: dict[str, int] = {}
        self._environments: dict[str, dict[str, str]] = {}
        self._wakeup_reader, wakeup_writer = os.pipe()
        os.set_blocking(wakeup_writer, False)
        signal.set_wakeup_fd(wakeup_writer)
        for number in (signal.SIGCHLD, signal.SIGCONT):
            signal.signal(number, lambda *_: None)

    def supervise_server(self) -> None:
        crash_count, start_time = 0, time.monotonic()
        while (status := self._run_server()) != EXIT_STOPPED:
            if status != EXIT_UPGRADING:
                cause = f"signal {-status}" if status < 0 else f"status {status}"
                _log_message(f"the server ended with {cause}")
                crash_count = crash_count + 1 if time.monotonic() - start_time < _CRASH_WINDOW_SECONDS else 1
            if crash_count >= _MAX_CRASHES:
                if len(self._exit_statuses) == len(self._programs):
                    return
                self._wait_for_client()
                crash_count = 0
            start_time = time.monotonic()

    def _wait_for_client(self) -> None:
        """Block until a client connects. This suspends a crash loop while the agents continue to run."""
        while select.select([self._listener], [], [], 0)[0]:
            with contextlib.suppress(ConnectionError):
                self._listener.accept()[0].close()
        while self._wakeup_reader in select.select([self._listener.fileno(), self._wakeup_reader], [], [])[0]:
            self._handle_wakeup()
        with contextlib.suppress(OSError):
            self._python = os.readlink(PYTHON_LINK)
            os.unlink(PYTHON_LINK)

    def _handle_wakeup(self) -> bool:
        """On SIGCONT, recreate a deleted lock or socket. Return whether the socket is new."""
        if signal.SIGCONT not in os.read(self._wakeup_reader, 4096):
            return False
        try:
            if not _is_same_file(LOCK, os.fstat(self._lock)):
                with open(LOCK, "ab") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    os.dup2(lock.fileno(), self._lock)
            if _is_same_file(SOCKET, self._socket_stat):
                return False
            previous, self._listener = self._listener, _create_listener()
            previous.close()
            self._socket_stat = os.stat(SOCKET)
        except OSError as error:
            _log_message(f"can't restore the socket: {error}")
            return False
        return True

    def _run_server(self) -> int:
        """Start a server, handle its messages until it exits, and return its exit status."""
        self._server_socket, child_socket = socket.socketpair()
        with self._server_socket:
            try:
                server_pid = self._start_server(child_socket)
            except OSError as error:
                _log_message(f"can't start the server: {error}")
                return _EXIT_CANNOT_START
            for id, environment in self._environments.items():
                self._send_message("environment", id, environment)
            for id, program in self._programs.items():
                self._send_message("program", id, program.pid, pty=program.fd)
            for id, status in self._exit_statuses.items():
                self._send_message("exited", id, status)
            self._send_message("ready")
            while True:
                if (server_status := self._reap_children(server_pid)) is not None:
                    return server_status
                readable = select.select([self._server_socket.fileno(), self._wakeup_reader], [], [])[0]
                if self._wakeup_reader in readable and self._handle_wakeup():
                    os.kill(server_pid, signal.SIGTERM)  # The next server gets the new socket.
                if self._server_socket.fileno() in readable and not self._handle_message():
                    return os.waitstatus_to_exitcode(os.waitpid(server_pid, 0)[1])

    def _start_server(self, stream: socket.socket) -> int:
        shared_descriptors = [stream.fileno(), self._listener.fileno(), self._lock]
        for descriptor in shared_descriptors:
            os.set_inheritable(descriptor, True)
        with stream:
            argv = [self._python, "-P", "-m", "nonet.server", os.getcwd(), *map(str, shared_descriptors)]
            return os.posix_spawn(self._python, argv, os.environ)

    def _handle_message(self) -> bool:
        """Read and handle one message. Return False if the server has disconnected."""
        try:
            size = int.from_bytes(self._server_socket.recv(4, socket.MSG_WAITALL))
            payload = bytearray()
            while len(payload) < size and (data := self._server_socket.recv(size - len(payload))):
                payload += data
            message = marshal.loads(payload)
        except OSError, EOFError, ValueError:
            return False
        match message:
            case ("spawn", id, *arguments):
                self._spawn_program(id, *arguments)
            case ("remember", id, environment):
                self._environments[id] = environment
            case ("release", id):
                self._release_program(id)
                self._environments.pop(id, None)
            case ("python", path):
                self._python = path
        return True

    def _spawn_program(
        self, id: str, argv: list[str], directory: str, env: dict[str, str], *size: int
    ) -> None:
        self._release_program(id)
        keeper_pid = os.getpid()
        # Without close_range, as on macOS, ptyprocess closes every descriptor below the soft limit in turn.
        soft, hard = limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (min(soft, len(self._programs) + _SPARE_DESCRIPTORS), hard)
        )
        prepare = partial(_reset_child_state, limits)
        try:
            program = PtyProcess.spawn(argv, directory, env, preexec_fn=prepare, dimensions=size)
        except Exception as error:
            if os.getpid() != keeper_pid:  # ptyprocess lets some failures escape in the child
                os.write(2, f"{error}\n".encode(errors="replace"))
                os._exit(126)
            self._send_message("failed", id, str(error))
        else:
            os.set_inheritable(program.fd, False)
            self._programs[id] = program
            self._send_message("program", id, program.pid, pty=program.fd)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    def _release_program(self, id: str) -> None:
        self._exit_statuses.pop(id, None)
        if program := self._programs.pop(id, None):
            program.closed = True  # Otherwise ptyprocess sleeps, and signals a pid that may be reused.
            program.fileobj.close()

    def _reap_children(self, server_pid: int) -> int | None:
        """Report the programs that have exited. Return the status of `server_pid` if it has exited."""
        while (child := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
            if os.WIFSTOPPED(child[1]):
                if child[0] != server_pid:  # No shell runs in the pane, so nobody else can resume it.
                    with contextlib.suppress(OSError):
                        os.killpg(child[0], signal.SIGCONT)
                continue
            status = os.waitstatus_to_exitcode(child[1])
            if child[0] == server_pid:
                return status
            for id, program in self._programs.items():
                if program.pid == child[0] and id not in self._exit_statuses:
                    self._exit_statuses[id] = status if status >= 0 else 128 - status
                    self._send_message("exited", id, self._exit_statuses[id])
        return None

    def _send_message(self, *message: Any, pty: int | None = None) -> None:
        data = encode_message(*message)
        try:
            sent = 0 if pty is None else send_descriptor(self._server_socket, data, pty)
            self._server_socket.sendall(data[sent:])
        except OSError:
            pass  # The server has exited. The next one receives the whole state.


def send_descriptor(stream: socket.socket, data: bytes, descriptor: int) -> int:
    """Send `descriptor` with a prefix of `data`, and return the length of that prefix."""
    while True:
        try:
            return socket.send_fds(stream, [data], [descriptor])
        except OSError as error:
            if error.errno != errno.EMSGSIZE:
                raise
            select.select([], [stream], [])  # macOS fails instead of blocking if the buffer is nearly full


def _log_message(message: str) -> None:
    with contextlib.suppress(OSError):  # the disk may be full
        os.write(2, f"{time.strftime('%F %T')} keeper: {message}\n".encode(errors="replace"))


def _is_same_file(path: str, expected: os.stat_result) -> bool:
    return os.path.exists(path) and os.path.samestat(os.stat(path), expected)


def _reset_child_state(descriptor_limits: tuple[int, int]) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, descriptor_limits)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    attributes = termios.tcgetattr(0)
    attributes[0] |= _IUTF8
    termios.tcsetattr(0, termios.TCSANOW, attributes)


def _acquire_lock(lock: int) -> bool:
    """Lock the session, waiting for a keeper that is exiting. Return False if another keeper runs."""
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                if probe.connect_ex(SOCKET) == 0:
                    return False
            time.sleep(0.02)
    return False


def _create_listener() -> socket.socket:
    if os.path.lexists(SOCKET):
        os.unlink(SOCKET)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(SOCKET)
    os.chmod(SOCKET, 0o600)
    listener.listen(256)
    return listener


def main() -> None:
    """Run in the session's directory. Standard output is closed once clients can connect."""
    lock = os.open(LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    if not _acquire_lock(lock):
        return
    listener = _create_listener()
    if os.fork():  # Daemonize, so that the client doesn't have to reap this process.
        os._exit(0)
    os.dup2(2, 1)
    Keeper(listener, lock).supervise_server()


if __name__ == "__main__":
    main()
