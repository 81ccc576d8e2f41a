"""Gemini CLI's conversations: JSON Lines files whose first line identifies the session and the project."""

from datetime import datetime
from pathlib import Path
lazy import hashlib

import msgspec

from nonet.agents.conversations.locations import get_gemini_directory
from nonet.agents.conversations.store import ConversationQuery, StoredConversation, find_id_by_activity
from nonet.util.untrusted_files import get_modification_time, read_first_record


class _ChatHeader(msgspec.Struct, rename="camel"):
    session_id: str
    project_hash: str
    start_time: datetime
    kind: str = "main"


class GeminiStore:
    uses_terminal_title = False

    def find_conversation_id(self, query: ConversationQuery) -> str:
        return find_id_by_activity(query, _list_conversations)


def _list_conversations(query: ConversationQuery, since: float) -> list[StoredConversation]:
    return list_gemini_conversations(query.locate_root(get_gemini_directory), query.directory, since)


def list_gemini_conversations(root: Path, directory: Path, since: float) -> list[StoredConversation]:
    """Return the conversations under `root` that were started in `directory` and modified after `since`."""
    project_hash = hashlib.sha256(bytes(directory.resolve())).hexdigest()
    conversations = {}
    for path in root.glob("tmp/*/chats/*.jsonl"):
        if (modified_at := get_modification_time(path)) < since:
            continue
        header = read_first_record(path, _ChatHeader)
        if header and header.project_hash == project_hash and header.kind == "main":
            conversations[header.session_id] = StoredConversation(
                header.session_id, header.start_time.timestamp(), modified_at
            )
    return list(conversations.values())
