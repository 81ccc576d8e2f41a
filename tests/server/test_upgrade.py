"""The current code takes over a session that the 0.1.0 release started."""

import io
import json
import shutil
import subprocess
import tarfile

import pytest

from nonet import __version__
from tests.support.installation import CHECKOUT, Installation
from tests.support.waiting import wait_until

RELEASE_COMMIT = "b4e75c9"
NAMES = ("first", "second")


@pytest.fixture
def release(tmp_path):
    command = ["git", "-c", "safe.directory=*", "archive", RELEASE_COMMIT, "tui", "themes"]
    archive = subprocess.run(command, cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks commit {RELEASE_COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "release")
    return Installation(tmp_path / "installation", tmp_path / "release")


@pytest.mark.parametrize("location", ["same path", "another path"])
def test_upgrade_keeps_pids_and_screens(nonet, release, location):
    def run_release(*args):
        return release.run_command(*args, cwd=nonet.directory)

    def read_screens(run_command):
        return [run_command("read", name, "--history") for name in NAMES]

    for name in NAMES:
        run_release("new", name, "--", "sh", "-c", f"seq -f %060g 3000; echo {name} ready; cat")
    wait_until(lambda: all("ready" in screen for screen in read_screens(run_release)))
    screens = read_screens(run_release)
    pids = [pane["pid"] for pane in json.loads(run_release("ls", "--json"))]
    before = json.loads(run_release("doctor", "--json"))
    assert before["version"] == "0.1.0"

    if location == "same path":
        release.install(CHECKOUT)
        run_release("ls")
    else:
        shutil.rmtree(release.directory)

    assert (nonet.welcome.version, nonet.welcome.keeper_pid) == (__version__, before["keeper_pid"])
    assert read_screens(nonet.run_command) == screens
    nonet.kill_server()
    assert [pane["pid"] for pane in nonet.run_json("ls")] == pids
    nonet.run_command("send", "first", "still connected")
    nonet.wait_for_screen_text("first", "still connected")
    nonet.create_pane("third")
    assert "Stopped 3 panes" in nonet.run_command("stop")
