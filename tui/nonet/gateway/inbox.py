"""Puts a request for a network name into the inbox of the pane's session."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from nonet.client.connection import ConnectionLostError, connect_if_running
from nonet.protocol.sandbox import RequestNetworkAccess
from nonet.sandbox.policy import GatewayPolicy
from nonet.util.errors import NonetError


async def ask_user(policy: GatewayPolicy, name: str) -> bool:
    """Wait for the answer, also across restarts of the server. Raise `OSError` if nobody can be asked."""
    with ThreadPoolExecutor(1) as executor:  # In the default one, open requests would delay name lookups.
        return await asyncio.get_running_loop().run_in_executor(executor, _send_request, policy, name)


def _send_request(policy: GatewayPolicy, name: str) -> bool:
    while True:
        try:
            if not (client := connect_if_running(policy.session_link.resolve())):
                raise ConnectionError("its session is not running, so nobody can allow it")
            with client:
                return client.send_request(RequestNetworkAccess(policy.pane_id, name))
        except ConnectionLostError:
            continue
        except NonetError as error:
            raise ConnectionError(str(error)) from None
