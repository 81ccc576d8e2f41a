"""Codex's transcripts: a JSON Lines rollout for each thread, in a directory for the day of its start."""

import re
import shlex
import time
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any
lazy from collections.abc import Iterator, Mapping

from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from nonet.agents.conversations.locations import get_codex_directory
from nonet.agents.conversations.store import StoredConversation
from nonet.agents.transcripts.database import ConversationState
from nonet.agents.transcripts.formats.base import LineFormat
from nonet.agents.transcripts.recorder import ExitCode, Recorder, TokenCount, Tokens, format_replacement_diff
from nonet.model.failure import FailureKind, classify_failure
from nonet.model.usage import PlanLimit
from nonet.util.untrusted_files import (
    decode_json,
    decode_record,
    get_modification_time,
    read_file_end,
    read_first_record,
)

_SECONDS_PER_DAY = 86_400
_FAILURE_KINDS = {
    "usage_limit_exceeded": FailureKind.USAGE_LIMIT,
    "context_window_exceeded": FailureKind.CONTEXT,
    "server_overloaded": FailureKind.SERVER,
    "internal_server_error": FailureKind.SERVER,
    "unauthorized": FailureKind.AUTH,
}


class _Record(Struct):
    type: str
    payload: Raw = Raw(b"{}")
    timestamp: datetime | None = None


class _Thread(Struct):
    id: str
    cwd: str = ""
    timestamp: datetime | None = None
    parent_thread_id: str | None = None


class _Header(Struct):
    payload: _Thread


class _IndexEntry(Struct):
    thread_name: str


class _Usage(Struct):
    input_tokens: TokenCount
    output_tokens: TokenCount
    cached_input_tokens: TokenCount
    cache_write_input_tokens: TokenCount | None = None


class _UsageRecord(Struct):
    usage: _Usage
    model: str = ""


class _Payload(Struct):
    type: str = ""
    item: Raw = Raw(b"{}")
    usage: Raw = Raw()
    turn_id: str | None = None


class _Window(Struct):
    used_percent: Annotated[float, Meta(ge=0)]
    window_minutes: TokenCount | None = None
    resets_at: float | None = None


class _RateLimits(Struct):
    primary: _Window | None = None
    secondary: _Window | None = None


class _TokenInfo(Struct):
    model_context_window: TokenCount | None = None


class _TokenCountEvent(Struct):
    info: _TokenInfo | None = None
    rate_limits: _RateLimits | None = None


class _Error(Struct):
    message: str = ""
    codex_error_info: Any = None


class _TurnEnd(Struct):
    error: _Error | None = None


class _ItemHeader(Struct):
    type: str
    id: str = ""


class _TextPart(Struct):
    text: str = ""


class _Message(Struct):
    content: list[_TextPart]


class _Command(Struct):
    command: list[str]
    exit_code: ExitCode | None = None
    aggregated_output: str | None = None
    status: str = ""


class _Change(Struct):
    type: str
    content: str = ""
    unified_diff: str = ""
    move_path: str | None = None


class _FileChange(Struct):
    changes: dict[str, _Change]
    status: str | None = None
    stderr: str | None = None


class CodexFormat(LineFormat):
    def get_root(self, env: Mapping[str, str], agent_directory: Path) -> Path:
        return get_codex_directory(env)

    def list_conversations(self, root: Path, directory: Path, since: float) -> list[StoredConversation]:
        return [
            StoredConversation(
                thread.id, thread.timestamp.timestamp() if thread.timestamp else 0, modified_at
            )
            for path, thread in _list_threads(root, since)
            if not thread.parent_thread_id
            and Path(thread.cwd) == directory.resolve()
            and (modified_at := get_modification_time(path)) >= since
        ]

    def find_streams(self, conversation: ConversationState, directory: Path) -> dict[str, bool]:
        root, streams = Path(conversation.root), {}
        if not conversation.cursors:
            paths = root.glob(f"sessions/*/*/*/rollout-*-{conversation.id}*.jsonl")
            streams = dict.fromkeys(map(str, paths), False)
        known_paths = [*conversation.cursors, *streams]
        for path, thread in _list_threads(root, conversation.scan_time) if known_paths else ():
            if (parent_id := thread.parent_thread_id) and any(parent_id in known for known in known_paths):
                streams[str(path)] = True
                known_paths.append(str(path))
        return streams

    def read_metadata(self, conversation: ConversationState, agent_directory: Path) -> None:
        content = read_file_end(Path(conversation.root, "session_index.jsonl"))
        if (position := content.rfind(conversation.id.encode())) >= 0:
            line = content[content.rfind(b"\n", 0, position) + 1 :].partition(b"\n")[0]
            if entry := decode_json(line, _IndexEntry):
                conversation.title = entry.thread_name

    def parse_line(self, line: bytes, key: str, recorder: Recorder) -> None:
        record = decode_record(line, _Record)
        if record.timestamp:
            recorder.cursor.time = record.timestamp.timestamp()
        match record.type:
            case "token_usage_record":
                _parse_usage(decode_record(record.payload, _UsageRecord), key, recorder)
            case "event_msg":
                _parse_event(record.payload, key, recorder)
            case "response_item":  # The events repeat it.
                pass
            case _ if (payload := decode_json(record.payload, _Payload)) and payload.usage:
                raise ValueError(f"a record of the type {record.type[:40]} has usage")


