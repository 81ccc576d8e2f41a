"""The operations with which a parser writes what a record means into the index."""

import os
import sqlite3
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple
lazy from collections.abc import Iterator

import msgspec

from nonet.agents.transcripts.database import ConversationState, Cursor
from nonet.model.failure import Failure
from nonet.model.transcript import EntryKind

INTERRUPTION_NOTICE = "Interrupted"
MAX_MESSAGE_CHARACTERS = 1 << 20
MAX_OUTPUT_CHARACTERS = 1_500
MAX_DIFF_CHARACTERS = 50_000

_MAX_ARGUMENT_CHARACTERS = 200
_SEARCHED_KINDS = (EntryKind.PROMPT, EntryKind.REPLY, EntryKind.EDIT)
_SUBAGENT_KINDS = (EntryKind.COMMAND, EntryKind.EDIT)
_MAIN_ARGUMENT_NAMES = ("file_path", "filePath", "pattern", "query", "url", "description", "prompt")

type TokenCount = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]
type ExitCode = Annotated[int, msgspec.Meta(gt=-(1 << 32), lt=1 << 32)]
type Cost = Annotated[float, msgspec.Meta(ge=0, lt=1e9)]


class Tokens(NamedTuple):
    """The usage of one response. `input` excludes the cache, and `output` includes reasoning."""

    input: int
    output: int
    cache_read: int | None = None
    cache_write: int | None = None
    cache_write_1h: int = 0
    """The part of `cache_write` that is stored for an hour, at a higher price."""


class PaneScope(NamedTuple):
    clone_directory: Path
    working_directory: Path
    start_time: float
    """A response from before this time was paid for by another pane, or outside nonet."""


