"""Handlers for creating, removing, moving and reading panes."""

from nonet.protocol.panes import (
    CreatePanes,
    ExecutionContext,
    FindPanes,
    GetExecutionContexts,
    LogEntry,
    MovePane,
    OpenShell,
    ReadLog,
    ReadScreen,
    RemovePanes,
    RenamePane,
    RestartPanes,
    RestorePane,
    WarningEvent,
)
from nonet.protocol.views import PaneView
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_create_panes(context: RequestContext, request: CreatePanes) -> list[str]:
    panes = await context.services.creation.create_requested_panes(request, context.caller)
    return [pane.name for pane in panes]


@register_handler
def handle_find_panes(context: RequestContext, request: FindPanes) -> list[PaneView]:
    return [context.services.store.build_pane_view(pane) for pane in context.find_panes(request.panes)]


@register_handler
async def handle_restart_panes(context: RequestContext, request: RestartPanes) -> list[str]:
    panes = context.find_panes(request.panes)
    await context.services.lifecycle.restart_panes(panes, context.env, fresh=request.fresh)
    return [pane.name for pane in panes]


@register_handler
async def handle_remove_panes(context: RequestContext, request: RemovePanes) -> list[str]:
    panes = context.find_panes(request.panes)
    for warning in await context.services.lifecycle.remove_panes(panes):
        context.caller.report_event(WarningEvent(warning))
    return [pane.name for pane in panes]


@register_handler
async def handle_restore_pane(context: RequestContext, request: RestorePane) -> str:
    return (await context.services.lifecycle.restore_pane(request.name, context.env)).name


@register_handler
async def handle_rename_pane(context: RequestContext, request: RenamePane) -> None:
    await context.services.panes.rename_pane(context.find_pane(request.pane), request.name)


@register_handler
async def handle_move_pane(context: RequestContext, request: MovePane) -> None:
    await context.services.panes.move_pane(context.find_pane(request.pane), request.destination)


@register_handler
def handle_read_screen(context: RequestContext, request: ReadScreen) -> str:
    return context.services.panes.read_screen(request.pane, with_history=request.history)


@register_handler
async def handle_read_log(context: RequestContext, request: ReadLog) -> list[LogEntry]:
    return await context.services.panes.read_log(request.pane)


@register_handler
async def handle_get_execution_contexts(
    context: RequestContext, request: GetExecutionContexts
) -> list[ExecutionContext]:
    return [
        await context.services.panes.build_execution_context(pane, request.program, context.env)
        for pane in context.find_panes(request.panes)
    ]


@register_handler
async def handle_open_shell(context: RequestContext, request: OpenShell) -> str:
    return await context.services.shells.open_shell(context.find_pane(request.pane), context.env)
