"""The objects that handlers call. No service receives this."""

from dataclasses import dataclass

from nonet.server.core.session_store import SessionStore
from nonet.server.core.view_publisher import ViewPublisher
from nonet.server.services.adoption import AdoptionService
from nonet.server.services.agent_files import AgentFileService
from nonet.server.services.agents import AgentService
from nonet.server.services.applied_work import AppliedWorkService
from nonet.server.services.attempts import AttemptService
from nonet.server.services.changes import ChangeService
from nonet.server.services.checkpoints import CheckpointService
from nonet.server.services.checks import CheckService
from nonet.server.services.comparison import ComparisonService
from nonet.server.services.creation import CreationService
from nonet.server.services.dev_servers import DevServerService
from nonet.server.services.event_stream import EventStreamService
from nonet.server.services.failures import FailureService
from nonet.server.services.forks import ForkService
from nonet.server.services.inbox import InboxService
from nonet.server.services.layouts import LayoutService
from nonet.server.services.lifecycle import LifecycleService
from nonet.server.services.merge_history import MergeHistoryService
from nonet.server.services.merge_queue import MergeQueue
from nonet.server.services.merges import MergeService
from nonet.server.services.messages import MessageService
from nonet.server.services.network_access import NetworkAccessService
from nonet.server.services.panes import PaneService
from nonet.server.services.projects import ProjectService
from nonet.server.services.pull_requests import PullRequestService
from nonet.server.services.reviews import ReviewService
from nonet.server.services.session import SessionService
from nonet.server.services.shells import ShellService
from nonet.server.services.start_points import StartPointService
from nonet.server.services.transcript_queries import TranscriptQueryService
from nonet.server.services.transcripts import TranscriptService
from nonet.server.services.trash import TrashService
from nonet.server.terminals.broadcaster import FrameBroadcaster
from nonet.worker.client import WorkerClient


@dataclass(frozen=True, slots=True, kw_only=True)
class Services:
    store: SessionStore
    worker: WorkerClient
    broadcaster: FrameBroadcaster
    publisher: ViewPublisher

    adoption: AdoptionService
    agent_files: AgentFileService
    agents: AgentService
    applied_work: AppliedWorkService
    attempts: AttemptService
    changes: ChangeService
    checkpoints: CheckpointService
    checks: CheckService
    comparison: ComparisonService
    creation: CreationService
    dev_servers: DevServerService
    event_stream: EventStreamService
    failures: FailureService
    forks: ForkService
    inbox: InboxService
    network_access: NetworkAccessService
    layouts: LayoutService
    lifecycle: LifecycleService
    merge_history: MergeHistoryService
    merge_queue: MergeQueue
    merges: MergeService
    messages: MessageService
    panes: PaneService
    projects: ProjectService
    pull_requests: PullRequestService
    reviews: ReviewService
    session: SessionService
    shells: ShellService
    start_points: StartPointService
    transcript_queries: TranscriptQueryService
    transcripts: TranscriptService
    trash: TrashService
