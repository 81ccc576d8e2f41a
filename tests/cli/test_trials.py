"""`nonet apply` and `nonet dev`."""

import sys
from pathlib import Path

import pytest

from nonet.config.project import trust_commands
from nonet.protocol.panes import RemovePanes
from nonet.protocol.trials import StartDevServer, WaitForDevServer
from tests.support.errors import raises_code

SERVER = """
import os, socket, time
with socket.create_server(("127.0.0.1", int(os.environ["PORT"]))):
    print("ready", flush=True)
    while not os.path.exists("close"):
        time.sleep(0.05)
time.sleep(999)
"""


@pytest.fixture
def configure_dev_command(source):
    def configure_project(command, *, is_trusted=True):
        source.commit_files("Configure", {".nonet.toml": f'dev = "{command}"\n', "server.py": SERVER})
        trust_commands(source.path, command * is_trusted)

    return configure_project


def test_applied_work_is_listed_and_undone_after_server_crash(nonet, source):
    nonet.create_pane("tax").write_file("tax.py", "RATE = 0.2\n")

    nonet.run_command("apply", "tax")
    assert source.run_git("status", "--porcelain") == "?? tax.py"
    nonet.kill_server()
    nonet.wait_for_pane("tax", lambda pane: pane.is_applied)
    nonet.run_command("apply", "--undo")

    assert (source.run_git("status", "--porcelain"), nonet.get_pane("tax").is_applied) == ("", False)


def test_dev_server_returns_after_restore_and_has_url_only_while_listening(nonet, configure_dev_command):
    configure_dev_command(f"{Path(sys.executable).name} server.py")
    clone = nonet.create_pane("tax")
    url = f"http://localhost:{nonet.load_record('tax').port}"

    assert nonet.run_command("dev", "tax") == f"{url}\n"
    nonet.send_request(RemovePanes("tax"))
    nonet.run_command("restore", "tax")
    nonet.wait_for_pane("tax", lambda pane: pane.dev_server and pane.dev_server.url == url)
    clone.write_file("close", "")
    nonet.wait_for_pane("tax", lambda pane: not pane.dev_server.url)
    nonet.run_command("dev", "tax", "--stop")

    assert (nonet.get_pane("tax").dev_server, nonet.load_record("tax").runs_dev_server) == (None, False)


def test_dev_command_needs_approval_and_its_failure_is_reported(nonet, source, configure_dev_command):
    configure_dev_command(command := "echo no such script; exit 3", is_trusted=False)
    nonet.create_pane("tax")

    with raises_code("not_trusted"):
        nonet.send_request(StartDevServer("tax"))
    trust_commands(source.path, command)
    nonet.send_request(StartDevServer("tax"))

    with pytest.raises(Exception, match="exited with 3: no such script"):
        nonet.send_request(WaitForDevServer("tax", 30))
