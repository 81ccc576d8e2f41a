"""The interface to a CLI's conversation storage, which nonet reads and never writes."""

from pathlib import Path
from typing import NamedTuple, Protocol
lazy from collections.abc import Callable, Collection, Mapping

import msgspec

from nonet.config.profiles import Profile
lazy from nonet.sandbox.private_state import locate_agent_path

CLOCK_TOLERANCE_SECONDS = 0.5


class Conversation(msgspec.Struct):
    """What nonet has observed of a pane's conversation. Times are seconds since the epoch."""

    id: str = ""
    turn_at: float = 0.0  # the start of the last turn, or 0 if there was none
    idle_at: float = 0.0  # the end of that turn, if it has ended
    title: str = ""  # the terminal's title after that turn
    exact: bool = False  # the agent printed this id when it exited


class ConversationQuery(NamedTuple):
    """Identifies the pane whose conversation is searched for."""

    conversation: Conversation
    profile: Profile
    directory: Path
    env: Mapping[str, str]
    claimed_ids: Collection[str]  # the conversations of other panes
    agent_directory: Path

    def locate_root(self, get_root: Callable[[Mapping[str, str]], Path]) -> Path:
        """Return where the directory that `get_root` names is stored. A sandboxed pane has its own."""
        return locate_agent_path(self.agent_directory, get_root(self.env))


class StoredConversation(NamedTuple):
    id: str
    created_at: float
    modified_at: float
    title: str = ""


class ConversationStore(Protocol):
    """The storage format of one CLI. `Profile.store` selects the implementation."""

    uses_terminal_title: bool
    """Whether the search needs `Conversation.title`. Otherwise a title change causes no disk write."""

    def find_conversation_id(self, query: ConversationQuery) -> str:
        """Return the id to resume, or an empty string if there is none or it is ambiguous. May block."""


class DefaultStore:
    """For a CLI whose storage nonet doesn't read: the observed id is valid once it has had a turn."""

    uses_terminal_title = False

    def find_conversation_id(self, query: ConversationQuery) -> str:
        return find_id_by_activity(query, lambda query, since: [])


def find_id_by_activity(
    query: ConversationQuery,
    list_conversations: Callable[[ConversationQuery, float], list[StoredConversation]],
) -> str:
    """Search among the conversations that were modified since the start of the pane's last turn."""
    conversation = query.conversation
    if conversation.exact:
        return conversation.id
    if not conversation.turn_at:
        return ""
    candidates = list_conversations(query, conversation.turn_at - CLOCK_TOLERANCE_SECONDS)
    unclaimed = [candidate for candidate in candidates if candidate.id not in query.claimed_ids]
    return select_conversation_id(unclaimed, conversation)


def select_conversation_id(candidates: list[StoredConversation], conversation: Conversation) -> str:
    """Return the id of the only one of `candidates` that matches `conversation`, or else the observed id."""
    if any(candidate.id == conversation.id for candidate in candidates):
        return conversation.id
    title = conversation.title.partition(" | ")[2].rstrip(".…")
    matches = [
        candidate
        for candidate in candidates
        if candidate.created_at <= conversation.turn_at and candidate.title.startswith(title)
    ]
    if len(matches) > 1 and conversation.idle_at > conversation.turn_at:
        start_time, end_time = conversation.turn_at, conversation.idle_at + CLOCK_TOLERANCE_SECONDS
        matches = [match for match in matches if start_time <= match.modified_at <= end_time]
    return matches[0].id if len(matches) == 1 else conversation.id
