"""Finds the TCP port on which a process or one of its descendants listens."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
lazy import ipaddress
lazy import socket

lazy import psutil

PORT_BLOCK_SIZE = 10
_CONNECT_TIMEOUT_SECONDS = 0.2


class Listener(NamedTuple):
    port: int
    host: str = "localhost"
    pid: int | None = None
    """None if the process is no descendant, as with a container's published port."""

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def find_listener(root_pid: int, preferred_port: int | None, previous: Listener | None) -> Listener | None:
    """Return the listener on `preferred_port`, else the one on the lowest port, else None.

    `previous` is the last result. Confirming it is far cheaper than listing the descendants of `root_pid`.
    """
    if (ports := _list_namespace_ports(root_pid)) is not None:  # Only the pane's own ports lead into it.
        published_ports = range(preferred_port, preferred_port + PORT_BLOCK_SIZE) if preferred_port else ()
        return next((Listener(port) for port in published_ports if port in ports), None)
    if previous and previous.pid and previous in _list_listeners(previous.pid):
        return previous
    pids = [root_pid]
    with suppress(psutil.Error):
        pids += [child.pid for child in psutil.Process(root_pid).children(recursive=True)]
    if listeners := [listener for pid in pids for listener in _list_listeners(pid)]:
        return min(listeners, key=lambda listener: (listener.port != preferred_port, listener.port))
    if preferred_port:
        with (
            suppress(OSError),
            socket.create_connection(("localhost", preferred_port), _CONNECT_TIMEOUT_SECONDS),
        ):
            return Listener(preferred_port)
    return None


def _list_namespace_ports(pid: int) -> set[int] | None:
    """Return the listening ports of the sandbox of `pid`, or None if it has the machine's network."""
    with suppress(OSError):
        if os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net"):
            tables = "".join(path.read_text() for path in Path(f"/proc/{pid}/net").glob("tcp*"))
            return {int(port, 16) for port in re.findall(r":(\w{4}) \w+:0000 0A ", tables)}
    return None


def _list_listeners(pid: int) -> list[Listener]:
    listeners = []
    with suppress(psutil.Error):
        for connection in psutil.Process(pid).net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN:
                host, port = connection.laddr
                is_local = ipaddress.ip_address(host).is_unspecified or host in ("127.0.0.1", "::1")
                listeners.append(Listener(port, "localhost" if is_local else host, pid))
    return listeners
