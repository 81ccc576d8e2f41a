"""Handlers for messages and waiting for states."""

from nonet.model.message import Message
from nonet.protocol.messages import (
    CancelMessages,
    EditMessage,
    HoldMessage,
    MessageHistory,
    QueuedMessage,
    ReadMessageHistory,
    ReadQueue,
    SaveDraft,
    SendMessage,
    WaitForState,
    WaitResult,
)
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_send_message(context: RequestContext, request: SendMessage) -> list[QueuedMessage]:
    return await context.services.messages.send_message(request, context.caller)


@register_handler
def handle_read_queue(context: RequestContext, request: ReadQueue) -> list[Message]:
    return context.services.messages.list_messages(context.find_pane(request.pane))


@register_handler
async def handle_edit_message(context: RequestContext, request: EditMessage) -> None:
    pane = context.find_pane(request.pane)
    await context.services.messages.edit_message(pane, request.id, request.text, now=request.now)


@register_handler
async def handle_hold_message(context: RequestContext, request: HoldMessage) -> None:
    with context.services.messages.hold_message(context.find_pane(request.pane), request.id):
        await context.connection.wait_until_cancelled()


@register_handler
async def handle_cancel_messages(context: RequestContext, request: CancelMessages) -> int:
    return await context.services.messages.cancel_messages(context.find_pane(request.pane), request.id)


@register_handler
async def handle_wait_for_state(context: RequestContext, request: WaitForState) -> list[WaitResult]:
    return await context.services.messages.wait_for_states(
        context.find_panes(request.panes), request.states, any_pane=request.any, timeout=request.timeout
    )


@register_handler
def handle_read_message_history(context: RequestContext, request: ReadMessageHistory) -> MessageHistory:
    return context.services.messages.read_history()


@register_handler
def handle_save_draft(context: RequestContext, request: SaveDraft) -> None:
    context.services.messages.save_draft(request.key, request.text, sent=request.sent)
