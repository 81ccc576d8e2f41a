"""Handlers for the permission rules that the panes of a source share."""

from nonet.protocol.permission_rules import ListPermissionRules, PermissionRules, SharePermissionRules
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_list_permission_rules(
    context: RequestContext, request: ListPermissionRules
) -> PermissionRules:
    return await context.services.agent_files.list_rules(context.find_pane(request.pane))


@register_handler
async def handle_share_permission_rules(context: RequestContext, request: SharePermissionRules) -> None:
    pane = context.find_pane(request.pane)
    await context.services.agent_files.share_rules(pane, request.added, request.removed, context.caller)
