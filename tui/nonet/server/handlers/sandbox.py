"""The handler for a sandbox's gateway."""

from nonet.protocol.sandbox import RequestNetworkAccess
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_request_network_access(context: RequestContext, request: RequestNetworkAccess) -> bool:
    return await context.services.network_access.request_access(request.pane_id, request.destination)
