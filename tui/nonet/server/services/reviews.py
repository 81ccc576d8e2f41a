"""Opens reviews, sends their comments, and records what the user has reviewed."""

from nonet.model.clone import MergePreview
from nonet.model.message import sanitize_message_text
from nonet.model.review import Review
from nonet.protocol.review import OpenReview
from nonet.review.comments import mark_sent
from nonet.review.rounds import open_review, open_watched_review, record_review
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.services.agents import AgentService
from nonet.server.services.changes import ChangeService
from nonet.util.errors import PreconditionError
from nonet.worker.client import WorkerClient


class ReviewService:
    def __init__(
        self,
        store: SessionStore,
        tasks: TaskSupervisor,
        worker: WorkerClient,
        agents: AgentService,
        changes: ChangeService,
    ) -> None:
        self._store, self._tasks, self._worker = store, tasks, worker
        self._agents, self._changes = agents, changes

    async def open_review(self, pane: Pane, request: OpenReview) -> Review:
        await self._store.wait_for_stable_phase(pane)
        pane.check_open()
        pane.check_cloned()
        changes = pane.changes
        if (
            request.use_watcher_snapshot
            and changes
            and changes.files
            and not (changes.large or changes.deferred)
        ):
            return await self._worker.run_job(
                open_watched_review, pane.clone, changes.snapshot, changes.preview
            )
        return await self._worker.run_job(open_review, pane.clone, request.snapshot, request.preview)

    async def send_comments(
        self, pane: Pane, preview: MergePreview, comment_ids: list[str], message: str
    ) -> None:
        if pane.is_shell:
            raise PreconditionError(
                f"{pane.name} is a shell, which would run the quoted code.",
                hint="Start an agent in it first.",
                code="pane_is_shell",
            )
        await self._agents.queue_message(pane, message)
        await self._tasks.run_shielded(
            self._finish_round(pane, preview, comment_ids, sanitize_message_text(message))
        )

    async def finish_round(self, pane: Pane, preview: MergePreview | None) -> None:
        """Delete the comments that were sent in the last round, and record `preview` as reviewed."""
        await self._tasks.run_shielded(self._finish_round(pane, preview, []))

    async def _finish_round(
        self, pane: Pane, preview: MergePreview | None, sent_ids: list[str], message: str = ""
    ) -> None:
        await self._worker.run_job(mark_sent, pane.clone, sent_ids, message)
        if preview:
            await self.record_review(pane, preview, [])

    async def record_review(self, pane: Pane, preview: MergePreview, unseen_paths: list[bytes]) -> None:
        await self._worker.run_job(record_review, pane.clone, preview, unseen_paths)
        await self._changes.update_review_status(pane)
