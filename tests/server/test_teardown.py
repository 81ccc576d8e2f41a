"""What ends with a pane: its orphaned processes, and whatever `teardown` undoes."""

import sys
from pathlib import Path

import psutil
import pytest

from nonet.config.project import PROJECT_FILE_NAME, trust_commands
from nonet.protocol.panes import RemovePanes, RestartPanes, RestorePane
from nonet.protocol.session import StopSession
from nonet.util.orphans import Orphan, is_shared_daemon
from nonet.util.session_processes import is_alive
from tests.support.waiting import wait_until

# Starts its arguments as an agent's shell tool does: in a new session, under a shell that then exits.
SPAWNER = """import subprocess, sys
script = '"$@" > /dev/null 2>&1 & echo pid $!.'
subprocess.run(["sh", "-c", script, "sh", *sys.argv[1:]], start_new_session=True)
input()"""


def start_orphan(nonet, name, *command):
    nonet.create_pane(name, sys.executable, "-IS", "-c", SPAWNER, *command)
    nonet.wait_for_screen_text(name, ".")
    orphan = psutil.Process(int(nonet.read_screen(name).split()[1].rstrip(".")))
    program = psutil.Process(nonet.get_pane(name).pid)
    wait_until(lambda: not program.children())
    return orphan


@pytest.mark.parametrize(
    "request_", [RemovePanes("tax"), RestartPanes("tax", False), StopSession()], ids=type
)
def test_orphan_ends_with_its_pane(nonet, request_):
    orphan = start_orphan(nonet, "tax", "sleep", "601")

    nonet.send_request(request_)

    assert not is_alive(orphan)


def test_shared_daemon_and_orphan_of_another_pane_survive(nonet, home, programs):
    (home / "bin/ssh").symlink_to(programs / "sleep")
    daemon, other = start_orphan(nonet, "tax", "ssh", "20"), start_orphan(nonet, "docs", "sleep", "601")

    nonet.send_request(RemovePanes("tax"))

    assert is_alive(daemon) and is_alive(other)
    daemon.kill()


@pytest.mark.parametrize(
    ("command", "directory", "is_session_leader", "expected"),
    [
        ("sleep 601", "/tmp", False, False),
        ("node server.js", "/clone/web", True, False),
        ("chrome --headless=new", "/clone", True, False),
        ("chrome", "/clone", True, True),
        ("tmux: server", "/clone", True, True),
        ("python -P -m nonet.keeper", "/data", False, True),
        ("some-daemon", "/", False, True),
        ("some-daemon", "/home", True, True),
    ],
)
def test_shared_daemons(command, directory, is_session_leader, expected):
    orphan = Orphan(command.split(), command.split()[0], Path(directory), is_session_leader)
    assert is_shared_daemon(orphan, Path("/clone")) is expected


def configure_project(source, teardown):
    setup = 'echo "setup $NONET_PANE" >> ~/calls'
    source.commit_files("Configure", {PROJECT_FILE_NAME: f"setup = '{setup}'\nteardown = '{teardown}'\n"})
    trust_commands(source.path, setup)


def test_teardown_runs_in_the_clone_and_a_restored_pane_is_set_up_again(nonet, source, home):
    configure_project(source, 'echo "teardown $NONET_PANE $(cat README.md)" >> ~/calls')
    nonet.run_command("trust")
    nonet.create_pane("tax")
    nonet.wait_for_pane("tax", lambda pane: pane.launched)

    nonet.send_request(RemovePanes("tax"))
    nonet.send_request(RestorePane("tax"))

    nonet.wait_for_pane("tax", lambda pane: pane.launched)
    assert (home / "calls").read_text().splitlines() == ["setup tax", "teardown tax # shop", "setup tax"]


@pytest.mark.parametrize(
    ("is_trusted", "cause"), [(True, "exited with 3: no database"), (False, "nonet trust")]
)
def test_teardown_that_fails_or_is_not_approved_warns_and_removes_the_pane(nonet, source, is_trusted, cause):
    configure_project(source, teardown := "echo no database; exit 3")
    trust_commands(source.path, *[teardown] * is_trusted)
    nonet.create_pane("tax")

    result = nonet.run_unchecked("rm", "tax")

    assert (result.returncode, nonet.list_panes()) == (0, {}) and cause in result.stderr
