"""Describes a tool call for the user: a command, a diff or a question, followed by every other argument."""

import json
import os
import re
from itertools import islice, takewhile
from pathlib import Path
from typing import Any
lazy import difflib

import msgspec

from nonet.agents.requests.tools import get_subject, get_tool_kind
from nonet.model.approval import MAX_REQUEST_BYTES, Block, Question, RequestContent, ToolCall
from nonet.sandbox.mark import is_untrusted
from nonet.util.text import escape_control_characters, format_count
from nonet.util.untrusted_files import open_regular_file

_MAX_SUMMARY_LENGTH = 200
_MAX_FILE_BYTES = 2 << 20
_MAX_COMPARED_LINES = 3000  # Matching is quadratic, so a larger change is shown as a plain replacement.
_CONTEXT_LINES = 3
_PATCH_HEADER = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.*)\n?", re.MULTILINE)
_PATCH_VERBS = {"Add": "Create", "Update": "Edit", "Delete": "Delete"}
_EXPLANATION_ARGUMENTS = ("description", "justification", "instruction")
_SANDBOX_ESCAPES = {"sandbox_permissions": "require_escalated", "dangerouslyDisableSandbox": True}


def describe_call(call: ToolCall, clone: Path, working_directory: Path) -> RequestContent | None:
    """Return all that `call` asks for, with paths relative to `clone`. Return None if it is unreadable."""
    if not call.name or len(json.dumps(call.arguments)) > MAX_REQUEST_BYTES:
        return None
    directory = Path(call.directory) if call.directory else working_directory
    builder = _ContentBuilder(dict(call.arguments), clone, directory)
    try:
        summary = builder.add_main_blocks(call)
    except KeyError, msgspec.ValidationError, ValueError:  # Its arguments are not those that nonet knows.
        builder = _ContentBuilder(dict(call.arguments), clone, directory)
        summary = builder.format_tool_summary(call)
    builder.add_remaining_arguments()
    summary = escape_control_characters(" ".join(summary.split()))
    if len(summary) > _MAX_SUMMARY_LENGTH:
        summary = summary[: _MAX_SUMMARY_LENGTH - 1] + "…"
    return RequestContent(summary, builder.blocks, builder.questions, builder.is_exact)


