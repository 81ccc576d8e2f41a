"""OpenCode's transcripts: the messages and parts of a session, which are rows of one SQLite database."""

from pathlib import Path
from typing import Any
lazy from collections.abc import Iterator, Mapping

from msgspec import Raw, Struct, field

from nonet.agents.conversations.locations import get_opencode_directory
from nonet.agents.conversations.opencode_database import list_sessions, open_database
from nonet.agents.conversations.store import StoredConversation
from nonet.agents.transcripts.database import ConversationState
from nonet.agents.transcripts.formats.base import PARSE_ERRORS, TranscriptFormat
from nonet.agents.transcripts.recorder import (
    Cost,
    ExitCode,
    Recorder,
    TokenCount,
    Tokens,
    format_replacement_diff,
)
from nonet.model.approval import ToolCall
from nonet.model.failure import classify_failure
from nonet.util.untrusted_files import decode_json, decode_record

_OVERLAP_MS = 2000  # A row may be committed after one with a later time.
_CHANGED_MESSAGES_QUERY = """
SELECT id, CAST(time_created AS INTEGER), CAST(time_updated AS INTEGER), CAST(data AS BLOB) FROM message
WHERE session_id = ?1 AND (
    time_updated > ?2 OR id IN (SELECT message_id FROM part WHERE session_id = ?1 AND time_updated > ?2)
) ORDER BY time_created, id
"""
_LAST_PARTS_QUERY = """
SELECT CAST(id AS TEXT), CAST(data AS BLOB) FROM part WHERE message_id = (
    SELECT id FROM message WHERE session_id = ? AND json_extract(data, '$.role') = 'assistant'
    ORDER BY time_created DESC, id DESC LIMIT 1
) ORDER BY id
"""
_DESCENDANTS_QUERY = """
WITH RECURSIVE family(id) AS (
    SELECT id FROM session WHERE id = ?
    UNION SELECT session.id FROM session JOIN family ON parent_id = family.id
) SELECT CAST(id AS TEXT) FROM family
"""


class _Cache(Struct):
    read: TokenCount
    write: TokenCount


class _Tokens(Struct):
    input: TokenCount
    output: TokenCount
    reasoning: TokenCount
    cache: _Cache


class _ErrorData(Struct, rename="camel"):
    message: str = ""
    status_code: int | None = None


class _Error(Struct):
    name: str
    data: _ErrorData = field(default_factory=_ErrorData)


class _Message(Struct):
    role: str
    model_id: str = field(default="", name="modelID")
    tokens: _Tokens | None = None
    cost: Cost = 0
    finish: str | None = None
    error: _Error | None = None
    summary: Raw = Raw()


class _PatchedFile(Struct, rename="camel"):
    file_path: str
    patch: str = ""
    diff: str = ""


class _Metadata(Struct):
    exit: ExitCode | None = None
    diff: str = ""
    files: list[_PatchedFile] = []


class _Interval(Struct):
    end: float | None = None


class _ToolState(Struct):
    status: str
    input: dict[str, Any] = {}
    output: str = ""
    error: str = ""
    metadata: Raw = Raw()
    time: _Interval | None = None


class _Part(Struct):
    type: str
    text: str = ""
    synthetic: bool = False
    tool: str = ""
    state: _ToolState | None = None


