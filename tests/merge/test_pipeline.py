"""Merging work onto a branch, and undoing it."""

import os
import random
import subprocess
import sys

import pytest

from nonet.git.diff import MAX_TEXT_BYTES
from nonet.merge.log import read_merge_log
from nonet.merge.pipeline import get_merge_defaults
from nonet.merge.undo import undo_merge
from nonet.model.merge import MergeMode, MergeStatus
from tests.support.clone_fixture import CloneFixture, capture_state, install_hook, make_numbered_lines
from tests.support.errors import raises_code
from tests.support.repository import Repository


def list_subjects(repository, revision="HEAD"):
    return repository.run_git("log", "--format=%s", revision).splitlines()


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS allows only UTF-8 names")
def test_merge_commits_as_user_and_preserves_uncommitted_changes(source):
    source.commit_files("Ignore", {".gitignore": ".env\n"})
    pane = CloneFixture(source)
    pane.run_git("config", "user.name", "Agent")
    pane.commit_files("Add tax\n\n# not a comment", {"tax.py": "RATE = 0.2\n"})
    pane.write_file(non_utf8_name := os.fsdecode(b"-caf\xe9 *"), "content\n")
    source.run_git("config", "user.name", "Owner")
    source.run_git("config", "--global", "safe.bareRepository", "explicit")
    source.run_git("config", "branch.main.mergeOptions", "--squash")
    source.write_file("README.md", "staged\n")
    source.run_git("add", "README.md")
    for name in ("README.md", "notes", ".env"):
        source.write_file(name, "user\n")
    status = source.run_git("status", "--porcelain", "--ignored")

    pane.merge_work()

    assert source.run_git("log", "-1", "--format=%an %cn %B") == "Owner Owner Add tax\n\n# not a comment"
    assert list_subjects(source) == ["Add tax", "Ignore", "Start"]
    assert (source.read_file("tax.py"), source.read_file(non_utf8_name)) == ("RATE = 0.2\n", "content\n")
    assert source.run_git("status", "--porcelain", "--ignored") == status
    assert source.run_git("show", ":README.md") == "staged"
    source.run_git("fsck", "--strict")


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [("", "tax"), ("Add c\nand be quick", "Add c"), ("word " * 30, "word " * 13 + "word…")],
)
def test_subject_defaults_to_prompt_or_pane_name(source, prompt, expected):
    pane = CloneFixture(source, files={"a": "a\n"}, prompt=prompt)

    assert get_merge_defaults(pane.merge_input, None).message.splitlines()[0] == expected


def test_message_comes_from_option_or_unmerged_commits_or_prompt(source):
    pane = CloneFixture(source, files={"c": "c\n"}, prompt="Add c\nand be quick")
    pane.merge_work()
    pane.commit_files("Old", {"d": "d\n"})
    pane.merge_work(message="  --given  \r\n")
    pane.commit_files("New", {"e": "e\n"})
    pane.merge_work()

    assert list_subjects(source)[:3] == ["New", "  --given", "Add c"]
    assert source.run_git("log", "-1", "--format=%B") == "New"


OBSTRUCTIONS = {
    "edited": ("cart.py", lambda source: source.write_file("cart.py", "user\n")),
    "deleted": ("cart.py", lambda source: (source.path / "cart.py").unlink()),
    "staged": ("new", lambda source: (source.write_file("new", "user\n"), source.run_git("add", "new"))),
    "untracked": ("new", lambda source: source.write_file("new", "user\n")),
    "ignored": ("built", lambda source: source.write_file("built", "user\n")),
    "ignored, in a directory": ("built/deep/x", lambda source: source.write_file("built/deep/x", "user\n")),
    "file where a directory is added": ("lib", lambda source: source.write_file("lib", "user\n")),
    "hidden from status": (
        "cart.py",
        lambda source: (
            source.run_git("update-index", "--assume-unchanged", "cart.py"),
            source.write_file("cart.py", ""),
        ),
    ),
}


@pytest.mark.parametrize("kind", OBSTRUCTIONS)
def test_obstructing_file_is_reported_and_source_is_unchanged(source, kind):
    pane = CloneFixture(source, files={"cart.py": "pane\n", "new": "n\n", "built": "b\n", "lib/x": "x\n"})
    source.write_file(".git/info/exclude", "built\n")
    name, create_obstruction = OBSTRUCTIONS[kind]
    create_obstruction(source)
    before = capture_state(source)

    attempt = pane.attempt_merge()

    assert (attempt.status, capture_state(source)) == (MergeStatus.REFUSED, before)
    assert name in attempt.detail


def test_file_and_directory_can_replace_each_other(source):
    source.commit_files("Lib", {"lib/x": "x\n"})
    pane = CloneFixture(source)
    pane.run_git("rm", "-r", "lib", "cart.py")
    pane.write_file("lib", "file\n")
    pane.write_file("cart.py/inside", "i\n")

    pane.merge_work()

    assert (source.read_file("lib"), source.read_file("cart.py/inside")) == ("file\n", "i\n")


