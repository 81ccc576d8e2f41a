"""Copies a conversation for a fork.

The CLIs' own forks keep the old clone's paths, so the agent would edit files there, and two of them run
commands there. The copy has a new id, the fork's paths, and no usage that would be counted twice.
"""

import os
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
lazy import hashlib
lazy import secrets
lazy import subprocess
lazy import tempfile
lazy import uuid
lazy from collections.abc import Callable, Iterable, Iterator, Mapping

import msgspec

from nonet.agents.conversations.locations import (
    claim_gemini_project_directory,
    get_claude_directory,
    get_claude_project_directory,
    get_codex_directory,
    get_gemini_directory,
    get_opencode_directory,
)
from nonet.config.profiles import Profile
from nonet.sandbox.private_state import locate_agent_path
from nonet.util.errors import ExternalCommandError, NotFoundError, PreconditionError
from nonet.util.paths import create_private_directory
from nonet.util.storage import write_atomically
from nonet.util.text import escape_control_characters
from nonet.util.untrusted_files import decode_json, escapes_state_root, open_regular_file, read_complete_lines
lazy from nonet.agents.conversations.opencode_database import copy_session

_COMMAND_TIMEOUT_SECONDS = 120
_MAX_EXPORT_BYTES = 256 << 20
_FRESH_START_HINT = "To start a new conversation in this pane: nonet restart --fresh"
_CLAUDE_METADATA_TYPES = ("ai-title", "summary", "content-replacement")
_OPENCODE_ID = re.compile(rb'"((?:ses|msg|prt)_[0-9a-f]{12})\w{14}"')

type _Record = dict[str, Any]


class AgentLocation(NamedTuple):
    """Where one pane's agent runs and keeps its files."""

    profile: Profile
    env: Mapping[str, str]
    clone_path: Path
    working_directory: Path
    state_directory: Path
    is_private: bool = False
    """Whether its sandbox has state of its own."""

    def locate_path(self, path: Path) -> Path:
        """Return where `path` of the agent's state is stored."""
        return locate_agent_path(self.state_directory, path) if self.is_private else path


class ConversationFork(NamedTuple):
    conversation_id: str
    until: float
    """Later messages are omitted. In seconds since the epoch."""
    original: AgentLocation
    copy: AgentLocation

    def replace_paths(self, content: bytes) -> bytes:
        """Return `content` with the original's clone replaced by the copy's."""
        old, new = self.original.clone_path, self.copy.clone_path
        for old_path, new_path in {old.resolve(): new.resolve(), old: new}.items():
            old_text, new_text = (msgspec.json.encode(str(path))[1:-1] for path in (old_path, new_path))
            if old_text in content:
                content = new_text.join(re.split(re.escape(old_text) + rb"(?![\w-]|\.\w)", content))
        return content


def copy_conversation(fork: ConversationFork) -> str:
    """Store a copy of the conversation where the fork's agent can resume it, and return its id."""
    return _COPIERS[fork.copy.profile.fork_format](fork)


def _open_original(fork: ConversationFork, paths: Iterable[Path]) -> BinaryIO:
    for path in paths:
        with suppress(FileNotFoundError):
            return open_regular_file(path)
    raise NotFoundError(
        f"{fork.original.profile.name} has no saved conversation {fork.conversation_id}.",
        hint=_FRESH_START_HINT,
        code="conversation_not_found",
    )


