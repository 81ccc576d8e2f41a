"""Handlers for the handshake, the session, lanes and layouts."""

import asyncio
import os
from pathlib import Path

from nonet.protocol.session import (
    CancelRequest,
    CheckUserLookup,
    Hello,
    ListPanes,
    LoadLayout,
    RenameLane,
    SaveLayout,
    SetArrangement,
    StopSession,
    Welcome,
)
from nonet.protocol.views import SessionView
from nonet.server.connection import RequestContext, register_handler
from nonet.util.processes import can_look_up_user


@register_handler
async def handle_hello(context: RequestContext, request: Hello) -> Welcome:
    connection = context.connection
    if not (welcome := context.services.session.accept_client(request)):
        await connection.wait_until_cancelled()  # The client retries, and reaches the next server.
    connection.is_handshake_complete, connection.cwd = True, request.cwd
    connection.env = {os.fsdecode(name): os.fsdecode(value) for name, value in request.env.items()}
    return welcome


@register_handler
def handle_cancel_request(context: RequestContext, request: CancelRequest) -> None:
    context.connection.cancel_request(request.id)


@register_handler
async def handle_check_user_lookup(context: RequestContext, request: CheckUserLookup) -> bool:
    return await asyncio.to_thread(can_look_up_user)


@register_handler
async def handle_list_panes(context: RequestContext, request: ListPanes) -> SessionView:
    store = context.services.store
    await context.services.changes.wait_until_current(list(store.panes.values()))
    if request.with_full_text:
        await context.services.transcripts.wait_until_current(list(store.panes.values()))
    return store.build_view(with_full_text=request.with_full_text)


@register_handler
async def handle_stop_session(context: RequestContext, request: StopSession) -> int:
    if context.services.store.is_closing:  # It may be an upgrade, after which the next server must stop.
        await context.connection.wait_until_cancelled()
    return await context.services.session.stop_session()


@register_handler
async def handle_rename_lane(context: RequestContext, request: RenameLane) -> None:
    await context.services.panes.rename_lane(request.lane, request.name)


@register_handler
async def handle_set_arrangement(context: RequestContext, request: SetArrangement) -> None:
    await context.services.panes.set_arrangement(request.lane, request.arrangement)


@register_handler
async def handle_save_layout(context: RequestContext, request: SaveLayout) -> Path:
    return await context.services.layouts.save_layout(request.name)


@register_handler
async def handle_load_layout(context: RequestContext, request: LoadLayout) -> list[str]:
    return [
        pane.name
        for pane in await context.services.layouts.load_layout(
            request.name, context.caller, send_prompts=request.send_prompts
        )
    ]
