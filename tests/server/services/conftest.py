import asyncio
import inspect

import pytest

from nonet.server.core.terminal_factory import TerminalFactory
from tests.support.services import FakeTerminal, ServiceFixture


@pytest.fixture
def runner():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def server(runner, tmp_path, monkeypatch):
    async def create_fixture():
        return ServiceFixture(tmp_path / "session")

    monkeypatch.setattr(TerminalFactory, "open_terminal", lambda *_: FakeTerminal())
    monkeypatch.setattr(TerminalFactory, "close_terminal", lambda *_: None)
    return runner.run(create_fixture())


def pytest_pyfunc_call(pyfuncitem):
    """Run an `async` test in the event loop of its `server` fixture."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    pyfuncitem.funcargs["runner"].run(asyncio.wait_for(pyfuncitem.obj(**arguments), 30))
    return True
