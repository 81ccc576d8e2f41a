import json
import subprocess

from nonet.client.connection import stop_session
from nonet.model.merge import MergeOptions
from nonet.protocol.merges import MergePanes
from nonet.protocol.panes import CreatePanes, RemovePanes, RestartPanes
from nonet.util import paths
from tests.support.nonet import COMMAND
from tests.support.waiting import wait_until


def test_a_backlog_starts_in_order_from_the_latest_target(attempts, nonet, source, home):
    def wait_for_states(*expected):
        def list_states():
            return [pane.status.state for pane in nonet.list_panes().values()]

        wait_until(lambda: list_states() == list(expected), list_states)

    attempts.configure(settings="max_working = 2")
    (home / "todo.md").write_text("".join(f"- work {n}\n" for n in "abcde"))
    assert len(nonet.run_command("new", "todo", "--tasks", home / "todo.md").split()) == 5
    wait_for_states("working", "working", "queued", "queued", "queued")
    assert not nonet.load_record("todo-1").rival_group_id

    nonet.kill_server()
    source.commit_files("Meanwhile", {"later": "x\n"})
    attempts.finish_turn("todo-2")
    wait_for_states("working", "idle", "working", "queued", "queued")
    assert attempts.get_clone("todo-3").read_file("later") == "x\n" and attempts.read_received_messages(
        "todo-3"
    ) == ["work c"]

    nonet.send_request(RestartPanes("todo-5"))
    wait_for_states("working", "idle", "working", "queued", "working")
    nonet.send_request(RemovePanes("todo-1,todo-5"))
    wait_for_states("idle", "working", "working")


def test_nested_panes_bypass_ancestors_in_backlog_up_to_max_depth(nonet, home):
    (paths.create_private_directory(paths.get_config_directory()) / "config.toml").write_text(
        "max_working = 1\nmax_depth = 1"
    )
    (home / "bin" / "spawn").write_text(
        "#!/bin/sh\nprintf '\\033]7501;state=working\\a'; nonet new -p go -- spawn; exec cat\n"
    )
    (home / "bin" / "spawn").chmod(0o755)
    nonet.send_request(CreatePanes("top", prompt="go", command=["spawn"]))
    wait_until(lambda: "go" in nonet.list_panes())
    nonet.wait_for_screen_text("go", "may not start others")
    assert list(nonet.list_panes()) == ["top", "go"]


def test_event_stream_survives_crash_and_ends_with_session(nonet, source):
    clone = nonet.create_pane("tax")
    with subprocess.Popen([COMMAND, "events"], cwd=source.path, stdout=subprocess.PIPE) as events:

        def read_event(kind):
            return next(event for event in map(json.loads, events.stdout) if event["event"] == kind)

        try:
            assert read_event("present")["name"] == "tax"
            clone.write_file("tax.py", "1\n2\n")
            assert read_event("changes")["added"] == 2
            nonet.kill_server()
            assert read_event("present")["files"] == 1
            nonet.send_request(MergePanes("tax", MergeOptions()))
            assert read_event("merged")["target"] == "main"
            nonet.send_request(CreatePanes("once", command=["false"]))
            assert read_event("added")["name"] == "once"
            while (event := read_event("state"))["state"] != "exited" or event["exit_code"] is None:
                assert event["state"] != "exited"
            assert event["exit_code"] == 1
            nonet.send_request(RemovePanes("once"))
            assert read_event("removed")["name"] == "once"
        finally:
            stop_session(nonet.session)
        assert events.wait() == 0
