"""Estimates costs and context sizes with genai-prices, whose import takes a third of a second."""

import sqlite3
from datetime import UTC, datetime

lazy import genai_prices

from nonet.agents.transcripts.database import ConversationState
from nonet.agents.transcripts.recorder import Tokens
from nonet.util.job_context import raise_if_cancelled

_UNPRICED_QUERY = """
SELECT rowid, model, time, input, output, cache_read, cache_write, cache_write_1h FROM responses
INDEXED BY unpriced_responses WHERE is_estimated IS NULL AND conversation = ? AND time > ?
"""


def load_price_list() -> None:
    _calculate_price("gpt-4o", Tokens(0, 0), None)


def needs_prices(index: sqlite3.Connection, conversation: ConversationState) -> bool:
    rows = index.execute(f"{_UNPRICED_QUERY} LIMIT 1", (conversation.id, conversation.reported_until))
    return bool(rows.fetchall()) or _needs_context_window(conversation)


def apply_prices(index: sqlite3.Connection, conversation: ConversationState, limit: int) -> None:
    """Price up to `limit` responses that the agent's figures don't cover, each by its own size and date."""
    rows = index.execute(f"{_UNPRICED_QUERY} LIMIT ?", (conversation.id, conversation.reported_until, limit))
    for row_id, model, time, *counts in rows.fetchall():
        raise_if_cancelled()
        price = _calculate_price(model, Tokens(*counts), time)
        cost = float(price.total_price) if price else None
        index.execute("UPDATE responses SET cost = ?, is_estimated = 1 WHERE rowid = ?", (cost, row_id))
    if _needs_context_window(conversation):
        price = _calculate_price(conversation.model, Tokens(0, 0), None)
        conversation.listed_context_windows[conversation.model] = (price and price.model.context_window) or 0


def _needs_context_window(conversation: ConversationState) -> bool:
    is_known = conversation.context_window or conversation.model in conversation.listed_context_windows
    return bool(conversation.model) and not is_known


def _calculate_price(
    model: str, tokens: Tokens, time: float | None
) -> genai_prices.types.PriceCalculation | None:
    """Return None if the price list doesn't have `model`, or rejects `tokens`."""
    try:
        usage = genai_prices.Usage(
            input_tokens=tokens.input + (tokens.cache_read or 0) + (tokens.cache_write or 0),
            cache_read_tokens=tokens.cache_read or 0,
            cache_write_tokens=tokens.cache_write or 0,
            cache_write_1h_tokens=tokens.cache_write_1h or None,
            output_tokens=tokens.output,
        )
        timestamp = datetime.fromtimestamp(time, UTC) if time else None
        name = model.rpartition("/")[2].removesuffix("[1m]")
        return genai_prices.calc_price(usage, name, genai_request_timestamp=timestamp)
    except LookupError, ValueError, OverflowError:
        return None
