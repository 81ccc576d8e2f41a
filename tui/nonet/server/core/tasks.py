"""Background tasks, and the cancellation policies of requests."""

import asyncio
import logging
from typing import Any
lazy from collections.abc import Callable, Coroutine

from nonet.util.errors import InternalError, convert_error, format_error

_logger = logging.getLogger(__name__)


class TaskSupervisor:
    """Holds a reference to each task, and reports a failure that no caller awaits."""

    def __init__(self, notify_failure: Callable[[str], object]) -> None:
        self._notify_failure = notify_failure
        self._tasks: set[asyncio.Task[Any]] = set()

    def start_task[T](self, coroutine: Coroutine[object, None, T], owner: str = "session") -> asyncio.Task[T]:
        """Run `coroutine` in the background. A failure is shown to the user, and logged with `owner`."""
        task = self._create_task(coroutine, owner)
        task.add_done_callback(self._report_failure)
        return task

    async def run_shielded[T](self, coroutine: Coroutine[object, None, T]) -> T:
        """Await `coroutine`. If the caller is cancelled, `coroutine` continues in the background."""
        return await self._await_shielded(self._create_task(coroutine, "request"))

    async def run_cancellable[T](self, coroutine: Coroutine[object, None, T]) -> T:
        """Await `coroutine`. If the caller is cancelled, cancel it once and still return its result.

        This is for coroutines that use `WorkerClient.run_job_to_completion`.
        """
        task = self._create_task(coroutine, "request")
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            task.cancel()
        return await self._await_shielded(task)

    async def _await_shielded[T](self, task: asyncio.Task[T]) -> T:
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            task.add_done_callback(self._report_failure)
            raise

    def _create_task[T](self, coroutine: Coroutine[object, None, T], owner: str) -> asyncio.Task[T]:
        task = asyncio.create_task(coroutine, name=owner)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _report_failure(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()):
            exc_info = error if isinstance(convert_error(error), InternalError) else None
            _logger.error(
                "A task of the %s failed: %s", task.get_name(), format_error(error), exc_info=exc_info
            )
            self._notify_failure(format_error(error))
