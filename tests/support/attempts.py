"""Scripted agents that work on one prompt in several panes."""

from nonet.protocol.attempts import CompareAttempts
from nonet.protocol.panes import CreatePanes
from tests.support.agents import ScriptedAgents
from tests.support.repository import Repository
from tests.support.waiting import wait_until

CHECK = "grep -q good cart.py || { echo the cart is wrong; false; }"


class Attempts(ScriptedAgents):
    def create_attempts(self, count, name="fix", prompt="work on the cart", **options):
        names = self.nonet.send_request(CreatePanes(name, f"scripted:{count}", prompt, **options))
        for name in names:
            self.wait_for_state(name, "working")
        return names

    def get_clone(self, name):
        return Repository(self.nonet.get_pane(name).path)

    def end_turn(self, name, files):
        for path, content in files.items():
            self.get_clone(name).write_file(path, content)
        self.finish_turn(name)

    def get_results(self, group="fix"):
        return [attempt.result for attempt in self.nonet.send_request(CompareAttempts(group))]

    def wait_for_results(self, *expected):
        wait_until(lambda: self.get_results() == list(expected), self.get_results)
