"""Panes that run `asking_agent.py`, on the real server."""

import json
import sys
from pathlib import Path

from nonet.model.approval import Answer
from nonet.protocol.inbox import AnswerRequest
from nonet.protocol.panes import CreatePanes
from nonet.util import paths
from tests.support.agents import AgentDriver
from tests.support.waiting import wait_until

PROFILES = """
[agents.hooked]
command = ["asking"]
prompt = ["--", "{prompt}"]
requests = "claude"
settings_option = "--settings"

[agents.keyed]
command = ["asking", "--like-codex"]
prompt = ["--", "{prompt}"]
requests = "codex"
request_dialog = "Yes, proceed"
allow_key = "y"
"""


def create_command_calls(*commands):
    return [["Bash", {"command": command}] for command in commands]


class AskingAgents(AgentDriver):
    def __init__(self, nonet, home):
        super().__init__(nonet)
        self._log_path = home / "decisions.jsonl"
        script = Path(__file__).with_name("asking_agent.py").read_text()
        (home / "bin/asking").write_text(f"#!{sys.executable} -IS\n{script}")
        (home / "bin/asking").chmod(0o755)
        paths.create_private_directory(paths.get_config_directory())
        paths.get_config_path().write_text(PROFILES)

    def start_asking(self, name, *batches, agent="hooked"):
        """Start an agent that asks about each of `batches` in turn, and return its first request."""
        self.nonet.send_request(CreatePanes(name, agent, json.dumps(batches), here=True))
        return self.wait_for_request(name)

    def wait_for_request(self, name, previous=None):
        def find_new_request():
            request = self.nonet.get_pane(name).request
            return request if request and request != previous and request.can_answer else None

        wait_until(find_new_request, lambda: self.nonet.get_pane(name))
        return find_new_request()

    def answer_request(self, name, request, is_allowed=True):
        self.nonet.send_request(AnswerRequest(name, request.id, Answer(is_allowed)))

    def read_decisions(self):
        lines = self._log_path.read_text().split("\n")[:-1] if self._log_path.exists() else []
        return list(map(json.loads, lines))

    def wait_for_decisions(self, count):
        """Return the command, the behavior and the route of each decision, once there are `count`."""
        wait_until(lambda: len(self.read_decisions()) >= count, self.read_decisions)
        return [(row["input"].get("command"), row["behavior"], row["by"]) for row in self.read_decisions()]
