"""The blocking connection to a session's server, and the functions that start and stop a session."""

import contextlib
import math
import os
import socket
import sys
import time
from functools import partial
from pathlib import Path
lazy import fcntl
lazy import subprocess
lazy from collections.abc import Callable, Iterator

from nonet import __version__
from nonet.client.socket import LOCK, LOG, PYTHON_LINK, open_socket
from nonet.protocol import wire
from nonet.protocol.session import Hello, StopSession, Welcome
from nonet.protocol.wire import Envelope, Event, Refused, Request
from nonet.util import paths
from nonet.util.errors import NonetError, ServerUnavailableError
from nonet.util.framing import FrameDecoder
lazy from nonet.client.watchdog import ServerUnreachableError, recover_server
lazy from nonet.util.session_processes import (
    find_registered_programs,
    find_session_processes,
    has_registered_programs,
)

_MAX_ATTEMPTS = 3
_MAX_LOG_BYTES = 1 << 20
_FIRST_PROBE_SECONDS = 2.0
_REPLY_TIMEOUT_SECONDS = 25
_SOCKET_TIMEOUT_SECONDS = 5


class ConnectionLostError(ServerUnavailableError):
    default_code = "connection_lost"

    def __init__(self) -> None:
        super().__init__(
            "The server ended before it answered.", hint="Check the result with `nonet ls`, and try again."
        )


class Client:
    """A blocking connection that sends one request at a time."""

    def __init__(self, stream: socket.socket, session: Path) -> None:
        self.stream = stream
        self._session = session
        self._envelopes = self._receive_envelopes()
        hello = Hello(
            wire.VERSION, __version__, Path(sys.executable), _get_working_directory(), dict(os.environb)
        )
        self.welcome: Welcome = self.send_request(hello, timeout=_REPLY_TIMEOUT_SECONDS)

    def send_request[T](
        self,
        request: Request[T],
        on_event: Callable[[Event], None] = lambda event: None,
        *,
        timeout: float = math.inf,
    ) -> T:
        """Send `request` and return its reply. Call `on_event` for each event that precedes the reply."""
        self._deadline, self._probe_interval = time.monotonic() + timeout, _FIRST_PROBE_SECONDS
        try:
            unsent = memoryview(wire.encode_message(request, 1))
            while unsent:
                unsent = unsent[self._run_with_watchdog(partial(self.stream.send, unsent)) :]
            for envelope in self._envelopes:
                if not envelope.name:
                    return envelope.decode_body(wire.get_reply_type(request))
                event = wire.decode_event(envelope)
                if isinstance(event, Refused):
                    raise event.to_error()
                if event:
                    on_event(event)
        except ConnectionResetError:
            pass
        except BrokenPipeError:
            if self._is_open():
                raise  # `on_event` wrote to a closed pipe.
        raise ConnectionLostError

    def _is_open(self) -> bool:
        try:
            return self.stream.send(b"") == 0
        except OSError:
            return False

    def _receive_envelopes(self) -> Iterator[Envelope]:
        decoder = FrameDecoder()
        while data := self._run_with_watchdog(partial(self.stream.recv, 1 << 18)):
            yield from map(wire.decode_envelope, decoder.decode_payloads(data))

    def _run_with_watchdog[T](self, socket_operation: Callable[[], T]) -> T:
        """Run a blocking `socket_operation`, and recover the server if it is stopped or hung.

        The interval between probes doubles, so that a long `wait` or `events` uses no CPU at rest.
        """
        while (remaining_seconds := self._deadline - time.monotonic()) > 0:
            self.stream.settimeout(min(self._probe_interval, remaining_seconds))
            try:
                return socket_operation()
            except TimeoutError:
                self._probe_interval *= 2
                # A stopped keeper or worker blocks a request too, though the server answers pings.
                find_session_processes(self._session).resume()
                recover_server(self._session)
            finally:
                self.stream.settimeout(None)
        raise ServerUnreachableError(self._session)

    def wait_until_closed(self) -> None:
        with contextlib.suppress(ConnectionError):
            for _ in self._envelopes:
                pass

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *error: object) -> None:
        self.stream.close()


