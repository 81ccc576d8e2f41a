"""The gateway's entry point. The launcher passes a listening socket, and two namespace descriptors."""

import asyncio
import socket
import sys

from nonet.gateway.application import Gateway
from nonet.util.logs import configure_logging


def main() -> None:
    configure_logging("gateway")
    listener, *namespaces = map(int, sys.argv[1:])
    asyncio.run(Gateway(socket.socket(fileno=listener), namespaces).serve_sandboxes())


main()
