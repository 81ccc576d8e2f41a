"""Polling a pull request, and its feedback."""

import time

import pytest

from nonet.forge.records import save_record
from nonet.merge.completion import has_landed_completely
from nonet.merge.pull_requests.follow import mark_feedback_sent, read_feedback_message
from nonet.model.pull_request import PullRequestRecord
from nonet.review.rounds import open_review
from tests.support.clone_fixture import CloneFixture, make_numbered_lines
from tests.support.errors import raises_code
from tests.support.pull_requests import poll_panes, publish_work, push_commit, start_pane


@pytest.fixture
def pull_request(forge, teammate):
    push_commit(teammate, "feature", "Their work", {"tax.py": make_numbered_lines()})
    return forge.add_pull_request("feature", "Feature")


@pytest.fixture
def pane(source, pull_request):
    return start_pane(source, "pull_request", 1)


def test_checks_follow_their_runs(pane, pull_request):
    states = [poll_panes(pane)[0].status.checks]
    for conclusion in ("SUCCESS", None, "FAILURE"):
        pull_request.add_check(str(conclusion), conclusion)
        states.append(poll_panes(pane)[0].status.checks)

    assert states == ["", "passed", "pending", "failed"]


def test_unchanged_pull_requests_cost_one_request_in_all(source, forge, pane):
    other = CloneFixture(source, "vat")
    save_record(other.clone, PullRequestRecord("feature", forge.add_pull_request("feature", "Other").url))
    poll_panes(pane, other)
    forge.operations.clear()

    assert [report.status.number for report in poll_panes(pane, other)] == [1, 2]
    assert forge.operations == ["Statuses"]


def test_rate_limit_reports_when_to_retry(forge, pane):
    forge.failure = "rate_limit"

    (report,) = poll_panes(pane)

    assert report.status is None and report.retry_at == pytest.approx(time.time() + 1800, abs=60)


def test_feedback_has_every_page_and_the_end_of_each_failed_log(pane, pull_request):
    pull_request.add_thread("tax.py", 1, "resolved", isResolved=True)
    pull_request.add_thread("tax.py", 2, "first", quote="2")
    pull_request.add_thread("tax.py", 3, "second", "reply", "last reply", quote="3")
    pull_request.request_changes("Not yet.")
    log = "\n".join([*map(str, range(500)), "\x1b[31massert 1 == 2\x1b[0m", "##[error]Exit 1", "Cleaning up"])
    pull_request.add_check("flaky", "FAILURE", "an earlier run")
    pull_request.add_check("flaky", "SUCCESS")
    pull_request.add_check("test", "FAILURE", log)
    pull_request.add_check("expired", "FAILURE")

    status = poll_panes(pane)[0].status

    text = read_feedback_message(pane.clone, 1).text
    assert (status.unresolved_count, status.unsent_count, status.review) == (2, 5, "changes_requested")
    assert all(part in text for part in ("Not yet.", "tax.py:2\n    2\n", "> last reply", "can't be read"))
    assert "> 499\n> assert 1 == 2\n> ##[error]Exit 1\n\n" in text
    assert not any(part in text for part in ("resolved", "flaky", "Cleaning", "> 400"))


def test_only_new_feedback_is_sent(pane, pull_request):
    pull_request.add_thread("tax.py", 2, "first")
    poll_panes(pane)
    keys = read_feedback_message(pane.clone, 1).keys
    mark_feedback_sent(pane.clone, keys, is_sent=True)
    pull_request.add_thread("tax.py", 3, "second")
    poll_panes(pane)

    text = read_feedback_message(pane.clone, 1).text

    assert "second" in text and "first" not in text
    with raises_code("feedback_sent"):
        mark_feedback_sent(pane.clone, keys, is_sent=True)


def test_comments_are_at_their_lines_in_the_review(pane, pull_request, teammate):
    pull_request.add_thread(
        "cart.py", 2, "in a file that the pane didn't change", quote="    return sum(cart)"
    )
    pull_request.add_thread("tax.py", 5, "moved", quote="5")
    poll_panes(pane)
    pane.write_file("tax.py", "new\nlines\n" + make_numbered_lines())
    assert [comment.location for comment in open_review(pane.clone).full.forge_comments] == [
        "cart.py:2",
        "tax.py:7",
    ]
    push_commit(teammate, "feature", "Not fetched", {"other": "1\n"})
    poll_panes(pane)

    scope = open_review(pane.clone).full

    assert [comment.location for comment in scope.forge_comments] == ["cart.py:2", "tax.py:7"]
    assert [change.path for change in scope.context_files] == [b"cart.py"]


def test_merged_pull_request_is_landed_until_the_pane_changes(source, forge):
    pane = CloneFixture(source, files={"a": "1\n"})
    publish_work(pane)
    assert not has_landed_completely(pane.clone)
    forge.squash_merge(forge.pull_requests[1])

    poll_panes(pane)

    assert has_landed_completely(pane.clone) and not has_landed_completely(pane.clone, on_target=True)
    pane.write_file("a", "2\n")
    assert not has_landed_completely(pane.clone)


def test_commit_that_the_merge_missed_is_not_landed(source, forge):
    pane = CloneFixture(source, files={"a": "1\n"})
    first_commit = publish_work(pane).commit
    pane.write_file("b", "1\n")
    publish_work(pane)
    forge.project.git.run_git("update-ref", "refs/heads/nonet-tax", first_commit)
    forge.squash_merge(forge.pull_requests[1])

    poll_panes(pane)

    assert not has_landed_completely(pane.clone)
