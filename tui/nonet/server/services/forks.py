"""Creates panes from the work of other panes: fork, combine and critique."""

import secrets
import time
from contextlib import contextmanager
from pathlib import Path
lazy from collections.abc import Iterator

from nonet.agents.conversations.handoff import CONTINUE_INSTRUCTION, build_handoff_prompt
from nonet.clones.combine import (
    CombineSource,
    build_combine_prompt,
    build_critique_prompt,
    combine_clones,
    write_patches,
)
from nonet.clones.fork import get_fork_checkpoint
from nonet.config.presets import join_paragraphs
from nonet.config.profiles import choose_profile, list_installed_profiles
from nonet.forge.records import load_inherited_record
from nonet.model.names import MAX_NAME_LENGTH, find_unused_name
from nonet.model.session import AttemptState, ForkOrigin, PaneRecord
from nonet.protocol.attempts import CombineAttempts, CritiquePane
from nonet.protocol.checkpoints import ForkPane, get_fork_name
from nonet.server.core.caller import Caller
from nonet.server.core.config import ConfigHolder
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.agents import AgentService
from nonet.server.services.attempts import AttemptService
from nonet.server.services.checkpoints import CheckpointService
from nonet.server.services.comparison import check_comparable
from nonet.server.services.creation import CreationService
from nonet.server.services.pane_specs import PaneSpec, create_sibling_spec
from nonet.server.services.transcripts import TranscriptService
from nonet.util.errors import InvalidArgumentError, NonetError, NotFoundError, PreconditionError
from nonet.util.filesystem import remove_directory
from nonet.worker.client import WorkerClient
lazy from nonet.agents.transcripts import queries

_MAX_HANDOFF_ENTRIES = 1000


