"""Handlers for a project's `.nonet.toml`."""

from nonet.protocol.project import (
    ProjectCommands,
    ProjectProposal,
    ProposeProject,
    ReadProjectCommands,
    TrustCommands,
    WriteProject,
)
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_read_project_commands(
    context: RequestContext, request: ReadProjectCommands
) -> ProjectCommands:
    pane = context.find_pane(request.pane) if request.pane else None
    return await context.services.projects.read_commands(pane, context.caller, with_code=request.with_code)


@register_handler
async def handle_trust_commands(context: RequestContext, request: TrustCommands) -> None:
    await context.services.projects.trust_commands(request.source, request.texts, context.caller)


@register_handler
async def handle_propose_project(context: RequestContext, request: ProposeProject) -> ProjectProposal:
    pane = context.find_pane(request.pane) if request.pane else None
    return await context.services.projects.propose_project(pane, context.caller)


@register_handler
async def handle_write_project(context: RequestContext, request: WriteProject) -> None:
    await context.services.projects.write_project(request.proposal)
