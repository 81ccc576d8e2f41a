"""Sequences of commands in which the order, or a second repository, matters."""

import signal
import subprocess

import psutil
import pytest

from nonet.util import paths
from tests.support.errors import ErrorLine
from tests.support.nonet import COMMAND
from tests.support.repository import Repository
from tests.support.waiting import TIMEOUT_SECONDS, wait_until


def test_outdated_snapshot_cannot_revert_merged_work(source, nonet):
    def get_snapshot_id():
        return nonet.run_json("diff", "a")["snapshot"]

    pane = nonet.create_pane("a")
    pane.write_file("f", "1\n")
    old_snapshot_id = get_snapshot_id()
    pane.write_file("g", "2\n")
    nonet.run_command("merge", "a", "--snapshot", get_snapshot_id())

    assert nonet.run_expecting_error("merge", "a", "--snapshot", old_snapshot_id).code == "merge_refused"
    assert source.read_committed_file("g") == "2\n"

    (
        pane.path / "g"
    ).unlink()  # The same files as in the old_snapshot_id snapshot, but now the deletion is intended.
    new_snapshot_id = get_snapshot_id()
    pane.write_file("later", "3\n")
    nonet.run_command("merge", "a", "--snapshot", new_snapshot_id)
    assert source.run_git("ls-files", "f", "g", "later") == "f"


def test_a_merge_that_would_delete_every_file_is_refused(source, nonet):
    pane = nonet.create_pane("a")
    pane.run_git("rm", "-rq", ".")
    assert "every file" in nonet.run_expecting_error("merge", "a")


def test_trust_undo_and_the_log_cover_every_repository_of_the_session(source, nonet, tmp_path):
    other = Repository.create(tmp_path / "other", {".nonet.toml": 'setup = "true"\n'})
    foreign, local = nonet.create_pane("foreign", options=["--repo", other.path]), nonet.create_pane("local")
    assert str(other.path) in nonet.run_command("trust")
    nonet.wait_for_pane("foreign", lambda pane: pane.launched)
    for name, pane in (("local", local), ("foreign", foreign)):
        pane.write_file("new", name)
        nonet.run_command("merge", name)

    assert [(attempt["number"], attempt["pane"]) for attempt in nonet.run_json("merges")] == [
        (1, "local"),
        (2, "foreign"),
    ]
    nonet.run_command("undo")
    assert (other.run_git("ls-files", "new"), source.run_git("ls-files", "new")) == ("", "new")
    assert nonet.run_json("sessions")[0]["source"] == str(source.path)


def test_failed_restart_leaves_the_agent_running(source, nonet):
    nonet.create_pane("a")
    pid = nonet.get_pane("a").pid
    source.write_file(".nonet.toml", "check = [")
    assert nonet.run_expecting_error("restart", "a").code == "invalid_toml"
    source.write_file(".nonet.toml", "")
    (paths.get_data_directory() / "ports.json").write_text("{")
    assert "ports.json" in nonet.run_expecting_error("restart", "a")
    assert nonet.get_pane("a").pid == pid


def test_wait_continues_after_a_server_crash(nonet):
    nonet.create_pane("a", "sh", "-c", "read line")
    wait_process = subprocess.Popen(
        [COMMAND, "wait", "a", "--for", "exited"], cwd=nonet.directory, stdout=subprocess.PIPE
    )
    wait_until(lambda: psutil.Process(wait_process.pid).net_connections("unix"))
    nonet.kill_server()
    nonet.run_command("send", "a", "go")
    assert (wait_process.communicate()[0], wait_process.returncode) == (b"a exited\n", 0)


def test_line_based_agent_without_echo_receives_only_the_message(nonet):
    script = (
        'stty -echo; while printf "\\033]7501;state=idle\\a"; read line; do echo "$line" >>received; done'
    )
    clone = nonet.create_pane("a", "sh", "-c", script)
    nonet.wait_for_pane("a", lambda pane: pane.status.state == "idle")
    nonet.run_command("send", "a", "one\ntwo", "--wait")
    assert clone.read_file("received") == "one\ntwo\n"


def test_pane_variable_resolves_after_a_rename(nonet):
    clone = nonet.create_pane("a")
    pane_variables = {"NONET_PANE": "a", "NONET_PANE_ID": nonet.get_pane("a").id}
    nonet.run_command("rename", "a", "b")
    assert nonet.run_command("path", "a", env=pane_variables) == f"{clone.path}\n"


def test_interrupt_during_cloning_removes_the_pane(source, nonet, home):
    source.commit_files("Slow to check out", {".gitattributes": "cart.py filter=slow\n"})
    slow_filter = f"touch {home}/started; until test -e {home}/go; do sleep 0.02; done; cat"
    source.run_git("config", "--global", "filter.slow.smudge", slow_filter)
    process = subprocess.Popen([COMMAND, "new", "a", "--", "touch", home / "ran"], cwd=source.path)
    wait_until((home / "started").exists)

    process.send_signal(signal.SIGINT)
    assert process.wait(TIMEOUT_SECONDS) == 130
    assert list(nonet.list_panes()) == ["a"]  # git is still running.
    (home / "go").touch()
    wait_until(lambda: not nonet.list_panes())
    assert not (home / "ran").exists()


@pytest.mark.parametrize(
    "command", ["new -p -", "new --tasks -", "merge a -m -", "fork a -p -", "combine a -p -"]
)
def test_infinite_input_is_rejected_at_the_limit(tmp_path, command):
    result = subprocess.run(
        f"yes | NONET_LOG=debug nonet {command}", shell=True, cwd=tmp_path, capture_output=True, text=True
    )

    error = ErrorLine.parse(result.stderr.strip())
    assert error.code == "file_too_large" and "1 MiB" in error
