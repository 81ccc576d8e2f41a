"""`--json` output, events and a pane's variables keep the keys of a release."""

import json
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.nonet import COMMAND
from tests.support.waiting import TIMEOUT_SECONDS, wait_until

EXPECTED = json.loads((Path(__file__).parent / "0.1.0/output.json").read_text())


def list_keys(value):
    """Return the dotted path of every key in the decoded JSON `value`, without list indexes."""
    if isinstance(value, dict):
        return {*value, *(f"{name}.{key}" for name, item in value.items() for key in list_keys(item))}
    return {key for item in value for key in list_keys(item)} if isinstance(value, list) else set()


def assert_keys(name, value):
    assert sorted(set(EXPECTED[name]) - list_keys(value)) == []


@pytest.fixture
def tax(nonet):
    """A pane with a renamed file and an added one."""
    clone = nonet.create_pane("tax")
    clone.run_git("mv", "cart.py", "basket.py")
    clone.write_file("package.json", "{}\n")
    return clone


def test_ls_with_a_conflict(nonet, source, tax):
    source.commit_files("Add a package", {"package.json": "[]\n"})
    assert_keys("ls", wait_until(lambda: (panes := nonet.run_json("ls"))[0]["conflicts"] and panes))


def test_diff(nonet, source, tax):
    source.commit_files("Add a package", {"package.json": "[]\n"})
    assert_keys("diff", nonet.run_json("diff", "tax"))


def test_review(nonet, tax):
    assert_keys("review", nonet.run_json("review", "tax", "--comment", "package.json:1", "Why?"))


def test_compare(nonet, tax):
    assert_keys(
        "compare", wait_until(lambda: (panes := nonet.run_json("compare", "tax"))[0]["files"] == 2 and panes)
    )


@pytest.mark.parametrize("arguments", ["merges", "checkpoints tax", "log tax"])
def test_history(nonet, tax, arguments):
    nonet.run_command("merge", "tax")
    assert_keys(arguments.split()[0], nonet.run_json(*arguments.split()))


@pytest.mark.parametrize("command", ["sessions", "doctor"])
def test_session_reports(nonet, tax, command):
    assert_keys(command, nonet.run_json(command))


def test_trash(nonet, tax):
    nonet.run_command("rm", "tax")
    assert_keys("trash", nonet.run_json("trash"))


def test_queue(nonet, tax):
    nonet.run_command("send", "tax", "hello", "--wait")
    assert_keys("queue", nonet.run_json("queue", "tax", "--delivered"))


def test_explain(nonet):
    signals = r"\033]7501;state=working:id=build:kind=question:msg=aGk=\a\033]2;title\a\033]9;4;1;5\a"
    nonet.create_pane("tax", "sh", "-c", rf"printf '{signals}\033[?2004hready'; exec cat")
    wait_until(
        lambda: "ready" in nonet.run_command("read", "tax") and nonet.run_json("ls")[0]["state"] == "working"
    )
    assert_keys("explain", nonet.run_json("explain", "tax"))


def test_pane_variables(nonet):
    nonet.create_pane("tax", "sh", "-c", "env | cut -d= -f1 | grep -e NONET -e PORT; echo done; exec cat")
    names = wait_until(lambda: "done" in (screen := nonet.run_command("read", "tax")) and screen).split()
    assert set(EXPECTED["variables"]) - set(names) == set()


@pytest.fixture
def assert_event(nonet, source):
    """Follow the events of a session with one pane. Yield a function that checks the next of a kind."""
    source.commit_files("Configure", {".nonet.toml": 'check = "test -e tax.py"\n'})
    nonet.run_command("trust")
    nonet.create_pane("first").write_file("tax.py", "1\n")
    with subprocess.Popen([COMMAND, "events"], cwd=source.path, stdout=subprocess.PIPE) as process:
        (timeout := threading.Timer(2 * TIMEOUT_SECONDS, process.kill)).start()
        events = map(json.loads, process.stdout)

        def assert_next_event(kind):
            assert_keys("events", next(event for event in events if event["event"] == kind))

        try:
            assert_next_event("present")
            yield assert_next_event
        finally:
            timeout.cancel()
            nonet.run_command("stop")


def test_events_of_a_pane(nonet, assert_event):
    clone = nonet.create_pane("second")
    assert_event("added")
    assert_event("state")
    clone.write_file("tax.py", "2\n")
    assert_event("changes")
    assert_event("conflicts")
    nonet.run_command("check", "second")
    assert_event("check")
    nonet.run_command("merge", "second")
    assert_event("merged")
    nonet.run_command("rename", "second", "third")
    assert_event("moved")
    nonet.run_command("rm", "third")
    assert_event("removed")


def test_events_of_a_race(nonet, tmp_path, assert_event):
    # The first turn fails the check, and the turn that the retry starts passes it.
    script = r"""report() { printf '\033]7501;state=%s\a' $1; }
        report working; touch wrong.py; report done; read -r _
        report working; touch tax.py; report done; cat"""
    profile = f"[agents.racer]\ncommand = {json.dumps(['sh', '-c', script])}\nprompt = ['{{prompt}}']\n"
    (tmp_path / "nonet/config.toml").write_text(profile)
    nonet.run_command("new", "fix", "-a", "racer:2", "--race", "--retry", "1", "-p", "Add tax")
    assert_event("retry")
    assert_event("race")
