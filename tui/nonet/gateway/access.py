"""Connects to the destinations that the policies allow, and asks the user about the others."""

import asyncio
import socket
import time
lazy from collections.abc import Collection

from nonet.gateway.streams import Stream
from nonet.sandbox.network_rules import (
    Access,
    Destination,
    decide_access,
    is_public_address,
    load_approved_hosts,
    matches_rule,
)
from nonet.sandbox.policy import GatewayPolicy
lazy from nonet.gateway.inbox import ask_user
lazy from nonet.gateway.upstream import connect_through_proxy, find_upstream_proxy

ANSWER_LIFETIME_SECONDS = 300
"""One download takes many connections, so an answer applies to those that follow it for this long."""
MAX_OPEN_REQUESTS = 10
_CONNECT_TIMEOUT_SECONDS = 30


class AccessRefusedError(PermissionError):
    pass


class AccessControl:
    def __init__(self, policies: Collection[GatewayPolicy]) -> None:
        """`policies` is a live view of those of the running sandboxes."""
        self._policies = policies
        self._requests: dict[str, asyncio.Task[bool]] = {}
        self._answers: dict[str, tuple[bool, float]] = {}

    async def connect_to_loopback(self, port: int) -> Stream:
        return await self.connect_to(Destination("localhost", port))

    async def connect_to(self, destination: Destination) -> Stream:
        """Raise `AccessRefusedError` unless `destination` is allowed. No name is resolved before that."""
        if not (policy := next(iter(self._policies), None)):
            raise AccessRefusedError("The sandbox has ended.")
        listed = [rule for policy in self._policies for rule in policy.listed]
        approved = [*policy.registries, *load_approved_hosts(policy.source_directory)]
        access = decide_access(destination, listed, approved)
        if access is Access.REFUSED:
            raise _create_private_address_error(destination)
        if access is Access.ASK and self._is_startup_connection(destination):
            raise AccessRefusedError(
                f"{destination} is closed while the agent starts. Try again in a minute."
            )
        if access is Access.ASK and not await self._get_answer(policy, destination):
            raise AccessRefusedError(f"The user has not allowed this sandbox to connect to {destination}.")
        async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
            return await _open_connection(
                policy, destination, must_be_public=access is not Access.ANY_ADDRESS
            )

    def _is_startup_connection(self, destination: Destination) -> bool:
        starting = (policy for policy in self._policies if time.time() < policy.startup_end_time)
        return any(matches_rule(rule, destination) for policy in starting for rule in policy.startup_hosts)

    async def _get_answer(self, policy: GatewayPolicy, destination: Destination) -> bool:
        is_allowed, expiry_time = self._answers.get(name := str(destination), (False, 0))
        if time.monotonic() < expiry_time:
            return is_allowed
        if name not in self._requests:
            if len(self._requests) >= MAX_OPEN_REQUESTS:
                return False
            self._requests[name] = asyncio.create_task(self._request_answer(policy, name))
        return await asyncio.shield(self._requests[name])

    async def _request_answer(self, policy: GatewayPolicy, name: str) -> bool:
        try:
            is_allowed = await ask_user(policy, name)
        finally:
            del self._requests[name]
        # A program that the user has refused would otherwise ask again for as long as it runs.
        self._answers[name] = (
            is_allowed,
            time.monotonic() + ANSWER_LIFETIME_SECONDS if is_allowed else float("inf"),
        )
        return is_allowed


async def _open_connection(
    policy: GatewayPolicy, destination: Destination, *, must_be_public: bool
) -> Stream:
    proxy_url = find_upstream_proxy(policy.upstream_proxies, destination) if policy.upstream_proxies else ""
    try:
        results = await asyncio.get_running_loop().getaddrinfo(*destination, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise AccessRefusedError(f"{destination} is not a valid name.") from None
    except socket.gaierror:
        if not proxy_url:  # Behind a proxy, often only that resolves names.
            raise
        results = []
    addresses = list(dict.fromkeys(str(result[4][0]) for result in results))
    if must_be_public and not all(map(is_public_address, addresses)):
        raise _create_private_address_error(destination)
    if proxy_url:
        return await connect_through_proxy(proxy_url, destination)
    return await _connect_to_any(addresses, destination.port)


async def _connect_to_any(addresses: list[str], port: int) -> Stream:
    """Connect by address, not by name, which could resolve to another address the second time."""
    for address in addresses[:-1]:
        try:
            return await asyncio.wait_for(
                asyncio.open_connection(address, port), _CONNECT_TIMEOUT_SECONDS / 10
            )
        except OSError:
            continue
    return await asyncio.open_connection(addresses[-1], port)


def _create_private_address_error(destination: Destination) -> AccessRefusedError:
    return AccessRefusedError(
        f"{destination} is on this machine or a private network. "
        "Only `allow_hosts` in the user's config.toml can allow it."
    )
