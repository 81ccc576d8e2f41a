"""The tokens, cost and plan limits of an agent."""

lazy from collections.abc import Iterable, Sequence

from msgspec import Struct


class Usage(Struct, frozen=True, omit_defaults=True):
    """The totals of a pane, or of several. What is unknown is None, never 0."""

    model: str | None = None
    """The model of the last response."""
    input_tokens: int | None = None
    """Without the tokens that were read from the cache or written to it."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    """With reasoning."""
    cost_usd: float | None = None
    is_cost_estimated: bool = False
    """`cost_usd` comes from a price list, not from the agent."""
    is_cost_partial: bool = False
    """This is a sum, and the cost of one of its terms is unknown."""
    context_percent: float | None = None

    @property
    def total_tokens(self) -> int | None:
        counts = (self.input_tokens, self.cache_read_tokens, self.cache_write_tokens, self.output_tokens)
        return _sum_known_counts(counts)


def sum_usages(usages: Sequence[Usage]) -> Usage:
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    return Usage(
        input_tokens=_sum_known_counts(usage.input_tokens for usage in usages),
        cache_read_tokens=_sum_known_counts(usage.cache_read_tokens for usage in usages),
        cache_write_tokens=_sum_known_counts(usage.cache_write_tokens for usage in usages),
        output_tokens=_sum_known_counts(usage.output_tokens for usage in usages),
        cost_usd=sum(costs) if costs else None,
        is_cost_estimated=any(usage.is_cost_estimated for usage in usages),
        is_cost_partial=any(
            usage.is_cost_partial or (usage.total_tokens and usage.cost_usd is None) for usage in usages
        ),
    )


def _sum_known_counts(counts: Iterable[int | None]) -> int | None:
    known_counts = [count for count in counts if count is not None]
    return sum(known_counts) if known_counts else None


class PlanLimit(Struct, frozen=True):
    """One rate-limit window of the user's subscription."""

    window_minutes: int
    used_percent: float
    resets_at: float | None = None
    """In seconds since the epoch."""
