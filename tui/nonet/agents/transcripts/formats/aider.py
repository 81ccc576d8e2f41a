"""Aider's transcripts: its chat history in Markdown, and a log of its events with the usage.

The history has no times and no exit codes. Aider counts the tokens of a streamed response itself.
"""

import re
from pathlib import Path
from typing import Any
lazy from collections.abc import Mapping

import msgspec
from msgspec import Struct

from nonet.agents.conversations.store import StoredConversation
from nonet.agents.transcripts.database import ConversationState
from nonet.agents.transcripts.formats.base import LineFormat
from nonet.agents.transcripts.recorder import MAX_MESSAGE_CHARACTERS, Cost, Recorder, TokenCount, Tokens
from nonet.model.failure import classify_failure
from nonet.util.untrusted_files import decode_record, get_modification_time

_LINE_BREAK = "  "  # Aider ends its own lines with it, which tells them from a reply's headings and quotes.
_ERROR = re.compile(r"litellm\.\w+|Model \S+ has hit a token limit")


class _Event(Struct):
    event: str
    time: float
    properties: dict[str, Any] = {}


class _SentMessage(Struct):
    prompt_tokens: TokenCount
    completion_tokens: TokenCount
    main_model: str = ""
    cost: Cost = 0


class AiderFormat(LineFormat):
    def get_root(self, env: Mapping[str, str], agent_directory: Path) -> Path:
        return agent_directory

    def list_conversations(self, root: Path, directory: Path, since: float) -> list[StoredConversation]:
        times = {
            path.stem.removeprefix("aider-"): get_modification_time(path) for path in root.glob("aider-*.md")
        }
        return [StoredConversation(id, 0, time) for id, time in times.items() if time >= since]

    def find_streams(self, conversation: ConversationState, directory: Path) -> dict[str, bool]:
        paths = (Path(conversation.root, f"aider-{conversation.id}.{suffix}") for suffix in ("md", "jsonl"))
        return {str(path): False for path in paths if get_modification_time(path)}

    def read_stream(self, recorder: Recorder, tail_bytes: int | None = None) -> None:
        recorder.cursor.time = get_modification_time(Path(recorder.stream))
        offset = recorder.cursor.offset
        super().read_stream(recorder, tail_bytes)
        if recorder.cursor.offset != offset:
            _record_open_block(recorder)

    def parse_line(self, line: bytes, key: str, recorder: Recorder) -> None:
        if recorder.stream.endswith(".jsonl"):
            _parse_event(decode_record(line, _Event), key, recorder)
            return
        text, block = line.decode(errors="replace").rstrip("\r\n"), recorder.cursor.context
        if text.startswith("# aider chat started at "):
            _start_block("", key, recorder)
            recorder.continue_turn()
        elif text.startswith("####") and text.endswith(_LINE_BREAK):
            if block.get("kind") != "prompt":
                _start_block("prompt", key, recorder)
            block["text"] += f"{text[5:].removesuffix(_LINE_BREAK)}\n"
        elif text.startswith(">") and text.endswith(_LINE_BREAK):
            _start_block("", key, recorder)
            _parse_notice(text[1:].strip(), key, recorder)
        elif block.get("kind") == "reply":
            if len(block["text"]) < MAX_MESSAGE_CHARACTERS:
                block["text"] += f"{text}\n"
        elif not text:  # A reply follows a blank line. Other text continues a notice.
            _start_block("reply", key, recorder)


def _start_block(kind: str, key: str, recorder: Recorder) -> None:
    _record_open_block(recorder)
    recorder.cursor.context.update(kind=kind, key=key, text="")


def _record_open_block(recorder: Recorder) -> None:
    """Record the prompt or reply that the last lines belong to. More lines may extend it."""
    block = recorder.cursor.context
    if not (text := block.get("text", "").strip()):
        return
    if block["kind"] == "reply":
        recorder.add_reply(block["key"], text, is_final=True)
    elif text.startswith(("/run ", "/test ")):
        recorder.add_command(block["key"], text.partition(" ")[2])
    elif not text.startswith("/") or text.startswith(("/ask ", "/code ", "/architect ")):
        recorder.add_prompt(block["key"], text)


def _parse_notice(text: str, key: str, recorder: Recorder) -> None:
    if text.startswith("Applied edit to "):
        recorder.add_edit(key, text.removeprefix("Applied edit to "), is_root_relative=True)
        recorder.set_diff(key, "")
        recorder.end_turn()
    elif text.startswith("Running "):
        recorder.add_command(key, text.removeprefix("Running "))
        recorder.end_turn()
    elif _ERROR.match(text):
        recorder.add_failure(key, classify_failure(text))
    elif text.startswith("Retrying in "):
        recorder.continue_turn()
    elif text.startswith("^C"):
        recorder.set_reply_final(False)
        recorder.add_interruption(key)


def _parse_event(event: _Event, key: str, recorder: Recorder) -> None:
    if event.event == "message_send":
        message = msgspec.convert(event.properties, _SentMessage)
        recorder.cursor.time = event.time + 1  # It is rounded down to a second.
        model = "" if message.main_model.endswith("REDACTED") else message.main_model
        tokens = Tokens(message.prompt_tokens, message.completion_tokens)
        recorder.add_usage(key, model, tokens, message.cost or None, is_estimated=True)