def test_conflict_is_reported_and_source_is_unchanged(source):
    pane = CloneFixture(source, files={"cart.py": "pane\n", "fine": "f\n"})
    source.commit_files("Upstream", {"cart.py": "user\n"})
    before = capture_state(source)

    attempt = pane.attempt_merge()

    assert (attempt.status, attempt.paths) == (MergeStatus.CONFLICT, (b"cart.py",))
    assert "main in cart.py" in attempt.detail
    assert capture_state(source) == before


def test_merge_and_undo_on_target_that_is_not_checked_out_preserve_checkout(source):
    pane = CloneFixture(source, files={"a": "a\n"})
    source.run_git("switch", "-c", "other")
    before = capture_state(source)

    pane.merge_work()
    assert (source.read_committed_file("a", "main"), capture_state(source)) == ("a\n", before)
    undo_merge(source.path, os.environ)
    assert (source.run_git("rev-parse", "main"), capture_state(source)) == (source.head, before)


def test_target_in_linked_worktree_is_updated_there(source, tmp_path):
    source.run_git("worktree", "add", "-b", "side", str(tmp_path / "side"))
    side = Repository(tmp_path / "side")

    CloneFixture(source, "one", {"a": "a\n"}, target="side").merge_work()
    CloneFixture(side, "two", {"b": "b\n"}).merge_work()

    assert (side.read_file("a"), side.read_file("b"), side.run_git("status", "--porcelain")) == (
        "a\n",
        "b\n",
        "",
    )
    assert list_subjects(source) == ["Start"]


@pytest.mark.parametrize(
    ("location", "operation"), [("source", "rebase"), ("source", "merge"), ("clone", "merge")]
)
def test_merge_or_rebase_in_progress_is_refused(source, location, operation):
    pane = CloneFixture(source, files={"a": "a\n"})
    repository = source if location == "source" else pane
    repository.run_git("switch", "-c", "side")
    repository.commit_files("Side", {"conflict": "side\n"})
    repository.run_git("switch", "-")
    repository.commit_files("Main", {"conflict": "main\n", "b": "b\n"})
    repository.run_git(operation, "side", check=False)

    assert f"middle of a {operation}" in pane.attempt_merge().detail


def test_nested_repository_is_refused(source):
    pane = CloneFixture(source, files={"a": "a\n"})
    Repository.create(pane.path / "vendor", {"x": "x\n"})

    attempt = pane.attempt_merge()

    assert (attempt.status, "vendor" in attempt.detail) == (MergeStatus.REFUSED, True)


def test_unpublished_submodule_commit_is_refused(source, tmp_path):
    Repository.create(tmp_path / "lib", {"x": "x\n"})
    source.run_git("-c", "protocol.file.allow=always", "submodule", "add", str(tmp_path / "lib"), "lib")
    source.commit_files("Add lib")
    pane = CloneFixture(source)
    Repository(pane.path / "lib").commit_files("Change", {"x": "y\n"})
    pane.commit_files("Move lib")

    attempt = pane.attempt_merge()

    assert attempt.status is MergeStatus.REFUSED
    assert "lib" in attempt.detail


def test_lfs_content_is_merged(source):
    if subprocess.run(["git", "lfs", "install"], cwd=source.path, capture_output=True).returncode:
        pytest.skip("needs git-lfs")
    source.commit_files("Track", {".gitattributes": "*.bin filter=lfs -text\n"})

    CloneFixture(source, files={"big.bin": "payload\n"}).merge_work()

    assert source.read_file("big.bin") == "payload\n"
    assert source.read_committed_file("big.bin").startswith("version https://git-lfs")


@pytest.mark.parametrize("kind", ["--depth=1", "--filter=blob:none"])
def test_merge_into_shallow_or_partial_source(source, tmp_path, kind):
    source.commit_files("Number", {"n.txt": make_numbered_lines()})
    source.run_git("config", "uploadpack.allowFilter", "true")
    source.run_git("clone", kind, f"file://{source.path}", str(tmp_path / "partial"))
    partial_source = Repository(tmp_path / "partial")
    install_hook(partial_source, "pre-commit", "true")
    pane = CloneFixture(partial_source, files={"n.txt": make_numbered_lines(l1="pane")})
    partial_source.commit_files("Upstream", {"n.txt": make_numbered_lines(l20="user")})

    pane.merge_work()

    assert partial_source.read_file("n.txt") == make_numbered_lines(l1="pane", l20="user")
    assert pane.sync_with_target().commit_count == 2


