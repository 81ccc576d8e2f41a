"""What a sandbox's gateway asks of the user."""

from nonet.protocol.wire import Request


class RequestNetworkAccess(Request[bool]):
    """Wait until the user allows or denies a connection."""

    pane_id: str
    destination: str
