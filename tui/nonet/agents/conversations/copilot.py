"""Copilot CLI's conversations: a directory for each, with a JSON Lines file of its events."""

from datetime import datetime
from pathlib import Path
lazy from collections.abc import Mapping

import msgspec

from nonet.agents.conversations.store import ConversationQuery, StoredConversation, find_id_by_activity
from nonet.util.untrusted_files import get_modification_time, read_first_record


class _Context(msgspec.Struct):
    cwd: str


class _StartData(msgspec.Struct):
    context: _Context


class _StartEvent(msgspec.Struct):
    timestamp: datetime
    data: _StartData


class CopilotStore:
    uses_terminal_title = False

    def find_conversation_id(self, query: ConversationQuery) -> str:
        root = query.locate_root(get_copilot_directory)
        return find_id_by_activity(
            query, lambda _, since: list_copilot_conversations(root, query.directory, since)
        )


def get_copilot_directory(env: Mapping[str, str]) -> Path:
    return Path(env.get("COPILOT_HOME") or Path(env.get("HOME", ""), ".copilot"))


def list_copilot_conversations(root: Path, directory: Path, since: float) -> list[StoredConversation]:
    """Return the conversations under `root` that were started in `directory` and modified after `since`."""
    return [
        StoredConversation(path.parent.name, event.timestamp.timestamp(), modified_at)
        for path in root.glob("session-state/*/events.jsonl")
        if (modified_at := get_modification_time(path)) >= since
        and (event := read_first_record(path, _StartEvent))
        and Path(event.data.context.cwd) == directory.resolve()
    ]
