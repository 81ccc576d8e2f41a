"""Handlers for reviewing a pane's changes."""

from nonet.diff.flags import find_flags
from nonet.model.clone import Snapshot
from nonet.model.review import Flag, Review, TaskSummary
from nonet.protocol.review import (
    CreatePartialSnapshot,
    FindFlags,
    FinishRound,
    LocateLine,
    MarkViewed,
    OpenReview,
    ReadTaskSummary,
    RecordReview,
    SaveComment,
    SendComments,
)
from nonet.review.comments import save_comment
from nonet.review.partial_snapshot import create_partial_snapshot
from nonet.review.rounds import map_line_to_clone, read_commits
from nonet.review.store import mark_viewed
from nonet.server.connection import RequestContext, register_handler
from nonet.server.handlers.diff import run_diff_job


@register_handler
async def handle_open_review(context: RequestContext, request: OpenReview) -> Review:
    return await context.services.reviews.open_review(context.find_pane(request.pane), request)


@register_handler
async def handle_find_flags(context: RequestContext, request: FindFlags) -> list[Flag]:
    return await run_diff_job(context, request.pane, find_flags, request.comparison)


@register_handler
async def handle_mark_viewed(context: RequestContext, request: MarkViewed) -> None:
    clone = context.find_pane(request.pane).clone
    await context.services.worker.run_job(mark_viewed, clone, request.versions, request.viewed)


@register_handler
async def handle_save_comment(context: RequestContext, request: SaveComment) -> None:
    await context.services.worker.run_job(
        save_comment, context.find_pane(request.pane).clone, request.comment
    )


@register_handler
async def handle_send_comments(context: RequestContext, request: SendComments) -> None:
    pane = context.find_pane(request.pane)
    await context.services.reviews.send_comments(pane, request.preview, request.ids, request.message)


@register_handler
async def handle_finish_round(context: RequestContext, request: FinishRound) -> None:
    await context.services.reviews.finish_round(context.find_pane(request.pane), request.preview)


@register_handler
async def handle_record_review(context: RequestContext, request: RecordReview) -> None:
    await context.services.reviews.record_review(
        context.find_pane(request.pane), request.preview, request.unseen
    )


@register_handler
async def handle_create_partial_snapshot(context: RequestContext, request: CreatePartialSnapshot) -> Snapshot:
    clone = context.find_pane(request.pane).clone
    return await context.services.worker.run_job(
        create_partial_snapshot, clone, request.snapshot, request.preview, request.exclusions
    )


@register_handler
async def handle_read_task_summary(context: RequestContext, request: ReadTaskSummary) -> TaskSummary:
    pane = context.find_pane(request.pane)
    commits = await context.services.worker.run_job(read_commits, pane.clone, request.snapshot, request.base)
    return TaskSummary(pane.record.prompt or pane.task, commits)


@register_handler
async def handle_locate_line(context: RequestContext, request: LocateLine) -> int:
    clone = context.find_pane(request.pane).clone
    return await context.services.worker.run_job(
        map_line_to_clone, clone, request.snapshot, request.version, request.line
    )
