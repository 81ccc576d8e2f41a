"""Constructs the services, opens the session and accepts connections."""

import asyncio
import gc
import importlib
import logging
import pkgutil
import signal
import socket
from pathlib import Path

from nonet.server import handlers
from nonet.server.connection import Connection
from nonet.server.core.config import ConfigHolder
from nonet.server.core.environment import EnvironmentBuilder
from nonet.server.core.events import SessionEvents
from nonet.server.core.session_store import SessionStore
from nonet.server.core.tasks import TaskSupervisor
from nonet.server.core.terminal_factory import TerminalFactory
from nonet.server.core.view_publisher import ViewPublisher
from nonet.server.services.adoption import AdoptionService
from nonet.server.services.agent_files import AgentFileService
from nonet.server.services.agent_requests import AgentRequestService
from nonet.server.services.agents import AgentService
from nonet.server.services.alerts import AlertService
from nonet.server.services.applied_work import AppliedWorkService
from nonet.server.services.approvals import ApprovalService
from nonet.server.services.attempts import AttemptService
from nonet.server.services.backlog import BacklogService
from nonet.server.services.budgets import BudgetService
from nonet.server.services.changes import ChangeService
from nonet.server.services.checkpoints import CheckpointService
from nonet.server.services.checks import CheckService
from nonet.server.services.clones import CloneService
from nonet.server.services.comparison import ComparisonService
from nonet.server.services.creation import CreationService
from nonet.server.services.dependencies import DependencyService
from nonet.server.services.dev_servers import DevServerService
from nonet.server.services.event_stream import EventStreamService
from nonet.server.services.failures import FailureService
from nonet.server.services.forks import ForkService
from nonet.server.services.inbox import InboxService
from nonet.server.services.layouts import LayoutService
from nonet.server.services.lifecycle import LifecycleService
from nonet.server.services.merge_history import MergeHistoryService
from nonet.server.services.merge_journal import MergeJournal
from nonet.server.services.merge_queue import MergeQueue
from nonet.server.services.merges import MergeService
from nonet.server.services.messages import MessageService
from nonet.server.services.network_access import NetworkAccessService
from nonet.server.services.panes import PaneService
from nonet.server.services.permissions import PermissionService
from nonet.server.services.program_alerts import ProgramAlertService
from nonet.server.services.projects import ProjectService
from nonet.server.services.pull_requests import PullRequestService
from nonet.server.services.registry import Services
from nonet.server.services.repositories import RepositoryResolver
from nonet.server.services.reviews import ReviewService
from nonet.server.services.session import SessionService
from nonet.server.services.setup import SetupService
from nonet.server.services.shells import ShellService
from nonet.server.services.start_points import StartPointService
from nonet.server.services.teardown import TeardownService
from nonet.server.services.transcript_queries import TranscriptQueryService
from nonet.server.services.transcripts import TranscriptService
from nonet.server.services.trash import TrashService
from nonet.server.terminals.broadcaster import FrameBroadcaster
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.util.session_processes import has_registered_programs, register_program
from nonet.worker.client import WorkerClient

_logger = logging.getLogger(__name__)


