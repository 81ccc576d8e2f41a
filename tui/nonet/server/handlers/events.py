"""Handlers for the event stream."""

from nonet.protocol.events import SubscribeToEvents
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_subscribe_to_events(context: RequestContext, request: SubscribeToEvents) -> None:
    async with context.services.event_stream.stream_events(context.report_event):
        if not await context.services.session.wait_for_exit():
            await context.connection.wait_until_cancelled()  # The client subscribes to the next server.