class ForkService:
    def __init__(
        self,
        store: SessionStore,
        config: ConfigHolder,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        checkpoints: CheckpointService,
        creation: CreationService,
        attempts: AttemptService,
        agents: AgentService,
        transcripts: TranscriptService,
    ) -> None:
        self._store, self._config, self._tasks, self._worker = store, config, tasks, worker
        self._checkpoints, self._creation, self._attempts = checkpoints, creation, attempts
        self._agents, self._transcripts = agents, transcripts

    async def fork_pane(self, request: ForkPane, caller: Caller) -> Pane:
        self._config.reload()
        record, session = await self._checkpoints.find_checkpointed_record(request.pane), self._store.session
        spec = create_sibling_spec(record, request.agent)
        spec.name = request.name or find_unused_name(get_fork_name(record.name), session.taken_names)
        spec.prompt, spec.lane = request.prompt, record.lane if record.id in self._store.panes else ""
        spec.model, spec.mode = request.model or spec.model, request.mode or spec.mode
        session.validate_new_pane_name(spec.name)
        checkpoint = await self._worker.run_job(get_fork_checkpoint, record.clone, request.id)
        spec.origin = ForkOrigin(record.clone, checkpoint)
        if not request.conversation:
            [pane] = await self._creation.create_panes([spec], caller)
            return pane
        return await self._fork_conversation(
            record, spec, checkpoint.time if request.id else time.time(), caller
        )

    async def _fork_conversation(
        self, record: PaneRecord, spec: PaneSpec, until: float, caller: Caller
    ) -> Pane:
        """Create `spec` with the conversation that `record` had at `until`, or hand that over."""
        assert spec.origin
        profiles, summary = self._config.profiles, await self._transcripts.read_summary(record)
        original, profile = profiles.get(record.agent), choose_profile(profiles, spec.agent, caller.env)
        if not spec.agent or profile.plain:
            raise InvalidArgumentError(
                "Only an agent can continue a conversation, and the fork would run a shell or a command.",
                hint="Name one with -a.",
                code="agent_required",
            )
        task, is_handoff = record.task or summary.task, profile is not original
        if original and profile.fork_format and profile.fork_format == original.fork_format:
            spec.origin.conversation = await self._agents.find_conversation_origin(record, until, caller.env)
            spec.prompt = spec.prompt or (CONTINUE_INSTRUCTION if is_handoff else "")
        else:
            page = await self._worker.run_job(
                queries.read_page, record.clone.state_directory, None, _MAX_HANDOFF_ENTRIES
            )
            entries = [entry for entry in page.entries if entry.time <= until]
            if not (task or entries):
                reason = self._transcripts.describe_absence(record, summary)
                raise PreconditionError(
                    f"{record.name} has no task to hand over: {reason}.",
                    hint="Fork it without --conversation, and give the task with -p.",
                    code="no_conversation",
                )
            spec.prompt = build_handoff_prompt(record.agent or "an agent", task, entries, spec.prompt)
        if is_handoff:
            spec.pull_request_record = await self._worker.run_job(
                load_inherited_record, record.clone, is_successor=True
            )
        [pane] = await self._creation.create_panes([spec], caller)
        pane.record.prompt = task  # for the panel and the commit message; its queue has the first message
        if is_handoff and (predecessor := self._store.panes.get(record.id)):
            await self._relieve_pane(predecessor, pane)
        await self._store.save()
        return pane

    async def _relieve_pane(self, pane: Pane, successor: Pane) -> None:
        """If `pane` has failed, move its queue to `successor`, and cancel its continuation."""
        pane.write_log("handed over", f"to {successor.name}")
        if not pane.status.failure:
            return
        supervisor = self._agents.get_supervisor(pane)
        for message in supervisor.queue_file.value.pending:
            if not message.is_in_flight:
                if not message.is_continuation:
                    await self._agents.queue_message(successor, message.text)
                supervisor.queue_file.value.withdraw_message(message, f"{successor.name} has taken it over.")
        await supervisor.save_message_changes()
        supervisor.dismiss_failure()

    def list_successors(self, pane: Pane, env: dict[str, str]) -> dict[str, str]:
        """Return the names and labels of the agents that could take over from `pane`, the default first."""
        self._config.reload()
        profiles = [
            profile
            for profile in list_installed_profiles(self._config.profiles, env)
            if not profile.plain and profile.name != pane.program_name
        ]
        if not profiles:
            raise NotFoundError(
                f"No other agent is installed to take over from {pane.program_name}.",
                hint="`nonet agents` says how to get one.",
                code="program_not_found",
            )
        profiles.sort(key=lambda profile: profile.name != self._config.settings.agent.lower())
        return {profile.name: profile.label for profile in profiles}

    async def combine_attempts(self, request: CombineAttempts, caller: Caller) -> Pane:
        paths_by_pane = self._select_combined_paths(request, caller)
        self._config.reload()
        first = next(iter(paths_by_pane)).record
        sources = [CombineSource(pane.name, pane.clone, paths) for pane, paths in paths_by_pane.items()]
        spec = create_sibling_spec(first, request.agent)
        spec.name = request.name or self._find_derived_name(first.group or first.name, "combined")
        spec.prompt, spec.sandbox = request.prompt, any(pane.record.sandbox for pane in paths_by_pane)
        spec.group, spec.rival_group_id = first.group, first.rival_group_id
        spec.attempt = AttemptState(checked=True)
        self._store.session.validate_new_pane_name(spec.name)
        with self._reserve_patch_directory(first.clone.state_directory) as patch_directory:
            if not request.taken_paths:
                patches = await self._worker.run_job(write_patches, sources, patch_directory)
                if len(patches) < 2:
                    raise PreconditionError(
                        "Fewer than two of them have changes, so there is nothing to combine yet.",
                        code="no_changes",
                    )
                instructions = build_combine_prompt(patches, first.clone.target)
                spec.prompt = join_paragraphs(first.task, instructions, request.prompt)
            checkpoint = await self._worker.run_job(combine_clones, sources)
            spec.origin = ForkOrigin(first.clone, checkpoint, patch_directory)
            [pane] = await self._creation.create_panes([spec], caller)
        if request.taken_paths and not request.prompt:
            pane.record.prompt = first.task  # for the commit message; the agent receives nothing
            self._attempts.schedule_check(pane)
        return pane

    def _select_combined_paths(self, request: CombineAttempts, caller: Caller) -> dict[Pane, list[bytes]]:
        """Return the panes that contribute, each with its entries of `request.taken_paths`."""
        panes = self._store.find_panes(request.panes, caller.env)
        paths_by_pane: dict[Pane, list[bytes]] = {} if request.taken_paths else {pane: [] for pane in panes}
        for taken in request.taken_paths:
            if (pane := self._store.find_pane(taken.pane, caller.env)) not in panes:
                raise InvalidArgumentError(
                    f"{pane.name} is not one of the panes to combine.",
                    hint="Add it to them.",
                    code="pane_not_selected",
                )
            paths_by_pane.setdefault(pane, []).append(taken.path)
        if not request.taken_paths and len(panes) < 2:
            raise InvalidArgumentError(
                "It takes two attempts to combine.",
                hint="Name a group, or several panes joined by commas.",
                code="too_few_attempts",
            )
        check_comparable(panes := list(paths_by_pane))
        if any(pane.clone.here or pane.clone.target != panes[0].clone.target for pane in panes):
            raise InvalidArgumentError(
                "To be combined, panes need their own clones and the same target.", code="incompatible_panes"
            )
        return paths_by_pane

    async def critique_pane(self, request: CritiquePane, caller: Caller) -> Pane:
        pane = self._store.find_pane(request.pane, caller.env)
        self._config.reload()
        pane.check_cloned()
        record, clone = pane.record, pane.clone
        spec = create_sibling_spec(record, request.agent or self._choose_reviewer(pane, caller.env))
        spec.name = self._find_derived_name(pane.name, "review")
        spec.prompt = join_paragraphs(build_critique_prompt(pane.name, pane.task), request.prompt)
        with self._reserve_patch_directory(pane.state_directory) as patch_directory:
            if not await self._worker.run_job(
                write_patches, [CombineSource(pane.name, clone)], patch_directory
            ):
                raise PreconditionError(f"{pane.name} has no changes to review yet.", code="no_changes")
            checkpoint = await self._worker.run_job(get_fork_checkpoint, clone)
            spec.origin = ForkOrigin(clone, checkpoint, patch_directory)
            # The fork has the same changes. As rivals, the two panes are not reported as conflicting.
            previous_group_id = record.rival_group_id
            spec.rival_group_id = record.rival_group_id = previous_group_id or pane.id
            try:
                [reviewer] = await self._creation.create_panes([spec], caller)
            except NonetError:
                if not self._store.get_rivals(pane):
                    record.rival_group_id = previous_group_id
                    await self._store.save()
                raise
        return reviewer

    def _choose_reviewer(self, pane: Pane, env: dict[str, str]) -> str:
        """Prefer an agent other than that of `pane`, since a model is lenient with its own work.

        Return "" to run the pane's own command.
        """
        if pane.record.command and pane.record.prompt:  # the command accepts prompts
            return ""
        profiles = list_installed_profiles(self._config.profiles, env)
        agents = [profile.name for profile in profiles if profile.prompt or not profile.plain]
        if not agents and not pane.record.command:
            raise NotFoundError(
                "No agent is installed to do the review.",
                hint="`nonet agents` says how to get one.",
                code="program_not_found",
            )
        author, preferred = (
            pane.status.foreground_agent or pane.record.agent,
            self._config.settings.agent.lower(),
        )
        return min(agents, key=lambda name: (name == author, name != preferred), default="")

    def _find_derived_name(self, stem: str, suffix: str) -> str:
        stem_length = MAX_NAME_LENGTH - len(suffix) - 4  # leaves space for two hyphens and a number
        return find_unused_name(f"{stem[:stem_length]}-{suffix}", self._store.session.taken_names)

    @contextmanager
    def _reserve_patch_directory(self, state_directory: Path) -> Iterator[Path]:
        """Yield a path for the patches that a new clone receives, and delete it if the block fails."""
        directory = state_directory / f"patches-{secrets.token_hex(4)}"
        try:
            yield directory
        except NonetError:
            self._tasks.start_task(self._worker.run_job(remove_directory, directory))
            raise
