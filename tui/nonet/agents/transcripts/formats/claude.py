"""Claude Code's transcripts: a JSON Lines file for each conversation, and one for each of its subagents."""

import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any
lazy from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from nonet.agents.conversations.locations import get_claude_directory, get_claude_project_directory
from nonet.agents.conversations.store import StoredConversation
from nonet.agents.transcripts.database import ConversationState
from nonet.agents.transcripts.formats.base import LineFormat
from nonet.agents.transcripts.recorder import Cost, Recorder, TokenCount, Tokens, format_replacement_diff
from nonet.model.failure import FailureKind, classify_failure
from nonet.model.usage import PlanLimit
from nonet.util.untrusted_files import decode_json, decode_record, get_modification_time, read_file_end

STATUS_FILE_NAME = "conversation.status"

_EDIT_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_WINDOW_MINUTES = {"five_hour": 300, "seven_day": 10_080}
_FAILURE_KINDS = {
    "authentication_failed": FailureKind.AUTH,
    "billing_error": FailureKind.USAGE_LIMIT,
    "server_error": FailureKind.SERVER,
}
_SLASH_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>(?:.*<command-args>([^<]*))?", re.DOTALL)
_GENERATED_TEXT = re.compile(r"<(?:command|local-command|bash|task|system)-")
_PASTE_TAG = re.compile(r"</?pasted_content[^>\n]*>\n?")


class _TextBlock(Struct):
    type: str = ""
    text: str = ""


class _Block(_TextBlock):
    id: str = ""
    name: str = ""
    input: dict[str, Any] = {}
    tool_use_id: str = ""
    content: str | list[_TextBlock] | dict[str, Any] | None = None
    is_error: bool | None = None


class _CacheCreation(Struct):
    ephemeral_1h_input_tokens: TokenCount = 0


class _Usage(Struct):
    input_tokens: TokenCount
    output_tokens: TokenCount
    cache_read_input_tokens: TokenCount | None = None
    cache_creation_input_tokens: TokenCount | None = None
    cache_creation: _CacheCreation | None = None


class _AssistantMessage(Struct):
    id: str
    content: list[_Block]
    usage: _Usage
    model: str = ""
    stop_reason: str | None = None


class _UserMessage(Struct):
    content: str | list[_Block]


class _Origin(Struct):
    kind: str = ""


class _Attachment(Struct, rename="camel"):
    prompt: str | list[_Block] = ""
    command_mode: str = ""


class _QuotaLimits(Struct, rename="camel"):
    resets_at: float | None = None


class _PatchHunk(Struct, rename="camel"):
    old_start: int
    old_lines: int
    new_start: int
    new_lines: int
    lines: list[str]


class _ToolResult(Struct, rename="camel"):
    structured_patch: list[_PatchHunk] = []
    background_task_id: str | None = None
    interrupted: bool = False


class _RecordType(Struct):
    type: str
    message: Raw = Raw()


class _Record(Struct, rename="camel"):
    """The fields of every type of record that nonet reads."""

    type: str
    subtype: str = ""
    uuid: str = ""
    timestamp: datetime | None = None
    message: Raw = Raw()
    attachment: Raw = Raw()
    tool_use_result: Raw = Raw()
    origin: _Origin | None = None
    is_meta: bool = False
    is_sidechain: bool = False
    is_compact_summary: bool = False
    is_aborted_mid_stream: bool = False
    is_api_error_message: bool = False
    api_error_status: int | None = None
    error: Any = None
    quota_limits: _QuotaLimits | None = None
    ai_title: str = ""
    custom_title: str = ""


class _Window(Struct):
    used_percentage: Annotated[float, Meta(ge=0)]
    resets_at: float | None = None


class _StatusCost(Struct):
    total_cost_usd: Cost = 0


class _StatusContext(Struct):
    context_window_size: TokenCount | None = None


class _Status(Struct):
    """The input of the status line's command."""

    session_id: str
    cost: _StatusCost | None = None
    context_window: _StatusContext | None = None
    rate_limits: dict[str, Raw] | None = None


