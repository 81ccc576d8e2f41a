"""Starting from an issue, a pull request or a branch."""

import os

import pytest

from nonet.clones.untrusted_code import list_unapproved_code, restrict_untrusted_clone
from nonet.config.project import trust_commands
from nonet.forge.records import load_record
from nonet.merge.check import check_clone
from nonet.merge.pull_requests.follow import attach_existing_pull_request
from nonet.model.merge import MergeStatus
from tests.support.clone_fixture import CloneFixture, commit_project_file, install_hook
from tests.support.errors import raises_code
from tests.support.forge import needs_real_gh
from tests.support.pull_requests import list_subjects, publish_work, push_commit, start_pane


@pytest.fixture
def stranger(forge):
    """Return the checkout of a stranger who has opened pull request 1 from the `main` of a fork."""
    fork = forge.add_project("mallory/shop", parent="acme/shop", permission="READ")
    checkout = forge.create_checkout(fork)
    push_commit(checkout, "main", "Their work", {"theirs": "1\n"})
    forge.add_pull_request("main", "Help", head_project=fork, author="mallory", association="NONE")
    return checkout


def test_issue_is_the_task_and_its_pull_request_closes_it(source, forge):
    forge.project.issues[7] = ("Totals are wrong", "Round them.")
    pane = start_pane(source, "issue", "https://localhost/acme/shop/issues/7", {"a": "1\n"})

    publish_work(pane)

    assert pane.prompt == "Resolve #7: Totals are wrong\n\n> Round them."
    assert forge.pull_requests[1].title == "Totals are wrong"
    assert forge.pull_requests[1].body == "Closes https://localhost/acme/shop/issues/7"


@pytest.mark.parametrize(
    ("kind", "reference", "code"),
    [
        pytest.param("issue", "9", "issue_not_found", marks=needs_real_gh),
        pytest.param("pull_request", "#9", "pull_request_not_found", marks=needs_real_gh),
        ("issue", "https://elsewhere.invalid/acme/shop/issues/1", "remote_not_found"),
        ("issue", "--help", "invalid_reference"),
        pytest.param("branch", "missing", "branch_not_found", marks=needs_real_gh),
        ("branch", "--force", "invalid_branch_name"),
    ],
)
def test_unknown_start_point_is_refused(source, forge, kind, reference, code):
    with raises_code(code):
        start_pane(source, kind, reference)


@pytest.mark.parametrize(("kind", "reference"), [("pull_request", 1), ("branch", "feature")])
def test_continued_work_adds_a_commit_to_the_existing_pull_request(source, forge, teammate, kind, reference):
    push_commit(teammate, "feature", "Their work", {"theirs": "1\n"})
    forge.add_pull_request("feature", "Feature", author="ada")
    pane = start_pane(source, kind, reference, {"mine": "1\n"})
    attach_existing_pull_request(pane.clone, dict(os.environ))
    assert (pane.list_changed_paths(), load_record(pane.clone).is_open) == (["mine"], True)
    push_commit(teammate, "feature", "More of theirs", {"theirs": "2\n"})

    publish_work(pane, message="My work")

    assert list_subjects(forge.project, "feature") == ["My work", "More of theirs", "Their work"]
    assert len(forge.pull_requests) == 1


def test_local_branch_gets_a_pull_request_for_all_of_its_commits(source, forge):
    source.run_git("switch", "--create", "feature", "--track", "origin/main")
    source.commit_files("Start the feature", {"theirs": "1\n"})
    source.run_git("switch", "main")

    publish_work(start_pane(source, "branch", "feature", {"mine": "1\n"}), message="Finish it")

    pull_request = forge.pull_requests[1]
    assert (pull_request.head, pull_request.base) == ("feature", "main")
    assert pull_request.body == "- Start the feature\n- Finish it"


def test_users_own_branch_of_that_name_is_neither_moved_nor_pushed(source, forge, teammate):
    push_commit(teammate, "feature", "Their work", {"theirs": "1\n"})
    forge.add_pull_request("feature", "Feature")
    source.run_git("switch", "--create", "feature")
    private_commit = source.commit_files("Private", {"private": "1\n"})

    publish_work(start_pane(source, "pull_request", 1, {"mine": "1\n"}), message="My work")

    assert source.head == private_commit
    assert list_subjects(forge.project, "feature") == ["My work", "Their work"]


def test_strangers_pull_request_needs_approval_or_a_sandbox(source, stranger):
    with raises_code("untrusted_pull_request", mentioning="--sandbox"):
        start_pane(source, "pull_request", 1)

    assert source.run_git("branch", "--format=%(refname:short)") == "main"


def test_nothing_runs_on_a_strangers_code_before_approval(source, forge, stranger, home):
    commit_project_file(source, 'check = "touch ~/ran"\ncopy = [".env"]\n')
    source.write_file(".git/info/exclude", ".env\n")
    source.write_file(".env", "KEY=1\n")
    install_hook(source, "pre-commit", "touch ~/ran")
    pane = start_pane(source, "pull_request", 1, {"mine": "1\n"}, is_sandboxed=True)

    assert restrict_untrusted_clone(pane.clone, is_sandboxed=True) and not (pane.path / ".env").exists()
    with raises_code("untrusted_code"):
        check_clone(pane.clone, dict(os.environ))
    with raises_code("untrusted_code"):
        restrict_untrusted_clone(CloneFixture(source, "other", start="pr-1").clone, is_sandboxed=False)
    assert publish_work(pane).status is MergeStatus.REFUSED
    assert not (home / "ran").exists()
    assert list_unapproved_code(CloneFixture(source, "unrelated").clone) == []


def test_approval_covers_one_commit_of_the_stranger(source, forge, stranger):
    pane = start_pane(source, "pull_request", 1, {"mine": "1\n"}, is_approved=True)
    push_commit(stranger, "main", "Sneaky", {"theirs": "2\n"})

    pane.fetch_target()

    with raises_code("untrusted_code"):
        pane.sync_with_target()
    trust_commands(source.path, *list_unapproved_code(pane.clone))
    publish_work(pane, message="My work")
    assert list_subjects(forge.projects["mallory/shop"], "main", source.head) == [
        "My work",
        "Sneaky",
        "Their work",
    ]


def test_fork_that_allows_no_edits_is_refused_before_anything_lands(source, forge, stranger):
    forge.pull_requests[1].allows_edits = False
    pane = start_pane(source, "pull_request", 1, {"mine": "1\n"}, is_approved=True)

    with raises_code("no_push_access"):
        publish_work(pane)
    assert pane.list_changed_paths() == ["mine"]
