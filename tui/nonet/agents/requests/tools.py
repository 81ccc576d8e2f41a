"""The tools that agents have in common, and which of several calls a dialog is about."""

import json
from pathlib import PurePath
from typing import Literal

from nonet.model.approval import ToolCall

type ToolKind = Literal["command", "replace", "write", "patch", "question", "plan", "other"]

_TOOL_KINDS: dict[str, ToolKind] = {
    **dict.fromkeys(("Bash", "bash", "run_shell_command"), "command"),
    **dict.fromkeys(("Edit", "edit", "replace"), "replace"),
    **dict.fromkeys(("Write", "write", "write_file"), "write"),
    "apply_patch": "patch",
    "AskUserQuestion": "question",
    "ExitPlanMode": "plan",
}
_IDENTIFYING_ARGUMENTS = ("command", "file_path", "filePath", "url", "query", "pattern", "path")
_PREFIX_LENGTHS = (16, 32, 64, 128)


def get_tool_kind(call: ToolCall) -> ToolKind:
    return _TOOL_KINDS.get(call.name, "other")


def get_subject(call: ToolCall) -> str:
    """Return the main argument of `call`, such as its command or its path, or an empty string."""
    values = (call.arguments.get(name) for name in _IDENTIFYING_ARGUMENTS)
    return next((value for value in values if isinstance(value, str)), "")


def identify_call(calls: list[ToolCall], question: str) -> ToolCall | None:
    """Return the one of `calls` that the dialog's `question` names, or None unless exactly one is named.

    `question` may be truncated. A call is named only by text that occurs in no other call.
    """
    question, matches = _remove_whitespace(question), []
    for call in calls:
        subject = get_subject(call)
        subject = PurePath(subject).name if get_tool_kind(call) in ("replace", "write") else subject
        prefixes = {_remove_whitespace(subject)[:length] for length in _PREFIX_LENGTHS} - {""}
        other_text = "\n".join(_flatten_call(other) for other in calls if other is not call)
        if any(prefix in question and prefix not in other_text for prefix in prefixes):
            matches.append(call)
    return matches[0] if len(matches) == 1 else None


def _flatten_call(call: ToolCall) -> str:
    values = (value if isinstance(value, str) else json.dumps(value) for value in call.arguments.values())
    return _remove_whitespace(call.name + "".join(values))


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())
