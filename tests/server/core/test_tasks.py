import asyncio

from nonet.server.core.tasks import TaskSupervisor
from nonet.util.errors import NotFoundError


def test_failure_of_background_task_is_reported():
    messages = []

    async def raise_error():
        raise NotFoundError("No such pane.")

    async def run_task():
        await asyncio.wait([TaskSupervisor(messages.append).start_task(raise_error())])

    asyncio.run(run_task())

    assert messages == ["No such pane."]


def test_cancellable_task_returns_its_result_to_cancelled_caller():
    async def cancel_caller():
        started = asyncio.Event()

        async def finish_on_cancel():
            try:
                started.set()
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                return "completed"

        caller = asyncio.create_task(TaskSupervisor(print).run_cancellable(finish_on_cancel()))
        await started.wait()
        caller.cancel()
        return await caller

    assert asyncio.run(cancel_caller()) == "completed"