class ClaudeFormat(LineFormat):
    def get_root(self, env: Mapping[str, str], agent_directory: Path) -> Path:
        return get_claude_directory(env)

    def list_conversations(self, root: Path, directory: Path, since: float) -> list[StoredConversation]:
        paths = _get_project_directory(root, directory).glob("*.jsonl")
        conversations = (StoredConversation(path.stem, 0, get_modification_time(path)) for path in paths)
        return [conversation for conversation in conversations if conversation.modified_at >= since]

    def find_streams(self, conversation: ConversationState, directory: Path) -> dict[str, bool]:
        root, name = Path(conversation.root), f"{conversation.id}.jsonl"
        paths = [Path(path) for path, cursor in conversation.cursors.items() if not cursor.is_subagent]
        paths.append(_get_project_directory(root, directory) / name)
        # A conversation that was resumed from another directory stays under that directory's name.
        path = next(filter(get_modification_time, paths), None) or next(root.glob(f"projects/*/{name}"), None)
        if not path:
            return {}
        subagent_paths = path.with_suffix("").glob("subagents/**/agent-*.jsonl")
        return {str(path): False} | dict.fromkeys(map(str, subagent_paths), True)

    def read_metadata(self, conversation: ConversationState, agent_directory: Path) -> None:
        path = agent_directory / STATUS_FILE_NAME
        modification_time, status = get_modification_time(path), decode_json(read_file_end(path), _Status)
        if not status or status.session_id != conversation.id:
            return
        # After a crash, claude resumes from the last total that it saved, which may be lower.
        if status.cost and status.cost.total_cost_usd > conversation.reported_cost:
            conversation.reported_cost = status.cost.total_cost_usd
            conversation.reported_cost_time = modification_time
        if status.context_window:
            conversation.context_window = status.context_window.context_window_size
        limits = tuple(
            PlanLimit(_WINDOW_MINUTES[name], window.used_percentage, window.resets_at)
            for name, value in (status.rate_limits or {}).items()
            if name in _WINDOW_MINUTES and (window := decode_json(bytes(value), _Window))
        )
        conversation.limits = limits or conversation.limits

    def parse_line(self, line: bytes, key: str, recorder: Recorder) -> None:
        try:
            record = decode_record(line, _Record)
        except msgspec.ValidationError:  # A type that nonet doesn't read may use a field's name differently.
            header = decode_record(line, _RecordType)
            if header.type in ("user", "assistant"):
                raise
            record = _Record(header.type, message=header.message)
        if record.timestamp:
            recorder.cursor.time = record.timestamp.timestamp()
        key = record.uuid or key
        match record.type, record.subtype:
            case "assistant", _:
                _parse_response(record, key, recorder)
            case "user", _:
                _parse_user_message(record, key, recorder)
            case "attachment", _ if b'"queued_command"' in line:
                attachment = decode_record(record.attachment, _Attachment)
                if attachment.command_mode == "prompt":  # It was sent during a turn.
                    recorder.add_prompt(key, _PASTE_TAG.sub("", _join_text(attachment.prompt)))
            case "system", "compact_boundary":
                recorder.add_compaction(key)
            case "system", "turn_duration":
                recorder.end_turn()
            case "custom-title", _:
                recorder.conversation.title = recorder.cursor.context["title"] = record.custom_title
            case "ai-title", _:
                recorder.conversation.title = recorder.cursor.context.get("title") or record.ai_title
            case _ if b'"usage":' in bytes(record.message):
                raise ValueError(f"a record of the type {record.type[:40]} has usage")


def _get_project_directory(root: Path, directory: Path) -> Path:
    return get_claude_project_directory(directory, {"CLAUDE_CONFIG_DIR": str(root)})


def _join_text(content: str | Sequence[_TextBlock]) -> str:
    return content if isinstance(content, str) else "\n".join(block.text for block in content if block.text)