def _read_records(fork: ConversationFork, paths: Iterable[Path]) -> Iterator[_Record]:
    """Yield the JSON lines of the first of `paths` that exists, up to `fork.until`, with the fork's paths."""
    until = datetime.fromtimestamp(fork.until, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    with _open_original(fork, paths) as file:
        for line, _ in read_complete_lines(file):
            if (record := decode_json(fork.replace_paths(line or b""), dict[str, Any])) is None:
                continue
            if str(record.get("timestamp", "")) > until:
                return
            yield record


def _write_records(path: Path, records: Iterable[_Record]) -> None:
    if escapes_state_root(path):
        raise PreconditionError(
            f"{path.parent} leads out of the sandbox.", hint=_FRESH_START_HINT, code="path_escapes_sandbox"
        )
    with tempfile.NamedTemporaryFile(dir=create_private_directory(path.parent), prefix=".") as file:
        file.writelines(msgspec.json.encode(record) + b"\n" for record in records)
        file.flush()
        path.hardlink_to(file.name)


def _zero_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _zero_numbers(item) for key, item in value.items()}
    return 0 if type(value) in (int, float) else value


def _remove_thinking(records: Iterable[_Record]) -> Iterator[_Record]:
    """Omit claude's thinking blocks. They are signed, so their paths can't be replaced."""
    parent_ids: dict[str, str] = {}
    for record in records:
        for key in ("parentUuid", "logicalParentUuid"):
            if record.get(key) in parent_ids:
                record[key] = parent_ids[record[key]]
        if record.get("type") == "assistant":
            message = record["message"]
            message["content"] = [block for block in message["content"] if "thinking" not in block["type"]]
            if not message["content"]:
                parent_ids[record["uuid"]] = record["parentUuid"]
                continue
        yield record


def _copy_claude_conversation(fork: ConversationFork) -> str:
    """Keep the usage, from which claude estimates its context. Readers count each message id once."""
    new_id = str(uuid.uuid4())

    projects = fork.original.locate_path(get_claude_directory(fork.original.env) / "projects")
    records = _read_records(fork, projects.glob(f"*/{fork.conversation_id}.jsonl"))
    _write_records(
        fork.copy.locate_path(get_claude_project_directory(fork.copy.working_directory, fork.copy.env))
        / f"{new_id}.jsonl",
        (
            record | {key: new_id for key in ("sessionId", "session_id") if key in record}
            for record in _remove_thinking(records)
            if "uuid" in record or record.get("type") in _CLAUDE_METADATA_TYPES
        ),
    )
    return new_id


def _copy_codex_conversation(fork: ConversationFork) -> str:
    new_id = str(uuid.uuid7())

    def convert_record(record: _Record) -> _Record:
        payload = record.get("payload", {})
        for key in ("id", "session_id", "thread_id"):
            if payload.get(key) == fork.conversation_id:
                payload[key] = new_id
        if record.get("type") == "token_usage_record":
            record["payload"] = _zero_numbers(payload)
        elif payload.get("type") == "token_count":
            payload["info"] = payload["rate_limits"] = None
        return record

    pattern = f"sessions/*/*/*/rollout-*-{fork.conversation_id}.jsonl"
    records = _read_records(
        fork, fork.original.locate_path(get_codex_directory(fork.original.env)).glob(pattern)
    )
    name = time.strftime(f"sessions/%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S-{new_id}.jsonl")
    _write_records(
        fork.copy.locate_path(get_codex_directory(fork.copy.env)) / name, map(convert_record, records)
    )
    return new_id


def _copy_gemini_conversation(fork: ConversationFork) -> str:
    new_id, root = str(uuid.uuid4()), fork.copy.working_directory.resolve()
    project_hash = hashlib.sha256(bytes(root)).hexdigest()

    def convert_record(record: _Record) -> _Record:
        for fields in (record, record.get("$set", {})):
            if "sessionId" in fields:
                fields |= {"sessionId": new_id, "projectHash": project_hash}
            for message in (fields, *fields.get("messages", ())):
                message.pop("tokens", None)
        return record

    pattern = f"tmp/*/chats/session-*-{fork.conversation_id[:8]}.jsonl"
    # A resumed conversation has a second file, which holds only its header.
    original_root, copy_root = (
        side.locate_path(get_gemini_directory(side.env)) for side in (fork.original, fork.copy)
    )
    paths = sorted(original_root.glob(pattern), key=os.path.getsize, reverse=True)
    project_directory = claim_gemini_project_directory(copy_root, root)
    name = time.strftime(f"chats/session-%Y-%m-%dT%H-%M-{new_id[:8]}.jsonl", time.gmtime())
    _write_records(project_directory / name, map(convert_record, _read_records(fork, paths)))
    return new_id