def create_services(directory: Path, keeper: KeeperClient, worker: WorkerClient) -> Services:
    """Construct the services of the session in `directory`, each after those that it calls."""
    config, events, broadcaster = ConfigHolder(), SessionEvents(), FrameBroadcaster()
    events.notification.connect(broadcaster.broadcast)
    tasks = TaskSupervisor(events.notify_failure)
    store = SessionStore(directory, config, events, tasks)
    publisher = ViewPublisher(store, events, broadcaster)
    terminals = TerminalFactory(config, keeper, broadcaster)
    environment = EnvironmentBuilder(directory, config, worker)

    alerts = AlertService(config, events, keeper, broadcaster, environment)
    ProgramAlertService(store, events, broadcaster)
    agents = AgentService(store, config, events, worker, broadcaster, environment)
    transcripts = TranscriptService(store, config, events, tasks, worker, keeper, agents)
    BudgetService(store, events, agents, transcripts)
    approvals = ApprovalService(store, events)
    AgentRequestService(events, worker, agents, transcripts, approvals)
    changes = ChangeService(store, events, tasks, worker)
    dev_servers = DevServerService(store, events, tasks, worker, keeper, terminals, environment)
    repositories = RepositoryResolver(store, worker)
    shells = ShellService(store, tasks, keeper, terminals, environment)

    backlog = BacklogService(store, config, events, worker, agents)
    checkpoints = CheckpointService(store, events, tasks, worker, changes)
    comparison = ComparisonService(worker, changes)
    dependencies = DependencyService(store, worker, agents)
    permissions = PermissionService(store, config, agents)
    reviews = ReviewService(store, tasks, worker, agents, changes)
    setup = SetupService(events, worker, environment, agents)

    clones = CloneService(config, events, tasks, worker, changes, checkpoints)
    pull_requests = PullRequestService(store, events, tasks, worker, keeper, agents, changes, permissions)
    start_points = StartPointService(store, worker, repositories, permissions)
    merges = MergeService(store, tasks, worker, agents, changes, pull_requests)
    lifecycle = LifecycleService(
        store,
        config,
        events,
        tasks,
        keeper,
        terminals,
        agents,
        backlog,
        dependencies,
        clones,
        setup,
        shells,
        dev_servers,
        TeardownService(events, worker, keeper, environment),
    )
    creation = CreationService(
        store, config, tasks, worker, environment, repositories, start_points, lifecycle
    )
    attempts = AttemptService(
        store, events, tasks, worker, keeper, agents, changes, comparison, merges, lifecycle
    )
    session = SessionService(store, config, events, tasks, keeper, environment, clones, lifecycle)
    return Services(
        store=store,
        worker=worker,
        broadcaster=broadcaster,
        publisher=publisher,
        adoption=AdoptionService(store, tasks, worker, broadcaster, clones, lifecycle),
        agent_files=AgentFileService(store, config, events, worker, permissions),
        agents=agents,
        applied_work=AppliedWorkService(store, events, tasks, worker, repositories, permissions),
        attempts=attempts,
        changes=changes,
        checkpoints=checkpoints,
        checks=CheckService(store, events, tasks, worker, keeper, changes, merges),
        comparison=comparison,
        creation=creation,
        dev_servers=dev_servers,
        event_stream=EventStreamService(store, events, changes),
        failures=FailureService(events, tasks, agents, transcripts, lifecycle),
        forks=ForkService(store, config, tasks, worker, checkpoints, creation, attempts, agents, transcripts),
        network_access=NetworkAccessService(store, approvals, alerts),
        inbox=InboxService(store, agents, transcripts, approvals, permissions),
        layouts=LayoutService(store, config, worker, repositories, lifecycle, creation),
        lifecycle=lifecycle,
        merge_history=MergeHistoryService(store, tasks, worker, repositories, permissions),
        merge_queue=MergeQueue(
            events,
            tasks,
            worker,
            permissions,
            reviews,
            merges,
            attempts,
            lifecycle,
            MergeJournal(store, keeper),
        ),
        merges=merges,
        messages=MessageService(store, events, tasks, agents),
        panes=PaneService(store, worker, environment),
        projects=ProjectService(events, tasks, worker, repositories, agents, permissions, lifecycle),
        pull_requests=pull_requests,
        reviews=reviews,
        session=session,
        shells=shells,
        start_points=start_points,
        transcript_queries=TranscriptQueryService(store, events, tasks, worker, transcripts),
        transcripts=transcripts,
        trash=TrashService(store, worker, clones, lifecycle),
    )


async def run_server(
    directory: Path, keeper_descriptor: int, listener_descriptor: int, worker: WorkerClient
) -> int:
    """Serve the session in `directory`, and return the exit status for the keeper."""
    for module in pkgutil.iter_modules(handlers.__path__):
        importlib.import_module(f"{handlers.__name__}.{module.name}")
    loop = asyncio.get_running_loop()
    may_have_orphans = has_registered_programs(directory)
    keeper = KeeperClient(keeper_descriptor, on_disconnect=lambda: services.session.handle_keeper_exit())
    keeper.on_program.connect(lambda pid: loop.run_in_executor(None, register_program, directory, pid))
    services = create_services(directory, keeper, worker)
    await keeper.ready.wait()
    services.session.open_session(may_have_orphans=may_have_orphans)
    services.merge_queue.resume_saved_requests()
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(signal_number, services.session.restart_server)
    listener = socket.socket(fileno=listener_descriptor)
    await loop.create_unix_server(
        lambda: Connection(services), sock=listener, backlog=256, cleanup_socket=False
    )
    gc.freeze()
    gc.enable()
    return await services.session.exit_status
