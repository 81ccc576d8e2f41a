import os
import shutil

import pytest

from nonet.clones.checkpoints import create_checkpoint, list_checkpoints
from nonet.clones.create import create_clone
from nonet.clones.repair import repair_clone
from nonet.clones.reset import rewind_clone
from nonet.git.snapshot import take_snapshot
from nonet.util.paths import get_data_directory
from tests.support.clones import AgentClone, plan_test_clone
from tests.support.errors import raises_code
from tests.support.repository import Repository


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def upstream(source, tmp_path):
    """Add a bare repository to `source` as `origin`, with a relative URL."""
    source.run_git("clone", "-q", "--bare", ".", "../upstream.git")
    source.run_git("remote", "add", "origin", "../upstream.git")
    source.run_git("fetch", "-q")
    return Repository(tmp_path / "upstream.git")


def test_new_clone_is_clean_on_pane_branch_and_source_is_unchanged(source):
    before = read_all_files(source.path)
    agent = AgentClone(source)
    assert agent.run_git("status", "--porcelain", "--branch") == "## nonet-tax"
    assert agent.head == agent.run_git("rev-parse", "main") == source.head
    assert agent.warnings == []
    assert read_all_files(source.path) == before


def test_clone_is_independent_of_source_with_alternates(source, tmp_path):
    source.run_git("clone", "-q", "--shared", ".", "../dependent")
    agent = AgentClone(Repository(tmp_path / "dependent"))
    shutil.rmtree(source.path)
    shutil.rmtree(tmp_path / "dependent")
    agent.run_git("fsck", "--full")
    assert agent.read_committed_file("README.md") == "# shop\n"


def test_source_is_resolved_from_subdirectory_or_clone(source):
    source.commit_files("More", {"web/app.js": ""})
    assert plan_test_clone(Repository(source.path / "web")).source == source.path
    assert plan_test_clone(AgentClone(source)).source == source.path


def test_clone_starts_at_any_commit_and_targets_any_branch(source, upstream):
    first = source.head
    source.run_git("branch", "release/1")
    source.commit_files("Second")
    assert AgentClone(source, start="HEAD~1").head == first
    assert AgentClone(source, target="origin/main").head == first
    agent = AgentClone(source, "main", target="release/1")
    assert (agent.head, agent.run_git("rev-parse", "release/1")) == (first, first)


@pytest.mark.parametrize(
    ("command", "options", "code", "value"),
    [
        (["switch", "--detach"], {}, "detached_head", "--target"),
        (["switch", "--orphan", "new"], {}, "no_commits", "shop"),
        (["status"], {"start": "mian"}, "revision_not_found", "main?"),
        (["status"], {"start": "--all"}, "revision_not_found", "--all"),
        (["status"], {"target": "missing"}, "branch_not_found", "missing"),
        (["status"], {"here": True, "start": "main"}, "conflicting_options", "--here"),
    ],
)
def test_invalid_plan_is_refused_and_creates_nothing(source, command, options, code, value):
    source.run_git(*command)
    with raises_code(code, mentioning=value):
        plan_test_clone(source, **options)
    assert not get_data_directory().exists()


def test_directory_outside_repository_is_refused(home):
    with raises_code("not_a_repository"):
        plan_test_clone(Repository(home))


def test_failed_clone_leaves_no_directory(source):
    source.commit_files("Filter", {".gitattributes": "*.py filter=broken\n"})
    source.run_git("config", "filter.broken.smudge", "false")
    source.run_git("config", "filter.broken.clean", "cat")
    source.run_git("config", "filter.broken.required", "true")
    clone = plan_test_clone(source)
    with raises_code("git_failed", mentioning="broken"):
        create_clone(clone)
    assert os.listdir(clone.path.parent) == []


