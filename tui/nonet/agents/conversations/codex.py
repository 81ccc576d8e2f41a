"""Codex's conversations: one rollout file each, named after its id."""

import glob

from nonet.agents.conversations.locations import get_codex_directory
from nonet.agents.conversations.store import ConversationQuery

_UUID_LENGTH = 36


class CodexStore:
    uses_terminal_title = False

    def find_conversation_id(self, query: ConversationQuery) -> str:
        """Return the full id for the observed one, which Codex truncates in the terminal's title."""
        if not (prefix := query.conversation.id):
            return ""
        for path in query.locate_root(get_codex_directory).glob(
            f"sessions/*/*/*/rollout-*-{glob.escape(prefix)}*"
        ):
            return path.name[path.name.index(prefix) :][:_UUID_LENGTH]
        return prefix if len(prefix) == _UUID_LENGTH else ""