@pytest.mark.parametrize("has_hook", [False, True])
def test_keep_commits_replays_commits_and_commits_remaining_changes(source, has_hook):
    source.commit_files("Copy", {".gitignore": ".env\n", ".nonet.toml": 'copy = [".env"]'})
    source.write_file(".env", "secret\n")
    pane = CloneFixture(source)
    pane.run_git("config", "user.name", "Agent")
    pane.run_git("add", "-f", ".env")
    pane.commit_files("One", {"a": "1\n"})
    source.commit_files("Upstream", {"upstream": "t\n"})
    pane.sync_with_target()
    pane.commit_files("Two", {"a": "2\n"})
    pane.write_file("b", "b\n")
    if has_hook:
        install_hook(source, "commit-msg", 'printf "\\nHooked: yes\\n" >> "$1"')

    pane.merge_work(keep_commits=True, message="Rest")
    pane.commit_files("Three", {"c": "c\n"})
    pane.merge_work(keep_commits=True)

    log = source.run_git("log", "-5", "--format=%s %an %cn").splitlines()
    assert log == [
        "Three Agent Test",
        "Rest Test Test",
        "Two Agent Test",
        "One Agent Test",
        "Upstream Test Test",
    ]
    assert source.run_git("log", "--format=%B").count("Hooked: yes") == 4 * has_hook
    assert source.run_git("log", "--", ".env") == ""
    assert pane.compute_preview().empty


def test_branch_mode_creates_and_extends_branch_without_moving_target(source):
    pane = CloneFixture(source, files={"a": "1\n"})
    before = capture_state(source)

    pane.merge_work(mode=MergeMode.BRANCH, branch="fix/a", message="One")
    pane.write_file("a", "2\n")
    pane.merge_work(mode=MergeMode.BRANCH, branch="fix/a", message="Two")

    assert (list_subjects(source, "fix/a"), source.read_committed_file("a", "fix/a")) == (
        ["Two", "One", "Start"],
        "2\n",
    )
    assert (capture_state(source), pane.list_changed_paths()) == (before, ["a"])
    undo_merge(source.path, os.environ)
    undo_merge(source.path, os.environ)
    assert source.run_git("branch", "--list", "fix/a") == ""


def test_older_branch_gets_no_commits_of_target(source):
    source.run_git("branch", "release")
    source.commit_files("Unreleased", {"unreleased": "u\n"})
    pane = CloneFixture(source, files={"fix": "1\n"})

    pane.merge_work(mode=MergeMode.BRANCH, branch="release")
    pane.write_file("fix", "2\n")
    pane.merge_work(mode=MergeMode.BRANCH, branch="release")

    assert source.run_git("diff", "--name-only", "release~2", "release") == "fix"


@pytest.mark.parametrize("name", ["-f", "a..b", "HEAD", "main", "main/x"])
def test_invalid_branch_is_refused(source, name):
    attempt = CloneFixture(source, files={"a": "a\n"}).attempt_merge(mode=MergeMode.BRANCH, branch=name)

    assert attempt.status is MergeStatus.REFUSED
    assert source.run_git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_repeated_undo_restores_each_state_and_diff(source):
    one, two = CloneFixture(source, "one", {"a": "1\n"}), CloneFixture(source, "two", {"cart.py": "two\n"})
    source.write_file("README.md", "staged\n")
    source.run_git("add", "README.md")
    states = [capture_state(source)]
    for pane in (one, two, one):
        pane.merge_work()
        one.write_file("a", f"{len(states)} more\n" if pane is two else one.read_file("a"))
        states.append(capture_state(source))

    for expected in reversed(states[:-1]):
        undo_merge(source.path, os.environ)
        assert capture_state(source) == expected

    assert (one.list_changed_paths(), two.list_changed_paths()) == (["a"], ["cart.py"])
    assert [attempt.status for attempt in read_merge_log(source.path, 10)] == [MergeStatus.UNDONE] * 3
    with raises_code("merge_not_found"):
        undo_merge(source.path, os.environ)


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("branch_moved", "main"),
        ("already_pushed", "origin/main"),
        ("worktree_obstructed", "cart.py"),
        ("worktree_obstructed", "tax.py"),
    ],
)
def test_unsafe_undo_is_refused(source, code, name):
    pane = CloneFixture(source, files={"tax.py": "a\n", ".gitignore": "cart.py\n"})
    pane.run_git("rm", "cart.py")
    pane.merge_work()
    match code:
        case "branch_moved":
            source.commit_files("Later")
        case "already_pushed":
            source.run_git("update-ref", "refs/remotes/origin/main", "HEAD")
        case _:
            source.write_file(name, "user\n")
    before = capture_state(source)

    with raises_code(code, mentioning=name):
        undo_merge(source.path, os.environ)
    assert capture_state(source) == before


def test_only_incompressible_large_file_is_stored_uncompressed(source):
    size = MAX_TEXT_BYTES + 1
    files = {"video": random.Random(1).randbytes(size), "log": b"a" * size}

    CloneFixture(source, files=files).merge_work()

    assert all((source.path / name).read_bytes() == content for name, content in files.items())
    assert size < sum(pack.stat().st_size for pack in source.path.glob(".git/objects/pack/*")) < size * 1.1