class OpencodeFormat(TranscriptFormat):
    """A stream is a session's id, and a cursor's offset is the last `time_updated` of its messages."""

    def get_root(self, env: Mapping[str, str], agent_directory: Path) -> Path:
        return get_opencode_directory(env)

    def list_conversations(self, root: Path, directory: Path, since: float) -> list[StoredConversation]:
        return list_sessions(root, directory, since)

    def find_streams(self, conversation: ConversationState, directory: Path) -> dict[str, bool]:
        with open_database(Path(conversation.root)) as database:
            return {
                id: id != conversation.id for (id,) in database.execute(_DESCENDANTS_QUERY, [conversation.id])
            }

    def list_pending_calls(self, conversation: ConversationState, directory: Path) -> list[ToolCall]:
        session_ids = self.find_streams(conversation, directory)
        with open_database(Path(conversation.root)) as database:
            rows = [row for id in session_ids for row in database.execute(_LAST_PARTS_QUERY, [id])]
        parts = ((id, decode_record(data, _Part)) for id, data in rows)
        return [
            ToolCall(id, part.tool, part.state.input)
            for id, part in parts
            if part.state and part.state.status in ("pending", "running")
        ]

    def read_stream(self, recorder: Recorder, tail_bytes: int | None = None) -> None:
        cursor, session_id = recorder.cursor, recorder.stream
        with open_database(Path(recorder.conversation.root)) as database:
            messages = database.execute(_CHANGED_MESSAGES_QUERY, (session_id, cursor.offset - _OVERLAP_MS))
            for message_id, created_ms, updated_ms, data in messages:
                parts = database.execute(
                    "SELECT id, CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id", [message_id]
                )
                # An old message is updated too, such as with a summary. It must not restart its turn.
                is_latest = created_ms >= int(cursor.context.get("latest", 0))
                with recorder.preserve_turn_state(not is_latest):
                    try:
                        cursor.time = created_ms / 1000
                        _parse_message(message_id, decode_record(data, _Message), parts, recorder)
                    except PARSE_ERRORS as error:
                        recorder.add_problem(message_id, f"the message {message_id} is unknown ({error})")
                cursor.offset = max(cursor.offset, updated_ms)
                if is_latest:
                    cursor.context["latest"] = str(created_ms)
            titles = database.execute("SELECT CAST(title AS TEXT) FROM session WHERE id = ?", [session_id])
            for (title,) in () if cursor.is_subagent else titles:
                recorder.conversation.title = "" if title.startswith("New session - ") else title


def _parse_message(
    key: str, message: _Message, parts: Iterator[tuple[str, bytes]], recorder: Recorder
) -> None:
    if message.role not in ("user", "assistant") or (message.role == "assistant") != bool(message.tokens):
        raise ValueError(
            f"its role is {message.role[:40]}, and it has {'' if message.tokens else 'no '}usage"
        )
    if usage := message.tokens:
        tokens = Tokens(usage.input, usage.output + usage.reasoning, usage.cache.read, usage.cache.write)
        recorder.add_usage(key, message.model_id, tokens, message.cost or None)
    if bytes(message.summary) == b"true" and not message.error:
        recorder.add_compaction(key)
        recorder.end_turn()
        return
    decoded_parts = [(part_id, decode_record(data, _Part)) for part_id, data in parts]
    texts = [part.text for _, part in decoded_parts if part.type == "text" and not part.synthetic]
    calls = [(part_id, part.tool, part.state) for part_id, part in decoded_parts if part.state]
    if message.role == "assistant":
        is_final = message.finish not in (None, "tool-calls", "unknown") and not calls and not message.error
        recorder.add_reply(key, "\n\n".join(texts), is_final=is_final)
    elif texts:
        recorder.add_prompt(key, "\n\n".join(texts))
    start_time = recorder.cursor.time
    for part_id, tool, state in calls:
        recorder.cursor.time = start_time
        _parse_tool_call(part_id, tool, state, recorder)
    if error := message.error:
        if error.name == "MessageAbortedError":
            recorder.add_interruption(f"{key}:error")
        else:
            failure = classify_failure(error.data.message or error.name, error.data.status_code)
            recorder.add_failure(f"{key}:error", failure)
    elif message.finish not in (None, "unknown") and all(state.status == "error" for *_, state in calls):
        recorder.end_turn()


def _parse_tool_call(key: str, tool: str, state: _ToolState, recorder: Recorder) -> None:
    metadata, arguments = decode_json(state.metadata, _Metadata) or _Metadata(), state.input
    diffs = {}
    if tool == "bash":
        recorder.add_command(key, str(arguments.get("command", "")))
    elif tool in ("edit", "write") and (path := arguments.get("filePath")):
        recorder.add_edit(key, str(path))
        diffs[key] = metadata.diff or format_replacement_diff("", str(arguments.get("content", "")))
    else:
        recorder.add_tool_call(key, tool, arguments)
    for index, file in enumerate(metadata.files):
        recorder.add_edit(f"{key}:{index}", file.file_path)
        diffs[f"{key}:{index}"] = file.patch or file.diff
    if state.time and state.time.end:
        recorder.cursor.time = state.time.end / 1000
    if state.status == "error":
        recorder.set_result(key, state.error, is_error=True)
    elif state.status == "completed":
        recorder.set_result(key, state.output, exit_code=metadata.exit)
        for edit_key, diff in diffs.items():
            recorder.set_diff(edit_key, diff)
