"""Pi's transcripts: a JSON Lines file for each conversation."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any
lazy from collections.abc import Mapping

from msgspec import Raw, Struct

from nonet.agents.conversations.pi import get_pi_directory, get_pi_session_directory, list_pi_conversations
from nonet.agents.conversations.store import StoredConversation
from nonet.agents.transcripts.database import ConversationState
from nonet.agents.transcripts.formats.base import LineFormat
from nonet.agents.transcripts.recorder import Cost, Recorder, TokenCount, Tokens, format_replacement_diff
from nonet.model.failure import classify_failure
from nonet.util.untrusted_files import decode_json, decode_record

_EXIT_CODE = re.compile(r"\s*Command exited with code (\d{1,5})\Z")


class _Cost(Struct):
    total: Cost


class _Usage(Struct, rename="camel"):
    input: TokenCount
    output: TokenCount
    cache_read: TokenCount
    cache_write: TokenCount
    cost: _Cost


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    arguments: dict[str, Any] = {}


class _EditDetails(Struct):
    patch: str


class _Message(Struct, rename="camel"):
    role: str
    content: str | list[_Block] = ""
    model: str = ""
    usage: _Usage | None = None
    stop_reason: str = ""
    error_message: str = ""
    tool_call_id: str = ""
    is_error: bool = False
    details: Raw = Raw()


class _Record(Struct):
    type: str
    id: str
    timestamp: datetime
    message: _Message | None = None
    model: str = ""
    usage: _Usage | None = None
    name: str = ""


class PiFormat(LineFormat):
    def get_root(self, env: Mapping[str, str], agent_directory: Path) -> Path:
        return get_pi_directory(env)

    def list_conversations(self, root: Path, directory: Path, since: float) -> list[StoredConversation]:
        return list_pi_conversations(root, directory, since)

    def find_streams(self, conversation: ConversationState, directory: Path) -> dict[str, bool]:
        paths = get_pi_session_directory(Path(conversation.root), directory).glob(
            f"*_{conversation.id}.jsonl"
        )
        return dict.fromkeys(map(str, paths), False)

    def parse_line(self, line: bytes, key: str, recorder: Recorder) -> None:
        record = decode_record(line, _Record)
        recorder.cursor.time = record.timestamp.timestamp()
        message = record.message or _Message("", model=record.model, usage=record.usage)
        if usage := message.usage:
            tokens = Tokens(usage.input, usage.output, usage.cache_read, usage.cache_write)
            # A fork copies records with their ids. The cost is 0 for a model that Pi has no price for.
            with recorder.preserve_turn_state(message.role != "assistant"):
                model = message.model or recorder.conversation.model
                recorder.add_usage(f"{record.id}:{record.timestamp}", model, tokens, usage.cost.total or None)
        blocks = [_Block("text", message.content)] if isinstance(message.content, str) else message.content
        text = "\n".join(block.text for block in blocks if block.text)
        match message.role or record.type:
            case "user":
                recorder.add_prompt(key, text)
            case "assistant":
                _parse_response(message, key, text, recorder)
                for block in blocks:
                    if block.type == "toolCall":
                        _parse_tool_call(block, recorder)
            case "toolResult":
                _parse_tool_result(message, text, recorder)
            case "compaction":
                recorder.add_compaction(key)
            case "session_info":
                recorder.conversation.title = record.name


def _parse_response(message: _Message, key: str, text: str, recorder: Recorder) -> None:
    recorder.add_reply(key, text, is_final=message.stop_reason in ("stop", "length"))
    if message.stop_reason == "error":
        recorder.add_failure(f"{key}:error", classify_failure(message.error_message))
    elif message.stop_reason == "aborted":
        recorder.add_interruption(f"{key}:aborted")


def _parse_tool_call(block: _Block, recorder: Recorder) -> None:
    if block.name == "bash":
        recorder.add_command(block.id, str(block.arguments.get("command", "")))
    elif block.name in ("edit", "write"):
        recorder.add_edit(block.id, str(block.arguments.get("path", "")))
        recorder.set_diff(block.id, format_replacement_diff("", str(block.arguments.get("content", ""))))
    else:
        recorder.add_tool_call(block.id, block.name, block.arguments)


def _parse_tool_result(message: _Message, text: str, recorder: Recorder) -> None:
    key = message.tool_call_id
    if message.is_error and (match := _EXIT_CODE.search(text[-100:])):
        recorder.set_result(key, text.removesuffix(match[0]), exit_code=int(match[1]))
    elif details := decode_json(message.details, _EditDetails):
        recorder.set_diff(key, details.patch)
    else:
        recorder.set_result(key, text, exit_code=None if message.is_error else 0, is_error=message.is_error)
