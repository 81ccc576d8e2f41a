"""What an agent inherits when it starts: its state in the source and, in a fork, a conversation."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
lazy from collections.abc import Collection, Mapping

from nonet.agents.conversations.resolver import ID_FILE_NAME, find_resumable_id
from nonet.agents.conversations.store import Conversation
from nonet.agents.supervisor import AGENT_DIRECTORY_NAME, SavedAgentState
from nonet.config.profiles import Profile
from nonet.model.clone import Clone
from nonet.model.session import ConversationOrigin, PaneRecord
from nonet.server.core.config import ConfigHolder
from nonet.util import storage
from nonet.util.errors import NotFoundError, PreconditionError
from nonet.worker.client import WorkerClient
lazy from nonet.agents.conversations.forks import AgentLocation, ConversationFork, copy_conversation
lazy from nonet.isolation.agent_state import prepare_agent_state, select_carrying_profiles
lazy from nonet.sandbox.private_state import get_state_root

_MIGRATION_FILE_NAME = "sandbox-migration.json"


def load_agent_state(state_directory: Path) -> SavedAgentState:
    return storage.load_json(state_directory / "agent.json", SavedAgentState) or SavedAgentState()


def _has_private_state(clone: Clone) -> bool:
    return get_state_root(clone.state_directory / AGENT_DIRECTORY_NAME).is_dir()


class Inheritance:
    def __init__(self, config: ConfigHolder, worker: WorkerClient) -> None:
        self._config, self._worker = config, worker

    async def carry_source_state(
        self, record: PaneRecord, profile: Profile | None, env: Mapping[str, str]
    ) -> Profile | None:
        """Copy the agents' files into the clone. Return `profile` with the arguments for its other state."""
        if not (profiles := select_carrying_profiles(record, self._config.profiles)):
            return profile
        return await self._worker.run_job(
            prepare_agent_state, record.clone, record.subdirectory, profiles, profile, env
        )

    async def find_conversation_origin(
        self,
        record: PaneRecord,
        conversation: Conversation | None,
        until: float,
        env: Mapping[str, str],
        claimed_ids: Collection[str],
    ) -> ConversationOrigin:
        """Identify the `conversation` of `record` for a fork. Raise if it has had no turn."""
        profile = self._config.profiles[record.agent]
        conversation_id = await asyncio.to_thread(
            find_resumable_id,
            profile,
            conversation or Conversation(),
            directory=record.working_directory,
            state_directory=record.clone.state_directory / AGENT_DIRECTORY_NAME,
            env={**env, **profile.env},
            claimed_ids=claimed_ids,
        )
        if not conversation_id:
            raise PreconditionError(
                f"{record.name} has no conversation yet.",
                hint="Fork it without --conversation.",
                code="no_conversation",
            )
        return ConversationOrigin(record.agent, conversation_id, record.working_directory, until)

    async def plan_migration(
        self, record: PaneRecord, conversation: Conversation | None, profile: Profile, env: Mapping[str, str]
    ) -> None:
        """Record the conversation of a sandboxed pane that 0.1.0 started, which is in the user's state."""
        is_shared = record.sandbox and profile.keeps and not _has_private_state(record.clone)
        if is_shared and conversation and profile.fork_format not in ("", "aider"):
            conversation_id = await asyncio.to_thread(
                find_resumable_id,
                profile,
                conversation,
                directory=record.working_directory,
                state_directory=record.clone.state_directory / AGENT_DIRECTORY_NAME,
                env={**env, **profile.env},
            )
            storage.save_json(record.clone.state_directory / _MIGRATION_FILE_NAME, conversation_id)

    async def migrate_conversation(
        self,
        record: PaneRecord,
        state: SavedAgentState,
        profile: Profile,
        env: Mapping[str, str],
        *,
        fresh: bool,
    ) -> None:
        """Copy the conversation of `plan_migration` into the private state, and set it in `state`."""
        plan_path = record.clone.state_directory / _MIGRATION_FILE_NAME
        if not fresh and (conversation_id := storage.load_json(plan_path, str)):
            agent_directory = record.clone.state_directory / AGENT_DIRECTORY_NAME
            shared = AgentLocation(
                profile, {**env, **profile.env}, record.clone.path, record.working_directory, agent_directory
            )
            fork = ConversationFork(conversation_id, time.time(), shared, shared._replace(is_private=True))
            with suppress(NotFoundError):  # The user has deleted it.
                state.conversation = Conversation(
                    await self._worker.run_job(copy_conversation, fork), exact=True
                )
                (agent_directory / ID_FILE_NAME).unlink(missing_ok=True)
        plan_path.unlink(missing_ok=True)

    async def copy_origin_conversation(
        self, record: PaneRecord, profile: Profile, env: Mapping[str, str]
    ) -> Conversation | None:
        """Return a copy of the conversation that `record` was forked with, unless it has one already."""
        if not (record.origin and (origin := record.origin.conversation)):
            return None
        original, copy = (
            AgentLocation(
                agent,
                {**env, **agent.env},
                clone.path,
                directory,
                clone.state_directory / AGENT_DIRECTORY_NAME,
                is_private=_has_private_state(clone),
            )
            for agent, clone, directory in (
                (self._config.profiles.get(origin.agent, profile), record.origin.clone, origin.directory),
                (profile, record.clone, record.working_directory),
            )
        )
        fork = ConversationFork(origin.id, origin.until, original, copy)
        return Conversation(await self._worker.run_job(copy_conversation, fork), exact=True)