def format_hunks(old_text: str, new_text: str) -> str:
    """Return the hunks of a unified diff. Only LF ends a line, so that any other character is visible."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old_text, new_text))
    prefix_count = _count_common_lines(old, new)
    suffix_count = _count_common_lines(old[prefix_count:][::-1], new[prefix_count:][::-1])
    start, end_offset = (max(count - _CONTEXT_LINES, 0) for count in (prefix_count, suffix_count))
    old, new = old[start : len(old) - end_offset], new[start : len(new) - end_offset]
    if min(len(old), len(new)) > _MAX_COMPARED_LINES:
        lines = [f"@@ -1,{len(old)} +1,{len(new)} @@\n", *(f"-{line}" for line in old)]
        lines += [f"+{line}" for line in new]
    else:
        lines = list(islice(difflib.unified_diff(old, new, n=_CONTEXT_LINES), 2, None))
    return "\n".join(
        re.sub(r"(?<=[-+])\d+", lambda match: str(int(match[0]) + start), line[:-1])
        if line.startswith("@@")
        else line.removesuffix("\n")
        for line in lines
    )


def _count_common_lines(old: list[str], new: list[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, old, new, strict=False))))


class _ContentBuilder:
    """Removes from `arguments` each one that it describes."""

    def __init__(self, arguments: dict[str, Any], clone: Path, directory: Path) -> None:
        self.blocks: list[Block] = []
        self.questions: list[Question] = []
        self.is_exact = True
        self._arguments, self._clone, self._directory = arguments, clone.resolve(), directory

    def add_main_blocks(self, call: ToolCall) -> str:
        """Describe the arguments of a known tool, and return the summary."""
        match get_tool_kind(call):
            case "command":
                command, location = self._take_text("command"), self._format_path(".")
                title = "Run" if location == "." else f"Run in {location}"
                self.blocks.append(Block("code", command, title, "command.sh"))
                return f"Run: {self._shorten_paths(command.strip().replace('\n', ' ⏎ '))}"
            case "replace":
                self._add_replacement()
            case "write":
                path = self._take_text("file_path", "filePath")
                old_text = self._read_file(path)
                verb = (
                    "Edit" if old_text is not None else "Overwrite" if self._file_exists(path) else "Create"
                )
                self._add_diff(verb, path, format_hunks(old_text or "", self._take_text("content")))
            case "patch":
                self._add_patch(self._take_text("command", "patchText"))
            case "question":
                self.questions = msgspec.convert(self._arguments.pop("questions"), list[Question])
                if not self.questions:
                    raise ValueError("There is no question")
                return self.questions[0].text
            case "plan":
                self._arguments.pop("planFilePath", None)
                self.blocks.append(Block("markdown", plan := self._take_text("plan"), "Start on this plan"))
                return f"Plan: {plan.lstrip('# \n').partition('\n')[0]}"
            case "other":
                return self.format_tool_summary(call)
        return self._format_diff_summary()

    def format_tool_summary(self, call: ToolCall) -> str:
        self.blocks.append(Block("text", "", f"Use {call.name}"))
        subject = self._shorten_paths(get_subject(call))
        return f"{call.name}: {subject}" if subject else f"Use {call.name}"

    def add_remaining_arguments(self) -> None:
        lines = []
        for name, value in self._arguments.items():
            if name in _EXPLANATION_ARGUMENTS and isinstance(value, str):
                lines.append(f"Its reason: {value}")
            elif name in _SANDBOX_ESCAPES and _SANDBOX_ESCAPES[name] == value:
                lines.insert(0, "It runs outside the agent's sandbox.")
            else:
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
                lines.append(f"{name}: {text}")
        if lines:
            self.blocks.append(Block("text", "\n".join(lines)))

    def _add_replacement(self) -> None:
        path = self._take_text("file_path", "filePath")
        old, new = self._take_text("old_string", "oldString"), self._take_text("new_string", "newString")
        flags = [self._arguments.pop(name, False) for name in ("replace_all", "replaceAll", "allow_multiple")]
        text = self._read_file(path)
        if not old and not self._file_exists(path):
            self._add_diff("Create", path, format_hunks("", new))
        elif old and text and (text.count(old) == 1 or (any(flags) and old in text)):
            self._add_diff("Edit", path, format_hunks(text, text.replace(old, new)))
        else:
            self.is_exact = False
            lines = [*(f"-{line}" for line in old.split("\n")), *(f"+{line}" for line in new.split("\n"))]
            self._add_diff("Edit every match in" if any(flags) else "Edit", path, "\n".join(lines))

    def _add_patch(self, patch: str) -> None:
        preamble, *parts = _PATCH_HEADER.split(patch.rstrip().removesuffix("*** End Patch"))
        if preamble.strip() != "*** Begin Patch" or not parts:
            raise ValueError("The patch has an unknown format")
        for verb, path, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            self._add_diff(_PATCH_VERBS[verb], path, body.removesuffix("\n"))

    def _add_diff(self, verb: str, path: str, hunks: str) -> None:
        self.blocks.append(Block("diff", hunks, f"{verb} {self._format_path(path)}", Path(path).name))

    def _format_diff_summary(self) -> str:
        signs = [line[:1] for block in self.blocks for line in block.text.split("\n")]
        counts = "".join(f" {sign}{count}" for sign in "+-" if (count := signs.count(sign)))
        others = f" and {format_count(len(self.blocks) - 1, 'other file')}" if len(self.blocks) > 1 else ""
        return f"{self.blocks[0].title}{others}{counts}"

    def _take_text(self, *names: str) -> str:
        """Remove and return the first of the arguments `names` that exists."""
        name = next((name for name in names if name in self._arguments), names[0])
        return msgspec.convert(self._arguments.pop(name), str)

    def _format_path(self, path: str) -> str:
        """Resolve `path`, so that a link out of the clone is shown as its target."""
        resolved = (self._directory / path).resolve()
        return str(resolved.relative_to(self._clone) if resolved.is_relative_to(self._clone) else resolved)

    def _shorten_paths(self, text: str) -> str:
        return text.replace(f"cd {self._clone} && ", "").replace(f"{self._clone}/", "")

    def _file_exists(self, path: str) -> bool:
        return os.path.exists(self._directory / path)

    def _read_file(self, path: str) -> str | None:
        """Return None if `path` is missing, unreadable, special, too large, or outside a sandboxed clone."""
        try:
            with open_regular_file((self._directory / path).resolve()) as file:
                opened_path = Path(f"/proc/self/fd/{file.fileno()}")
                if is_untrusted(self._clone) and not opened_path.resolve().is_relative_to(
                    self._clone.resolve()
                ):
                    return None
                content = file.read(_MAX_FILE_BYTES + 1)
        except OSError:
            return None
        return content.decode(errors="replace") if len(content) <= _MAX_FILE_BYTES else None
