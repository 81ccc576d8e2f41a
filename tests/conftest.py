"""Gives every test its own HOME, NONET_HOME and PATH, and nothing else of the environment."""

import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from nonet.config.project import PROJECT_FILE_NAME, trust_commands
from tests.support.agents import ScriptedAgents
from tests.support.attempts import CHECK, Attempts
from tests.support.fork_server import ForkServer
from tests.support.nonet import NonetDriver, stop_all_sessions
from tests.support.repository import Repository
lazy from tests.support.forge import open_forge

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Under `nohup` or `&` these are ignored, and every program that a test starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

# Only these programs are on the tests' PATH, so that no agent CLI of this machine can be started.
PROGRAMS = """awk basename bash bwrap cat chmod cp cut dd dirname echo env expr false find git git-lfs
git-receive-pack git-upload-pack grep head jj kill less ln ls mkdir mkfifo mv printf ps pwd rm sed seq sh
sleep sort ssh-keygen stty tail tee test tmux top touch tr true uname vim wc xargs yes"""


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("programs")
    for name in PROGRAMS.split():
        if path := shutil.which(name):
            (directory / name).symlink_to(path)
    return directory


@pytest.fixture(scope="session")
def fork_server():
    if sys.platform != "linux":
        yield None
        return
    with contextlib.closing(ForkServer()) as server:
        yield server


@pytest.fixture(autouse=True)
def use_fork_server(request, fork_server):
    NonetDriver.fork_server = None if request.node.get_closest_marker("real_exec") else fork_server


@pytest.fixture(autouse=True)
def home(tmp_path, programs):
    """Return the test's HOME. Its `bin` is first on the PATH."""
    home = tmp_path / "home"
    (home / "bin").mkdir(parents=True)
    (home / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    saved_environment = dict(os.environ)
    os.environ.clear()
    os.environ.update(
        HOME=str(home),
        NONET_HOME=str(tmp_path / "nonet"),
        PATH=f"{home / 'bin'}:{Path(sys.executable).parent}:{programs}",
        SHELL=str(programs / "sh"),
        TERM="xterm-256color",
        COLORTERM="truecolor",
        LANG="C.UTF-8",
        GIT_CONFIG_NOSYSTEM="1",
        PYTEST_CURRENT_TEST=saved_environment.get("PYTEST_CURRENT_TEST", ""),
    )
    yield home
    os.environ.clear()
    os.environ.update(saved_environment)


@pytest.fixture
def source(tmp_path, home):
    """Return the user's repository, on `main`, with one commit."""
    return Repository.create(
        tmp_path / "shop", {"README.md": "# shop\n", "cart.py": "def total(cart):\n    return sum(cart)\n"}
    )


@pytest.fixture
def nonet(source):
    """Return a driver of the command line in `source`. A traceback in any server's log fails the test."""
    yield (nonet := NonetDriver(source.path))
    for terminal in nonet.terminals:
        terminal.close()
    logs = stop_all_sessions()
    assert "Traceback" not in logs, logs


@pytest.fixture
def agents(nonet, home):
    return ScriptedAgents(nonet, home)


@pytest.fixture
def attempts(nonet, source, home):
    source.commit_files(
        "Check", {PROJECT_FILE_NAME: f'check = "{CHECK}"\n', "tests/test_cart.py": "assert True\n"}
    )
    trust_commands(source.path, CHECK)
    return Attempts(nonet, home)


@pytest.fixture
def forge(source, home):
    """Return a mock forge that hosts the remote `origin` of `source`."""
    with open_forge(source, home) as forge:
        yield forge
