"""The merge queue, on the real server."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from nonet.model.agent import AgentState
from nonet.model.merge import MergeOptions, MergeStatus
from nonet.protocol.merges import CancelMerges, MergePanes, MergeProgress, ResumeMerge
from tests.support.clone_fixture import commit_project_file, install_hook
from tests.support.errors import raises_code
from tests.support.nonet import COMMAND
from tests.support.waiting import wait_until

TOKEN = "ghp_" + "a1" * 18
REFORMAT_HOOK = "if grep -qs untidy one; then echo tidy > one; git add one; fi"


def create_panes(nonet, **contents):
    """Create an idle pane for each keyword, whose work is one file of that name."""
    clones = {name: nonet.create_pane(name) for name in contents}
    for name, clone in clones.items():
        clone.write_file(name, contents[name])
        nonet.wait_for_pane(name, lambda pane: pane.status.state is AgentState.IDLE)
    return clones


def get_subjects(source):
    return source.run_git("log", "--reverse", "--format=%s", "main").split("\n")


def test_accept_option_continues_with_pinned_snapshots(source, nonet):
    install_hook(source, "pre-commit", REFORMAT_HOOK)
    clones = create_panes(nonet, one="untidy\n", two="seen\n")
    assert nonet.run_expecting_error("merge", "one,two").endswith("--accept 1.")
    clones["two"].write_file("two", "unseen\n")

    nonet.run_command("merge", "one,two", "--accept", "1")

    assert (source.read_committed_file("one"), source.read_committed_file("two")) == ("tidy\n", "seen\n")


def test_approval_of_secrets_covers_only_that_pane(source, nonet):
    create_panes(nonet, one=TOKEN, two=TOKEN)
    nonet.send_request(MergePanes("one,two", MergeOptions()))

    one, two = nonet.send_request(ResumeMerge(1))

    assert (one.succeeded, two.attempt.has_secrets) == (True, True)
    with raises_code("no_pending_approval"):
        nonet.send_request(ResumeMerge(1))


def test_allow_secrets_option_lands_refused_work(source, nonet):
    create_panes(nonet, one=TOKEN)

    assert nonet.run_expecting_error("merge", "one").endswith("add --allow-secrets.")
    nonet.run_command("merge", "one", "--allow-secrets")
    assert source.read_committed_file("one") == TOKEN


def test_every_pane_has_result_line_after_failure(source, nonet):
    create_panes(nonet, one="1\n", two=">>>>>>> Stashed changes\n", three="3\n")

    process = nonet.run_unchecked("merge", "one,two,three")

    landed_line, skipped_line = process.stdout.splitlines()
    assert landed_line.startswith("one: Landed on main")
    assert skipped_line == "three: Not merged: the queue stopped at two."
    assert process.stderr.startswith("nonet: two: There are conflict markers in two.")
    assert process.returncode == 1


def test_queue_refuses_to_delete_every_file(source, nonet):
    clones = create_panes(nonet, one="1\n", two="2\n")
    clones["one"].run_git("rm", "-r", ".")
    (clones["one"].path / "one").unlink()

    assert "delete every file" in nonet.run_expecting_error("merge", "one,two")


@pytest.fixture
def enqueue(source, nonet, tmp_path):
    """Start a merge, and return once it runs or waits. Checks wait until the file `proceed` exists."""
    commit_project_file(source, f'check = "until test -f {tmp_path}/proceed; do sleep 0.02; done"')
    with ThreadPoolExecutor(4) as pool:

        def submit_merge(panes):
            events, connection = [], nonet.connect()
            future = pool.submit(connection.send_request, MergePanes(panes, MergeOptions()), events.append)
            future.add_done_callback(lambda _: connection.__exit__(None, None, None))
            wait_until(lambda: any(isinstance(event, MergeProgress) for event in events))
            return future

        yield submit_merge
        (tmp_path / "proceed").touch()


def test_merges_of_one_source_land_in_request_order(source, nonet, enqueue, tmp_path):
    create_panes(nonet, one="1\n", two="2\n", three="3\n", four="4\n")
    futures = [enqueue(panes) for panes in ("one,two", "three", "four")]

    (tmp_path / "proceed").touch()

    assert all(result.succeeded for future in futures for result in future.result())
    assert get_subjects(source)[2:] == ["one", "two", "three", "four"]


def test_waiting_entry_is_cancelled_without_waiting_for_running_merge(nonet, enqueue):
    create_panes(nonet, one="1\n", two="2\n")
    running, waiting = enqueue("one"), enqueue("two")

    nonet.send_request(CancelMerges("two"))

    assert waiting.result()[0].detail == "Cancelled. Nothing of two has landed."
    assert not running.done()


def test_merge_command_drops_sent_comments(nonet):
    create_panes(nonet, one="1\n")
    nonet.run_command("review", "one", "-c", "one:1", "Why?", "--send")
    nonet.wait_for_screen_text("one", "Why?")

    nonet.run_command("merge", "one", "--snapshot", nonet.run_json("diff", "one")["snapshot"])

    assert nonet.run_json("review", "one")["comments"] == []


def test_landed_commit_is_reported_although_gh_fails(source, nonet, forge):
    forge.failure, forge.failing_operation = "login", "Create"
    create_panes(nonet, one="1\n")
    with subprocess.Popen([COMMAND, "events"], cwd=source.path, stdout=subprocess.PIPE) as events:
        try:
            events.stdout.readline()
            assert "no pull request was opened" in nonet.run_expecting_error("pr", "one")
            assert "merged" in [entry["kind"] for entry in nonet.run_json("log", "one")]
            assert any(json.loads(line)["event"] == "merged" for line in events.stdout)
        finally:
            events.kill()
    [attempt] = nonet.run_json("merges")
    assert (attempt["outcome"], "gh auth login" in attempt["detail"]) == (MergeStatus.LANDED, True)
