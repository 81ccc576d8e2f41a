"""Gemini CLI's transcripts: JSON Lines, in which a later record replaces the one with the same id.

Its `$patch` and `$rewindTo` records are ignored: what they drop from the context was still said and paid for.
"""

import re
from datetime import datetime
from pathlib import Path
from typing import Any
lazy from collections.abc import Mapping

from msgspec import Raw, Struct

from nonet.agents.conversations.gemini import list_gemini_conversations
from nonet.agents.conversations.locations import get_gemini_directory
from nonet.agents.conversations.store import StoredConversation
from nonet.agents.transcripts.database import ConversationState
from nonet.agents.transcripts.formats.base import LineFormat
from nonet.agents.transcripts.recorder import Recorder, TokenCount, Tokens
from nonet.model.approval import ToolCall
from nonet.model.failure import classify_failure
from nonet.util.untrusted_files import decode_json, decode_record, read_file_end

_ID_PREFIX_LENGTH = 8
_TIME_PREFIX_LENGTH = len("session-2000-01-01T00-00")
_FINAL_STATUSES = ("success", "error", "cancelled")
_SHELL_TRAILER = re.compile(
    r"(?:\nExit Code: (-?\d{1,5}))?(\nSignal: .*)?(?:\nBackground PIDs: .*)?(?:\nProcess Group PGID: \d+)?\Z"
)
_MAX_TRAILER_CHARACTERS = 500


class _Tokens(Struct):
    input: TokenCount
    output: TokenCount
    cached: TokenCount
    thoughts: TokenCount = 0
    tool: TokenCount = 0


class _FunctionResponse(Struct):
    response: dict[str, Any] = {}


class _Part(Struct, rename="camel"):
    text: str = ""
    thought: Any = None
    function_response: _FunctionResponse | None = None


class _EditDisplay(Struct, rename="camel"):
    file_diff: str


class _ToolCall(Struct, rename="camel"):
    id: str
    name: str
    status: str
    args: dict[str, Any] = {}
    result: list[_Part] | None = None
    result_display: Raw = Raw()
    timestamp: datetime | None = None


class _Record(Struct, rename="camel"):
    type: str = ""
    id: str = ""
    timestamp: datetime | None = None
    content: str | list[_Part] = ""
    display_content: str | list[_Part] | None = None
    model: str = ""
    tokens: _Tokens | None = None
    tool_calls: list[_ToolCall] = []


class GeminiFormat(LineFormat):
    def get_root(self, env: Mapping[str, str], agent_directory: Path) -> Path:
        return get_gemini_directory(env)

    def list_conversations(self, root: Path, directory: Path, since: float) -> list[StoredConversation]:
        return list_gemini_conversations(root, directory, since)

    def find_streams(self, conversation: ConversationState, directory: Path) -> dict[str, bool]:
        known_paths = [Path(path) for path, cursor in conversation.cursors.items() if not cursor.is_subagent]
        directories = {path.parent for path in known_paths} or Path(conversation.root).glob("tmp/*/chats/")
        streams: dict[str, bool] = {}
        for chats in directories:
            # Each start adds a file. A second one in the same minute has a counter after its time.
            paths = sorted(
                chats.glob(f"session-*-{conversation.id[:_ID_PREFIX_LENGTH]}.jsonl"),
                key=lambda path: (path.name[:_TIME_PREFIX_LENGTH], len(path.name), path.name),
            )
            streams |= dict.fromkeys(map(str, paths), False)
            streams |= dict.fromkeys(map(str, (chats / conversation.id).glob("*.jsonl")), True)
        return streams

    def list_pending_calls(self, conversation: ConversationState, directory: Path) -> list[ToolCall]:
        paths = [
            path
            for path, is_subagent in self.find_streams(conversation, directory).items()
            if not is_subagent
        ]
        for line in reversed(read_file_end(Path(paths[-1])).splitlines() if paths else []):
            if not (record := decode_json(line, _Record)):
                break  # It is partial or too long, so an earlier response may be outdated.
            if record.type == "gemini":
                pending = (call for call in record.tool_calls if call.status not in _FINAL_STATUSES)
                return [ToolCall(call.id, call.name, call.args) for call in pending]
        return []

    def parse_line(self, line: bytes, key: str, recorder: Recorder) -> None:
        record = decode_record(line, _Record)
        if record.timestamp:
            recorder.cursor.time = record.timestamp.timestamp()
        key, text = record.id or key, _join_text(record.display_content or record.content)
        match record.type:
            case "user" if text and not text.startswith(("<session_context>", "<state_snapshot>")):
                recorder.add_prompt(key, text)
            case "gemini":
                _parse_response(record, key, text, recorder)
            case "error":
                recorder.add_failure(key, classify_failure(text, now=recorder.cursor.time))
            case "info" if text.startswith("Request cancelled"):
                recorder.add_interruption(key)
            case _ if record.tokens:
                raise ValueError(f"a record of the type {record.type[:40]} has usage")


def _join_text(content: str | list[_Part]) -> str:
    return content if isinstance(content, str) else "".join(part.text for part in content if not part.thought)


def _parse_response(record: _Record, key: str, text: str, recorder: Recorder) -> None:
    if usage := record.tokens:
        tokens = Tokens(usage.input + usage.tool - usage.cached, usage.output + usage.thoughts, usage.cached)
        recorder.add_usage(key, record.model, tokens)
    recorder.add_reply(key, text, is_final=not record.tool_calls)
    for call in record.tool_calls:
        call_key = f"{key}:{call.id}"
        if call.name == "run_shell_command":
            recorder.add_command(call_key, str(call.args.get("command", "")))
        elif call.name in ("replace", "write_file"):
            recorder.add_edit(call_key, str(call.args.get("file_path", "")))
        else:
            recorder.add_tool_call(call_key, call.name, call.args)
        if call.name == "update_topic" and not recorder.cursor.is_subagent:
            recorder.conversation.title = recorder.conversation.title or str(call.args.get("title", ""))
        if call.status in _FINAL_STATUSES:
            _parse_result(call, call_key, recorder)


def _parse_result(call: _ToolCall, key: str, recorder: Recorder) -> None:
    if call.timestamp:
        recorder.cursor.time = call.timestamp.timestamp()
    responses = [part.function_response.response for part in call.result or [] if part.function_response]
    output = "\n".join(str(response.get("output") or response.get("error", "")) for response in responses)
    output = output.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    if call.status != "success":
        recorder.set_result(key, output, is_error=True)
    elif display := decode_json(call.result_display, _EditDisplay):
        recorder.set_diff(key, display.file_diff)
    elif output.startswith("Output: ") and (
        trailer := _SHELL_TRAILER.search(output, max(len(output) - _MAX_TRAILER_CHARACTERS, 0))
    ):
        exit_code = int(trailer[1]) if trailer[1] else None if trailer[2] else 0
        output = output[: trailer.start()].removeprefix("Output: ")
        recorder.set_result(key, output, exit_code=exit_code, is_error=bool(trailer[2]))
    else:
        recorder.set_result(key, output)
