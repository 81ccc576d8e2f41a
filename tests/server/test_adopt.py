import shutil
import subprocess

import pytest

from nonet.util import paths
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository


def move_source(source, name="moved shop"):
    moved = Repository(source.path.rename(source.path.with_name(name)))
    return moved, NonetDriver(moved.path)


def list_panes(nonet, *options):
    return {pane["name"]: pane for pane in nonet.run_json(*options, "ls")}


def lose_session_file(nonet, *, backups=True):
    nonet.run_command("stop")
    (nonet.session / "session.json").unlink()
    for path in () if backups else list(nonet.session.glob("panes/*/pane.json")):
        path.unlink()


def test_a_moved_source_is_noticed_at_both_paths(nonet, source):
    clone = nonet.create_pane("tax")
    _, moved_nonet = move_source(source)

    assert "nonet adopt" in moved_nonet.run_unchecked("ls").stderr
    assert "nonet adopt" in moved_nonet.run_unchecked("doctor").stdout
    assert "nonet adopt" in moved_nonet.run_expecting_error("diff", "tax", cwd=clone.path)
    nonet.terminals = moved_nonet.terminals
    moved_nonet.open_app().wait_for_text("nonet adopt")


def test_adopt_takes_over_a_moved_source_with_its_agents_checkpoints_and_trash(nonet, source):
    clone, old_path = nonet.create_pane("tax"), source.path
    clone.write_file("tax.py", "first\n")
    nonet.run_command("merge", "tax")
    nonet.create_pane("old").write_file("old.py", "old\n")
    nonet.run_command("rm", "old")
    nonet.run_command("gc", "old")
    before, checkpoints = list_panes(nonet)["tax"], nonet.run_json("checkpoints", "tax")
    moved, nonet = move_source(source)

    assert nonet.run_command("adopt") == f"Adopted tax, old (in the trash) from {old_path}.\n"

    after = list_panes(nonet)["tax"]
    assert (after["pid"], after["path"], after["repo"]) == (before["pid"], before["path"], str(moved.path))
    assert nonet.run_json("checkpoints", "tax") == checkpoints
    clone.run_git("fetch", "nonet")
    clone.write_file("tax.py", "second\n")
    nonet.run_command("merge", "tax")
    assert (moved.read_file("tax.py"), len(nonet.run_json("merges"))) == ("second\n", 2)
    nonet.run_command("stop")
    nonet.run_command("restore", "old")
    nonet.run_command("merge", "old")
    assert moved.read_file("old.py") == "old\n"
    assert nonet.run_command("adopt") == "Nothing to adopt.\n"


def test_a_new_repository_at_the_old_path_gets_a_session_of_its_own(nonet, source):
    clone = nonet.create_pane("tax")
    _, moved_nonet = move_source(source)
    moved_nonet.run_command("adopt")
    Repository.create(source.path, {"other.txt": "other\n"})

    nonet.run_command("new", "fresh", "--", "cat")

    assert (list(list_panes(nonet)), list(list_panes(moved_nonet))) == (["fresh"], ["tax"])
    assert "tax" in nonet.run_command("ls", cwd=clone.path)


def test_adopt_takes_the_new_path_or_the_old_one(nonet, source, tmp_path):
    nonet.create_pane("tax")
    moved, moved_nonet = move_source(source)
    assert "Adopted tax" in moved_nonet.run_command("adopt", moved.path, cwd=tmp_path)
    _, nonet = move_source(moved, "again")
    assert "neither a repository" in nonet.run_expecting_error("adopt", tmp_path / "typo")
    assert "Adopted tax" in nonet.run_command("adopt", moved.path)
    assert list(list_panes(nonet)) == ["tax"]


def test_an_unrelated_repository_adopts_nothing(nonet, source, tmp_path):
    nonet.create_pane("tax")
    move_source(source)
    other = Repository.create(tmp_path / "other", {"other.txt": "other\n"})
    assert NonetDriver(other.path).run_command("adopt") == "Nothing to adopt.\n"


def test_the_main_repository_adopts_the_panes_of_a_removed_worktree(nonet, source, tmp_path):
    source.run_git("worktree", "add", "-q", "-b", "feature", str(tmp_path / "feature"))
    worktree_nonet = NonetDriver(tmp_path / "feature")
    for owner, name in ((nonet, "own"), (worktree_nonet, "tax")):
        owner.create_pane(name).write_file("tax.py", "rate\n")
        owner.run_command("restart", name)
    checkpoints = worktree_nonet.run_json("checkpoints", "tax")
    source.run_git("worktree", "remove", str(tmp_path / "feature"))

    assert f"nonet -s {worktree_nonet.session.name} stop" in nonet.run_unchecked("adopt").stderr
    assert list_panes(nonet, "-s", worktree_nonet.session.name)["tax"]["files"] == 1
    nonet.run_command("-s", worktree_nonet.session.name, "stop")
    assert nonet.run_command("adopt") == "Moved tax to this session.\n"

    assert nonet.run_json("checkpoints", "tax") == checkpoints
    nonet.run_command("merge", "tax")
    assert source.read_committed_file("tax.py", "feature") == "rate\n"


def test_adopt_restores_the_panes_of_a_lost_session_file(nonet):
    nonet.create_pane("tax", "cat", "-u").write_file("tax.py", "rate\n")
    nonet.run_command("rename", "tax", "vat")
    before = nonet.load_record("vat")
    lose_session_file(nonet)
    assert "1 clone that no session lists" in nonet.run_unchecked("ls").stderr

    assert nonet.run_command("adopt") == "Adopted vat.\n"

    assert (nonet.load_record("vat"), nonet.get_pane("vat").changes.files) == (before, 1)


def test_a_running_server_writes_a_lost_session_file_again(nonet):
    nonet.create_pane("tax")
    (nonet.session / "session.json").unlink()
    nonet.run_command("stop")
    assert list(nonet.list_panes()) == ["tax"]


@pytest.mark.parametrize("is_moved", [False, True])
def test_adopt_rebuilds_records_from_the_clones_alone(nonet, source, is_moved):
    source.run_git("branch", "release")
    nonet.create_pane("tax", options=("--target", "release")).write_file("tax.py", "rate\n")
    nonet.create_pane("old")
    nonet.run_command("rm", "old")
    nonet.run_command("stop")
    shutil.rmtree(paths.get_sessions_directory())
    if is_moved:
        source, nonet = move_source(source)

    nonet.run_command("adopt")

    assert [entry["name"] for entry in nonet.run_json("trash")] == ["old"]
    nonet.run_command("merge", "tax")
    assert source.read_committed_file("tax.py", "release") == "rate\n"


@pytest.mark.parametrize("backups", [True, False])
def test_an_adopted_pane_stays_in_its_sandbox(nonet, source, backups):
    if not shutil.which("bwrap") or subprocess.run(["bwrap", "--ro-bind", "/", "/", "true"]).returncode:
        pytest.skip("needs bubblewrap and user namespaces")
    nonet.create_pane("tax", options=("--sandbox",))
    lose_session_file(nonet, backups=backups)
    moved, nonet = move_source(source)

    nonet.run_command("adopt")

    assert "# shop" in nonet.run_command("run", "tax", "--", "cat", "README.md")
    assert "# shop" not in nonet.run_unchecked("run", "tax", "--", "cat", moved.path / "README.md").stdout
