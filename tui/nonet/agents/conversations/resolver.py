"""Determines which of an agent's conversations belongs to a pane."""

import re
import time
from pathlib import Path
lazy from collections.abc import Collection, Mapping

from nonet.agents.conversations.codex import CodexStore
from nonet.agents.conversations.copilot import CopilotStore
from nonet.agents.conversations.gemini import GeminiStore
from nonet.agents.conversations.opencode import OpencodeStore
from nonet.agents.conversations.pi import PiStore
from nonet.agents.conversations.store import Conversation, ConversationQuery, ConversationStore, DefaultStore
from nonet.config.profiles import Profile, compile_screen_pattern
from nonet.util.untrusted_files import read_file_end

ID_FILE_NAME = "conversation"

_VALID_ID = re.compile(r"\w[\w.-]{0,199}")
_STORES: dict[str, ConversationStore] = {
    "": DefaultStore(),
    "codex": CodexStore(),
    "copilot": CopilotStore(),
    "gemini": GeminiStore(),
    "opencode": OpencodeStore(),
    "pi": PiStore(),
}


def get_conversation_store(profile: Profile) -> ConversationStore:
    return _STORES[profile.store]


def record_observation(
    conversation: Conversation, profile: Profile, title: str, *, is_new_turn: bool, is_idle: bool = False
) -> None:
    """Update `conversation` from the terminal's `title` and the agent's state."""
    if is_new_turn:
        conversation.turn_at, conversation.exact = time.time(), False
    if is_idle and conversation.idle_at < conversation.turn_at:
        conversation.idle_at = time.time()
    conversation.id = _extract_id(profile.id_in_title, title) or conversation.id
    if title and get_conversation_store(profile).uses_terminal_title:
        conversation.title = title


def record_exit_screen(conversation: Conversation, profile: Profile, lines: list[str]) -> None:
    """Set the id of `conversation` if the agent printed it in `lines`, its final screen."""
    if conversation_id := _extract_id(profile.id_at_exit, "".join(lines)):
        conversation.id, conversation.exact = conversation_id, True


def find_resumable_id(
    profile: Profile,
    conversation: Conversation,
    *,
    directory: Path,
    state_directory: Path,
    env: Mapping[str, str],
    claimed_ids: Collection[str] = (),
) -> str:
    """Return the id to resume, or an empty string if there is none or it is ambiguous. May block.

    `claimed_ids` are the conversations of other panes.
    """
    if not profile.resume:
        return ""
    if (observed_id := read_observed_id(profile, conversation, state_directory)) != conversation.id:
        return observed_id
    query = ConversationQuery(conversation, profile, directory, env, claimed_ids, state_directory)
    return get_conversation_store(profile).find_conversation_id(query)


def read_observed_id(profile: Profile, conversation: Conversation, state_directory: Path) -> str:
    """Return the id that the agent last wrote to its id file, or else that of `conversation`. May block."""
    content = read_file_end(state_directory / ID_FILE_NAME) if profile.id_in_file else b""
    return _extract_id(profile.id_in_file, content.decode(errors="replace")) or conversation.id


def is_valid_id(text: str) -> bool:
    """Return whether `text` is safe as an argument, in a file name and in a glob pattern."""
    return bool(_VALID_ID.fullmatch(text))


def _extract_id(pattern: str, text: str) -> str:
    """Return the last match of `pattern` in `text` if it is a valid id, or else an empty string."""
    matches = compile_screen_pattern(pattern).findall(text) if pattern else []
    return matches[-1] if matches and isinstance(matches[-1], str) and is_valid_id(matches[-1]) else ""
