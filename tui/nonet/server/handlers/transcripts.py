"""Handlers for transcripts and usage."""

from nonet.model.account import AgentAccount, HunkOrigin
from nonet.model.transcript import TranscriptPage
from nonet.protocol.transcripts import (
    FindHunkOrigin,
    LastReply,
    ListUsage,
    PaneMatches,
    PaneUsage,
    ReadAccount,
    ReadLastReply,
    ReadTranscript,
    SearchTranscripts,
)
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_read_transcript(context: RequestContext, request: ReadTranscript) -> TranscriptPage:
    record = context.services.store.find_record(request.pane)
    return await context.services.transcript_queries.read_page(record, request)


@register_handler
async def handle_read_last_reply(context: RequestContext, request: ReadLastReply) -> LastReply:
    record = context.services.store.find_record(request.pane)
    return await context.services.transcript_queries.read_last_reply(record)


@register_handler
async def handle_search_transcripts(context: RequestContext, request: SearchTranscripts) -> list[PaneMatches]:
    record = context.services.store.find_record(request.pane) if request.pane else None
    return await context.services.transcript_queries.search_panes(request.text, record)


@register_handler
async def handle_list_usage(context: RequestContext, request: ListUsage) -> list[PaneUsage]:
    panes = context.services.store.find_panes(request.panes, context.env) if request.panes else None
    return await context.services.transcript_queries.list_usage(panes)


@register_handler
async def handle_read_account(context: RequestContext, request: ReadAccount) -> AgentAccount:
    return await context.services.transcript_queries.read_account(context.find_pane(request.pane))


@register_handler
async def handle_find_hunk_origin(context: RequestContext, request: FindHunkOrigin) -> HunkOrigin:
    return await context.services.transcript_queries.find_hunk_origin(
        context.find_pane(request.pane), request
    )
