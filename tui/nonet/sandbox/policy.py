"""What a sandbox asks of its gateway. The launcher passes the path of this record."""

from pathlib import Path

from msgspec import Struct

from nonet.sandbox.login import LoginFile
from nonet.sandbox.network_rules import Destination

PROXY_PORT = 19999
"""In the sandbox's own network namespace, and below the panes' blocks of ports."""
SESSION_LINK_NAME = "session"


class GatewayPolicy(Struct, frozen=True):
    pane_id: str
    session_link: Path
    """A symlink to the directory of the pane's session, whose inbox gets the requests."""
    source_directory: Path
    listed: list[Destination] = []
    """The user's `allow_hosts`, and the agent's model endpoints."""
    registries: list[Destination] = []
    published_ports: list[int] = []
    """These ports of the machine's loopback interface lead into the sandbox."""
    upstream_proxies: dict[str, str] = {}
    """The user's own proxy variables, by `http`, `https` and `no`."""
    login_files: list[LoginFile] = []
    startup_hosts: list[Destination] = []
    """The agent looks for updates there when it starts. Until `startup_end_time`, they raise no request."""
    startup_end_time: float = 0.0

    @property
    def forwarded_destinations(self) -> list[Destination]:
        """Programs bypass a proxy for localhost, so the gateway listens on each of these in the sandbox."""
        return [rule for rule in self.listed if rule.is_loopback and rule.port]
