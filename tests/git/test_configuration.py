"""The user's git configuration, as it applies to a source and its clones."""

import os

import pytest

from nonet.clones.checkpoints import create_checkpoint
from tests.support.clone_fixture import CloneFixture, commit_project_file
from tests.support.repository import Repository


def add_config_hook(repository, events, command):
    repository.run_git("config", "hook.probe.command", command)
    for event in events:
        repository.run_git("config", "--add", "hook.probe.event", event)


def test_config_hooks_do_not_run_while_nonet_reads_a_clone(source, tmp_path):
    events = ("post-index-change", "reference-transaction", "post-checkout")
    add_config_hook(source, events, f"touch {tmp_path}/ran; :")

    pane = CloneFixture(source, files={"tax.py": ""})
    pane.list_changed_paths()
    create_checkpoint(pane.clone, "turn")

    assert not (tmp_path / "ran").exists()


def test_config_hook_rejects_a_merge_as_it_does_a_commit(source):
    add_config_hook(source, ["pre-commit"], "false")
    first_commit = source.head
    source.run_git("commit", "--allow-empty", "-m", "Probe", check=False)
    is_commit_allowed = source.head != first_commit  # before 2.54, git has no such hooks

    attempt = CloneFixture(source, files={"tax.py": ""}).attempt_merge()

    assert attempt.status == ("landed" if is_commit_allowed else "failed")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("", "", ["one", "two"]),
        ("helper = first", "", ["first", "one", "two"]),
        ("helper = two", "", ["two", "one", "two"]),
        ("", "helper = last", ["last", "one", "two", "last"]),
    ],
)
def test_conditional_include_keeps_every_value_in_order(source, home, before, after, expected):
    (home / "work.config").write_text("[credential]\nhelper = one\nhelper = two\n")
    with (home / ".gitconfig").open("a") as config:
        config.write(f"[credential]\n{before}\n")
        config.write(f'[includeIf "gitdir:{source.path}/"]\npath = work.config\n')
        config.write(f"[credential]\n{after}\n")

    assert CloneFixture(source).run_git("config", "--get-all", "credential.helper").split() == expected


@pytest.fixture(params=["plain", "shallow", "worktree"])
def foreign_source(request, source, tmp_path):
    """A source that another user owns, and that `safe.directory` trusts."""
    if os.geteuid() != 0:
        pytest.skip("only root can change a file's owner")
    commit_project_file(source, 'check = "true"')
    path = source.path if request.param == "plain" else tmp_path / "other"
    if request.param == "shallow":
        source.run_git("clone", "--depth=1", source.path.as_uri(), path)
    elif request.param == "worktree":
        source.run_git("worktree", "add", path)
    commit_project_file(repository := Repository(path), 'check = "test -e tax.py"')
    repository.run_git("branch", "release")
    repository.run_git("config", "--global", "safe.directory", path)
    for root in {source.path, path}:
        for file in (root, *root.rglob("*")):
            os.lchown(file, 65534, 65534)
    return repository


@pytest.mark.parametrize("target", [None, "release"])
def test_merge_succeeds_in_a_source_that_safe_directory_trusts(foreign_source, target):
    CloneFixture(foreign_source, files={"tax.py": "RATE = 1\n"}, target=target).merge_work()

    assert foreign_source.read_committed_file("tax.py", target or "HEAD") == "RATE = 1\n"


def test_agent_fetches_from_a_source_that_safe_directory_trusts(foreign_source):
    pane = CloneFixture(foreign_source)
    foreign_source.run_git("branch", "new")

    pane.run_git("fetch", "nonet")

    assert pane.run_git("rev-parse", "nonet/new") == foreign_source.head