def _list_threads(root: Path, since: float) -> Iterator[tuple[Path, _Thread]]:
    """Yield the threads that were started on or after the day before `since`, oldest first."""
    first_day = time.strftime("%Y/%m/%d", time.gmtime(max(since - _SECONDS_PER_DAY, 0)))
    for day_directory in sorted(root.glob("sessions/*/*/*/")):
        if "/".join(day_directory.parts[-3:]) >= first_day:
            for path in sorted(day_directory.glob("rollout-*.jsonl")):
                try:
                    yield path, _read_thread(path)
                except LookupError:
                    continue


@lru_cache(maxsize=4096)
def _read_thread(path: Path) -> _Thread:
    """Raise `LookupError`, which isn't cached, while the first line of `path` is incomplete."""
    if not (header := read_first_record(path, _Header)):
        raise LookupError(path)
    return header.payload


def _parse_usage(record: _UsageRecord, key: str, recorder: Recorder) -> None:
    usage = record.usage
    uncached_tokens = usage.input_tokens - usage.cached_input_tokens - (usage.cache_write_input_tokens or 0)
    tokens = Tokens(
        uncached_tokens, usage.output_tokens, usage.cached_input_tokens, usage.cache_write_input_tokens
    )
    recorder.add_usage(key, record.model, tokens)


def _parse_event(content: Raw, key: str, recorder: Recorder) -> None:
    event = decode_record(content, _Payload)
    match event.type:
        case "item_completed":
            _parse_item(event, key, recorder)
        case "token_count" if not recorder.cursor.is_subagent:
            _parse_token_count(decode_record(content, _TokenCountEvent), recorder.conversation)
        case "turn_aborted":
            recorder.add_interruption(key)
        case "task_complete" if error := decode_record(content, _TurnEnd).error:
            _parse_error(error, key, recorder)
        case "task_complete":
            recorder.set_reply_final(True)
            recorder.end_turn()


def _parse_token_count(event: _TokenCountEvent, conversation: ConversationState) -> None:
    if event.info:
        conversation.context_window = event.info.model_context_window
    windows = (event.rate_limits.primary, event.rate_limits.secondary) if event.rate_limits else ()
    limits = tuple(
        PlanLimit(window.window_minutes, window.used_percent, window.resets_at)
        for window in windows
        if window and window.window_minutes
    )
    conversation.limits = limits or conversation.limits


def _parse_error(error: _Error, key: str, recorder: Recorder) -> None:
    code, now = str(error.codex_error_info), recorder.cursor.time
    status = re.search(r"http_status_code': (\d{3})", code)
    reset_times = [
        limit.resets_at
        for limit in recorder.conversation.limits
        if code == "usage_limit_exceeded" and limit.used_percent >= 100 and limit.resets_at
    ]
    failure = classify_failure(
        error.message, int(status[1]) if status else None, resets_at=max(reset_times, default=None), now=now
    )
    recorder.add_failure(key, replace(failure, kind=_FAILURE_KINDS.get(code, failure.kind)))


def _parse_item(event: _Payload, key: str, recorder: Recorder) -> None:
    header = decode_record(event.item, _ItemHeader)
    if event.turn_id and header.id:  # A subagent's file repeats the items of its parent.
        key = f"{event.turn_id}:{header.id}"
    match header.type:
        case "UserMessage":
            recorder.add_prompt(key, _decode_text(event.item))
        case "AgentMessage":
            recorder.add_reply(key, _decode_text(event.item), is_final=False)
        case "CommandExecution":
            command = decode_record(event.item, _Command)
            argv = command.command
            recorder.add_command(
                key, argv[2] if argv[1:2] in (["-lc"], ["-c"]) and argv[2:] else shlex.join(argv)
            )
            output, is_error = command.aggregated_output or "", command.status in ("failed", "declined")
            exit_code = None if command.status == "declined" else command.exit_code
            recorder.set_result(key, output, exit_code=exit_code, is_error=is_error)
        case "FileChange":
            _parse_file_change(decode_record(event.item, _FileChange), key, recorder)
        case "ContextCompaction":
            recorder.add_compaction(key)
        case "McpToolCall" | "DynamicToolCall" | "CollabAgentToolCall" | "WebSearch" | "ImageView":
            item = decode_record(event.item, dict[str, Any])
            arguments = {name: item.get(name) for name in ("query", "prompt", "path", "server")}
            recorder.add_tool_call(key, str(item.get("tool") or header.type), arguments)
            recorder.set_result(key, "", is_error=item.get("status") == "failed")


def _decode_text(item: Raw) -> str:
    return "".join(part.text for part in decode_record(item, _Message).content)


def _parse_file_change(item: _FileChange, key: str, recorder: Recorder) -> None:
    for index, (path, change) in enumerate(item.changes.items()):
        edit_key = f"{key}:{index}"
        recorder.add_edit(edit_key, change.move_path or path)
        if item.status in ("failed", "declined"):
            recorder.set_result(edit_key, item.stderr or "", is_error=True)
        else:
            texts = (change.content, "") if change.type == "delete" else ("", change.content)
            recorder.set_diff(edit_key, change.unified_diff or format_replacement_diff(*texts))
