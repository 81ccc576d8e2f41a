"""Progress reports and cancellation for a function that runs in the worker."""

import threading
from contextvars import ContextVar
from dataclasses import dataclass, field
lazy from collections.abc import Callable

from nonet.util.errors import OperationCancelledError


@dataclass
class JobContext:
    report: Callable[[object], None] = lambda value: None
    cancelled: threading.Event = field(default_factory=threading.Event)


active_job: ContextVar[JobContext] = ContextVar("job")


def get_current_job() -> JobContext:
    """Return this thread's job. Outside the worker, return one that drops reports and is never cancelled."""
    return active_job.get(None) or JobContext()


class JobCancelledError(OperationCancelledError):
    def __init__(self, reason: str = "Cancelled. Nothing was changed.") -> None:
        super().__init__(reason)


def raise_if_cancelled() -> None:
    if get_current_job().cancelled.is_set():
        raise JobCancelledError
