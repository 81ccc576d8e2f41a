"""Handlers for merging, checking, syncing and undoing."""

import asyncio

from nonet.model.merge import CheckResult, CombinedCheckResult, MergeAttempt, MergeDefaults, SyncResult
from nonet.protocol.merges import (
    CancelMerges,
    CheckPanes,
    CheckTogether,
    FindLastMerge,
    ListMerges,
    MergePanes,
    MergeResult,
    ReadMergeDefaults,
    ReadMergeOutput,
    ResumeMerge,
    RetargetPane,
    SendFailure,
    SyncPanes,
    UndoMerge,
)
from nonet.protocol.panes import WarningEvent
from nonet.server.connection import RequestContext, register_handler
from nonet.server.services.merge_requests import sort_parents_first


@register_handler
async def handle_read_merge_defaults(context: RequestContext, request: ReadMergeDefaults) -> MergeDefaults:
    return await context.services.merges.get_merge_defaults(context.find_pane(request.pane), request.snapshot)


@register_handler
async def handle_merge_panes(context: RequestContext, request: MergePanes) -> list[MergeResult]:
    for pane in context.find_panes(request.panes):
        if (failure := pane.status.failure) and request.reviewed is None:  # The review's dialog has said so.
            warning = (
                f"The last turn of {pane.name} failed ({failure.kind.label}), so its work may be unfinished."
            )
            context.caller.report_event(WarningEvent(warning))
    return await context.services.merge_queue.merge_panes(request, context.caller)


@register_handler
async def handle_resume_merge(context: RequestContext, request: ResumeMerge) -> list[MergeResult]:
    return await context.services.merge_queue.resume_merge(request.number, context.caller)


@register_handler
async def handle_check_panes(context: RequestContext, request: CheckPanes) -> list[CheckResult]:
    panes = context.services.merges.find_mergeable_panes(request.panes, context.env)
    return await context.services.merges.check_panes(
        panes, context.caller, shielded=request.survives_disconnect
    )


@register_handler
async def handle_check_together(context: RequestContext, request: CheckTogether) -> list[CombinedCheckResult]:
    panes = context.services.merges.find_mergeable_panes(request.panes, context.env)
    return await context.services.checks.check_together(
        panes, context.caller, shielded=request.survives_disconnect
    )


@register_handler
async def handle_cancel_merges(context: RequestContext, request: CancelMerges) -> None:
    await asyncio.gather(*(pane.cancel_operations() for pane in context.find_panes(request.panes)))


@register_handler
async def handle_send_failure(context: RequestContext, request: SendFailure) -> str:
    return await context.services.merges.send_failure(
        context.find_pane(request.pane), request.number, context.env
    )


@register_handler
async def handle_sync_panes(context: RequestContext, request: SyncPanes) -> list[SyncResult]:
    merges = context.services.merges
    panes = merges.find_mergeable_panes(request.panes, context.env)
    return await merges.sync_panes(
        sort_parents_first(panes), context.caller, fetch=request.fetch, resolve=request.resolve
    )


@register_handler
async def handle_retarget_pane(context: RequestContext, request: RetargetPane) -> str:
    pane = context.find_pane(request.pane)
    await context.services.merges.retarget_pane(pane, request.branch)
    return pane.clone.target


@register_handler
async def handle_undo_merge(context: RequestContext, request: UndoMerge) -> list[MergeAttempt]:
    return await context.services.merge_history.undo_merge(request.number, context.caller)


@register_handler
async def handle_find_last_merge(context: RequestContext, request: FindLastMerge) -> list[MergeAttempt]:
    return await context.services.merge_history.find_last_merge(context.caller)


@register_handler
async def handle_list_merges(context: RequestContext, request: ListMerges) -> list[MergeAttempt]:
    return await context.services.merge_history.list_attempts(context.caller, request.limit)


@register_handler
async def handle_read_merge_output(context: RequestContext, request: ReadMergeOutput) -> str:
    return await context.services.merge_history.read_output(request.number, context.caller)
