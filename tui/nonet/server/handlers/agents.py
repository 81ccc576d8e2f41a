"""Handlers for agent states and directory trust."""

from pathlib import Path

from nonet.protocol.agents import ExplainState, Explanation, SetDirectoryTrust
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_explain_state(context: RequestContext, request: ExplainState) -> Explanation:
    services, pane = context.services, context.find_pane(request.pane)
    explanation = services.agents.explain_state(pane)
    summary = await services.transcripts.refresh_summary(pane)
    explanation.transcript_entry_count = summary.entry_count
    explanation.transcript_problem = services.transcripts.describe_absence(pane.record, summary)
    return explanation


@register_handler
async def handle_set_directory_trust(context: RequestContext, request: SetDirectoryTrust) -> Path:
    pane = context.find_pane(request.pane) if request.pane else None
    return await context.services.projects.set_directory_trust(pane, request.trusted, context.caller)
