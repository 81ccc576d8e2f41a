"""Handlers for the trash."""

from nonet.protocol.trash import DeletionResult, FreeTrash, ListTrash, MeasureTrash, RemoveLanded, TrashEntry
from nonet.server.connection import RequestContext, register_handler


@register_handler
def handle_list_trash(context: RequestContext, request: ListTrash) -> list[TrashEntry]:
    return context.services.trash.list_entries()


@register_handler
async def handle_measure_trash(context: RequestContext, request: MeasureTrash) -> int:
    return await context.services.trash.measure_size()


@register_handler
async def handle_free_trash(context: RequestContext, request: FreeTrash) -> list[DeletionResult]:
    return await context.services.trash.free_clones(request, context.report_event)


@register_handler
async def handle_remove_landed(context: RequestContext, request: RemoveLanded) -> list[str]:
    panes = await context.services.trash.remove_landed_panes(
        context.find_panes(request.panes), context.report_event
    )
    return [pane.name for pane in panes]
