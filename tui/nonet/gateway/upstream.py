"""Connects through the user's own proxy."""

import asyncio
import base64
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from nonet.gateway.streams import Stream
from nonet.sandbox.network_rules import Destination


def find_upstream_proxy(proxies: Mapping[str, str], destination: Destination) -> str:
    """Return the URL of the proxy for `destination`, or an empty string for a direct connection."""
    if destination.is_loopback or proxy_bypass_environment(destination.host, proxies):
        return ""
    url = proxies.get("http" if destination.port == 80 else "https") or proxies.get("all", "")
    return url if not url or "://" in url else f"http://{url}"


async def connect_through_proxy(url: str, destination: Destination) -> Stream:
    proxy = urlsplit(url)
    if proxy.scheme not in ("http", "https"):
        raise ConnectionError(f"your proxy's scheme is {proxy.scheme}, and nonet needs http or https")
    is_secure = proxy.scheme == "https"
    port = proxy.port or (443 if is_secure else 80)
    reader, writer = await asyncio.open_connection(proxy.hostname, port, ssl=is_secure or None)
    authority = f"{Destination(destination.host, 0)}:{destination.port}"
    lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}"]
    if proxy.username:
        credentials = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(credentials).decode()}")
    writer.write("\r\n".join([*lines, "", ""]).encode())
    try:
        status = (await reader.readuntil(b"\r\n\r\n"))[9:12]
    except asyncio.IncompleteReadError, asyncio.LimitOverrunError:
        status = b"nothing"
    if status != b"200":
        writer.close()
        raise ConnectionError(f"your proxy answered {status.decode(errors='replace')}")
    return reader, writer
