"""Handlers for failed turns."""

from nonet.protocol.failures import ContinuePanes
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_continue_panes(context: RequestContext, request: ContinuePanes) -> list[str]:
    panes = await context.services.failures.continue_panes(
        context.find_panes(request.panes), context.caller.env, skip=request.skip
    )
    return [pane.name for pane in panes]
