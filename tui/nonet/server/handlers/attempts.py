"""Handlers for comparing, picking, combining and critiquing attempts."""

from nonet.model.diff import Comparison
from nonet.protocol.attempts import (
    AttemptSummary,
    CombineAttempts,
    CompareAttempts,
    CritiquePane,
    DiffAttempts,
    PickAttempt,
)
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_compare_attempts(context: RequestContext, request: CompareAttempts) -> list[AttemptSummary]:
    services, panes = context.services, context.find_panes(request.panes)
    await services.transcripts.wait_until_current(panes, needs_cost=False)
    attempts = await services.comparison.summarize_attempts(panes)
    for pane, attempt in zip(panes, attempts, strict=True):
        attempt.pane = services.store.build_pane_view(pane, with_full_text=True)
    return attempts


@register_handler
async def handle_diff_attempts(context: RequestContext, request: DiffAttempts) -> Comparison:
    old, new = context.find_pane(request.old), context.find_pane(request.new)
    return await context.services.comparison.diff_attempts(old, new)


@register_handler
async def handle_pick_attempt(context: RequestContext, request: PickAttempt) -> list[str]:
    rivals = await context.services.attempts.pick_attempt(
        context.find_pane(request.pane), picked=request.picked
    )
    return [rival.name for rival in rivals]


@register_handler
async def handle_combine_attempts(context: RequestContext, request: CombineAttempts) -> str:
    return (await context.services.forks.combine_attempts(request, context.caller)).name


@register_handler
async def handle_critique_pane(context: RequestContext, request: CritiquePane) -> str:
    return (await context.services.forks.critique_pane(request, context.caller)).name
