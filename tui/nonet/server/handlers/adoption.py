"""Handlers for adoption."""

from nonet.protocol.adoption import Adopt, Adoptable, DescribeAdoptable, FindAdoptable
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_find_adoptable(context: RequestContext, request: FindAdoptable) -> Adoptable:
    return await context.services.adoption.find_adoptable(context.caller.cwd / request.path)


@register_handler
async def handle_describe_adoptable(context: RequestContext, request: DescribeAdoptable) -> str:
    return await context.services.adoption.describe_adoptable(context.caller.cwd)


@register_handler
async def handle_adopt(context: RequestContext, request: Adopt) -> list[str]:
    return await context.services.adoption.adopt_panes(request.old_source, request.source, context.caller)
