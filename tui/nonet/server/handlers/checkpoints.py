"""Handlers for checkpoints, rewind, fork and reuse."""

from nonet.model.clone import Checkpoint
from nonet.protocol.checkpoints import (
    CheckpointPatch,
    ForkPane,
    ListCheckpoints,
    ListSuccessors,
    ReadCheckpointPatch,
    ReusePane,
    RewindPane,
)
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_list_checkpoints(context: RequestContext, request: ListCheckpoints) -> list[Checkpoint]:
    return await context.services.checkpoints.list_checkpoints(request.pane, for_diff=request.for_diff)


@register_handler
async def handle_read_checkpoint_patch(
    context: RequestContext, request: ReadCheckpointPatch
) -> CheckpointPatch:
    return await context.services.checkpoints.read_patch(request.pane, request.id, request.max_bytes)


@register_handler
async def handle_rewind_pane(context: RequestContext, request: RewindPane) -> Checkpoint:
    return await context.services.checkpoints.rewind_pane(context.find_pane(request.pane), request.id)


@register_handler
async def handle_fork_pane(context: RequestContext, request: ForkPane) -> str:
    return (await context.services.forks.fork_pane(request, context.caller)).name


@register_handler
async def handle_reuse_pane(context: RequestContext, request: ReusePane) -> Checkpoint:
    pane = context.find_pane(request.pane)
    return await context.services.lifecycle.reuse_pane(pane, request.name, request.prompt, context.env)


@register_handler
async def handle_list_successors(context: RequestContext, request: ListSuccessors) -> dict[str, str]:
    return context.services.forks.list_successors(context.find_pane(request.pane), context.caller.env)
