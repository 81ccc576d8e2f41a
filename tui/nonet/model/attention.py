"""Orders the panes that need the user, and words their notifications."""

from typing import Literal
lazy from collections.abc import Collection, Iterable, Mapping

from nonet.model.agent import AgentState, AgentStatus

type AttentionEvent = Literal["blocked", "failed", "finished", "exited", "undelivered"]


def get_urgency_rank(status: AgentStatus) -> int:
    """Return a sort key that puts blocked panes first, and failed ones next."""
    return {AgentState.BLOCKED: 0, AgentState.FAILED: 1}.get(status.displayed_state, 2)


def find_next_needing_user[Key](
    statuses: Mapping[Key, AgentStatus], focused: Key | None, to_review: Collection[Key] = ()
) -> Key | None:
    """Return the pane to focus after `focused`: blocked, failed, finished, then `to_review`; oldest first.

    Repeated calls cycle through them all, but never leave the only blocked pane.
    """
    if [key for key, status in statuses.items() if status.state is AgentState.BLOCKED] == [focused]:
        return focused
    order = sorted(
        (key for key, status in statuses.items() if status.needs_user or key in to_review),
        key=lambda key: (get_urgency_rank(statuses[key]), not statuses[key].needs_user, statuses[key].since),
    )
    if focused in order:
        return order[(order.index(focused) + 1) % len(order)]
    return order[0] if order else None


def format_window_title(session: str, statuses: Iterable[AgentStatus]) -> str:
    waiting_count = sum(status.needs_user for status in statuses)
    return f"({waiting_count}) {session} · nonet" if waiting_count else f"{session} · nonet"


def is_new_failure(before: AgentStatus, after: AgentStatus) -> bool:
    """Return whether a turn fails in this change of status. A restart only brings a failure back."""
    has_failed_again = before.state is AgentState.FAILED and before.since != after.since
    return after.state is AgentState.FAILED and (before.failure is None or has_failed_again)


def detect_attention_event(before: AgentStatus, after: AgentStatus) -> AttentionEvent | None:
    """Return the event to notify the user of when a status changes from `before` to `after`, if any."""
    if after.failed_count > before.failed_count:
        return "undelivered"
    if after.state is AgentState.FAILED:
        return "failed" if is_new_failure(before, after) else None
    if after.state is before.state or not after.needs_user:
        return None
    if after.state is AgentState.BLOCKED:
        return "blocked"
    if after.state is AgentState.EXITED:
        return "exited"
    return None if before.unread else "finished"  # An unread mark survives a stop, and is no new event.


def describe_attention_event(event: AttentionEvent, status: AgentStatus) -> str:
    """Return the text that follows the pane's name in a notification."""
    match event:
        case "blocked":
            return f"needs you: {status.detail}" if status.detail else "needs you"
        case "failed":
            return f"has failed: {status.detail}"
        case "finished":
            return "has finished"
        case "exited":
            return f"has ended: {status.detail}"
        case "undelivered":
            return "didn't take a message"
