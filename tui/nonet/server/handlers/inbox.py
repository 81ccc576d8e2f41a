"""Handlers for the inbox and for answers."""

from nonet.protocol.inbox import AnswerRequest, InboxDetail, ListInbox, MarkRead, ReadInboxItem, WatchSession
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_list_inbox(context: RequestContext, request: ListInbox) -> list[InboxDetail]:
    return await context.services.inbox.list_details()


@register_handler
def handle_read_inbox_item(context: RequestContext, request: ReadInboxItem) -> InboxDetail | None:
    return context.services.inbox.read_detail(context.find_pane(request.pane))


@register_handler
async def handle_answer_request(context: RequestContext, request: AnswerRequest) -> None:
    pane = context.find_pane(request.pane)
    await context.services.inbox.answer_request(pane, request.request_id, request.answer, context.caller)


@register_handler
def handle_mark_read(context: RequestContext, request: MarkRead) -> None:
    context.services.inbox.mark_read(context.find_pane(request.pane))


@register_handler
async def handle_watch_session(context: RequestContext, request: WatchSession) -> None:
    await context.services.inbox.watch_session(context.caller)