class Recorder:
    """Records one stream. A `key` identifies an entry, so a repeated or rewritten record replaces it."""

    def __init__(
        self, index: sqlite3.Connection, conversation: ConversationState, stream: str, scope: PaneScope
    ) -> None:
        self.conversation, self.stream = conversation, stream
        self.cursor: Cursor = conversation.cursors[stream]
        self._index, self._scope = index, scope
        self._clone_prefixes = f"{scope.clone_directory}/", f"{scope.clone_directory.resolve()}/"

    def add_prompt(self, key: str, text: str) -> None:
        self.continue_turn()
        self._add_entry(key, EntryKind.PROMPT, text.strip())

    def add_reply(self, key: str, text: str, *, is_final: bool) -> None:
        self.continue_turn()
        if text.strip():
            self._add_entry(key, EntryKind.REPLY, text.strip("\n").rstrip(), is_final)
            if is_final:
                self.end_turn()

    def set_reply_final(self, is_final: bool) -> None:
        """Set whether the stream's last entry ended its turn, if that entry is a reply."""
        self._index.execute(
            "UPDATE entries SET is_final = ? WHERE kind = 'reply' AND rowid = "
            "(SELECT rowid FROM entries WHERE stream = ? ORDER BY rowid DESC LIMIT 1)",
            (is_final, self.stream),
        )

    def add_command(self, key: str, command: str) -> None:
        self.continue_turn()
        self._add_entry(key, EntryKind.COMMAND, command)

    def add_edit(self, key: str, path: str, *, is_root_relative: bool = False) -> None:
        """Record an edit of `path`, which is stored relative to the clone's root if it is in the clone."""
        self.continue_turn()
        base = self._scope.clone_directory if is_root_relative else self._scope.working_directory
        path = os.path.normpath(os.path.join(base, path))
        prefix = next((prefix for prefix in self._clone_prefixes if path.startswith(prefix)), "")
        path = path.removeprefix(prefix).encode(errors="replace").decode()
        self._add_entry(key, EntryKind.EDIT, path)

    def add_tool_call(self, key: str, name: str, arguments: dict[str, Any]) -> None:
        self.continue_turn()
        values = (*map(arguments.get, _MAIN_ARGUMENT_NAMES), *arguments.values())
        argument = next((value for value in values if isinstance(value, str)), "")
        argument = argument.removeprefix(self._clone_prefixes[0])[:_MAX_ARGUMENT_CHARACTERS]
        self._add_entry(key, EntryKind.TOOL, f"{name} {argument}".rstrip())

    def set_result(
        self, key: str, output: str, *, exit_code: int | None = None, is_error: bool = False
    ) -> None:
        """Record the result of the call `key`. An edit that succeeded keeps its diff."""
        self._index.execute(
            "INSERT OR REPLACE INTO results SELECT key, ?1, iif(kind = 'command', ?2, NULL), ?3, ?4 "
            "FROM entries WHERE key = ?5 AND (kind != 'edit' OR ?3)",
            (
                self.cursor.time,
                exit_code,
                is_error or bool(exit_code),
                _omit_middle(output, MAX_OUTPUT_CHARACTERS),
                key,
            ),
        )

    def set_diff(self, key: str, diff: str) -> None:
        """Record that the edit `key` succeeded. The headers before the first hunk of `diff` are dropped."""
        start = 0 if diff.startswith("@@") else diff.find("\n@@") + 1
        self._index.execute(
            "INSERT OR REPLACE INTO results VALUES (?, ?, NULL, 0, ?)",
            (key, self.cursor.time, _omit_middle(diff[start:], MAX_DIFF_CHARACTERS)),
        )

    def add_notice(self, key: str, text: str) -> None:
        self._add_entry(key, EntryKind.NOTICE, text)

    def add_interruption(self, key: str) -> None:
        self.add_notice(key, INTERRUPTION_NOTICE)
        self.end_turn()

    def add_compaction(self, key: str) -> None:
        self.add_notice(key, "The conversation was compacted")
        if not self.cursor.is_subagent:
            self.conversation.context_tokens = None

    def add_failure(self, key: str, failure: Failure) -> None:
        self._add_entry(key, EntryKind.ERROR, failure.message)
        self.end_turn()
        if not self.cursor.is_subagent and self.cursor.time >= self._scope.start_time:
            self.conversation.failure, self.conversation.failure_time = failure, self.cursor.time

    def continue_turn(self) -> None:
        if not self.cursor.is_subagent:
            self.conversation.failure, self.conversation.turn_end_time = None, 0.0

    @contextmanager
    def preserve_turn_state(self, is_enabled: bool) -> Iterator[None]:
        """If `is_enabled`, keep the block from changing what the latest records have determined."""
        names = ("failure", "failure_time", "turn_end_time", "model", "context_tokens") if is_enabled else ()
        values, time = {name: getattr(self.conversation, name) for name in names}, self.cursor.time
        yield
        for name, value in values.items():
            setattr(self.conversation, name, value)
        self.cursor.time = max(time, self.cursor.time)

    def end_turn(self) -> None:
        if not self.cursor.is_subagent:
            self.conversation.turn_end_time = self.cursor.time

    def add_usage(
        self, key: str, model: str, tokens: Tokens, cost: float | None = None, *, is_estimated: bool = False
    ) -> None:
        """Record the response `key`, once however often it is repeated. `cost` is the agent's own figure."""
        conversation = self.conversation
        if tokens.input < 0:
            raise ValueError("the cached tokens exceed the input tokens")
        if not any(tokens):
            return
        if not self.cursor.is_subagent:
            conversation.model = model or conversation.model
            conversation.context_tokens = tokens.input + (tokens.cache_read or 0) + (tokens.cache_write or 0)
        is_own_response = (
            self.cursor.time >= self._scope.start_time
            and self._index.execute(
                "INSERT INTO responses VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) "
                "ON CONFLICT DO UPDATE SET input = ?5, output = ?6, cache_read = ?7, cache_write = ?8, "
                "cache_write_1h = ?9, cost = ?10, is_estimated = ?11 WHERE conversation = ?2",
                (
                    key,
                    conversation.id,
                    self.cursor.time,
                    model,
                    *tokens,
                    cost,
                    None if cost is None else is_estimated,
                ),
            ).rowcount
        )
        conversation.has_inherited_usage |= not is_own_response

    def add_problem(self, key: str, reason: str) -> None:
        """Record that a record can't be parsed. It may have held usage or a reply, so those are unknown."""
        self.conversation.problem = self.conversation.problem or f"{self.stream}: {reason}"
        self._add_entry(key, EntryKind.UNREADABLE, "nonet can't read this part of the transcript")

    def discard_entries(self) -> None:
        """Delete the stream's entries, because its file has been rewritten. What was paid for stays."""
        keys = "SELECT key FROM entries WHERE stream = ?"
        self._index.execute(f"DELETE FROM results WHERE key IN ({keys})", (self.stream,))
        self._index.execute("DELETE FROM entries WHERE stream = ?", (self.stream,))
        if self.conversation.problem.startswith(f"{self.stream}: "):
            self.conversation.problem = ""

    def _add_entry(self, key: str, kind: EntryKind, text: str, is_final: bool = False) -> None:
        if not text or (self.cursor.is_subagent and kind not in _SUBAGENT_KINDS):
            return
        text = _omit_middle(text, MAX_MESSAGE_CHARACTERS)
        # SQLite's LIKE ignores the case of ASCII letters only.
        needs_folding = kind in _SEARCHED_KINDS and not text.isascii()
        folded_text = text.casefold() if needs_folding else None
        if folded_text and folded_text.encode() == text.encode().lower():
            folded_text = None
        self._index.execute(
            "INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) "
            "ON CONFLICT DO UPDATE SET kind = ?5, is_final = ?6, text = ?7, folded_text = ?8",
            (
                key,
                self.conversation.id,
                self.stream,
                self.cursor.time,
                str(kind),
                is_final,
                text,
                folded_text,
            ),
        )


def _omit_middle(text: str, max_length: int) -> str:
    if len(text) <= max_length:
        return text
    half = max_length // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters omitted]\n{text[-half:]}"


def format_replacement_diff(old_text: str, new_text: str) -> str:
    """Return a hunk without line numbers that replaces `old_text` with `new_text`."""
    removed_lines = (f"-{line}" for line in old_text[:MAX_DIFF_CHARACTERS].splitlines())
    added_lines = (f"+{line}" for line in new_text[:MAX_DIFF_CHARACTERS].splitlines())
    return "\n".join(["@@", *removed_lines, *added_lines])
