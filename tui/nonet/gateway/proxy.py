"""An HTTP proxy that decides once for each connection, and then copies bytes. It never ends TLS."""

import asyncio
import re

from nonet.gateway.access import AccessControl, AccessRefusedError
from nonet.gateway.streams import relay_streams
from nonet.sandbox.network_rules import Destination, parse_destination

_HEAD_TIMEOUT_SECONDS = 30
_REQUEST_LINE = re.compile(
    rb"CONNECT (?P<tunnel>[!-~]+) HTTP/1\.[01]"
    rb"|(?P<method>[A-Z-]+) http://(?P<authority>[\w.:\[\]-]+)(?P<path>[/?][!-~]*)? (?P<version>HTTP/1\.[01])"
)
_HOP_HEADER = re.compile(rb"(?:proxy-[\w-]+|connection|keep-alive|host) *:", re.IGNORECASE)


def parse_request_head(head: bytes) -> tuple[Destination, bytes] | None:
    """Return the destination and the head to send there, which is empty for a tunnel, or None if invalid."""
    request_line, *headers = head.removesuffix(b"\r\n\r\n").split(b"\r\n")
    if not (match := _REQUEST_LINE.fullmatch(request_line)):
        return None
    authority = match["tunnel"] or match["authority"]
    if not (destination := parse_destination(authority.decode(), 443 if match["tunnel"] else 80)):
        return None
    if match["tunnel"]:
        return destination, b""
    # The client's next request could be for another host, so it must use a new connection.
    is_upgrade = any(header.lower().startswith(b"upgrade:") for header in headers)
    lines = [
        b"%b /%b %b" % (match["method"], (match["path"] or b"").removeprefix(b"/"), match["version"]),
        b"Host: " + authority,
        b"Connection: " + (b"upgrade" if is_upgrade else b"close"),
        *(header for header in headers if not _HOP_HEADER.match(header)),
    ]
    return destination, b"\r\n".join(lines) + b"\r\n\r\n"


async def handle_proxy_request(
    access: AccessControl, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        async with asyncio.timeout(_HEAD_TIMEOUT_SECONDS):
            request = parse_request_head(await reader.readuntil(b"\r\n\r\n"))
    except asyncio.IncompleteReadError, asyncio.LimitOverrunError:
        request = None
    if not request:
        return _send_error(writer, "400 Bad Request", "This is the HTTP proxy of a sandbox.")
    destination, head = request
    try:
        server = await access.connect_to(destination)
    except AccessRefusedError as error:
        return _send_error(writer, "403 Forbidden", str(error))
    except OSError as error:
        return _send_error(writer, "502 Bad Gateway", f"Can't connect to {destination}: {error}")
    if head:
        server[1].write(head)
    else:
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
    return await relay_streams((reader, writer), server)


def _send_error(writer: asyncio.StreamWriter, status: str, message: str) -> None:
    body = f"nonet: {message}\n".encode()
    headers = f"Content-Type: text/plain\r\nContent-Length: {len(body)}\r\nConnection: close"
    writer.write(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + body)
