"""Tests of the environment, errors and log of git commands."""

import logging
import os
import re
import sys

import pytest

from nonet.git.command import GitCommandError, run_git
from nonet.git.repository import has_ancestor
from tests.support.clone_fixture import install_hook
from tests.support.errors import raises_code


@pytest.mark.parametrize("user_environment", [None, os.environ], ids=["nonet", "user"])
def test_inherited_git_variables_are_ignored(source, tmp_path, monkeypatch, user_environment):
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, str(tmp_path / "missing"))

    result = run_git(source.path, "ls-files", "-z", user_environment=user_environment)

    assert result.fields == [b"README.md", b"cart.py"]


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS allows only UTF-8 names")
def test_paths_are_bytes_and_never_patterns(source):
    source.commit_files("Odd", {"*": "", os.fsdecode(b"caf\xe9"): ""})

    assert run_git(source.path, "ls-files", "-z", "--", "*", b"caf\xe9").fields == [b"*", b"caf\xe9"]


def test_hooks_run_only_with_a_user_environment(source, tmp_path):
    install_hook(source, "post-checkout", f'echo "$LC_ALL ${{LANGUAGE-unset}}" >> {tmp_path}/ran')

    run_git(source.path, "checkout", "main")
    run_git(source.path, "checkout", "main", user_environment={**os.environ, "LC_ALL": "C.UTF-8"})

    assert (tmp_path / "ran").read_text() == "C.UTF-8 unset\n"


def test_status_does_not_write_the_index(source):
    os.utime(source.path / "cart.py", (0, 0))
    before = (source.path / ".git/index").read_bytes()

    run_git(source.path, "status")

    assert (source.path / ".git/index").read_bytes() == before


def test_a_failure_is_one_line_that_names_the_command(source):
    with pytest.raises(GitCommandError, match=r"^git cat-file failed: [^\n]+$"):
        run_git(source.path, "-c", "a.b=c", "cat-file", "blob", "nothing")


def test_failure_has_the_arguments_status_and_stderr(source):
    with pytest.raises(GitCommandError) as failure:
        run_git(source.path, "cat-file", "blob", "nothing")

    error = failure.value
    assert (error.code, error.argv, error.status) == ("git_failed", ("cat-file", "blob", "nothing"), 128)
    assert "nothing" in error.stderr


def test_failure_on_a_full_disk_has_its_own_code(source):
    with raises_code("disk_full"):
        run_git(source.path, "-c", "alias.fill=!echo No space left on device >&2; false", "fill")


def test_debug_log_has_each_command_without_its_text(source, caplog):
    caplog.set_level(logging.DEBUG, "nonet.git.command")
    arguments = ("-c", "user.name=private", "commit-tree", "-m", "private", "-F", "-", "HEAD^{tree}")

    run_git(source.path, *arguments, stdin=b"private", env={"TOKEN": "private"})

    assert caplog.messages[-1].startswith(f"git -c … commit-tree -m … -F … HEAD^{{tree}} in {source.path}: ")
    assert re.search(r": status 0, [\d.]+ ms$", caplog.messages[-1])


def test_missing_commit_is_no_ancestor(source):
    assert not has_ancestor(source.path, source.head, "1" * 40)


def test_ancestry_check_fails_on_a_damaged_repository(source):
    head = source.head
    source.write_file(".git/config", "[damaged")

    with raises_code("git_failed"):
        has_ancestor(source.path, head, head)
