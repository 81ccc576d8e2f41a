"""The app's asynchronous connection to the server. It reconnects after the server restarts."""

import asyncio
import contextlib
import itertools
import socket
from pathlib import Path
from typing import Any, cast
lazy from collections.abc import Callable

from nonet.client.connection import ConnectionLostError, connect_or_start
from nonet.protocol import wire
from nonet.protocol.session import CancelRequest
from nonet.protocol.wire import Envelope, Event, Refused, Request
from nonet.util.errors import NonetError, ServerUnavailableError
from nonet.util.framing import FrameDecoder
lazy from nonet.client.watchdog import recover_server

_WATCHDOG_DELAY_SECONDS = 2


class Reconnected(Event):
    """The connection is to a new server, to which the client must send its state again."""


class ConnectionLost(Event):
    reason: str


class AsyncConnection(asyncio.Protocol):
    def __init__(self, session: Path, *, reconnects: bool = True) -> None:
        """Reconnecting starts `session` if it has stopped. Without `reconnects`, a loss is final."""
        self._session, self._reconnects = session, reconnects
        self._request_ids = itertools.count(2)
        self._pending_requests: dict[
            int, tuple[asyncio.Future[Envelope], Callable[[Event], object] | None]
        ] = {}
        self._listeners: dict[type[Event], list[Callable[[Any], object]]] = {}
        self._transport: asyncio.Transport | None = None
        self._unsent_messages: list[bytes] = []
        self._reconnect_task: asyncio.Task[None] | None = None
        self._is_closed = False
        self._watchdog_task: asyncio.Task[None] | None = None
        self._is_awaiting_data = False

    async def open(self, stream: socket.socket) -> None:
        """Use `stream`, on which the handshake is complete."""
        self._decoder = FrameDecoder()
        await asyncio.get_running_loop().create_unix_connection(lambda: self, sock=stream)

    def close(self) -> None:
        self._is_closed = True
        if self._transport:
            self._transport.close()

    def subscribe[E: Event](self, event_type: type[E], listener: Callable[[E], object]) -> Callable[[], None]:
        """Call `listener` for each `event_type` outside a request. Return a function that unsubscribes it."""
        self._listeners.setdefault(event_type, []).append(listener)
        return lambda: self._listeners[event_type].remove(listener)

    def send_without_reply(self, request: Request[Any]) -> None:
        """Send `request` without waiting for a reply. An error arrives as a `Refused` event."""
        self._write_message(wire.encode_message(request))

    async def send_request[T](
        self, request: Request[T], on_event: Callable[[Event], object] | None = None
    ) -> T:
        return await self._exchange_messages(next(self._request_ids), request, on_event)

    async def send_request_to_completion[T](self, request: Request[T]) -> T:
        """Send `request`. If cancelled, cancel it on the server, but still return its reply or raise."""
        request_id = next(self._request_ids)
        task = asyncio.create_task(self._exchange_messages(request_id, request, None))
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            self.send_without_reply(CancelRequest(request_id))
        return await task

    async def _exchange_messages[T](
        self, request_id: int, request: Request[T], on_event: Callable[[Event], object] | None
    ) -> T:
        reply = asyncio.get_running_loop().create_future()
        self._pending_requests[request_id] = reply, on_event
        try:
            self._write_message(wire.encode_message(request, request_id))
            return cast(Envelope, await reply).decode_body(wire.get_reply_type(request))
        except asyncio.CancelledError:
            self.send_without_reply(CancelRequest(request_id))
            raise
        finally:
            del self._pending_requests[request_id]

    def _write_message(self, data: bytes) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(data)
            self._is_awaiting_data = True
            self._watchdog_task = self._watchdog_task or asyncio.create_task(self._watch_server())
        else:
            self._unsent_messages.append(data)  # No key is lost while the server restarts.

    async def _watch_server(self) -> None:
        """Recover the server if nothing has arrived since the last write. An idle app runs no timer."""
        try:
            await asyncio.sleep(_WATCHDOG_DELAY_SECONDS)
            if self._is_awaiting_data:
                with contextlib.suppress(ServerUnavailableError, OSError):  # The next write tries again.
                    await asyncio.to_thread(recover_server, self._session)
        finally:
            self._watchdog_task = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._is_awaiting_data = False
        for envelope in map(wire.decode_envelope, self._decoder.decode_payloads(data)):
            event = wire.decode_event(envelope)
            reply, on_event = self._pending_requests.get(envelope.id, (None, None))
            if not envelope.id and event:
                self._emit_event(event)
            elif not reply or reply.done():
                continue
            elif not envelope.name:
                reply.set_result(envelope)
            elif isinstance(event, Refused):
                reply.set_exception(event.to_error())
            elif event and on_event:
                on_event(event)

    def _emit_event(self, event: Event) -> None:
        for listener in tuple(self._listeners.get(type(event), ())):
            listener(event)

    def connection_lost(self, error: Exception | None) -> None:
        self._transport = None
        for reply, _ in self._pending_requests.values():
            if not reply.done():
                reply.set_exception(ConnectionLostError())
        if self._reconnects and not self._is_closed:
            self._reconnect_task = asyncio.create_task(self._reconnect())

    async def _reconnect(self) -> None:
        try:
            await self.open((await asyncio.to_thread(connect_or_start, self._session)).stream)
        except (NonetError, OSError) as error:  # Any error ends the app, which shows it.
            self._emit_event(ConnectionLost(str(error)))
            return
        messages, self._unsent_messages = self._unsent_messages, []
        self._emit_event(Reconnected())
        for data in messages:
            self._write_message(data)
