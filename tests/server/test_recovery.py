"""When the server is signalled, hung or unreachable, commands recover or fail in one line."""

import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from nonet.client import watchdog
from nonet.client.connection import connect_if_running
from nonet.client.socket import LOG
from nonet.util.session_processes import has_registered_programs, is_alive
from tests.support.injection import inject_code
from tests.support.installation import Installation
from tests.support.nonet import COMMAND
from tests.support.waiting import wait_until

HANG_ON_SIGNAL = """
import signal, time
signal.signal(signal.SIGUSR1, lambda *_: time.sleep(999))
signal.signal(signal.SIGUSR2, lambda *_: exec("while True: pass"))
"""


def start_agent(nonet):
    """Start a program that survives the loss of its pty, and return its process."""
    nonet.create_pane("a", "sh", "-c", "trap '' HUP; echo ready; cat; exec sleep 60")
    nonet.wait_for_screen_text("a", "ready")
    wait_until(lambda: has_registered_programs(nonet.session))
    return psutil.Process(nonet.get_pane("a").pid)


def kill_keeper_and_server(nonet):
    welcome = nonet.welcome
    daemons = [psutil.Process(welcome.server_pid), psutil.Process(welcome.keeper_pid)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for daemon in daemons:
            daemon.send_signal(number)
    wait_until(lambda: not any(map(is_alive, daemons)))


@pytest.fixture
def crash_switch(tmp_path):
    """A path whose existence makes every server exit as it starts."""
    path = tmp_path / "crash"
    inject_code(tmp_path, "nonet.server", f"if os.path.exists({str(path)!r}): os._exit(1)")
    return path


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP], ids=lambda n: n.name)
def test_signal_restarts_server_and_keeps_agent(nonet, number):
    agent, server = start_agent(nonet), psutil.Process(nonet.welcome.server_pid)

    server.send_signal(number)
    wait_until(lambda: not is_alive(server))

    assert (nonet.get_pane("a").pid, nonet.read_screen("a")) == (agent.pid, "ready")


def test_command_resumes_stopped_keeper_server_and_worker(nonet):
    agent, welcome = start_agent(nonet), nonet.welcome
    server = psutil.Process(welcome.server_pid)
    for process in (psutil.Process(welcome.keeper_pid), server, *server.children()):
        process.suspend()

    nonet.create_pane("b")

    assert (nonet.get_pane("a").pid, nonet.welcome) == (agent.pid, welcome)


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGUSR2], ids=["blocked", "spinning"])
def test_client_replaces_hung_server(nonet, tmp_path, monkeypatch, number):
    monkeypatch.setattr(watchdog, "_BUSY_CPU_SECONDS", 1.0)
    inject_code(tmp_path, "nonet.server", HANG_ON_SIGNAL)
    agent, server = start_agent(nonet), psutil.Process(nonet.welcome.server_pid)
    server.send_signal(number)

    assert nonet.get_pane("a").pid == agent.pid
    assert not is_alive(server)


def test_typing_in_app_resumes_stopped_server(nonet):
    start_agent(nonet)
    terminal = nonet.open_app()
    os.kill(nonet.welcome.server_pid, signal.SIGSTOP)

    terminal.send_keys("typed")

    terminal.wait_for_text("typed")


@pytest.mark.parametrize("names", [["socket"], ["socket", "lock"]], ids="+".join)
def test_command_restores_deleted_socket(nonet, names):
    agent = start_agent(nonet)
    for name in names:
        (nonet.session / name).unlink()

    assert [pane["pid"] for pane in nonet.run_json("ls")] == [agent.pid]


def test_agent_survives_crash_after_reinstall_at_another_path(nonet, tmp_path):
    previous = Installation(tmp_path / "previous")
    previous.run_command("new", "a", "--", "cat", cwd=nonet.directory)
    [pane] = json.loads(previous.run_command("ls", "--json", cwd=nonet.directory))
    server_pid = json.loads(previous.run_command("doctor", "--json", cwd=nonet.directory))["server_pid"]
    shutil.rmtree(previous.directory)

    os.kill(server_pid, signal.SIGKILL)

    assert [pane["pid"] for pane in nonet.run_json("ls")] == [pane["pid"]]


