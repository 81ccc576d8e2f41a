"""Checks, hooks and signing, in the check clone."""

import os
import subprocess

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nonet.merge import command_runner
from nonet.merge.check import check_clone, load_check_result
from nonet.merge.command_runner import read_log_tail, run_logged, strip_terminal_sequences
from nonet.model.merge import MergeStatus
from nonet.util.filesystem import remove_directory
from nonet.util.paths import get_source_directory
from tests.support.clone_fixture import (
    CloneFixture,
    capture_state,
    commit_project_file,
    install_hook,
    run_as_job,
    write_script,
)
from tests.support.errors import raises_code
from tests.support.waiting import wait_until


def read_passing_check_output(pane):
    result = check_clone(pane.clone, os.environ)
    assert result.passed, result.detail
    return result.log.read_text()


def test_failing_check_of_merge_result_blocks_merge(source):
    commit_project_file(source, 'check = "cat a b; ! { test -f a && test -f b; }"')
    first, second = (
        CloneFixture(source, "first", {"a": "from a\n"}),
        CloneFixture(source, "second", {"b": "from b\n"}),
    )
    assert check_clone(second.clone, os.environ).passed
    first.merge_work()
    before = capture_state(source)

    attempt = second.attempt_merge()

    assert (attempt.status, attempt.detail) == (MergeStatus.FAILED, "The check failed with status 1.")
    assert (attempt.log.read_text(), capture_state(source)) == ("from a\nfrom b\n", before)
    assert load_check_result(second.clone).tree == second.compute_preview().tree
    second.merge_work(check=False)


def test_passed_check_is_cached_for_same_tree_only(source, tmp_path):
    commit_project_file(source, f'check = "echo >> {tmp_path}/runs"')
    pane = CloneFixture(source, files={"a": "1\n"})
    check_clone(pane.clone, os.environ)
    pane.merge_work()
    assert (tmp_path / "runs").read_text() == "\n"

    pane.write_file("a", "2\n")
    check_clone(pane.clone, os.environ)
    pane.write_file("a", "3\n")
    pane.merge_work()
    assert (tmp_path / "runs").read_text() == "\n" * 3


def test_only_trusted_commands_of_source_run(source, tmp_path):
    commit_project_file(source, 'check = "true"')
    pane = CloneFixture(source, files={".nonet.toml": f'check = "touch {tmp_path}/ran"'})
    pane.merge_work()
    pane.write_file("a", "a\n")

    assert "nonet trust" in pane.attempt_merge().detail
    with raises_code("not_trusted"):
        check_clone(pane.clone, os.environ)
    assert not (tmp_path / "ran").exists()


def test_check_clone_reruns_setup_only_when_dependencies_change(source, tmp_path):
    source.write_file(".gitignore", ".env\nmodules\n")
    source.write_file(".env", "old\n")
    setup = f"echo >> {tmp_path}/setups; touch modules unignored"
    check = "cat .env modules unignored && mkdir leftover"
    commit_project_file(source, f'copy = [".env"]\nsetup = "{setup}"\ncheck = "{check}"')
    pane = CloneFixture(source, files={"a": "1\n"})
    assert read_passing_check_output(pane) == "old\n"

    source.write_file(".env", "new\n")
    pane.write_file("a", "2\n")
    assert (read_passing_check_output(pane), (tmp_path / "setups").read_text()) == ("new\n", "\n")

    pane.write_file("web/package.json", "{}\n")
    assert (read_passing_check_output(pane), (tmp_path / "setups").read_text()) == ("new\n", "\n\n")


def test_damaged_check_clone_is_recreated(source):
    commit_project_file(source, 'check = "cat a"')
    pane = CloneFixture(source, files={"a": "1\n"})
    read_passing_check_output(pane)

    remove_directory(get_source_directory(source.path) / "landing/.git/objects")

    assert read_passing_check_output(pane) == "1\n"


@pytest.mark.parametrize("cause", ["cancel", "timeout"])
def test_check_streams_output_and_its_process_group_is_killed(source, cause):
    commit_project_file(
        source, f'check = "sleep 60 & echo $!; wait"\ncheck_timeout = {60 if cause == "cancel" else 0.3}'
    )
    pane, before, pids = CloneFixture(source, files={"a": "a\n"}), capture_state(source), []

    def record_pid(job, progress):
        if progress.output:
            pids.append(int(progress.output))
            if cause == "cancel":
                job.cancelled.set()

    with run_as_job(record_pid):
        attempt = pane.attempt_merge()

    assert attempt.status is (MergeStatus.CANCELLED if cause == "cancel" else MergeStatus.FAILED)
    assert capture_state(source) == before
    wait_until(lambda: not psutil.pid_exists(pids[0]) or psutil.Process(pids[0]).status() == "zombie")


