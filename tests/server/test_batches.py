"""Batches and combined checks, through the server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from nonet.config.project import AUTO_CHECK_APPROVAL, trust_commands
from nonet.model.merge import MergeOptions
from nonet.protocol.merges import CancelMerges, ListMerges, MergePanes, MergeProgress, SendFailure
from nonet.protocol.panes import CreatePanes
from tests.merge.test_combined_check import CHECK
from tests.server.test_merge_queue import create_panes, get_subjects
from tests.support.clone_fixture import commit_project_file
from tests.support.repository import Repository
from tests.support.waiting import wait_until


@pytest.fixture
def approve(source, nonet, tmp_path):
    """Start a merge as the app does. Checks wait until the file `proceed` exists."""
    commit_project_file(source, f'check = "until test -f {tmp_path}/proceed; do sleep 0.02; done"')
    with ThreadPoolExecutor(3) as pool:

        def send_request(request, events):
            with nonet.connect() as connection:
                return connection.send_request(request, events.append)

        def submit_merge(panes):
            request, events = MergePanes(panes, MergeOptions(), survives_disconnect=True, batch=True), []
            future = pool.submit(send_request, request, events)
            wait_until(lambda: any(isinstance(event, MergeProgress) for event in events))
            return future

        yield submit_merge
        (tmp_path / "proceed").touch()


def test_snapshots_approved_during_a_batch_form_the_next_one(nonet, approve, tmp_path):
    create_panes(nonet, one="1\n", two="2\n", three="3\n")
    futures = [approve(name) for name in ("one", "two", "three")]

    (tmp_path / "proceed").touch()

    assert [result.attempt.batch for future in futures for result in future.result()] == [0, 2, 2]


def test_batch_continues_after_a_crash_with_its_pinned_snapshots(source, nonet, approve, tmp_path):
    clones = create_panes(nonet, one="seen\n", two="2\n")
    approve("one,two")
    clones["one"].write_file("one", "unseen\n")

    nonet.kill_server()
    (tmp_path / "proceed").touch()

    wait_until(lambda: [attempt.status for attempt in nonet.send_request(ListMerges(2))] == ["landed"] * 2)
    assert (get_subjects(source)[2:], source.read_committed_file("one")) == (["one", "two"], "seen\n")


def test_cancelling_one_pane_of_a_batch_lands_those_before_it(nonet, approve, tmp_path):
    create_panes(nonet, one="1\n", two="2\n")
    future = approve("one,two")

    nonet.send_request(CancelMerges("two"))
    (tmp_path / "proceed").touch()

    assert [(result.succeeded, result.error_code) for result in future.result()] == [
        (True, ""),
        (False, "cancelled"),
    ]


def test_stack_option_lands_parents_first_and_each_pane_has_a_line(source, nonet):
    create_panes(nonet, api="api\n")
    nonet.send_request(CreatePanes(name="ui", command=["cat"], base="api"))
    Repository(nonet.get_pane("ui").path).write_file("ui", "ui\n")
    nonet.wait_for_pane("ui", lambda pane: not pane.is_in_turn)

    lines = nonet.run_command("merge", "ui", "--stack").splitlines()

    assert [line.partition(" as ")[0] for line in lines] == ["api: Landed on main", "ui: Landed on main"]


def test_auto_check_finds_a_breakage_after_a_turn_and_sends_it(source, nonet):
    commit_project_file(source, f'check = "{CHECK}"\nauto_check = true')
    trust_commands(source.path, AUTO_CHECK_APPROVAL)
    for name in ("renames", "calls"):
        nonet.create_pane(name, "sh", "-c", f"echo {name} | tee {name}; exec cat")

    nonet.wait_for_pane("calls", lambda pane: pane.changes.breaks_with == ["renames"])
    assert nonet.get_pane("calls").changes.check == "passed"
    nonet.send_request(SendFailure("calls"))

    wait_until(lambda: "+renames" in nonet.read_screen("calls", history=True))
