"""Gives each trial the real agents, configured for a mock model, which is all that they can reach."""

import os
import time
from pathlib import Path

import psutil
import pytest

from nonet.model.terminal import Size
from nonet.protocol.agents import ExplainState
from nonet.protocol.terminals import SetViewport
from tests.agents import recordings
from tests.real_agents.accounts import configure_agents
from tests.real_agents.mock_model import MockModel
from tests.support import waiting
from tests.support.agents import AgentDriver

PROGRAMS = os.environ.get("AGENT_PROGRAMS", "")
RECORD = bool(os.environ.get("RECORD_SCREENS"))


class RealAgents(AgentDriver):
    def __init__(self, nonet, model):
        super().__init__(nonet)
        self.model = model

    def resize_panes(self, columns, rows):
        self.columns = columns
        sizes = {pane.id: Size(columns, rows) for pane in self.nonet.list_panes().values()}
        self.app.send_request(SetViewport(sizes, "", "", is_obscured=True))

    def get_observation(self, name):
        return self.nonet.send_request(ExplainState(name)).observation

    def wait_until(self, name, condition):
        waiting.wait_until(
            condition,
            lambda: "".join(
                self.nonet.run_command(command, name) for command in ("read", "explain", "queue")
            ),
        )

    def wait_for_state(self, name, state):
        self.wait_until(name, lambda: self.get_status(name).state == state)

    def wait_for_delay_reason(self, name, reason):
        self.wait_until(name, lambda: reason in self.get_status(name).delay_reason)

    def wait_for_turn(self, name, text):
        """Wait for the end of the turn that `text` started, and return all the user's messages."""
        self.wait_until(name, lambda: self.find_turns(text) and self.get_status(name).state == "idle")
        self.wait_until(name, lambda: not self.get_status(name).queued_count)
        assert not self.get_status(name).failed_count, self.nonet.run_command(
            "queue", name
        ) + self.nonet.read_screen(name)
        (turn,) = self.find_turns(text)
        return "\n".join(turn)

    def find_turns(self, text):
        return [turn for turn in self.model.turns if turn[-1].rstrip().endswith(text)]

    def run_turn(self, name, text):
        self.send_message(name, text)
        return self.wait_for_turn(name, text)

    def wait_until_drawn(self, name):
        start_time = time.monotonic()
        self.wait_until(
            name, lambda: min(self.get_observation(name).quiet or 0, time.monotonic() - start_time) > 0.4
        )

    def record_screen(self, name, scenario):
        """Wait until the screen is fully drawn, and with `--record`, save it for the detection tests."""
        if scenario not in ("working", "login"):  # These are animated.
            self.wait_until_drawn(name)
        if RECORD:
            pane = self.nonet.get_pane(name)
            recordings.save_recording(pane.program, self.columns, scenario, self.get_observation(name))


@pytest.fixture
def real_agents(request, nonet, home, monkeypatch):
    assert PROGRAMS, "Run `make test-agents`."
    assert [name for name, interface in psutil.net_if_stats().items() if interface.isup] == ["lo"], (
        "A network interface is up."
    )
    monkeypatch.setattr(waiting, "TIMEOUT_SECONDS", 60)
    for program in Path(PROGRAMS).iterdir():
        (home / "bin" / program.name).symlink_to(program)
    if "agent" in request.fixturenames and not (home / "bin" / request.getfixturevalue("agent")).exists():
        pytest.skip("It isn't installed.")
    model = MockModel()
    os.environ.update(configure_agents(home, model.url))
    yield RealAgents(nonet, model)
    model.shutdown()
