"""Finds a pane's conversations, and adds their new records to its index. These jobs run in the worker."""

import errno
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
lazy from collections.abc import Collection, Mapping

from msgspec.structs import replace

from nonet.agents.conversations.resolver import is_valid_id, read_observed_id
from nonet.agents.conversations.store import CLOCK_TOLERANCE_SECONDS, Conversation, select_conversation_id
from nonet.agents.transcripts.database import (
    ConversationState,
    Cursor,
    load_conversations,
    open_index,
    save_conversation,
)
from nonet.agents.transcripts.formats.registry import FORMATS
from nonet.agents.transcripts.prices import apply_prices, needs_prices
from nonet.agents.transcripts.queries import select_page
from nonet.agents.transcripts.recorder import PaneScope, Recorder
from nonet.agents.transcripts.summary import build_summary
from nonet.config.profiles import Profile
from nonet.model.approval import ToolCall
from nonet.model.transcript import TranscriptPage, TranscriptSummary
from nonet.sandbox.private_state import get_state_root, locate_agent_path

MAX_STREAMS = 5_000

_FIRST_WRITE_SECONDS = 1.0
_MIN_PREVIEWED_BYTES = 8 << 20
_PREVIEW_BYTES = 1 << 20

_indexed_byte_counts: dict[tuple[Path, str], int] = {}
"""By state directory and conversation. The index has them too, but is locked during a long update."""


@dataclass(frozen=True)
class RunningAgent:
    """What identifies the conversation that a pane's agent has open."""

    profile: Profile
    env: Mapping[str, str]
    conversation: Conversation
    is_tracked: bool
    """nonet started it, with the options of `Profile.track`."""
    claimed_ids: Collection[str] | None
    """If other programs share its directory, the conversations of the other panes. Otherwise None."""


@dataclass(frozen=True)
class TranscriptSource:
    state_directory: Path
    agent_directory: Path
    scope: PaneScope
    task_time: float
    agent: RunningAgent | None
    """If this is None, only the conversations that are in the index are read."""


class IndexUpdate(NamedTuple):
    summary: TranscriptSummary
    needs_prices: bool


def update_index(source: TranscriptSource, *, price_limit: int) -> IndexUpdate:
    """Index the new records. Price at most `price_limit` responses of each conversation."""
    with open_index(source.state_directory, create=bool(source.agent)) as index:
        conversations = load_conversations(index)
        observed_id = _add_observed_conversation(conversations, source)
        problem = _read_conversations(index, conversations, source, observed_id)
        for conversation in conversations.values() if price_limit else ():
            apply_prices(index, conversation, price_limit)
            save_conversation(index, conversation)
        lacks_prices = any(needs_prices(index, conversation) for conversation in conversations.values())
        summary = build_summary(index, conversations.values(), source.task_time, observed_id)
    for conversation in conversations.values():
        offsets = (cursor.offset for cursor in conversation.cursors.values() if not cursor.is_subagent)
        _indexed_byte_counts[source.state_directory, conversation.id] = sum(offsets)
    if problem:
        summary = replace(summary, usage=None, reply="", problem=problem)
    return IndexUpdate(summary, lacks_prices)


def read_preview(source: TranscriptSource, count: int) -> TranscriptPage | None:
    """Parse only the end of the open conversation. Return None if `update_index` has little to read."""
    conversations: dict[str, ConversationState] = {}
    _add_observed_conversation(conversations, source)
    if not (conversation := next(iter(conversations.values()), None)):
        return None
    streams = _find_streams(conversation, source)
    conversation.cursors = {name: Cursor() for name, is_subagent in streams.items() if not is_subagent}
    size = FORMATS[conversation.format].count_bytes(conversation)
    if size - _indexed_byte_counts.get((source.state_directory, conversation.id), 0) < _MIN_PREVIEWED_BYTES:
        return None
    with open_index(None) as index:
        for stream in conversation.cursors:
            recorder = Recorder(index, conversation, stream, source.scope)
            FORMATS[conversation.format].read_stream(recorder, _PREVIEW_BYTES)
        return replace(select_page(index, None, count), is_preview=True)


def list_pending_calls(source: TranscriptSource, conversation_id: str) -> list[ToolCall]:
    """Return the calls in `conversation_id` that have no result yet, or none if it is unreadable."""
    with open_index(source.state_directory, create=False) as index:
        conversation = load_conversations(index).get(conversation_id)
    if not conversation:
        return []
    try:
        return FORMATS[conversation.format].list_pending_calls(conversation, source.scope.working_directory)
    except OSError, ValueError, RecursionError:
        return []


