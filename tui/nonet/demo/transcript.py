"""The transcript of a scripted agent, in Claude Code's format. Its token counts and its cost are invented."""

import json
import os
import uuid
from datetime import UTC, datetime
from pathlib import Path

from nonet.agents.conversations.locations import get_claude_project_directory

_INITIAL_CONTEXT_TOKENS, _CONTEXT_WINDOW_TOKENS = 14_000, 200_000
_TOKENS_PER_STEP, _USD_PER_TOKEN = 2_300, 1.5e-6


class DemoTranscript:
    def __init__(self, conversation_id: str) -> None:
        self._id = conversation_id
        self._path = get_claude_project_directory(Path.cwd(), os.environ) / f"{conversation_id}.jsonl"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch()
        self._response_count = self._path.read_text().count('"usage"')

    def add_prompt(self, text: str) -> None:
        self._append_record("user", message={"content": text})

    def add_reply(self, text: str) -> None:
        self._add_response({"type": "text", "text": text}, "end_turn")

    def add_tool_call(
        self, name: str, arguments: dict[str, str], output: str = "", exit_code: int = 0
    ) -> None:
        call_id = uuid.uuid4().hex
        self._add_response({"type": "tool_use", "id": call_id, "name": name, "input": arguments}, "tool_use")
        content = f"Exit code {exit_code}\n{output}" if exit_code else output
        result = {
            "type": "tool_result",
            "tool_use_id": call_id,
            "content": content,
            "is_error": bool(exit_code),
        }
        self._append_record("user", message={"content": [result]})

    def add_error(self, text: str) -> None:
        self._append_record("assistant", isApiErrorMessage=True, message={"content": text})

    def end_turn(self) -> None:
        self._append_record("system", subtype="turn_duration")

    def _add_response(self, block: dict[str, object], stop_reason: str) -> None:
        cached_tokens = _INITIAL_CONTEXT_TOKENS + self._response_count * _TOKENS_PER_STEP
        self._response_count += 1
        usage = {
            "input_tokens": _TOKENS_PER_STEP,
            "cache_read_input_tokens": cached_tokens,
            "output_tokens": len(json.dumps(block)),
        }
        message = {"id": uuid.uuid4().hex, "model": "scripted", "content": [block], "usage": usage}
        self._append_record("assistant", message=message | {"stop_reason": stop_reason})
        status = {
            "session_id": self._id,
            "cost": {"total_cost_usd": self._response_count * cached_tokens * _USD_PER_TOKEN},
            "context_window": {"context_window_size": _CONTEXT_WINDOW_TOKENS},
        }
        Path(f"{os.environ['NONET_CONVERSATION_FILE']}.status").write_text(json.dumps(status))

    def _append_record(self, record_type: str, **fields: object) -> None:
        record = {"type": record_type, "uuid": str(uuid.uuid4()), "timestamp": datetime.now(UTC).isoformat()}
        with self._path.open("a") as file:
            print(json.dumps(record | fields), file=file)
