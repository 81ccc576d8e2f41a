"""A client's connection: decodes requests, dispatches them to handlers, and sends the replies."""

import annotationlib
import asyncio
import inspect
import logging
import os
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast
lazy from collections.abc import Awaitable, Callable

import msgspec

from nonet.protocol import wire
from nonet.protocol.terminals import PasteText, SendKeys, SendMouseEvent
from nonet.protocol.wire import Envelope, Event, Refused, Request
from nonet.server.core.caller import Caller
from nonet.server.core.pane import Pane
from nonet.server.services.registry import Services
from nonet.server.terminals.broadcaster import Viewer
from nonet.util.errors import (
    InternalError,
    InvalidArgumentError,
    NonetError,
    OperationCancelledError,
    ServerUnavailableError,
    convert_error,
)
from nonet.util.framing import MAX_MESSAGE_BYTES, FrameDecoder
from nonet.util.signal import Signal

_logger = logging.getLogger(__name__)

_CONGESTION_THRESHOLD_BYTES = 1 << 14
_MAX_UNSENT_BYTES = 2 * MAX_MESSAGE_BYTES
# Logging these would delay input, and even their timing says something about what the user types.
_UNLOGGED_REQUESTS = (SendKeys, PasteText, SendMouseEvent)


class _Route(NamedTuple):
    request_type: type[Request[Any]]
    function: Callable[[RequestContext, Any], Any]
    is_logged: bool


_routes: dict[str, _Route] = {}


def register_handler[Function: Callable[[RequestContext, Any], Any]](function: Function) -> Function:
    """Register `function` for the request type that annotates its `request` parameter.

    An `async` handler is cancelled if its client disconnects or cancels; see `TaskSupervisor.run_shielded`.
    """
    annotations = annotationlib.get_annotations(function, format=annotationlib.Format.FORWARDREF)
    request_type: Any = annotations["request"]
    assert request_type.__name__ not in _routes
    is_logged = request_type not in _UNLOGGED_REQUESTS and _logger.isEnabledFor(logging.DEBUG)
    _routes[request_type.__name__] = _Route(request_type, function, is_logged)
    return function


@dataclass(slots=True)
class RequestContext:
    """What a handler receives with its request."""

    services: Services
    connection: Connection
    request_id: int

    @property
    def env(self) -> dict[str, str]:
        return self.connection.env

    @property
    def caller(self) -> Caller:
        connection = self.connection
        is_attached = connection.viewer is not None
        return Caller(connection.env, connection.cwd, connection.peer_pid, is_attached, self.report_event)

    def find_pane(self, address: str) -> Pane:
        return self.services.store.find_pane(address, self.env)

    def find_panes(self, addresses: str) -> list[Pane]:
        return self.services.store.find_panes(addresses, self.env)

    def report_event(self, event: Event) -> None:
        """Send `event` as progress of this request."""
        if self.connection.viewer:  # `event` may name a pane that is not in the app's view yet
            self.services.publisher.publish_pending_view()
        self.connection.write(wire.encode_message(event, self.request_id))


