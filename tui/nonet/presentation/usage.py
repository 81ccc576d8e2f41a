"""Formats tokens, costs and plan limits."""

import time

from nonet.model.usage import PlanLimit, Usage
from nonet.util.text import format_duration

WARNING_PERCENT = 80


def format_tokens(count: int) -> str:
    """Format `count` with about three digits, such as `12.3k`."""
    for scale, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= scale * 0.9995:
            return f"{count / scale:.3g}{suffix}"
    return str(count)


def format_cost(usage: Usage) -> str:
    """Return the cost, after `~` if it is an estimate and `≥` if a part is unknown, or an empty string."""
    if usage.cost_usd is None:
        return ""
    prefix = "≥" if usage.is_cost_partial else "~" if usage.is_cost_estimated else ""
    return f"{prefix}${usage.cost_usd:,.{3 if 0 < usage.cost_usd < 0.1 else 2}f}"


def format_context(usage: Usage) -> str:
    percent = usage.context_percent
    return "" if percent is None else "<1%" if percent < 1 else f"{percent:.0f}%"


def format_usage(usage: Usage | None, budget_usd: float | None = None, *, is_compact: bool = False) -> str:
    """Return one line such as `~$0.42 · 1.2M tok · 37% ctx`, without what is unknown."""
    if not usage:
        return ""
    tokens, context = usage.total_tokens, format_context(usage)
    cost = f"{format_cost(usage)}/{budget_usd:,.4g}" if budget_usd and usage.cost_usd else format_cost(usage)
    parts = cost, tokens and format_tokens(tokens) + " tok" * (not is_compact), context and f"{context} ctx"
    return (" " if is_compact else " · ").join(part for part in parts if part)


def list_current_limits(limits: tuple[PlanLimit, ...]) -> list[PlanLimit]:
    """Return `limits` without the windows that have reset since the agent reported them."""
    return [limit for limit in limits if limit.resets_at is None or limit.resets_at > time.time()]


def format_limit(limit: PlanLimit, *, with_reset: bool = False) -> str:
    """Return a text such as `5h 42%`, or with `with_reset`, `5h 42% (resets in 2h)`."""
    text = f"{format_duration(limit.window_minutes * 60)} {limit.used_percent:.0f}%"
    if with_reset and limit.resets_at:
        text += f" (resets in {format_duration(limit.resets_at - time.time())})"
    return text