def test_identity_excludes_and_hooks_are_inherited(source):
    source.commit_files("Hook", {"hook.sh": '#!/bin/sh\necho "$(pwd)" >ran.log\n'})
    source.run_git("update-index", "--chmod=+x", "hook.sh")
    source.run_git("commit", "-m", "Executable")
    source.run_git("config", "user.name", 'Ann "A\\B" #1')
    source.write_file(".git/info/exclude", "*.log")
    (source.path / ".git/hooks/pre-commit").symlink_to("../../hook.sh")
    agent = AgentClone(source)
    agent.commit_files("Work")
    assert agent.run_git("log", "-1", "--format=%an") == 'Ann "A\\B" #1'
    assert agent.read_file("ran.log") == f"{agent.path}\n"
    assert agent.run_git("status", "--porcelain") == ""


def test_identity_from_conditional_include_is_inherited(source, home):
    (home / "work").write_text("[user]\nemail = work@example.invalid\n")
    source.run_git("config", "--global", f"includeIf.gitdir:{source.path}/.path", str(home / "work"))
    assert AgentClone(source).run_git("config", "user.email") == "work@example.invalid"


def test_pushes_are_blocked_and_fetches_work(source, upstream):
    source.run_git("config", "remote.origin.pushurl", str(upstream.path))
    agent = AgentClone(source)
    assert agent.run_git("rev-parse", "origin/main") == source.head
    for remote in ("origin", "nonet", source.path, upstream.path, f"file://{upstream.path}"):
        agent.run_git("push", remote, "HEAD:refs/heads/leak", check=False)
    assert source.run_git("branch", "--list", "leak") == upstream.run_git("branch", "--list", "leak") == ""
    upstream.run_git("branch", "added")
    agent.run_git("fetch", "origin")
    assert agent.run_git("rev-parse", "origin/added") == source.head


def test_allowed_push_reaches_remote_but_never_source(source, upstream):
    agent = AgentClone(source, allow_push=True)
    for remote in ("origin", "nonet", source.path):
        agent.run_git("push", remote, "HEAD", check=False)
    assert upstream.run_git("rev-parse", "nonet-tax") == agent.head
    assert source.run_git("branch", "--list", "nonet-tax") == ""


def test_uncommitted_changes_are_reported_or_copied(source):
    source.write_file("cart.py", "edited\n")
    source.write_file("new/staged.py", "staged\n")
    source.run_git("add", "new")
    source.write_file("untracked.py", "untracked\n")
    (source.path / "README.md").unlink()
    before = read_all_files(source.path)

    assert "uncommitted changes (4 paths)" in AgentClone(source).warnings[0]
    agent = AgentClone(source, with_changes=True)

    assert agent.read_snapshot_files() == {
        "cart.py": "edited",
        "new/staged.py": "staged",
        "untracked.py": "untracked",
    }
    assert (agent.head, agent.warnings) == (source.head, [])
    assert read_all_files(source.path) == before


def test_with_changes_requires_checked_out_commit(source):
    source.commit_files("Second")
    source.write_file("cart.py", "edited\n")
    with raises_code("conflicting_options", mentioning="--with-changes"):
        AgentClone(source, start="HEAD~1", with_changes=True)


@pytest.mark.parametrize(
    "command",
    [
        "worktree add -b side ../other",
        "clone --depth=1 URL ../other",
        "clone --filter=blob:none URL ../other",
        "clone --depth=2 --filter=blob:none URL ../other",
        "clone --separate-git-dir=../elsewhere URL ../other",
    ],
)
def test_clone_of_unusual_source_is_restored_from_checkpoint(source, tmp_path, command):
    source.run_git("config", "uploadpack.allowFilter", "true")
    for number in range(3):
        source.commit_files("Edit", {"cart.py": f"{number}\n"})
    source.run_git(*command.replace("URL", f"file://{source.path}").split())
    other = Repository(tmp_path / "other")
    create_checkpoint(AgentClone(other, "early").clone, "restart")
    for number in range(3, 6):  # commits that the checkpoint store lacks
        source.commit_files("Edit", {"cart.py": f"{number}\n"})
    other.run_git(*(["merge", "main"] if "worktree" in command else ["pull", "--ff-only"]))

    agent = AgentClone(other)
    assert agent.read_file("cart.py") == "5\n"
    head = agent.commit_files("Tax", {"tax.py": "committed\n"})
    agent.write_file("tax.py", "uncommitted\n")
    create_checkpoint(agent.clone, "turn")
    shutil.rmtree(agent.path)
    repair_clone(agent.clone)

    assert (agent.head, agent.read_file("tax.py")) == (head, "uncommitted\n")
    assert agent.run_git("log", "-2", "--format=%s") == "Tax\nEdit"


