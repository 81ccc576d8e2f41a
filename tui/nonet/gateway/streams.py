"""Copies bytes between two connections, and limits how many there are."""

import asyncio
from contextlib import closing, suppress
lazy from collections.abc import Awaitable, Callable

MAX_CONNECTIONS = 400
_CHUNK_BYTES = 1 << 16

type Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
type Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class ConnectionLimiter:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)

    def limit_handler(self, handler: Handler) -> Handler:
        """Return `handler` such that it closes its connection afterwards, or at once if past the limit."""

        async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with closing(writer), suppress(OSError):
                if not self._slots.locked():
                    async with self._slots:
                        await handler(reader, writer)

        return handle_connection


async def relay_connection(
    connect: Callable[[], Awaitable[Stream]], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    await relay_streams((reader, writer), await connect())


async def relay_streams(client: Stream, server: Stream) -> None:
    """Copy in both directions until both have ended, or either has failed."""
    with closing(server[1]), suppress(OSError):
        async with asyncio.TaskGroup() as group:
            group.create_task(_copy_bytes(client[0], server[1]))
            group.create_task(_copy_bytes(server[0], client[1]))


async def _copy_bytes(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(_CHUNK_BYTES):
        writer.write(data)
        await writer.drain()
    with suppress(OSError):  # The reply may still be in transit.
        writer.write_eof()
