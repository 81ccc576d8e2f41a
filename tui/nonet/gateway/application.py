"""Serves the sandboxes that share one network namespace, until the last of them has ended."""

import asyncio
import logging
import os
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

from nonet.gateway.access import AccessControl
from nonet.gateway.login_watcher import watch_login_files
from nonet.gateway.namespace import connect_in_namespace
from nonet.gateway.proxy import handle_proxy_request
from nonet.gateway.streams import ConnectionLimiter, relay_connection
from nonet.sandbox.policy import PROXY_PORT, GatewayPolicy
from nonet.util import storage

_logger = logging.getLogger(__name__)

_MAX_LISTENERS_PER_SANDBOX = 64


class Gateway:
    def __init__(self, listener: socket.socket, namespaces: list[int]) -> None:
        self._listener, self._namespaces = listener, namespaces
        self._policies: dict[socket.socket, GatewayPolicy] = {}
        self._access = AccessControl(self._policies.values())
        self._limiter = ConnectionLimiter()
        self._published_ports: dict[int, asyncio.Server] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def serve_sandboxes(self) -> None:
        self._listener.setblocking(False)
        asyncio.get_running_loop().add_reader(self._listener, self._accept_sandbox)
        await asyncio.Event().wait()

    def _accept_sandbox(self) -> None:
        task = asyncio.create_task(self._serve_sandbox(self._listener.accept()[0]))
        self._tasks.add(task)
        task.add_done_callback(self._forget_task)

    def _forget_task(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if error := task.exception():
            _logger.error("Can't serve a sandbox", exc_info=error)
        with suppress(BlockingIOError):
            self._accept_sandbox()
        if not self._tasks:
            os._exit(0)  # At once, so that no launcher is greeted by a gateway that then exits.

    async def _serve_sandbox(self, connection: socket.socket) -> None:
        """Only the first message is read. It is the launcher's, and any later one could be the program's."""
        with connection:
            with suppress(ConnectionError):
                socket.send_fds(connection, [b"."], self._namespaces)
            await _wait_until_readable(connection)
            try:
                path, descriptors, *_ = socket.recv_fds(connection, 4096, _MAX_LISTENERS_PER_SANDBOX)
            except ConnectionError:  # The sandbox has ended already.
                return
            if not path or not (policy := storage.load_json(Path(os.fsdecode(path)), GatewayPolicy)):
                return
            self._policies[connection] = policy
            try:
                await self._start_listeners(policy, descriptors)
                with watch_login_files(policy.login_files), suppress(ConnectionError):
                    connection.setblocking(False)
                    await asyncio.get_running_loop().sock_recv(connection, 1)
            finally:
                del self._policies[connection]

    async def _start_listeners(self, policy: GatewayPolicy, descriptors: list[int]) -> None:
        for listener in (socket.socket(fileno=descriptor) for descriptor in descriptors):
            if (port := listener.getsockname()[1]) == PROXY_PORT:
                handler = partial(handle_proxy_request, self._access)
            else:
                handler = partial(relay_connection, partial(self._access.connect_to_loopback, port))
            await asyncio.start_server(self._limiter.limit_handler(handler), sock=listener)
        for port in set(policy.published_ports) - self._published_ports.keys():
            handler = partial(relay_connection, partial(connect_in_namespace, self._namespaces, port))
            try:
                server = await asyncio.start_server(self._limiter.limit_handler(handler), "127.0.0.1", port)
                self._published_ports[port] = server
            except OSError as error:
                _logger.warning("Can't publish port %d: %s", port, error)


async def _wait_until_readable(connection: socket.socket) -> None:
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, is_readable.set)
    await is_readable.wait()
    loop.remove_reader(connection)