class Connection(asyncio.Protocol):
    def __init__(self, services: Services) -> None:
        self.env: dict[str, str] = {}
        self.cwd = Path("/")
        self.peer_pid = 0
        self.is_handshake_complete = False
        self.viewer: Viewer | None = None
        self.congested = False
        self.on_drained: Signal[()] = Signal()
        self.on_closed: Signal[()] = Signal()
        self._services = services
        self._loop = asyncio.get_running_loop()
        self._decoder = FrameDecoder()
        self._request_tasks: dict[int, asyncio.Task[None]] = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(high=_CONGESTION_THRESHOLD_BYTES)
        self._services.session.add_client()
        if _get_peer_uid(transport.get_extra_info("socket")) != os.getuid():
            self._transport.abort()
        else:
            self.peer_pid = _get_peer_pid(transport.get_extra_info("socket"))

    def connection_lost(self, error: Exception | None) -> None:
        for task in self._request_tasks.values():
            task.cancel()
        self._services.session.remove_client()
        self.on_closed()

    def pause_writing(self) -> None:
        self.congested = True

    def resume_writing(self) -> None:
        self.congested = False
        self.on_drained()

    def data_received(self, data: bytes) -> None:
        try:
            for envelope in map(wire.decode_envelope, self._decoder.decode_payloads(data)):
                self._dispatch_request(envelope)
        except (NonetError, msgspec.DecodeError, UnicodeDecodeError) as error:
            _logger.info("Closing a connection that sent an invalid frame: %s", type(error).__name__)
            self._transport.abort()

    def send(self, event: Event) -> None:
        self.write(wire.encode_message(event))

    def write(self, data: bytes) -> None:
        if self.congested and self._transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            self._transport.abort()
        elif not self._transport.is_closing():
            self._transport.write(data)

    async def wait_until_cancelled(self) -> NoReturn:
        """Suspend a handler until its client cancels the request or the connection closes."""
        never_completed: asyncio.Future[NoReturn] = self._loop.create_future()
        await never_completed

    def cancel_request(self, request_id: int) -> None:
        if task := self._request_tasks.get(request_id):
            task.cancel()

    def _dispatch_request(self, envelope: Envelope) -> None:
        request_id, route = envelope.id, _routes.get(envelope.name)
        if not route or not (self.is_handshake_complete or envelope.name == "Hello"):
            mismatch = ServerUnavailableError(
                "The running server is of another version.",
                hint="Run `nonet stop`, then try again.",
                code="version_mismatch",
            )
            self.write(wire.encode_message(Refused.from_error(mismatch), request_id))
            return
        request_type, function, is_logged = route
        start_time, request = time.monotonic() if is_logged else None, None
        try:
            try:
                request = envelope.decode_body(request_type)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise InvalidArgumentError(
                    f"The {envelope.name} request is malformed: {error}.", code="malformed_request"
                ) from None
            reply = function(RequestContext(self._services, self, request_id), request)
            if reply is not None and inspect.iscoroutine(reply):
                replying = self._send_async_reply(reply, envelope, request, start_time)
                task = self._request_tasks[request_id] = asyncio.Task(
                    replying, loop=self._loop, eager_start=True
                )
                task.add_done_callback(lambda _: self._request_tasks.pop(request_id, None))
                return
            if request_id:
                self.write(wire.encode_reply(reply, request_id))
            if is_logged:
                _log_request(envelope.name, start_time)
        except Exception as error:
            self._send_error(error, envelope, request, start_time)

    async def _send_async_reply(
        self, reply: Awaitable[object], envelope: Envelope, request: object, start_time: float | None
    ) -> None:
        try:
            data = wire.encode_reply(await reply, envelope.id)
            if self.viewer:
                self._services.publisher.publish_pending_view()
            self.write(data)
            _log_request(envelope.name, start_time)
        except asyncio.CancelledError:
            cancellation = OperationCancelledError(
                "The request was cancelled, or its pane was removed or restarted meanwhile."
            )
            self._send_error(cancellation, envelope, request, start_time)
        except Exception as error:
            self._send_error(error, envelope, request, start_time)

    def _send_error(
        self, error: Exception, envelope: Envelope, request: object, start_time: float | None
    ) -> None:
        converted = convert_error(error)
        if isinstance(converted, InternalError):
            address = getattr(request, "pane", "") or getattr(request, "panes", "")
            _logger.error("Request %s failed for pane %.80r", envelope.name, address, exc_info=error)
        elif converted is not error:
            _logger.warning("Request %s failed: %s", envelope.name, converted.message)
        _log_request(envelope.name, start_time, converted.code)
        self.write(wire.encode_message(Refused.from_error(converted), envelope.id))


def _log_request(name: str, start_time: float | None, error_code: str = "") -> None:
    """Log a finished request, unless `start_time` is None. Its fields are private, and never logged."""
    if start_time is not None:
        outcome = f"failed with {error_code}" if error_code else "succeeded"
        _logger.debug("Request %s %s in %.1f ms", name, outcome, (time.monotonic() - start_time) * 1000)


def _get_peer_uid(stream: socket.socket) -> int:
    if sys.platform == "darwin":
        credentials = stream.getsockopt(0, 1, 76)  # SOL_LOCAL, LOCAL_PEERCRED: a struct xucred
    else:
        credentials = stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int.from_bytes(credentials[4:8], sys.byteorder)


def _get_peer_pid(stream: socket.socket) -> int:
    """Return the client's pid, or 0 if it has exited or is in another pid namespace."""
    with suppress(OSError):
        if sys.platform == "darwin":
            return stream.getsockopt(0, 2)  # SOL_LOCAL, LOCAL_PEERPID
        return int.from_bytes(stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[:4], sys.byteorder)
    return 0
