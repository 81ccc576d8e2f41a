"""Starts, publishes and polls pull requests through the plain functions, with no server."""

import os

from nonet.forge.records import save_record
from nonet.merge.pull_requests.follow import poll_pull_requests
from nonet.merge.pull_requests.publish import open_pull_request
from nonet.merge.pull_requests.start import resolve_start_point
from nonet.model.merge import MergeOptions
from nonet.model.pull_request import AgentAccount, StartPoint
from tests.support.clone_fixture import CloneFixture, run_as_job


def publish_work(pane, account=None, **options):
    return open_pull_request(
        pane.merge_input, MergeOptions(**options), dict(os.environ), account or AgentAccount()
    )


def start_pane(source, kind, reference, files=None, *, is_sandboxed=False, is_approved=False):
    start = StartPoint(kind, str(reference))
    resolved = resolve_start_point(source.path, start, dict(os.environ), is_sandboxed, is_approved)
    pane = CloneFixture(
        source, files=files, prompt=resolved.task, target=resolved.record.continued_branch or None
    )
    save_record(pane.clone, resolved.record)
    return pane


def poll_panes(*panes):
    """Return the last report on each of `panes`."""
    reports = {}
    with run_as_job(lambda job, report: reports.update({report.clone_id: report})):
        poll_pull_requests([pane.clone for pane in panes], dict(os.environ))
    return [reports[pane.clone.id] for pane in panes]


def push_commit(checkout, branch, message, files):
    """Commit to `branch`, which is created if the remote lacks it, and push it."""
    checkout.run_git("fetch")
    exists = checkout.run_git("branch", "--remotes", "--list", f"origin/{branch}")
    checkout.run_git("checkout", "-B", branch, f"origin/{branch if exists else 'main'}")
    checkout.commit_files(message, files)
    checkout.run_git("push", "origin", branch)


def list_subjects(project, branch="nonet-tax", base="main"):
    return project.git.run_git("log", "--first-parent", "--format=%s", f"{base}..{branch}").splitlines()
