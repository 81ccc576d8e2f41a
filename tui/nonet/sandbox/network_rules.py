"""Decides which destinations a sandbox may connect to. Nothing here makes a connection."""

import re
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple
lazy import ipaddress
lazy from collections.abc import Iterable
lazy from urllib.parse import urlsplit

from nonet.util import storage
from nonet.util.filesystem import lock_file

PACKAGE_REGISTRIES = """registry.npmjs.org registry.yarnpkg.com jsr.io npm.jsr.io pypi.org
files.pythonhosted.org index.crates.io static.crates.io proxy.golang.org sum.golang.org rubygems.org
index.rubygems.org repo.maven.apache.org repo1.maven.org api.nuget.org repo.packagist.org""".split()
"""What `setup` and a check may reach without a request."""

_WEB_PORTS = (80, 443)
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_AUTHORITY = re.compile(
    r"(?:(?P<name>[a-z0-9_*][a-z0-9_.-]{0,252})|\[(?P<address>[0-9a-f:.]+)\])(?::(?P<port>\d{1,5}))?"
)
# Only a model's: other settings, such as those of an MCP server, name URLs too.
_ENDPOINT = re.compile(
    r"""^(?![ \t]*(?:\#|//)) .*? (?<!\w)
    (?: (?:anthropic|openai|chatgpt|google|gemini|azure|ollama|openrouter|lm_studio|copilot)[\w-]*
        (?:base[_-]url|api[_-]base|endpoint) | base_?url )
    ["']? \s* [:=] \s* ["']? (https?://[^\s"',]+)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_NAT64_PREFIX = 0x0064FF9B << 64  # 64:ff9b::/96, without its last 32 bits
_APPROVED_HOSTS_NAME = "allowed-hosts.json"


class Destination(NamedTuple):
    """A name or an address in lower case. As a rule, `host` may start with `*`, and `port` may be 0."""

    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port in (0, *_WEB_PORTS) else f"{host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return self.host in _LOOPBACK_NAMES


class Access(Enum):
    ANY_ADDRESS = auto()
    PUBLIC_ADDRESS = auto()
    ASK = auto()
    REFUSED = auto()


def parse_destination(authority: str, default_port: int = 0) -> Destination | None:
    """Parse `HOST`, `HOST:PORT` or `[ADDRESS]:PORT`. Return None if `authority` is none of them."""
    if not (match := _AUTHORITY.fullmatch(authority.lower())) or int(match["port"] or 1) not in range(
        1, 65536
    ):
        return None
    return Destination(
        (match["name"] or match["address"]).removesuffix("."), int(match["port"] or default_port)
    )


def parse_url_destination(url: str) -> Destination | None:
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    return parse_destination(parts.netloc.rpartition("@")[2], 80 if parts.scheme == "http" else 443)


def find_endpoints(settings_text: str) -> list[Destination]:
    """Return the model endpoints that `settings_text` sets, in JSON, TOML, YAML or as `NAME=VALUE`."""
    one_setting_per_line = re.sub(r"""[,{](?=\s*")""", "\n", settings_text)
    return list(filter(None, map(parse_url_destination, _ENDPOINT.findall(one_setting_per_line))))


def matches_rule(rule: Destination, destination: Destination) -> bool:
    """`*.example.com` matches each name under that one. A rule without a port is for 80 and 443."""
    if destination.port not in ((rule.port,) if rule.port else _WEB_PORTS):
        return False
    if rule.host.startswith("*"):
        return destination.host.endswith(rule.host[1:])
    return rule.host == destination.host or (rule.is_loopback and destination.is_loopback)


def is_public_address(text: str) -> bool:
    """Return False for a loopback, private, link-local or other special address, also inside an IPv6 one."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        is_translated = int(address) >> 32 in (0, _NAT64_PREFIX)
        embedded = ipaddress.IPv4Address(int(address) % 2**32) if is_translated else None
        if address.is_site_local:
            return False
        address = address.ipv4_mapped or address.sixtofour or embedded or address
    return address.is_global and not address.is_multicast


def decide_access(
    destination: Destination, listed: Iterable[Destination], approved: Iterable[Destination]
) -> Access:
    """Allow a private address only for a rule that is `listed` by name. The inbox can't grant one."""
    rules = [rule for rule in listed if matches_rule(rule, destination)]
    if any(rule.host != "*" for rule in rules):
        return Access.ANY_ADDRESS
    if _is_private_host(destination.host):
        return Access.REFUSED
    if rules or any(matches_rule(rule, destination) for rule in approved):
        return Access.PUBLIC_ADDRESS
    return Access.ASK


def _is_private_host(host: str) -> bool:
    try:
        return not is_public_address(host)
    except ValueError:
        return "*" in host or f".{host}".endswith(".localhost")


def load_approved_hosts(source_directory: Path) -> list[Destination]:
    """Return what the user has allowed, in the inbox, for each sandbox of one source."""
    names = storage.load_json(source_directory / _APPROVED_HOSTS_NAME, list[str]) or []
    return list(filter(None, map(parse_destination, names)))


def approve_host(source_directory: Path, destination: Destination) -> None:
    with lock_file(source_directory / "allowed-hosts.lock"):
        names = {*map(str, load_approved_hosts(source_directory)), str(destination)}
        storage.save_json(source_directory / _APPROVED_HOSTS_NAME, sorted(names))
