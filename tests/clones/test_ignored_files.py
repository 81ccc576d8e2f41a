import os

import pytest

from nonet.clones.checkpoints import create_checkpoint
from nonet.clones.ignored_files import load_copy_patterns
from nonet.git.checkpoint_store import get_checkpoint_store_path
from nonet.git.clone_metadata import get_copied_paths
from tests.support.clones import AgentClone
from tests.support.errors import raises_code
from tests.support.repository import Repository

IGNORED_PATHS = [
    ".env",
    "web/.env",
    "local/a.pem",
    "local/deep/b.pem",
    "local/notes",
    "node_modules/x/.env",
    "key.pem",
]


@pytest.fixture
def source(source):
    source.commit_files("Ignore", {".gitignore": ".env\n*.pem\nlocal/\nnode_modules/\n", "web/app.js": ""})
    for name in IGNORED_PATHS:
        source.write_file(name, "SECRET=1\n")
    source.write_file("untracked.txt", "")
    return source


def list_copied_files(agent):
    return [name for name in [*IGNORED_PATHS, "untracked.txt"] if (agent.path / name).exists()]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ('".env"', [".env", "web/.env"]),
        ('["/.env"]', [".env"]),
        ('["./web/.env"]', ["web/.env"]),
        ('["web/"]', ["web/.env"]),
        ('["*.pem"]', ["key.pem"]),
        ('["local/*.pem"]', ["local/a.pem"]),
        ('["local/**/*.pem"]', ["local/a.pem", "local/deep/b.pem"]),
        ('["local", "!local/deep"]', ["local/a.pem", "local/notes"]),
        ('["node_modules/**"]', ["node_modules/x/.env"]),
        ('[".env*", "!web/.env"]', [".env"]),
        ('["*.txt", "missing"]', []),
    ],
)
def test_patterns_select_ignored_files(source, patterns, expected):
    source.write_file(".nonet.toml", f"copy = {patterns}\n")
    assert list_copied_files(AgentClone(source)) == expected


def test_worktreeinclude_may_have_bom_and_crlf(source):
    source.write_file(".worktreeinclude", "\ufeff/.env\r\n# a comment\r\n\r\nlocal/notes\r\n")
    assert list_copied_files(AgentClone(source)) == [".env", "local/notes"]


def test_matching_file_that_is_not_ignored_causes_warning(source):
    source.write_file(".nonet.toml", 'copy = ["*.txt"]\n')
    assert "Not copied, since git doesn't ignore it: untracked.txt" in AgentClone(source).warnings[-1]


def test_path_outside_repository_is_refused(source):
    source.write_file(".nonet.toml", 'copy = ["../secrets"]\n')
    with raises_code("path_outside_repository", mentioning="../secrets"):
        AgentClone(source)


def test_copy_is_independent_of_original(source, tmp_path):
    (tmp_path / "shared.env").write_text("SHARED=1\n")
    (source.path / "web/.env").unlink()
    (source.path / "web/.env").symlink_to("../../shared.env")
    (source.path / ".env").chmod(0o600)
    source.write_file(".nonet.toml", 'copy = [".env"]\n')
    agent = AgentClone(source)
    assert agent.read_file("web/.env") == "SHARED=1\n"
    assert (agent.path / ".env").stat().st_mode & 0o777 == 0o600

    agent.write_file(".env", "changed")
    agent.write_file("web/.env", "changed")
    assert (source.read_file(".env"), source.read_file("web/.env")) == ("SECRET=1\n", "SHARED=1\n")


def test_ignored_hooks_directory_is_copied(source):
    source.write_file(".husky/_/.gitignore", "*")
    source.write_file(".husky/_/pre-commit", "#!/bin/sh\nexit 1\n")
    source.run_git("config", "core.hooksPath", ".husky/_")
    assert os.path.exists(AgentClone(source).path / ".husky/_/pre-commit")


def test_copied_secret_is_in_no_snapshot_or_checkpoint(source):
    source.write_file(".nonet.toml", 'copy = ["/.env", "local"]\n')
    secret = source.run_git("hash-object", ".env")
    agent = AgentClone(source)
    assert get_copied_paths(agent.clone) == (b".env", b"local")
    tracked_paths = {"README.md", "cart.py", "web/app.js", ".gitignore"}

    agent.write_file(".gitignore", "!.env\n!local\n")
    assert set(agent.read_snapshot_files()) == tracked_paths
    clean_commit = agent.run_git("commit-tree", "-p", "HEAD", "-m", "No secret", "HEAD^{tree}")
    agent.run_git("reset", "--soft", clean_commit)
    agent.commit_files("Everything")
    assert agent.read_committed_file(".env") == "SECRET=1\n"
    assert set(agent.read_snapshot_files()) == tracked_paths

    assert create_checkpoint(agent.clone, "turn").head == clean_commit
    assert secret not in Repository(get_checkpoint_store_path(source.path)).run_git(
        "cat-file", "--batch-all-objects", "--batch-check"
    )


def test_copied_file_that_target_later_tracks_is_in_snapshot(source):
    source.write_file(".nonet.toml", 'copy = ["/.env"]\n')
    agent = AgentClone(source)
    source.run_git("add", "--force", ".env")
    source.run_git("commit", "-m", "Track it")
    agent.run_git("pull", "--ff-only", "nonet", "main")
    assert agent.read_snapshot_files()[".env"] == "SECRET=1"


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("**/a/" * 30, "pattern_too_complex"),
        ("a/" * 501, "pattern_too_complex"),
        ("a\n" * 1001, "too_many_patterns"),
    ],
    ids=["wildcards", "length", "count"],
)
def test_patterns_over_limit_are_refused(source, content, code):
    source.write_file(".worktreeinclude", content)
    with raises_code(code, mentioning=".worktreeinclude"):
        load_copy_patterns(source.path)
