"""Opening and updating a pull request."""

import os

import pytest

from nonet.merge.log import read_merge_log
from nonet.merge.pipeline import get_merge_defaults
from nonet.merge.sync import retarget_clone
from nonet.merge.undo import undo_merge
from nonet.model.merge import MergeMode, MergeStatus
from nonet.model.pull_request import AgentAccount, PullRequestText
from tests.support.clone_fixture import CloneFixture, capture_state, install_hook, run_as_job
from tests.support.errors import raises_code
from tests.support.forge import needs_real_gh
from tests.support.pull_requests import list_subjects, poll_panes, publish_work, push_commit


def test_pull_request_is_opened_once_and_keeps_a_reviewers_commit(source, forge, teammate):
    pane, before = CloneFixture(source, files={"a": "1\n"}), capture_state(source)

    detail = publish_work(pane, message="--Add a\n\nBecause.").detail
    push_commit(teammate, "nonet-tax", "Suggestion", {"b": "b\n"})
    pane.write_file("a", "2\n")

    (pull_request,) = forge.pull_requests.values()
    assert detail == f"Opened {pull_request.url}"
    assert (pull_request.base, pull_request.title, pull_request.body) == ("main", "--Add a", "Because.")
    assert get_merge_defaults(pane.merge_input, None).mode is MergeMode.PR
    assert publish_work(pane, message="Change a").detail == f"Added a commit to {pull_request.url}"
    assert publish_work(pane).status is MergeStatus.EMPTY
    assert list_subjects(forge.project) == ["Change a", "Suggestion", "--Add a"]
    assert capture_state(source) == before
    with raises_code("already_pushed", mentioning="origin/nonet-tax"):
        undo_merge(source.path, os.environ)


def test_draft_has_the_commits_the_account_and_the_template(source, forge):
    source.commit_files(
        "Template", {".github/PULL_REQUEST_TEMPLATE.md": "## Summary\n\n## Checklist\n- [ ] Tests\n"}
    )
    source.run_git("push", "origin", "main")
    pane = CloneFixture(source, prompt="Can you please add tax?")
    pane.commit_files("Add a rate", {"a": "1\n"})
    pane.commit_files("Use the rate", {"b": "1\n"})
    account = AgentAccount("Add sales tax", f"I changed {pane.path}/a.")

    publish_work(pane, account, text=PullRequestText(is_draft=True))

    pull_request = forge.pull_requests[1]
    assert (pull_request.title, pull_request.is_draft) == ("Add sales tax", True)
    assert (
        pull_request.body
        == "## Summary\n\n- Add a rate\n- Use the rate\n\nI changed a.\n\n## Checklist\n- [ ] Tests"
    )


