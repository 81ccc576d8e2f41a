"""A sandbox's network. The whole session runs in a network namespace that has only loopback."""

import os
import subprocess
import sys
import time

import pytest

from nonet.config.project import PROJECT_FILE_NAME, trust_commands
from nonet.protocol.panes import RestartPanes
from nonet.sandbox.network_rules import load_approved_hosts
from nonet.util.paths import get_source_directory
from tests.sandbox.probe import PROFILE, run_in_agent_shell, write_config
from tests.support.nonet import COMMAND
from tests.support.waiting import wait_until

# Answers each request with its own port. On 3128 it is the user's proxy, and so all of the internet.
SERVER = """
import socket, sys, threading
def serve(listener):
    while True:
        with listener.accept()[0] as connection:
            if connection.recv(9999).startswith(b"CONNECT"):
                connection.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
                connection.recv(9999)
            connection.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n%d" % listener.getsockname()[1])
for port in sys.argv[1:]:
    threading.Thread(target=serve, args=[socket.create_server(("127.0.0.1", int(port)))]).start()
print("listening")
"""
CLIENT = """
import os, socket, sys
for url in sys.argv[1:]:
    proxy, _, authority = url.rpartition("+")
    host, port = (os.environ["http_proxy"][7:] if proxy else authority).split(":")
    try:
        with socket.create_connection((host, int(port))) as connection:
            connection.sendall(f"GET http://{authority}/ HTTP/1.1\\r\\n\\r\\n".encode())
            words = connection.makefile().read().split()
        print(words[-1] if words[1] == "200" else words[1])
    except (OSError, IndexError):
        print("unreachable")
"""


@pytest.fixture
def start_pane(nonet, source, tmp_path, create_sandboxed_pane):
    """Start the session, with servers on 3128, 8001 and 8002. Return a function that starts the sandbox."""
    source.commit_files("Add scripts", {"server.py": SERVER, "client.py": CLIENT})
    (hosts := tmp_path / "hosts").write_text("127.0.0.1 localhost rebound.test\n")
    os.environ.update(http_proxy="http://127.0.0.1:3128", no_proxy="rebound.test")
    namespace = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--bind", hosts, "/etc/hosts"]
    server = [sys.executable, "-IS", "server.py", "3128", "8001", "8002"]
    subprocess.run([*namespace, COMMAND, "new", "server", "--", *server], cwd=source.path, check=True)
    nonet.wait_for_screen_text("server", "listening")
    return create_sandboxed_pane


def fetch_urls(nonet, clone, urls, name="box"):
    """Return the answer to each of `urls`. A `proxy+` in front of one sends it through the proxy."""
    return run_in_agent_shell(nonet, clone, f"python3 -IS client.py {urls}", name).split()


def test_only_the_model_endpoint_and_listed_hosts_are_reachable(nonet, start_pane):
    os.environ["OPENAI_BASE_URL"] = "http://localhost:8001/v1"
    write_config(f'[sandbox]\nallow_hosts = ["*.shop.test", "rebound.test:8002"]\n{PROFILE}')
    clone = start_pane()

    assert fetch_urls(nonet, clone, "127.0.0.1:8001 proxy+api.shop.test:80 proxy+rebound.test:8002") == [
        "8001",
        "3128",
        "8002",
    ]
    assert fetch_urls(nonet, clone, "127.0.0.1:8002 127.0.0.1:3128 proxy+localhost:8002") == [
        "unreachable",
        "unreachable",
        "403",
    ]


@pytest.mark.parametrize(("setting", "expected"), [("true", "8002"), ("false", "unreachable")])
def test_network_setting_opens_or_closes_all(nonet, start_pane, setting, expected):
    write_config(f'[sandbox]\nnetwork = {setting}\nallow_hosts = ["localhost:8002"]\n{PROFILE}')

    assert fetch_urls(nonet, start_pane(), "127.0.0.1:8002") == [expected]


