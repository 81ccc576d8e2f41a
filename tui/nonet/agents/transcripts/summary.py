"""Derives a pane's task, last reply and usage from its index."""

import sqlite3
lazy from collections.abc import Collection

from nonet.agents.transcripts.database import ConversationState
from nonet.model.transcript import EntryKind, TranscriptSummary
from nonet.model.usage import Usage

_MAX_TITLE_CHARACTERS = 300


def build_summary(
    index: sqlite3.Connection,
    conversations: Collection[ConversationState],
    task_time: float,
    observed_id: str,
) -> TranscriptSummary:
    """Summarize the index. The task, the title and the reply are those since `task_time`.

    `observed_id` is the conversation that the agent has open, if it reports that.
    """
    last_entry = index.execute("SELECT conversation FROM entries ORDER BY time DESC, rowid DESC LIMIT 1")
    current_ids = [observed_id, *(id for (id,) in last_entry)]
    by_id = {conversation.id: conversation for conversation in conversations}
    if not (current := next((by_id[id] for id in current_ids if id in by_id), None)):
        return TranscriptSummary()
    first_prompt = index.execute(
        "SELECT text, conversation FROM entries WHERE kind = 'prompt' AND time >= ? "
        "ORDER BY time, rowid LIMIT 1",
        [task_time],
    )
    task, first_id = first_prompt.fetchone() or ("", "")
    last_reply = index.execute(
        "SELECT kind, text, time, rowid FROM entries WHERE (is_final OR kind = 'unreadable') AND time >= ? "
        "ORDER BY time DESC, rowid DESC LIMIT 1",
        [task_time],
    )
    kind, reply, reply_time, reply_id = last_reply.fetchone() or ("", "", 0.0, 0)
    prompts = index.execute("SELECT time, rowid FROM entries WHERE kind = 'prompt' ORDER BY 1 DESC, 2 DESC")
    last_prompt = prompts.fetchone() or (0.0, 0)
    problem = next((conversation.problem for conversation in conversations if conversation.problem), "")
    unlisted_model = index.execute("SELECT 1 FROM responses WHERE is_estimated AND cost IS NULL LIMIT 1")
    usage, known_cost = _sum_usage(index, conversations, current)
    return TranscriptSummary(
        conversation_id=current.id,
        task=task,
        title=by_id[first_id].title[:_MAX_TITLE_CHARACTERS] if first_id else "",
        prompt_time=last_prompt[0],
        turn_end_time=current.turn_end_time,
        reply=reply if kind == EntryKind.REPLY else "",
        is_reply_outdated=kind == EntryKind.REPLY and (reply_time, reply_id) < last_prompt,
        reply_time=reply_time if kind == EntryKind.REPLY else 0.0,
        failure=current.failure,
        failure_time=current.failure_time if current.failure else 0.0,
        usage=None if problem else usage,
        min_cost_usd=known_cost,
        is_cost_unknown=bool(problem or unlisted_model.fetchone()),
        limits=next((other.limits for other in (current, *reversed(by_id.values())) if other.limits), ()),
        entry_count=index.execute("SELECT coalesce(max(rowid), 0) FROM entries").fetchone()[0],
        problem=problem,
    )


def _sum_usage(
    index: sqlite3.Connection, conversations: Collection[ConversationState], current: ConversationState
) -> tuple[Usage | None, float]:
    """Return the usage, and the cost of the responses that have a price, which may not be all of them."""
    cost, is_estimated, is_cost_complete = 0.0, False, True
    for conversation in conversations:
        subtotal, estimate_count, unpriced_count = _sum_unreported_costs(index, conversation)
        cost += subtotal + (conversation.reported_cost if conversation.reported_until else 0)
        is_estimated |= bool(estimate_count)
        is_cost_complete &= not unpriced_count
    cost = round(cost, 8)
    totals = "SELECT sum(input), sum(cache_read), sum(cache_write), sum(output) FROM totals"
    input_tokens, cache_read_tokens, cache_write_tokens, output_tokens = index.execute(totals).fetchone()
    if input_tokens is None:
        return None, cost
    window = current.context_window or current.listed_context_windows.get(current.model)
    usage = Usage(
        model=next((other.model for other in (current, *conversations) if other.model), None),
        input_tokens=input_tokens,
        cache_read_tokens=cache_read_tokens,
        cache_write_tokens=cache_write_tokens,
        output_tokens=output_tokens,
        cost_usd=cost if is_cost_complete else None,
        is_cost_estimated=is_cost_complete and is_estimated,
        context_percent=round(100 * tokens / window, 2)
        if window and (tokens := current.context_tokens)
        else None,
    )
    return usage, cost


def _sum_unreported_costs(
    index: sqlite3.Connection, conversation: ConversationState
) -> tuple[float, int, int]:
    """Return the cost of what `reported_cost` lacks, and its counts of estimated and unpriced responses."""
    if conversation.reported_until:
        rows = index.execute(
            "SELECT total(cost), total(is_estimated), total(cost IS NULL) FROM responses "
            "WHERE conversation = ? AND time > ?",
            (conversation.id, conversation.reported_until),
        )
    else:
        query = "SELECT cost, estimate_count, unpriced_count FROM totals WHERE conversation = ?"
        rows = index.execute(query, [conversation.id])
    return rows.fetchone() or (0.0, 0, 0)
