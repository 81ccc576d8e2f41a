"""The server's real services, with a fake worker, keeper and terminal. No process is started."""

import asyncio
import os
from pathlib import Path

from nonet.model.agent import AgentState, AgentStatus
from nonet.model.clone import Clone
from nonet.model.session import PaneRecord
from nonet.server.application import create_services
from nonet.util.signal import Signal


class FakeWorker:
    """Returns `results[function name]`, or raises it if it is an exception, and records each job."""

    def __init__(self):
        self.jobs, self.results = [], {"exists": True, "assign_ports": 4000}

    async def run_job(self, function, *args, **kwargs):
        self.jobs.append((function.__name__, args))
        await asyncio.sleep(0)
        if isinstance(result := self.results.get(function.__name__), Exception):
            raise result
        return result

    async def run_job_with_progress(self, on_report, function, *args):
        await asyncio.Event().wait()

    def get_arguments(self, function_name):
        return [args for name, args in self.jobs if name == function_name]


class FakeKeeper:
    def __init__(self):
        self.programs, self.environments, self.pid = {}, {}, os.getpid()

    def save_environment(self, pane_id, env):
        self.environments[pane_id] = env


class FakeTerminal:
    """Serves as its own display too."""

    def __init__(self):
        self.terminal, self.pid = self, None
        self.on_output, self.on_signal, self.on_exit = Signal(), Signal(), Signal()

    async def terminate(self):
        self.pid = None

    def show_message(self, text, style=""):
        self.message = text


class ServiceFixture:
    def __init__(self, directory):
        self.directory, self.worker = directory, FakeWorker()
        self.services = create_services(directory, FakeKeeper(), self.worker)
        self.env = dict(os.environ)

    def open_pane(self, name, **fields):
        clone = Clone(name, Path("/source"), Path("/clones", name), "main", self.directory / name)
        fields = {"command": ["cat"], "cloned": True, "launched": True} | fields
        record = PaneRecord(id=name, name=name, clone=clone, **fields)
        self.services.store.session.add_pane(record)
        return self.services.lifecycle.open_pane(record)

    def set_states(self, pane, *states):
        for state in states:
            self.services.agents.set_startup_status(pane, "", AgentState(state))

    @staticmethod
    def assign_status(pane, state, **fields):
        pane.status = AgentStatus(AgentState(state), **fields)
