"""The real command line and server, as a user's script drives them."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil

from nonet.cli.main import run_cli
from nonet.client.connection import _start_keeper, connect_if_running, connect_or_start, stop_session
from nonet.client.socket import LOG
from nonet.config.session_files import load_session
from nonet.protocol.panes import CreatePanes, ReadScreen
from nonet.protocol.session import ListPanes
from nonet.util import paths
from nonet.util.errors import NonetError
from tests.support.errors import ErrorLine
from tests.support.fork_server import can_fork
from tests.support.repository import Repository
from tests.support.terminal import TerminalDriver
from tests.support.waiting import TIMEOUT_SECONDS, wait_until

COMMAND = str(Path(sys.executable).with_name("nonet"))


class NonetDriver:
    fork_server = None
    """Set while a test runs. Without it, as in benchmarks, each process starts a new interpreter."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.terminals = []

    @property
    def session(self):
        return paths.get_sessions_directory() / paths.get_source_label(self.directory)

    def run_unchecked(self, *args, cwd=None, stdin="", env=None):
        argv, cwd, env = [COMMAND, *map(str, args)], cwd or self.directory, os.environ | (env or {})
        if self.fork_server and can_fork(env):
            return self.fork_server.run_function(run_cli, argv, cwd, env, stdin)
        return subprocess.run(
            argv,
            cwd=cwd,
            input=stdin,
            env=env,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=TIMEOUT_SECONDS * 2,
        )

    def run_command(self, *args, **options):
        """Run a command that must succeed, and return what it printed."""
        result = self.run_unchecked(*args, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def run_json(self, *args, **options):
        return json.loads(self.run_command(*args, "--json", **options))

    def run_expecting_error(self, *args, status=1, env=None, **options):
        """Run a command that must fail with one line, and return that line with its `code`."""
        result = self.run_unchecked(*args, env={"NONET_LOG": "debug"} | (env or {}), **options)
        assert (result.returncode, len(result.stderr.splitlines())) == (status, 1), result.stderr
        return ErrorLine.parse(result.stderr.strip())

    def open_app(self, *args, **options):
        """Open the app on a pty, and return that terminal once the app takes keys."""
        self.terminals.append(terminal := TerminalDriver([COMMAND, *args], self.directory, **options))
        terminal.wait_for_text("? help")
        return terminal

    def open_app_in_shell(self):
        """Open the app under a shell that keeps the terminal open afterwards."""
        self.terminals.append(
            terminal := TerminalDriver(["sh", "-c", "nonet; exec sleep 999"], self.directory)
        )
        terminal.wait_for_text("? help")
        return terminal

    def connect(self):
        with contextlib.chdir(self.directory):
            if client := connect_if_running(self.session):
                return client
            if self.fork_server and can_fork(os.environ):
                start = partial(_start_keeper, self.session)
                self.fork_server.run_function(start, [COMMAND], self.directory, dict(os.environ))
            return connect_or_start(self.session)

    def send_request(self, request):
        """Send `request` from this process, which is far quicker than running a command."""
        with self.connect() as server:
            return server.send_request(request)

    def create_pane(self, name, *command, options=()):
        """Start a pane, by default with a program that does nothing, and return its clone."""
        command = list(map(str, command or ["cat"]))
        if options:
            self.run_command("new", name, *options, "--", *command)
        else:
            self.send_request(CreatePanes(name=name, command=command))
        return Repository(self.get_pane(name).path)

    def list_panes(self):
        return {pane.name: pane for pane in self.send_request(ListPanes()).panes}

    def get_pane(self, name):
        return self.list_panes()[name]

    def load_record(self, name):
        """Return the pane's record as it is saved."""
        return next(record for record in load_session(self.session).panes if record.name == name)

    def read_screen(self, name, history=False):
        return self.send_request(ReadScreen(name, history))

    def wait_for_screen_text(self, name, text):
        wait_until(lambda: text in self.read_screen(name), lambda: self.read_screen(name))

    def wait_for_pane(self, name, condition):
        wait_until(lambda: condition(self.get_pane(name)), lambda: self.get_pane(name))

    @property
    def welcome(self):
        with self.connect() as server:
            return server.welcome

    def kill_server(self):
        server = psutil.Process(self.welcome.server_pid)
        server.send_signal(signal.SIGKILL)
        wait_until(lambda: not server.is_running())


def stop_all_sessions():
    """Stop every session of this NONET_HOME, and return their logs."""
    logs = ""
    for session in sorted(paths.get_sessions_directory().glob("*/")):
        with contextlib.suppress(NonetError):
            stop_session(session)
        with contextlib.suppress(FileNotFoundError):
            logs += (session / LOG).read_text(errors="replace")
    return logs