def test_unusual_git_settings_break_no_operation(source, upstream, home):
    source.run_git("remote", "add", "nonet", str(upstream.path))
    source.run_git("fetch", "nonet")
    source.commit_files("Ahead of that remote")
    with (home / ".gitconfig").open("a") as config:
        config.write(
            "[clone]\ndefaultRemoteName = up\n[protocol]\nallow = never\n[commit]\ngpgSign = true\n"
            "[core]\nautocrlf = true\nsafecrlf = true\nsplitIndex = true\n[feature]\nmanyFiles = true\n"
            "[status]\nshowStash = true\n[color]\nui = always\n[i18n]\ncommitEncoding = latin1\n"
            "[submodule]\nrecurse = true\n[safe]\nbareRepository = explicit\n"
        )
    agent = AgentClone(source)
    assert agent.run_git("rev-parse", "main") == source.head
    agent.write_file("tax.py", "one\n")
    create_checkpoint(agent.clone, "turn", "Déjà vu")
    rewind_clone(agent.clone, "1")
    assert not (agent.path / "tax.py").exists()
    assert list_checkpoints(agent.clone)[1].note == "Déjà vu"


def test_snapshot_of_sparse_clone_includes_absent_files(source):
    source.commit_files("Two parts", {"web/a": "a\n", "api/b": "b\n"})
    source.run_git("sparse-checkout", "set", "web")
    agent = AgentClone(source)
    assert not (agent.path / "api").exists()
    agent.write_file("docs/new", "new\n")
    assert {"api/b", "web/a", "docs/new"} <= set(agent.read_snapshot_files())


def test_sha256_source_gets_checkpoints(tmp_path):
    (tmp_path / "new").mkdir()
    source = Repository(tmp_path / "new")
    source.run_git("init", "--object-format=sha256")
    source.commit_files("Start", {"a": "a\n"})
    agent = AgentClone(source)
    agent.write_file("a", "b\n")
    assert len(create_checkpoint(agent.clone, "turn").tree) == 64


def test_submodules_are_cloned_from_source_and_their_edits_are_reported(source, tmp_path):
    Repository.create(tmp_path / "library", {"lib.py": "one\n"})
    source.run_git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "vendor/lib")
    source.commit_files("Add a library")
    shutil.rmtree(tmp_path / "library")

    agent = AgentClone(source)
    assert agent.read_file("vendor/lib/lib.py") == "one\n"
    assert agent.run_git("status", "--porcelain") == ""
    assert agent.run_git("submodule", "status").startswith(" ")
    assert take_snapshot(agent.clone).nested == ()

    agent.write_file("vendor/lib/lib.py", "two\n")
    assert take_snapshot(agent.clone).nested == (b"vendor/lib",)
    Repository(agent.path / "vendor/lib").commit_files("A commit that exists only here")
    agent.commit_files("Point at it")
    assert take_snapshot(agent.clone).nested == (b"vendor/lib",)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_lfs_content_survives_checkpoint_and_repair(source):
    source.run_git("lfs", "install")
    source.run_git("lfs", "track", "*.bin")
    source.commit_files("Model", {"model.bin": "weights\n"})
    agent = AgentClone(source)
    assert agent.read_file("model.bin") == "weights\n"
    assert agent.run_git("status", "--porcelain") == ""

    agent.write_file("model.bin", "better weights\n")
    assert agent.read_snapshot_files()["model.bin"].startswith("version https://git-lfs")
    create_checkpoint(agent.clone, "turn")
    shutil.rmtree(agent.path)
    repair_clone(agent.clone)
    assert agent.read_file("model.bin") == "better weights\n"
    rewind_clone(agent.clone, "1")
    assert agent.read_file("model.bin") == "weights\n"