def _run_opencode(location: AgentLocation, fork: ConversationFork, *arguments: str) -> bytes:
    argv = [*fork.copy.profile.wrapper, location.profile.build_argv(location.env)[0], *arguments]
    with tempfile.TemporaryFile() as output:  # It truncates a long output to a pipe.
        try:
            result = subprocess.run(
                argv,
                cwd=fork.copy.working_directory,
                env=location.env,
                input=b"",
                stdout=output,
                stderr=subprocess.PIPE,
                timeout=_COMMAND_TIMEOUT_SECONDS,
            )
            failure = escape_control_characters(result.stderr.strip()[-200:]) if result.returncode else None
        except subprocess.TimeoutExpired:
            failure = f"no result after {_COMMAND_TIMEOUT_SECONDS} s"
        if failure is not None:
            raise ExternalCommandError(
                f"opencode {arguments[0]} failed: {failure}.",
                hint=_FRESH_START_HINT,
                code="conversation_not_copied",
            )
        output.seek(0)
        return output.read(_MAX_EXPORT_BYTES)


def _copy_opencode_conversation(fork: ConversationFork) -> str:
    if fork.copy.is_private:  # Both commands run in its sandbox, which doesn't have the original's database.
        roots = [side.locate_path(get_opencode_directory(side.env)) for side in (fork.original, fork.copy)]
        copy_session(roots[0], roots[1], fork.conversation_id)
    exported = fork.replace_paths(_run_opencode(fork.original, fork, "export", fork.conversation_id))
    suffix = secrets.token_hex(7).encode()  # An id starts with its time, by which messages are ordered.
    session = msgspec.json.decode(_OPENCODE_ID.sub(rb'"\g<1>' + suffix + b'"', exported))
    session["messages"] = [
        message for message in session["messages"] if message["info"]["time"]["created"] <= fork.until * 1000
    ]
    messages = session["messages"]
    for item in (
        session["info"],
        *(item for message in messages for item in (message["info"], *message["parts"])),
    ):
        item |= {key: _zero_numbers(item[key]) for key in ("tokens", "cost") if key in item}
    session["info"].pop("share", None)
    with tempfile.NamedTemporaryFile(dir=fork.copy.state_directory, suffix=".json") as file:
        file.write(msgspec.json.encode(session))
        file.flush()
        _run_opencode(fork.copy, fork, "import", file.name)
    return str(session["info"]["id"])


def _copy_aider_conversation(fork: ConversationFork) -> str:
    directory, new_id = fork.original.state_directory, str(uuid.uuid4())
    with _open_original(fork, [directory / f"aider-{fork.conversation_id}.md"]) as file:
        history = fork.replace_paths(file.read())
    with _open_original(fork, [directory / "aider.input"]) as file:  # Only this file has each prompt's time.
        inputs = re.findall(rb"(?m)^# (.+)\n\+(.*)", fork.replace_paths(file.read()))
    until = str(datetime.fromtimestamp(fork.until)).encode()
    for _, first_line in reversed([entry for entry in inputs if entry[0] > until]):
        if (index := history.rfind(b"\n\n#### " + first_line.rstrip() + b"  \n")) >= 0:
            history = history[: index + 1]
    history = re.sub(rb"(?m)^> Tokens: .*\n", b"", history)
    write_atomically(fork.copy.state_directory / f"aider-{new_id}.md", history)
    return new_id


_COPIERS: dict[str, Callable[[ConversationFork], str]] = {
    "aider": _copy_aider_conversation,
    "claude": _copy_claude_conversation,
    "codex": _copy_codex_conversation,
    "gemini": _copy_gemini_conversation,
    "opencode": _copy_opencode_conversation,
}
