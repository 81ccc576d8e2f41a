"""Panes that run agents, on the real server, as a user handles them."""

import json
import os
import signal
import sys
from pathlib import Path

import psutil

from nonet.model.terminal import Colours
from nonet.protocol.messages import ReadQueue, SendMessage
from nonet.protocol.panes import CreatePanes
from nonet.protocol.terminals import Attach, SendKeys, SetViewport
from nonet.util import paths
from tests.support.waiting import wait_until


class AgentDriver:
    def __init__(self, nonet):
        self.nonet = nonet
        self._app = None

    def start_agent(self, name, *, prompt="", state="idle", here=False, agent=""):
        self.nonet.send_request(CreatePanes(name=name, agents=agent, prompt=prompt, here=here))
        self.wait_for_state(name, state)

    def get_status(self, name):
        return self.nonet.get_pane(name).status

    def wait_for_state(self, name, state):
        self.nonet.wait_for_pane(name, lambda pane: pane.status.state == state)

    def wait_for_delay_reason(self, name, reason):
        self.nonet.wait_for_pane(name, lambda pane: reason in pane.status.delay_reason)

    def send_message(self, name, text, **options):
        return self.nonet.send_request(SendMessage(name, text, **options))

    def read_queue(self, name):
        return self.nonet.send_request(ReadQueue(name))

    def attach(self):
        self._app = self.nonet.connect()
        self._app.send_request(Attach(Colours()))

    @property
    def app(self):
        """Return a connection that is attached, like the app's."""
        if not self._app:
            self.attach()
        return self._app

    def send_keys(self, name, *keys):
        self.app.send_request(SendKeys(self.nonet.get_pane(name).id, [key.encode() for key in keys]))

    def focus_pane(self, name):
        id = self.nonet.get_pane(name).id
        self.app.send_request(SetViewport({}, id, id))


PROFILE = """
[agents.scripted]
prompt = ["--", "{prompt}"]
new = ["--session-id", "{id}"]
resume = ["--resume", "{id}"]
lost = "No conversation found"
trust_dialog = "^trust this folder$"
trust_keys = ["\\u001b[B", "\\r"]
enter_delay = 0.02
"""


class ScriptedAgents(AgentDriver):
    def __init__(self, nonet, home):
        super().__init__(nonet)
        self.home = home
        script = Path(__file__).with_name("scripted_agent.py").read_text()
        (home / "bin" / "scripted").write_text(f"#!{sys.executable} -IS\n{script}")
        (home / "bin" / "scripted").chmod(0o755)
        self.configure()

    def configure(self, *flags, settings=""):
        paths.create_private_directory(paths.get_config_directory())
        paths.get_config_path().write_text(
            f"agent = 'scripted'\n{settings}\n{PROFILE}args = {json.dumps(flags)}\n"
        )

    def read_received_events(self, name):
        """Return the messages that the agent received, and any input that went into a dialog."""
        log = self.home / "received.jsonl"
        events = map(json.loads, log.read_text().split("\n")[:-1] if log.exists() else [])
        return [event for event in events if event.pop("pane") == name]

    def read_received_messages(self, name):
        return [event.get("message", event) for event in self.read_received_events(name)]

    def wait_for_messages(self, name, expected):
        wait_until(
            lambda: self.read_received_messages(name) == expected,
            lambda: (self.read_received_messages(name), self.read_queue(name)),
        )

    def finish_turn(self, name):
        """End the agent's turn, or close its dialog."""
        os.kill(self.nonet.get_pane(name).pid, signal.SIGUSR1)

    def open_dialog(self, name):
        os.kill(self.nonet.get_pane(name).pid, signal.SIGUSR2)
        self.wait_for_state(name, "blocked")

    def kill_foreground_agent(self, name):
        for child in psutil.Process(self.nonet.get_pane(name).pid).children():
            child.kill()