@pytest.mark.parametrize(
    ("tracked", "push_default"), [("fork", ""), ("origin", "fork")], ids=["follows-fork", "follows-upstream"]
)
def test_branch_is_pushed_to_the_fork_and_proposed_upstream(source, forge, tracked, push_default):
    fork = forge.add_project("me/shop", remote="fork", parent="acme/shop")
    source.run_git("branch", "--set-upstream-to", f"{tracked}/main")
    source.run_git("remote", "rename", "origin", "upstream")
    if push_default:
        source.run_git("config", "remote.pushDefault", push_default)

    publish_work(CloneFixture(source, files={"a": "1\n"}))

    assert (forge.pull_requests[1].project, forge.pull_requests[1].head_project) == (forge.project, fork)
    assert not forge.project.git.run_git("branch", "--list", "nonet-tax")


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (lambda forge: setattr(forge.project, "permission", "READ"), "no_push_access"),
        pytest.param(
            lambda forge: setattr(forge.project, "is_archived", True),
            "repository_archived",
            marks=needs_real_gh,
        ),
        (lambda forge: setattr(forge, "failure", "login"), "forge_login_required"),
        pytest.param(
            lambda forge: setattr(forge, "failure", "rate_limit"), "rate_limited", marks=needs_real_gh
        ),
        pytest.param(lambda forge: forge.projects.clear(), "repository_not_found", marks=needs_real_gh),
        pytest.param(lambda forge: forge.stop(), "forge_unreachable", marks=needs_real_gh),
        (lambda forge: (forge.home / "bin/gh").unlink(), "program_not_found"),
        (lambda forge: os.environ.pop("GH_HOST"), "unknown_forge"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fault_is_found_before_anything_lands(source, forge, fault, code):
    pane = CloneFixture(source, files={"a": "1\n"})
    fault(forge)

    with raises_code(code):
        publish_work(pane)

    assert read_merge_log(source.path, 1) == []
    assert "nonet-tax" not in source.run_git("branch", "--all")


@needs_real_gh
def test_enterprise_host_is_known_from_the_login_of_gh(source, forge, home):
    del os.environ["GH_HOST"], os.environ["GH_ENTERPRISE_TOKEN"]
    (home / ".config/gh").mkdir(parents=True)
    (home / ".config/gh/config.yml").write_text('version: "1"\n')
    (home / ".config/gh/hosts.yml").write_text("localhost:\n  user: me\n  oauth_token: dummy-token\n")

    assert publish_work(CloneFixture(source, files={"a": "1\n"})).url.endswith("/1")


def test_secret_is_published_neither_in_a_file_nor_in_the_body(source, forge):
    pane = CloneFixture(source, files={"id_rsa": "key\n"})

    with raises_code("contains_secret"):
        publish_work(pane, AgentAccount(reply="I used ghp_" + "a1B2c3D4e5F6g7H8i9" * 2))
    assert publish_work(pane).has_secrets
    assert not forge.project.git.run_git("branch", "--list", "nonet-tax")


def test_work_after_a_merge_gets_a_new_pull_request_although_a_reviewer_changed_it(source, forge, teammate):
    pane = CloneFixture(source, files={"a": "1\n"})
    publish_work(pane)
    push_commit(teammate, "nonet-tax", "Suggestion", {"a": "reviewer\n"})
    forge.squash_merge(forge.pull_requests[1])
    pane.write_file("b", "2\n")

    assert publish_work(pane, message="Again").url.endswith("/2")
    assert forge.project.git.run_git("diff", "--name-only", "main", "nonet-tax-2") == "b"


def test_closed_pull_request_with_a_deleted_branch_is_replaced(source, forge):
    pane = CloneFixture(source, files={"a": "1\n"})
    publish_work(pane)
    forge.pull_requests[1].state = "CLOSED"
    forge.project.git.run_git("branch", "-D", "nonet-tax")

    assert publish_work(pane).url.endswith("/2")
    assert forge.project.git.read_committed_file("a", "nonet-tax-2") == "1\n"


def test_conflict_with_reviewer_commit_is_resolved_by_retargeting(source, forge, teammate):
    pane = CloneFixture(source, files={"a": "1\n"})
    publish_work(pane)
    push_commit(teammate, "nonet-tax", "Suggestion", {"a": "reviewer\n"})
    pane.write_file("a", "2\n")

    assert "Retarget the pane to nonet-tax" in publish_work(pane).detail
    pane.clone = retarget_clone(pane.clone, "nonet-tax")
    pane.sync_with_target(resolve=True)
    pane.write_file("a", "both\n")
    pane.clone = retarget_clone(pane.clone, "main")

    assert publish_work(pane, message="Both").status is MergeStatus.LANDED
    assert list_subjects(forge.project) == ["Both", "Suggestion", "tax"]


def test_rewritten_branch_is_never_overwritten(source, forge, teammate):
    pane = CloneFixture(source, files={"a": "1\n"})
    publish_work(pane)
    rewritten = teammate.commit_files("Rewritten", {"a": "1\n"})
    teammate.run_git("push", "--force", "origin", "HEAD:nonet-tax")
    pane.write_file("b", "2\n")

    with raises_code("branch_rewritten"):
        publish_work(pane)
    assert forge.pull_requests[1].read_head_commit() == rewritten


def test_pull_request_has_only_pane_changes_after_sync(source, forge, teammate):
    pane = CloneFixture(source, files={"cart.py": "pane\n"}, target="origin/main")
    install_hook(source, "pre-commit", "true")
    publish_work(pane)
    push_commit(teammate, "main", "Upstream", {"cart.py": "upstream\n", "other": "o\n"})

    pane.fetch_target()
    assert pane.sync_with_target(resolve=True).conflicts == (b"cart.py",)
    pane.write_file("cart.py", "both\n")
    publish_work(pane)

    teammate.run_git("pull", "--ff-only", "origin", "nonet-tax")
    assert (teammate.read_file("cart.py"), teammate.read_file("other")) == ("both\n", "o\n")


def test_fetch_warns_that_target_is_behind_without_moving_it(source, teammate):
    pane, before = CloneFixture(source), capture_state(source)
    push_commit(teammate, "main", "Upstream", {})

    assert "main is 1 commit behind origin/main" in pane.fetch_target()
    assert capture_state(source) == before


def test_pull_request_excludes_unpushed_commits_and_avoids_existing_branch(source, forge):
    forge.project.git.run_git("branch", "nonet-tax")
    source.commit_files("Private", {"private": "p\n"})

    publish_work(CloneFixture(source, files={"a": "a\n"}))

    assert list_subjects(forge.project) == []
    assert forge.project.git.run_git("diff", "--name-only", "main", "nonet-tax-2") == "a"


def test_retry_resumes_after_the_push_or_the_forge_fails(source, forge):
    pane = CloneFixture(source, files={"a": "a\n"})
    install_hook(source, "pre-push", "echo rejected by hook; exit 1")
    with raises_code("push_failed", mentioning="rejected by hook"):
        publish_work(pane)
    install_hook(source, "pre-push", "true")
    forge.failure, forge.failing_operation = "server", "Create"
    with raises_code("gh_failed", mentioning="nonet-tax is pushed"):
        publish_work(pane)
    forge.failure = ""

    assert publish_work(pane).url.endswith("/1")
    assert list_subjects(forge.project) == ["tax"]


def test_update_needs_only_git_while_the_branch_exists(source, forge):
    pane = CloneFixture(source, files={"a": "1\n"})
    url = publish_work(pane).url
    forge.failure = "login"
    pane.write_file("a", "2\n")

    assert publish_work(pane).detail == f"Added a commit to {url}"
    forge.squash_merge(forge.pull_requests[1])
    with raises_code("forge_login_required"):
        publish_work(pane)


def test_push_times_out(source, forge, monkeypatch):
    source.run_git("config", "remote.origin.receivepack", "exec sleep 99; :")

    def shorten_timeout(job, progress):
        if progress.stage.startswith("Pushing"):
            monkeypatch.setattr("nonet.merge.remote.NETWORK_TIMEOUT_SECONDS", 0.2)

    with run_as_job(shorten_timeout), raises_code("timeout", mentioning="nonet-tax"):
        publish_work(CloneFixture(source, files={"a": "1\n"}))


def test_undo_during_push_stays_in_merge_log(source, forge):
    def undo_before_push(job, progress):
        if progress.stage.startswith("Pushing"):
            attempt = read_merge_log(source.path, 1)[0]
            undo_merge(source.path, os.environ)
            source.run_git("branch", attempt.branch, attempt.commit)  # as if git had already read the ref

    with run_as_job(undo_before_push):
        url = publish_work(CloneFixture(source, files={"a": "1\n"})).url

    assert [(attempt.status, attempt.url) for attempt in read_merge_log(source.path, 9)] == [
        (MergeStatus.UNDONE, url)
    ]


def test_childs_pull_request_is_based_on_its_parents_until_that_merges(source, forge):
    parent = CloneFixture(source, files={"a": "1\n"})
    child = CloneFixture(source, "vat", files={"b": "1\n"}, parent=parent)
    assert publish_work(child).status is MergeStatus.REFUSED
    publish_work(parent)

    publish_work(child)

    assert forge.pull_requests[2].base == "nonet-tax"
    assert forge.project.git.run_git("diff", "--name-only", "nonet-tax", "nonet-vat") == "b"
    parent.write_file("c", "1\n")
    publish_work(parent)
    child.sync_with_target()
    child.write_file("c", "2\n")
    assert publish_work(child).status is MergeStatus.LANDED
    forge.squash_merge(forge.pull_requests[1])
    poll_panes(parent, child)
    assert forge.pull_requests[2].base == "main"
    publish_work(child)
    assert forge.project.git.run_git("diff", "--name-status", "main...nonet-vat") == "A\tb\nM\tc"
