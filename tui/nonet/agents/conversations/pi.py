"""Pi's conversations: JSON Lines files, in a directory that is named after the working directory."""

import re
from datetime import datetime
from pathlib import Path
lazy from collections.abc import Mapping

import msgspec

from nonet.agents.conversations.store import ConversationQuery, StoredConversation, find_id_by_activity
from nonet.util.untrusted_files import get_modification_time, read_first_record


class _SessionHeader(msgspec.Struct):
    id: str
    timestamp: datetime


class PiStore:
    uses_terminal_title = False

    def find_conversation_id(self, query: ConversationQuery) -> str:
        root = query.locate_root(get_pi_directory)
        return find_id_by_activity(
            query, lambda _, since: list_pi_conversations(root, query.directory, since)
        )


def get_pi_directory(env: Mapping[str, str]) -> Path:
    return Path(env.get("PI_CODING_AGENT_DIR") or Path(env.get("HOME", ""), ".pi/agent"))


def get_pi_session_directory(root: Path, directory: Path) -> Path:
    name = re.sub(r"[/\\:]", "-", str(directory.resolve()).removeprefix("/"))
    return root / "sessions" / f"--{name}--"


def list_pi_conversations(root: Path, directory: Path, since: float) -> list[StoredConversation]:
    """Return the conversations under `root` that were started in `directory` and modified after `since`."""
    return [
        StoredConversation(header.id, header.timestamp.timestamp(), modified_at)
        for path in get_pi_session_directory(root, directory).glob("*.jsonl")
        if (modified_at := get_modification_time(path)) >= since
        and (header := read_first_record(path, _SessionHeader))
    ]