def test_command_replaces_server_whose_installation_was_deleted(nonet, tmp_path):
    previous = Installation(tmp_path / "previous")
    previous.run_command("new", "a", "--", "cat", cwd=nonet.directory)
    shutil.rmtree(previous.directory)

    assert psutil.Process(nonet.welcome.server_pid).cmdline()[0] == sys.executable
    assert nonet.get_pane("a").pid


def test_crash_loop_fails_in_one_line_and_keeps_agent(nonet, crash_switch):
    agent = start_agent(nonet)
    crash_switch.touch()
    nonet.kill_server()

    assert "The server doesn't start" in nonet.run_expecting_error("ls")
    assert "the server ended with status 1" in (nonet.session / LOG).read_text()
    crash_switch.unlink()
    assert nonet.get_pane("a").pid == agent.pid


@pytest.mark.parametrize("fault", ["crash loop", "damaged session", "lost session", "dead keeper"])
def test_stop_terminates_agent_without_its_server(nonet, crash_switch, fault):
    agent = start_agent(nonet)
    match fault:
        case "crash loop":
            crash_switch.touch()
        case "damaged session":
            (nonet.session / "session.json").write_text("{")
        case "lost session":
            (nonet.session / "session.json").unlink()
    kill_keeper_and_server(nonet) if fault == "dead keeper" else nonet.kill_server()

    assert "Stopped 1 pane" in nonet.run_command("stop")
    assert not is_alive(agent)


def test_forced_stop_leaves_pane_restorable(nonet, crash_switch):
    start_agent(nonet)
    crash_switch.touch()
    nonet.kill_server()
    nonet.run_command("stop")
    crash_switch.unlink()

    assert (nonet.get_pane("a").status.detail, nonet.get_pane("a").exit_code) == ("stopped", None)


def test_new_server_terminates_agent_that_survived_its_keeper(nonet):
    agent = start_agent(nonet)
    kill_keeper_and_server(nonet)

    assert nonet.get_pane("a").pid is None
    wait_until(lambda: not is_alive(agent))


def test_stop_ends_pending_wait_and_starts_no_server(nonet):
    start_agent(nonet)
    command = [COMMAND, "wait", "a", "--for", "blocked"]
    with subprocess.Popen(command, cwd=nonet.directory, stderr=subprocess.PIPE, text=True) as wait:
        process = psutil.Process(wait.pid)
        wait_until(lambda: process.net_connections("unix") and process.status() == psutil.STATUS_SLEEPING)
        nonet.list_panes()  # The server has answered the earlier connection's Hello once it answers this.
        nonet.run_command("stop")
        error = wait.communicate(timeout=30)[1]

    assert (wait.returncode, "The session was stopped" in error) == (1, True)
    assert connect_if_running(nonet.session) is None


def test_app_reconnects_after_its_directory_is_deleted(nonet):
    start_agent(nonet)
    source = nonet.directory
    nonet.directory = directory = source / "subdirectory"
    directory.mkdir()
    terminal = nonet.open_app()
    nonet.directory = source
    directory.rmdir()

    nonet.kill_server()
    terminal.send_keys("reconnected")

    terminal.wait_for_text("reconnected")


def test_keeper_resends_pty_after_emsgsize(nonet, tmp_path):
    fail_every_other_send = """
        import errno, itertools, socket
        send_fds, failures = socket.send_fds, itertools.cycle([True, False])
        def send_or_fail(*args):
            if next(failures):
                raise OSError(errno.EMSGSIZE, "Message too long")
            return send_fds(*args)
        socket.send_fds = send_or_fail
    """
    inject_code(tmp_path, "nonet.keeper", fail_every_other_send)
    agent = start_agent(nonet)

    nonet.kill_server()

    assert nonet.get_pane("a").pid == agent.pid


def test_long_socket_path_connects_without_proc(nonet, monkeypatch):
    welcome = nonet.welcome
    long_path = nonet.directory.parent / ("x" * 120)
    long_path.symlink_to(nonet.session)
    monkeypatch.setattr(sys, "platform", "darwin")

    with connect_if_running(long_path) as server:
        assert server.welcome == welcome
