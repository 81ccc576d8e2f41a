"""Agents and their output survive crashes and upgrades."""

import os
import random
import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest

from nonet.client import connection as client
from nonet.protocol import wire
from nonet.protocol.session import Hello
from nonet.util.framing import encode_frame
from tests.support.waiting import wait_until

COUNTER = """
import os
n = 0
while not os.path.exists("enough"):
    os.write(1, b"\\x1b[3%dm%d\\n" % (n % 8, n)); n += 1
print("end", n); input()
"""


def test_server_crash_preserves_agent_and_output(nonet):
    clone = nonet.create_pane("counter", sys.executable, "-c", COUNTER)
    pid = nonet.get_pane("counter").pid
    for _ in range(3):
        nonet.kill_server()
        before = nonet.read_screen("counter")
        wait_until(lambda before=before: nonet.read_screen("counter") != before)
    nonet.kill_server()
    clone.write_file("enough", "")
    nonet.wait_for_screen_text("counter", "end")

    *numbers, end = nonet.read_screen("counter", history=True).split("\n")
    total = int(end.split()[1])
    assert numbers == [str(n) for n in range(total - len(numbers), total)]
    assert len(numbers) >= min(total, 10_000)
    assert nonet.get_pane("counter").pid == pid


def test_an_exit_while_the_server_is_down_is_not_missed(nonet):
    nonet.create_pane("brief", "sh", "-c", "trap 'echo bye; exit 7' USR1; echo up; sleep 999 & wait")
    nonet.wait_for_screen_text("brief", "up")
    pid, server = nonet.get_pane("brief").pid, nonet.welcome.server_pid
    os.kill(server, signal.SIGSTOP)
    os.kill(pid, signal.SIGUSR1)
    wait_until(lambda: not psutil.pid_exists(pid))
    os.kill(server, signal.SIGKILL)

    nonet.wait_for_pane("brief", lambda pane: pane.exit_code == 7)
    assert "bye" in nonet.read_screen("brief")


def test_an_attached_app_reconnects_and_loses_no_key(nonet):
    nonet.create_pane("a")
    terminal = nonet.open_app()
    terminal.send_keys("before ")
    terminal.wait_for_text("before")
    nonet.kill_server()
    terminal.send_keys("after")
    terminal.wait_for_text("before after")


def test_a_newer_nonet_takes_over_a_running_session(nonet):
    nonet.create_pane("a", "sh", "-c", "echo hello; cat")
    pid, before = nonet.get_pane("a").pid, nonet.welcome
    with client.open_socket(nonet.session) as stream:
        stream.sendall(
            wire.encode_message(Hello(wire.VERSION, "999.0", Path(sys.executable), Path("/"), {}), 1)
        )
        assert stream.recv(1) == b""

    assert (nonet.welcome.server_pid != before.server_pid, nonet.welcome.keeper_pid) == (
        True,
        before.keeper_pid,
    )
    assert (nonet.get_pane("a").pid, nonet.read_screen("a")) == (pid, "hello")


@pytest.mark.parametrize(
    "pid_fields", [["keeper_pid"], ["server_pid", "keeper_pid"]], ids=["keeper", "reboot"]
)
def test_only_attaching_restarts_agents_after_keeper_crash(nonet, pid_fields):
    nonet.create_pane(
        "a", "sh", "-c", "echo x >>runs; echo run $(wc -l <runs); cat", options=["--lane", "bugs"]
    )
    nonet.wait_for_screen_text("a", "run 1")
    agent, welcome = psutil.Process(nonet.get_pane("a").pid), nonet.welcome
    for signal_number in (signal.SIGSTOP, signal.SIGKILL):
        for pid_field in pid_fields:
            os.kill(getattr(welcome, pid_field), signal_number)
    wait_until(lambda: not agent.is_running() or agent.status() == "zombie")

    assert [(pane["lane"], pane["state"], pane["pid"]) for pane in nonet.run_json("ls")] == [
        ("bugs", "exited", None)
    ]
    nonet.open_app().wait_for_text("run 2")


def test_a_damaged_session_file_is_named_and_kept(nonet):
    nonet.create_pane("a")
    nonet.run_command("stop")
    file = nonet.session / "session.json"
    content = file.read_bytes()
    file.write_bytes(content[:40])

    assert f"{file} is damaged" in nonet.run_expecting_error("new")
    assert file.read_bytes() == content[:40]

    file.unlink()
    assert "nonet adopt" in nonet.run_unchecked("doctor").stdout

    file.write_bytes(content)
    wait_until(lambda: nonet.run_unchecked("path", "a").returncode == 0)
    assert "No pane has" not in nonet.run_unchecked("doctor").stdout


def test_server_survives_invalid_frames(nonet):
    nonet.create_pane("a")
    server, noise = nonet.welcome.server_pid, random.Random(1)
    for size in range(0, 200, 5):
        with nonet.connect() as connection:
            body = noise.randbytes(size)
            named = b"\x93\x01\xa4Type" + body
            connection.stream.sendall(noise.choice([body, encode_frame(body), encode_frame(named)]))
    assert nonet.welcome.server_pid == server


def test_ssh_agent_link_points_to_last_client(nonet, tmp_path_factory, monkeypatch):
    with socket.socket(socket.AF_UNIX) as first, socket.socket(socket.AF_UNIX) as second:
        monkeypatch.chdir(directory := tmp_path_factory.mktemp("s"))
        os.environ["NONET_HOME"] = str(directory)  # the link is a socket's path, so it must be short
        first.bind("first")
        second.bind("second")
        nonet.run_command(
            "new",
            "a",
            "--",
            "sh",
            "-c",
            'echo "$SSH_AUTH_SOCK" >agent; cat',
            env={"SSH_AUTH_SOCK": f"{directory}/first"},
        )
        socket_path_file = nonet.get_pane("a").path / "agent"
        nonet.open_app(env={"SSH_AUTH_SOCK": f"{directory}/second"})
        wait_until(lambda: socket_path_file.exists() and socket_path_file.read_text())
        assert Path(socket_path_file.read_text().strip()).resolve() == directory / "second"