def test_large_output_is_streamed_and_log_is_truncated_to_its_tail(tmp_path, monkeypatch):
    monkeypatch.setattr(command_runner, "MAX_LOG_BYTES", 100_000)
    log, chunks = tmp_path / "log", []

    with run_as_job(lambda _, progress: chunks.append(progress.output)):
        assert run_logged(["sh", "-c", "seq 100000; printf end"], tmp_path, os.environ, log) == 0

    assert "".join(chunks).split() == [*map(str, range(1, 100_001)), "end"]
    assert (log.stat().st_size <= 100_000, read_log_tail(log, 1)) == (True, "end")


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(["\x1b", "[", "]", "0;", "m", "\x07", "\r", "\n", "\t", "é", "\x9b", "\\"])).map(
        "".join
    )
)
def test_stripped_output_has_no_control_characters(output):
    assert all(line.isprintable() for line in strip_terminal_sequences(output).split("\n"))


def test_stripped_output_preserves_text():
    assert strip_terminal_sequences("\x1b[31mFAIL\x1b[0m a\r\n10%\r100%\n") == "FAIL a\n100%\n"


def test_hooks_come_from_source_and_get_user_environment(source, tmp_path, monkeypatch):
    source.commit_files("Ignore", {".gitignore": ".husky/_\n", ".husky/lint": "echo original\n"})
    body = """. "$(dirname "$0")/../lint"; echo "$LANG ${LC_ALL-unset} $CUSTOM"
    git branch --show-current; git diff --cached --name-only"""
    write_script(source.path / ".husky/_/pre-commit", body)
    write_script(
        source.path / ".husky/_/post-merge",
        f'echo "${{LC_ALL-unset}} ${{LANGUAGE-unset}}" > {tmp_path}/after',
    )
    source.run_git("config", "core.hooksPath", ".husky/_")
    pane = CloneFixture(source, files={".husky/lint": "echo changed\n"})
    monkeypatch.setenv("CUSTOM", "custom")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "missing"))

    assert pane.merge_work().log.read_text() == "original\nC.UTF-8 unset custom\nmain\n.husky/lint\n"
    assert (tmp_path / "after").read_text() == "unset unset\n"


@pytest.mark.parametrize("name", ["pre-commit", "commit-msg"])
def test_failing_hook_blocks_merge(source, name):
    pane, before = CloneFixture(source, files={"a": "a\n"}), capture_state(source)
    install_hook(source, name, "echo rejected >&2; exit 1")

    attempt = pane.attempt_merge(check=False)

    assert (attempt.status, attempt.log.read_text()) == (MergeStatus.FAILED, "rejected\n")
    assert capture_state(source) == before


def reformat_with_hook(source, last_command):
    commit_project_file(source, 'check = "cat a"')
    install_hook(source, "pre-commit", f"grep -q formatted a && exit; echo formatted > a; {last_command}")
    pane, before = CloneFixture(source, files={"a": "raw\n"}), capture_state(source)
    attempt = pane.attempt_merge()
    assert (attempt.status, attempt.paths, capture_state(source)) == (
        MergeStatus.REFORMATTED,
        (b"a",),
        before,
    )
    assert attempt.log.read_text().endswith("-raw\n+formatted\n")
    return pane, attempt


def test_accepted_reformatting_is_checked_and_merged(source):
    pane, attempt = reformat_with_hook(source, "exit 1")

    assert pane.merge_work(accept=attempt.number).log.read_text() == "formatted\n"

    assert (source.head, source.read_file("a")) == (attempt.commit, "formatted\n")
    assert pane.compute_preview().empty


def test_reformatting_cannot_be_accepted_after_clone_changes(source):
    pane, attempt = reformat_with_hook(source, "git add a")
    pane.write_file("b", "unreviewed\n")

    assert pane.attempt_merge(accept=attempt.number).status is MergeStatus.REFUSED


@pytest.mark.parametrize("has_hook", [False, True])
def test_commits_are_signed_with_current_identity_of_source(source, home, has_hook):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "key"], check=True)
    if has_hook:
        install_hook(source, "pre-commit", "true")
    pane = CloneFixture(source, files={"a": "1\n"})
    pane.merge_work()
    identity = f"[user]\nemail = work@example.invalid\nsigningKey = {home}/key\n"
    (home / "work").write_text(f"{identity}[gpg]\nformat = ssh\n[commit]\ngpgSign\n")
    source.run_git("config", "--global", f"includeIf.gitdir:{source.path}/.path", str(home / "work"))
    pane.write_file("a", "2\n")

    pane.merge_work()

    assert "SSH SIGNATURE" in source.run_git("cat-file", "commit", "HEAD")
    assert source.run_git("log", "-1", "--format=%ae") == "work@example.invalid"
    (home / "key").unlink()
    pane.write_file("a", "3\n")
    assert pane.attempt_merge().status in (MergeStatus.FAILED, MergeStatus.REFUSED)
    assert source.read_file("a") == "2\n"
