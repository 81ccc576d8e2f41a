"""Connects to a port in the sandboxes' network namespace, from outside it."""

import asyncio
import os
import socket
import warnings
from contextlib import suppress

from nonet.gateway.streams import Stream

_SOCKETS_PER_FORK = 16
_LOOPBACK_ADDRESSES = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}

_spare_sockets: dict[socket.AddressFamily, list[socket.socket]] = {
    family: [] for family in _LOOPBACK_ADDRESSES
}


async def connect_in_namespace(namespaces: list[int], port: int) -> Stream:
    for family, address in _LOOPBACK_ADDRESSES.items():
        spares = _spare_sockets[family]
        spares += () if spares else _create_sockets(namespaces, family)
        if spares:
            (stream := spares.pop()).setblocking(False)
            with suppress(OSError):
                await asyncio.get_running_loop().sock_connect(stream, (address, port))
                return await asyncio.open_connection(sock=stream)
            stream.close()
    raise ConnectionRefusedError


def _create_sockets(namespaces: list[int], family: socket.AddressFamily) -> list[socket.socket]:
    """Create sockets in a child, since a socket keeps its namespace and `setns` can't be undone."""
    reader, writer = socket.socketpair()
    with reader:
        with writer, warnings.catch_warnings(action="ignore"):  # The child needs no lock of another thread.
            if not (pid := os.fork()):
                try:
                    for namespace in namespaces:
                        os.setns(namespace)
                    descriptors = [socket.socket(family).detach() for _ in range(_SOCKETS_PER_FORK)]
                    socket.send_fds(writer, [b"."], descriptors)
                finally:
                    os._exit(0)
        descriptors = socket.recv_fds(reader, 1, _SOCKETS_PER_FORK)[1]
    os.waitpid(pid, 0)
    return [socket.socket(fileno=descriptor) for descriptor in descriptors]
