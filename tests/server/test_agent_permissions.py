"""Agents can't give the user's approval: `allow_agent_merge`."""

import os
import shlex

import pytest

from nonet.model.terminal import Colours
from nonet.protocol.messages import SendMessage
from nonet.protocol.panes import OpenShell
from nonet.protocol.terminals import Attach, SendKeys
from nonet.util import paths
from tests.support.clone_fixture import write_script
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository
from tests.support.waiting import wait_until

DENIAL_TEXT = "Only the user may"


@pytest.fixture
def task(source, nonet, home):
    """The pane `work`, whose snapshot `~/task` merges, and the agent `robot`, which runs `~/task`."""
    paths.create_private_directory(paths.get_config_directory())
    paths.get_config_path().write_text("[agents.robot]\n")
    write_script(home / "bin/robot", "sh ~/task; exec cat")
    nonet.create_pane("work").write_file("a", "1\n")
    return Task(nonet, home)


class Task:
    def __init__(self, nonet, home):
        self.home, self.session = home, nonet.session.name
        self.merge_command = f"nonet merge work --snapshot {nonet.run_json('diff', 'work')['snapshot']}"
        self.set_script(self.merge_command)

    def set_script(self, text):
        (self.home / "task").write_text(f"({text}) > ~/partial 2>&1; mv ~/partial ~/output")

    def wait_for_output(self):
        wait_until((self.home / "output").exists)
        return (self.home / "output").read_text()

    def get_clean_environment_command(self):
        variables = [shlex.quote(f"{name}={os.environ[name]}") for name in ("HOME", "PATH", "NONET_HOME")]
        return f"env -i {' '.join(variables)} {self.merge_command} -s {self.session}"


def test_agent_cannot_merge_open_pull_request_undo_or_trust(source, nonet, task):
    before = source.commit_files("Configure", {".nonet.toml": 'check = "true"'})
    task.set_script(
        f"{task.merge_command}; nonet pr work; nonet undo; nonet trust --yes; nonet agents --trust"
    )

    nonet.run_command("new", "agent", "-a", "robot")

    assert task.wait_for_output().count(DENIAL_TEXT) == 5
    assert source.head == before


def test_allow_agent_merge_lets_agent_merge(nonet, task):
    paths.get_config_path().write_text("allow_agent_merge = true\n[agents.robot]\n")

    nonet.run_command("new", "agent", "-a", "robot")

    assert "Landed on main" in task.wait_for_output()


def test_plain_command_cannot_merge(nonet, task, home):
    nonet.create_pane("script", "sh", home / "task")

    assert DENIAL_TEXT in task.wait_for_output()


def test_agent_cannot_merge_with_cleared_environment(nonet, task):
    task.set_script(task.get_clean_environment_command())

    nonet.run_command("new", "agent", "-a", "robot")

    assert DENIAL_TEXT in task.wait_for_output()


def test_agent_of_another_session_cannot_merge(task, tmp_path):
    task.set_script(task.get_clean_environment_command())
    other = NonetDriver(Repository.create(tmp_path / "library", {"a": "1\n"}).path)

    other.run_command("new", "agent", "-a", "robot")

    assert DENIAL_TEXT in task.wait_for_output()


def test_agent_started_in_shell_pane_cannot_merge(nonet, task):
    nonet.run_command("new", "terminal", "-a", "shell")

    nonet.send_request(SendMessage("terminal", "robot"))

    assert "comes from robot" in task.wait_for_output()


def test_shell_pane_created_by_agent_cannot_merge(nonet, task, home):
    write_script(home / "bin/robot", "nonet new helper -a shell; nonet send helper 'sh ~/task'; exec cat")

    nonet.run_command("new", "agent", "-a", "robot")

    assert "comes from the pane agent" in task.wait_for_output()


def test_shell_pane_of_user_can_merge(nonet, task):
    nonet.run_command("new", "terminal", "-a", "shell")

    nonet.send_request(SendMessage("terminal", "sh ~/task"))

    assert "Landed on main" in task.wait_for_output()


def test_companion_shell_can_merge(nonet, task):
    with nonet.connect() as app:
        app.send_request(Attach(Colours()))
        app.send_request(OpenShell("work"))
        app.send_request(SendKeys(nonet.get_pane("work").shell, [key.encode() for key in "sh ~/task\r"]))

        assert "Landed on main" in task.wait_for_output()


def test_command_that_user_runs_in_clone_can_merge(nonet, task, home):
    nonet.run_command("run", "work", "--", "sh", home / "task")

    assert "Landed on main" in task.wait_for_output()
