"""Builds the prompt with which another CLI takes over a task."""

lazy from collections.abc import Sequence

from nonet.model.transcript import Entry, EntryKind
from nonet.util.text import escape_file_references

CONTINUE_INSTRUCTION = "Continue from where the work stopped, and finish my last request."
MAX_CONVERSATION_BYTES = 24_000
"""With the task and the instructions, the prompt usually still fits on a command line."""
_MAX_MESSAGE_CHARACTERS = 4000
_MAX_ACTION_CHARACTERS = 200


def _truncate_middle(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[…]\n{text[-limit // 2 :]}"


def _format_entry(entry: Entry, agent: str) -> str:
    action = " ".join(entry.text.split())[:_MAX_ACTION_CHARACTERS]
    match entry.kind:
        case EntryKind.PROMPT | EntryKind.REPLY:
            author = "user" if entry.kind is EntryKind.PROMPT else agent
            lines = _truncate_middle(entry.text.strip(), _MAX_MESSAGE_CHARACTERS).splitlines()
            return "\n".join([f"[{author}]", *(f"> {line}" for line in lines)])
        case EntryKind.COMMAND:
            return f"[ran{'' if entry.exit_code is None else f', exit code {entry.exit_code}'}] {action}"
        case EntryKind.EDIT if not entry.is_error:
            return f"[edited] {action}"
        case _:
            return ""


def build_handoff_prompt(agent: str, task: str, entries: Sequence[Entry], instruction: str = "") -> str:
    """Return `task` and the latest of `entries`, which are the conversation of `agent`.

    Prompts and replies take precedence over commands and edits, of which a turn can have hundreds.
    """
    texts: dict[int, str] = {}
    remaining_bytes = MAX_CONVERSATION_BYTES
    for kinds, reserve_bytes in (
        ((EntryKind.PROMPT, EntryKind.REPLY), MAX_CONVERSATION_BYTES // 4),
        ((EntryKind.COMMAND, EntryKind.EDIT), 0),
    ):
        for index, entry in reversed(list(enumerate(entries))):
            if entry.kind in kinds and (text := _format_entry(entry, agent)):
                if remaining_bytes - len(text.encode()) < reserve_bytes:
                    break
                texts[index], remaining_bytes = text, remaining_bytes - len(text.encode()) - 1
    conversation = "\n".join(texts[index] for index in sorted(texts))
    paragraphs = [
        f"You are taking over a task from another coding agent, {agent}. Its work so far is in your working "
        "directory, committed or not: read `git status`, `git diff` and `git log` first.",
        task and f"The task:\n\n{task}",
        conversation
        and f"The latest part of its conversation, as a record:\n\n{escape_file_references(conversation)}",
        instruction.strip() or CONTINUE_INSTRUCTION,
    ]
    return "\n\n".join(filter(None, paragraphs))
