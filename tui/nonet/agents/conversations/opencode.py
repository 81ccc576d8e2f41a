"""OpenCode's conversations: rows of a database, which its `session list` command prints."""

import logging
import threading
from contextlib import suppress
from pathlib import Path
lazy import subprocess

import msgspec

from nonet.agents.conversations.locations import get_opencode_directory
from nonet.agents.conversations.store import ConversationQuery, StoredConversation, find_id_by_activity
from nonet.sandbox.mark import is_untrusted
lazy from nonet.agents.conversations.opencode_database import list_sessions

_logger = logging.getLogger(__name__)

_LIST_TIMEOUT_SECONDS = 30
_list_lock = threading.Lock()  # Each `session list` starts the whole agent, on one shared database.


class _ListedSession(msgspec.Struct):
    id: str
    title: str
    directory: str
    created: int  # milliseconds since the epoch
    updated: int


class OpencodeStore:
    uses_terminal_title = True

    def find_conversation_id(self, query: ConversationQuery) -> str:
        return find_id_by_activity(query, _list_conversations)


def _list_conversations(query: ConversationQuery, since: float) -> list[StoredConversation]:
    if is_untrusted(query.directory):  # There, the command would load the plugins that the agent has written.
        with suppress(OSError):
            return list_sessions(query.locate_root(get_opencode_directory), query.directory, since)
        return []
    argv = [
        *query.profile.wrapper,
        query.profile.build_argv(query.env)[0],
        "session",
        "list",
        "--format",
        "json",
    ]
    try:
        with _list_lock:
            result = subprocess.run(
                argv,
                cwd=query.directory,
                env=query.env,
                input=b"",
                capture_output=True,
                timeout=_LIST_TIMEOUT_SECONDS,
            )
        sessions = msgspec.json.decode(result.stdout or b"[]", type=list[_ListedSession])
    except (OSError, subprocess.TimeoutExpired, msgspec.DecodeError) as error:
        _logger.warning("Can't list OpenCode's sessions in %s: %s", query.directory, error)
        return []
    return [
        StoredConversation(session.id, session.created / 1000, session.updated / 1000, session.title)
        for session in sessions
        if Path(session.directory) == query.directory.resolve() and session.updated / 1000 >= since
    ]
