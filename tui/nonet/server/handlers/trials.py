"""Handlers for applying a pane's work, and for its dev server."""

from nonet.model.applied_work import ApplyResult, UnapplyResult
from nonet.protocol.trials import ApplyWork, StartDevServer, StopDevServer, UnapplyWork, WaitForDevServer
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_apply_work(context: RequestContext, request: ApplyWork) -> ApplyResult:
    return await context.services.applied_work.apply_work(
        context.find_pane(request.pane), request.snapshot, request.snapshot_id, context.caller
    )


@register_handler
async def handle_unapply_work(context: RequestContext, request: UnapplyWork) -> UnapplyResult:
    pane = context.find_pane(request.pane) if request.pane else None
    return await context.services.applied_work.unapply_work(
        pane, context.caller, keep_edited=request.keep_edited
    )


@register_handler
async def handle_start_dev_server(context: RequestContext, request: StartDevServer) -> None:
    await context.services.dev_servers.start_server(context.find_pane(request.pane), context.env)


@register_handler
async def handle_wait_for_dev_server(context: RequestContext, request: WaitForDevServer) -> str:
    return await context.services.dev_servers.wait_for_url(context.find_pane(request.pane), request.timeout)


@register_handler
async def handle_stop_dev_server(context: RequestContext, request: StopDevServer) -> bool:
    return await context.services.dev_servers.stop_server(context.find_pane(request.pane))
