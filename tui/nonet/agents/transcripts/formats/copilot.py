"""Copilot CLI's transcripts: a JSON Lines file of events."""

from datetime import datetime
from pathlib import Path
from typing import Any
lazy from collections.abc import Mapping

from msgspec import Raw, Struct

from nonet.agents.conversations.copilot import get_copilot_directory, list_copilot_conversations
from nonet.agents.conversations.store import StoredConversation
from nonet.agents.transcripts.database import ConversationState
from nonet.agents.transcripts.formats.base import LineFormat
from nonet.agents.transcripts.recorder import ExitCode, Recorder, TokenCount, Tokens, format_replacement_diff
from nonet.model.failure import classify_failure
from nonet.util.untrusted_files import decode_record, get_modification_time


class _Event(Struct, rename="camel"):
    type: str
    id: str
    timestamp: datetime
    data: Raw = Raw()
    agent_id: str = ""  # empty unless a subagent caused it


class _Message(Struct, rename="camel"):
    content: str
    source: str = "user"
    tool_requests: list[Raw] = []


class _ToolCall(Struct, rename="camel"):
    tool_call_id: str
    tool_name: str
    arguments: Any = None


class _Output(Struct):
    content: str = ""
    message: str = ""


class _ShellExecution(Struct, rename="camel"):
    exit_code: ExitCode | None = None


class _ToolResult(Struct, rename="camel"):
    tool_call_id: str
    success: bool
    result: _Output | None = None
    error: _Output | None = None
    shell_execution: _ShellExecution | None = None


class _Usage(Struct, rename="camel"):
    model: str
    input_tokens: TokenCount  # with the cache
    output_tokens: TokenCount
    cache_read_tokens: TokenCount = 0
    cache_write_tokens: TokenCount = 0


class _UsageRecord(Struct):
    usage: _Usage


class _Error(Struct, rename="camel"):
    message: str
    status_code: int | None = None


class CopilotFormat(LineFormat):
    def get_root(self, env: Mapping[str, str], agent_directory: Path) -> Path:
        return get_copilot_directory(env)

    def list_conversations(self, root: Path, directory: Path, since: float) -> list[StoredConversation]:
        return list_copilot_conversations(root, directory, since)

    def find_streams(self, conversation: ConversationState, directory: Path) -> dict[str, bool]:
        path = Path(conversation.root, "session-state", conversation.id, "events.jsonl")
        return {str(path): False} if get_modification_time(path) else {}

    def parse_line(self, line: bytes, key: str, recorder: Recorder) -> None:
        event = decode_record(line, _Event)
        recorder.cursor.time = event.timestamp.timestamp()
        match event.type:
            case "tool.execution_start":
                _parse_tool_call(decode_record(event.data, _ToolCall), recorder)
            case "tool.execution_complete":
                _parse_tool_result(decode_record(event.data, _ToolResult), recorder)
            case "session.usage_record":
                usage = decode_record(event.data, _UsageRecord).usage
                cached_tokens = usage.cache_read_tokens, usage.cache_write_tokens
                tokens = Tokens(usage.input_tokens - sum(cached_tokens), usage.output_tokens, *cached_tokens)
                with recorder.preserve_turn_state(bool(event.agent_id)):
                    recorder.add_usage(event.id, usage.model, tokens)
            case _ if event.agent_id:
                pass
            case "user.message" if (message := decode_record(event.data, _Message)).source == "user":
                recorder.add_prompt(key, message.content)
            case "assistant.message":
                message = decode_record(event.data, _Message)
                recorder.add_reply(key, message.content, is_final=not message.tool_requests)
            case "session.error":
                error = decode_record(event.data, _Error)
                recorder.add_failure(key, classify_failure(error.message, error.status_code))
            case "session.compaction_complete":
                recorder.add_compaction(key)
            case "abort":
                recorder.add_interruption(key)


def _parse_tool_call(call: _ToolCall, recorder: Recorder) -> None:
    key, arguments = call.tool_call_id, call.arguments if isinstance(call.arguments, dict) else {}
    if call.tool_name == "bash":
        recorder.add_command(key, str(arguments.get("command", "")))
    elif call.tool_name in ("create", "edit"):
        recorder.add_edit(key, str(arguments.get("path", "")))
        new_text = arguments.get("new_str") or arguments.get("file_text", "")
        recorder.set_diff(key, format_replacement_diff(str(arguments.get("old_str", "")), str(new_text)))
    else:
        recorder.add_tool_call(key, call.tool_name, arguments)


def _parse_tool_result(result: _ToolResult, recorder: Recorder) -> None:
    output = result.result or result.error or _Output()
    exit_code = result.shell_execution.exit_code if result.shell_execution else None
    recorder.set_result(
        result.tool_call_id,
        output.content or output.message,
        exit_code=exit_code,
        is_error=not result.success,
    )
