"""Handlers for issues and pull requests."""

from nonet.model.pull_request import FeedbackMessage, PullRequestStatus, PullRequestText, StartPoint
from nonet.protocol.pull_requests import (
    ListStartPoints,
    ProposePullRequest,
    ReadFeedback,
    RefreshPullRequest,
    SendFeedback,
)
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_list_start_points(context: RequestContext, request: ListStartPoints) -> list[StartPoint]:
    return await context.services.start_points.list_start_points(
        context.caller, from_forge=request.from_forge
    )


@register_handler
async def handle_propose_pull_request(
    context: RequestContext, request: ProposePullRequest
) -> PullRequestText | None:
    pane = context.find_pane(request.pane)
    return await context.services.pull_requests.propose_text(pane, request.snapshot, request.message)


@register_handler
async def handle_refresh_pull_request(
    context: RequestContext, request: RefreshPullRequest
) -> PullRequestStatus:
    return await context.services.pull_requests.refresh_status(
        context.find_pane(request.pane), context.caller.env
    )


@register_handler
async def handle_read_feedback(context: RequestContext, request: ReadFeedback) -> FeedbackMessage:
    return await context.services.pull_requests.read_feedback(context.find_pane(request.pane))


@register_handler
async def handle_send_feedback(context: RequestContext, request: SendFeedback) -> None:
    pane = context.find_pane(request.pane)
    await context.services.pull_requests.send_feedback(pane, request.message, context.caller)