def test_server_in_the_sandbox_is_reachable_on_the_port_of_its_pane(nonet, start_pane):
    clone, port = start_pane(), nonet.load_record("box").port
    run_in_agent_shell(nonet, clone, "python3 -IS server.py $PORT > /dev/null &")
    outside = nonet.create_pane("outside", "sh")

    wait_until(lambda: fetch_urls(nonet, outside, f"127.0.0.1:{port}", "outside") == [str(port)])


def test_setup_reaches_package_registries(nonet, source, start_pane):
    setup = "python3 -IS client.py proxy+pypi.org:80 > .git/installed"
    source.commit_files("Set up", {PROJECT_FILE_NAME: f'setup = "{setup}"'})
    trust_commands(source.path, setup)

    assert start_pane().read_file(".git/installed") == "3128\n"


def answer_connection(nonet, clone, authority, *answer):
    """Connect to `authority` from the sandbox, give `answer` in the inbox, and return the result."""
    clone.write_file(".git/result", "")
    run_in_agent_shell(nonet, clone, f"python3 -IS client.py proxy+{authority} > .git/result &")
    nonet.wait_for_pane("box", lambda pane: pane.request and pane.status.needs_user)
    [item] = [item for item in nonet.run_json("inbox") if item["kind"] == "permission"]
    assert authority.removesuffix(":80") in item["text"]
    nonet.run_command("answer", "box", *answer, "--request", item["request_id"])
    return wait_until(lambda: clone.read_file(".git/result").strip())


def test_other_name_waits_for_the_answer_in_the_inbox(nonet, start_pane):
    clone = start_pane()

    assert answer_connection(nonet, clone, "once.test:80", "allow") == "3128"
    assert answer_connection(nonet, clone, "denied.test:80", "deny") == "403"
    assert fetch_urls(nonet, clone, "proxy+updates.test:80") == ["403"]
    assert fetch_urls(nonet, clone, "proxy+once.test:80 proxy+denied.test:80") == ["3128", "403"]


def test_name_that_is_allowed_for_the_source_needs_no_further_request(nonet, start_pane):
    clone = start_pane()
    answer_connection(nonet, clone, "always.test:80", "allow", "--always")

    nonet.send_request(RestartPanes("box"))

    assert fetch_urls(nonet, clone, "proxy+always.test:80") == ["3128"]


def test_allowed_name_that_resolves_to_loopback_is_refused(nonet, start_pane):
    assert answer_connection(nonet, start_pane(), "rebound.test:8002", "allow") == "403"


def test_dev_server_in_a_sandbox_has_a_url_only_while_it_listens(nonet, source, start_pane):
    dev = "until test -e .git/start; do sleep 0.05; done; python3 -IS server.py $PORT"
    source.commit_files("Serve", {PROJECT_FILE_NAME: f'dev = "{dev}"'})
    trust_commands(source.path, dev)
    clone = start_pane()
    with subprocess.Popen(
        [COMMAND, "dev", "box"], cwd=source.path, stdout=subprocess.PIPE, text=True
    ) as command:
        nonet.wait_for_pane("box", lambda pane: pane.dev_server and not pane.dev_server.url)
        clone.write_file(".git/start", "")

        assert f"http://localhost:{nonet.load_record('box').port}" in command.communicate()[0]


def test_open_request_shows_in_the_grid_and_one_key_allows_it_for_the_source(nonet, source, start_pane):
    clone, app = start_pane(), nonet.open_app(size=(150, 40))
    run_in_agent_shell(nonet, clone, "python3 -IS client.py proxy+shop.test:80 &")
    app.wait_for_text("▲ 1 needs you", "Connect to shop.test")
    app.press_after_prefix("i")
    app.wait_for_text("wants to connect", "A always")

    def press_key():  # The inbox ignores a key that comes too soon.
        app.send_keys("A")
        deadline = time.monotonic() + 0.7
        app.wait_until(lambda: time.monotonic() > deadline)
        return load_approved_hosts(get_source_directory(source.path))

    assert wait_until(press_key) == [("shop.test", 0)]