def _parse_response(record: _Record, key: str, recorder: Recorder) -> None:
    if record.is_api_error_message:
        _parse_error(record, key, recorder)
        return
    message = decode_record(record.message, _AssistantMessage)
    usage = message.usage
    tokens = Tokens(
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_input_tokens or 0,
        usage.cache_creation_input_tokens or 0,
        usage.cache_creation.ephemeral_1h_input_tokens if usage.cache_creation else 0,
    )
    recorder.add_usage(message.id, message.model, tokens)
    if message.model == "<synthetic>":  # claude's own filler, such as after a resumed turn was cut off
        return
    is_final = message.stop_reason != "tool_use" and not record.is_aborted_mid_stream
    recorder.add_reply(key, _join_text(message.content), is_final=is_final)
    for block in message.content:
        if block.type == "tool_use":
            if message.stop_reason is None:  # Its text was recorded before the stop reason was known.
                recorder.set_reply_final(False)
            _parse_tool_call(block, recorder)


def _parse_error(record: _Record, key: str, recorder: Recorder) -> None:
    text = _join_text(decode_record(record.message, _UserMessage).content)
    resets_at = record.quota_limits.resets_at if record.quota_limits else None
    failure = classify_failure(text, record.api_error_status, resets_at=resets_at, now=recorder.cursor.time)
    recorder.add_failure(key, replace(failure, kind=_FAILURE_KINDS.get(str(record.error), failure.kind)))


def _parse_tool_call(block: _Block, recorder: Recorder) -> None:
    arguments = block.input
    if block.name == "Bash":
        recorder.add_command(block.id, str(arguments.get("command", "")))
    elif block.name in _EDIT_TOOLS:
        recorder.add_edit(block.id, str(arguments.get("file_path") or arguments.get("notebook_path", "")))
        new_text = arguments.get("new_string") or arguments.get("content") or arguments.get("new_source", "")
        recorder.set_diff(
            block.id, format_replacement_diff(str(arguments.get("old_string", "")), str(new_text))
        )
    else:
        recorder.add_tool_call(block.id, block.name, arguments)


def _parse_user_message(record: _Record, key: str, recorder: Recorder) -> None:
    content = decode_record(record.message, _UserMessage).content
    results = [] if isinstance(content, str) else [block for block in content if block.type == "tool_result"]
    for block in results:
        _parse_tool_result(block, decode_json(record.tool_use_result, _ToolResult), recorder)
    if results or record.is_meta or record.is_compact_summary or record.is_sidechain:
        return
    text = _join_text(content)
    if text.startswith("[Request interrupted by user"):
        recorder.add_interruption(key)
    elif record.origin and record.origin.kind != "human":
        recorder.add_notice(key, f"Resumed by a {record.origin.kind.replace('-', ' ')}")
    elif record.origin and text.startswith("<command-") and (command := _SLASH_COMMAND.search(text[:20_000])):
        recorder.add_prompt(key, " ".join(command.groups("")))
    elif record.origin or not _GENERATED_TEXT.match(text):
        recorder.add_prompt(key, _PASTE_TAG.sub("", text))


def _parse_tool_result(block: _Block, result: _ToolResult | None, recorder: Recorder) -> None:
    key, result = block.tool_use_id, result or _ToolResult()
    output = "" if isinstance(block.content, dict) else _join_text(block.content or "")
    if block.is_error and (match := re.match(r"Exit code (\d{1,5})\n?", output)):
        recorder.set_result(key, output[match.end() :], exit_code=int(match[1]))
    elif block.is_error or result.interrupted:
        recorder.set_result(key, output, is_error=True)
    elif result.structured_patch:
        recorder.set_diff(key, "\n".join(map(_format_hunk, result.structured_patch)))
    else:
        is_running = result.background_task_id or output.startswith("Command running in background")
        recorder.set_result(key, output, exit_code=None if is_running else 0)


def _format_hunk(hunk: _PatchHunk) -> str:
    header = f"@@ -{hunk.old_start},{hunk.old_lines} +{hunk.new_start},{hunk.new_lines} @@"
    return "\n".join([header, *hunk.lines])