def _add_observed_conversation(conversations: dict[str, ConversationState], source: TranscriptSource) -> str:
    """Add the conversation whose id nonet has observed. Return that id if the agent keeps it current."""
    if not (agent := source.agent) or not agent.is_tracked:
        return ""
    observed_id = read_observed_id(agent.profile, agent.conversation, source.agent_directory)
    # codex's title has only the start of the id.
    known_ids = (id for id in conversations if id.startswith(observed_id) or observed_id.startswith(id))
    observed_id = observed_id and next(known_ids, observed_id)
    _add_conversation(conversations, observed_id, source, agent)
    return observed_id if agent.profile.id_in_file or agent.profile.id_in_title else ""


def _locate_root(source: TranscriptSource, agent: RunningAgent) -> Path:
    root = FORMATS[agent.profile.transcript_format].get_root(agent.env, source.agent_directory)
    return locate_agent_path(source.agent_directory, root)


def _add_conversation(
    conversations: dict[str, ConversationState], id: str, source: TranscriptSource, agent: RunningAgent
) -> None:
    if id not in conversations and is_valid_id(id):
        root = _locate_root(source, agent)
        conversations[id] = ConversationState(
            id, agent.profile.transcript_format, str(root), scan_time=source.scope.start_time
        )


def _read_conversations(
    index: sqlite3.Connection,
    conversations: dict[str, ConversationState],
    source: TranscriptSource,
    observed_id: str,
) -> str:
    """Read the known conversations, and any that the last turn must be in. Return why one is unreadable."""
    problems = [_read_conversation(index, conversation, source) for conversation in conversations.values()]
    if (agent := source.agent) and agent.conversation.turn_at and not observed_id:
        turn_time = agent.conversation.turn_at - CLOCK_TOLERANCE_SECONDS
        cursors = (cursor for state in conversations.values() for cursor in state.cursors.values())
        if all(cursor.time < turn_time for cursor in cursors):
            try:
                new_ids = [id for id in _discover_ids(source, agent, turn_time) if id not in conversations]
            except FileNotFoundError:
                new_ids = []
            except OSError as error:
                return f"{error.filename}: {error.strerror}"
            for id in new_ids:
                _add_conversation(conversations, id, source, agent)
            problems += [
                _read_conversation(index, conversations[id], source) for id in new_ids if id in conversations
            ]
    return next(filter(None, problems), "")


def _discover_ids(source: TranscriptSource, agent: RunningAgent, turn_time: float) -> list[str]:
    """Return every conversation in a private clone, or in a shared directory the one that is unambiguous."""
    transcript_format, scope = FORMATS[agent.profile.transcript_format], source.scope
    root = _locate_root(source, agent)
    if agent.claimed_ids is None:
        candidates = transcript_format.list_conversations(root, scope.working_directory, scope.start_time)
        return [candidate.id for candidate in candidates]
    if (
        time.time() < agent.conversation.turn_at + _FIRST_WRITE_SECONDS
        and agent.conversation.idle_at < turn_time
    ):
        return []  # Until the agent has written, another program's conversation would be the only candidate.
    candidates = transcript_format.list_conversations(root, scope.working_directory, turn_time)
    unclaimed = [candidate for candidate in candidates if candidate.id not in agent.claimed_ids]
    return [select_conversation_id(unclaimed, agent.conversation)]


def _find_streams(conversation: ConversationState, source: TranscriptSource) -> dict[str, bool]:
    """Raise `OSError` if a sandboxed agent has linked a directory of its state to one outside its sandbox."""
    streams = FORMATS[conversation.format].find_streams(conversation, source.scope.working_directory)
    sandbox_root = get_state_root(source.agent_directory)
    for path in map(Path, {*streams, *conversation.cursors}):
        if path.is_relative_to(sandbox_root) and not path.resolve().is_relative_to(sandbox_root.resolve()):
            raise OSError(errno.EPERM, "It is outside the sandbox", str(path))
    return streams


def _read_conversation(
    index: sqlite3.Connection, conversation: ConversationState, source: TranscriptSource
) -> str:
    """Return why a file of `conversation` is unreadable. One that the agent has deleted is no problem."""
    transcript_format, scan_time, problem = FORMATS[conversation.format], time.time(), ""
    try:
        streams = _find_streams(conversation, source)
    except FileNotFoundError:
        streams = {}
    except OSError as error:
        return f"{error.filename}: {error.strerror}"
    if new_streams := {
        name: Cursor(flag) for name, flag in streams.items() if name not in conversation.cursors
    }:
        if len(conversation.cursors) + len(new_streams) > MAX_STREAMS:
            return f"the conversation {conversation.id} has more than {MAX_STREAMS:,} subagents"
        conversation.cursors |= new_streams
        conversation.scan_time = scan_time
    for stream in conversation.cursors:
        try:
            transcript_format.read_stream(Recorder(index, conversation, stream, source.scope))
        except FileNotFoundError:
            continue
        except OSError as error:
            problem = f"{error.filename or stream}: {error.strerror}"
    transcript_format.read_metadata(conversation, source.agent_directory)
    save_conversation(index, conversation)
    return problem