def connect_or_start(session: Path) -> Client:
    """Connect to `session`, starting its keeper if necessary. Retry while it stops or upgrades."""
    if client := connect_if_running(session):
        return client
    for _ in range(_MAX_ATTEMPTS):
        _start_keeper(session)
        if client := connect_if_running(session):
            return client
    raise _create_start_error(session)


def connect_if_running(session: Path) -> Client | None:
    """Connect to `session`. Return None if it has no keeper, and raise if no server answers."""
    for attempt in range(_MAX_ATTEMPTS + 1):
        if not (stream := open_socket(session) or _wait_for_socket(session)):
            return None
        if client := _perform_handshake(stream, session):
            return client
        _offer_interpreter(session)
        time.sleep(0.02 * attempt)
    raise _create_start_error(session)


def stop_session(session: Path) -> int:
    """Stop `session`, by signals if its server can't. Return the number of terminated programs."""
    processes = find_session_processes(session)
    programs = {*processes.list_programs(), *find_registered_programs(session)}
    try:
        pane_count = _request_stop(session)
    except NonetError:  # Signals work whatever the server's error was.
        if not (processes.keepers or processes.servers):  # for instance, they are in another pid namespace
            raise
        pane_count = 0
    processes.terminate(programs)
    _wait_for_keeper(session)
    find_registered_programs(session)  # deletes the stale entries
    return pane_count or len(programs)


def _request_stop(session: Path) -> int:
    for _ in range(_MAX_ATTEMPTS):
        if not (client := connect_if_running(session)):
            return 0
        with client, contextlib.suppress(ConnectionLostError):
            pane_count = client.send_request(StopSession(), timeout=_REPLY_TIMEOUT_SECONDS)
            client.wait_until_closed()
            return pane_count
    raise ConnectionLostError


def _wait_for_keeper(session: Path) -> None:
    """Wait for the keeper to exit after its server. The wait is bounded, since a new keeper may start."""
    for _ in range(200):
        if not _is_locked(session):
            return
        time.sleep(0.005)


def _is_locked(session: Path) -> bool:
    try:
        with (session / LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def _wait_for_socket(session: Path) -> socket.socket | None:
    """Wait while a keeper starts, exits or restores a deleted socket. Return None if there is no keeper."""
    deadline, delay = time.monotonic() + _SOCKET_TIMEOUT_SECONDS, 0.005
    while _is_locked(session) or _has_keeper_without_lock(session):
        if time.monotonic() > deadline:
            raise ServerUnreachableError(session)
        if delay > 0.1:
            find_session_processes(session).resume()
        time.sleep(delay)
        delay = min(delay * 2, 0.5)
        if stream := open_socket(session):
            return stream
    return None


def _has_keeper_without_lock(session: Path) -> bool:
    """Detect a keeper whose lock file was deleted. A second one would start each agent twice."""
    return has_registered_programs(session) and bool(find_session_processes(session).keepers)


def _perform_handshake(stream: socket.socket, session: Path) -> Client | None:
    """Send `Hello` on `stream`. Return None if the server closes the connection first."""
    try:
        return Client(stream, session)
    except ConnectionLostError:
        stream.close()
        return None
    except NonetError:
        stream.close()
        raise


def _get_working_directory() -> Path:
    """Return the working directory, or the root if it has been deleted, as it may be under a running app."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path(os.sep)


def _offer_interpreter(session: Path) -> None:
    """Point the keeper to this interpreter, in case its current one has been deleted."""
    with contextlib.suppress(OSError):
        (session / PYTHON_LINK).unlink(missing_ok=True)
        (session / PYTHON_LINK).symlink_to(sys.executable)


def _create_start_error(session: Path) -> ServerUnavailableError:
    return ServerUnavailableError(
        "The server doesn't start.", hint=f"Its log says why: {session / LOG}", code="server_start_failed"
    )


def _start_keeper(session: Path) -> None:
    log_path = paths.create_private_directory(session) / LOG
    if log_path.exists() and log_path.stat().st_size > _MAX_LOG_BYTES:
        log_path.replace(log_path.with_suffix(".log.1"))
    home_variable = {"NONET_HOME": str(paths.get_data_directory())} if os.environ.get("NONET_HOME") else {}
    with log_path.open("ab") as log_file:
        subprocess.run(
            [sys.executable, "-P", "-m", "nonet.keeper"],
            cwd=session,
            env=os.environ | home_variable,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log_file,
            start_new_session=True,
        )
