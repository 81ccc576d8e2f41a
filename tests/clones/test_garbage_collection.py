import json
import random
import shutil
import subprocess
import sys

import pytest

from nonet.git import object_delivery
from nonet.merge.completion import has_landed_completely
from nonet.model.trash import LARGE_TRASH_BYTES
from nonet.protocol.panes import RemovePanes
from tests.support.clone_fixture import CloneFixture


def list_trash(nonet):
    return sorted(path.name[0] for path in nonet.session.parents[1].glob("sources/*/trash/*"))


def create_removed_panes(nonet, names):
    for name in names:
        nonet.create_pane(name).write_file("new.py", f"{name}\n")
        nonet.send_request(RemovePanes(name))


def test_small_merge_adds_no_pack_to_source(source):
    CloneFixture(source, files={"tax.py": "rate\n"}).merge_work()
    assert list(source.path.glob(".git/objects/pack/*")) == list(source.path.glob(".git/objects/tmp*")) == []
    assert source.run_git("fsck", "--full", "--no-dangling") == ""


def test_merge_of_many_objects_adds_one_pack(source, monkeypatch):
    monkeypatch.setattr(object_delivery, "MAX_LOOSE_OBJECTS", 2)
    CloneFixture(source, files={"tax.py": "rate\n"}).merge_work()
    assert len(list(source.path.glob(".git/objects/pack/*.pack"))) == 1
    assert source.run_git("fsck", "--full", "--no-dangling") == ""


def test_gc_deletes_named_pane_of_any_age_and_restore_still_works(nonet):
    create_removed_panes(nonet, "ab")

    assert nonet.run_command("gc", "A").startswith("Freed a (")

    assert list_trash(nonet) == ["b"]
    nonet.run_command("stop")
    nonet.run_command("restore", "a")
    assert (nonet.get_pane("a").path / "new.py").read_text() == "a\n"


def test_gc_deletes_panes_older_than_given_age(nonet):
    create_removed_panes(nonet, "ab")
    assert "less than 0.5 days" in nonet.run_command("gc", "--older-than", "0.5")
    assert list_trash(nonet) == ["a", "b"]
    nonet.run_command("gc", "--older-than", "0")
    assert list_trash(nonet) == []


def test_gc_with_unknown_name_or_invalid_age_deletes_nothing(nonet):
    create_removed_panes(nonet, "a")
    assert "zzz" in nonet.run_expecting_error("gc", "a", "zzz")
    for days in ("-1", "nan"):
        assert "--older-than" in nonet.run_expecting_error("gc", "--older-than", days, status=2)
    assert list_trash(nonet) == ["a"]


def test_gc_fails_if_named_pane_must_be_retained(nonet):
    nonet.create_pane("a").run_git("init", "-q", "nested")
    nonet.run_command("rm", "a")
    assert "free a" in nonet.run_expecting_error("gc", "a")


def test_rm_landed_removes_only_merged_panes(nonet):
    nonet.create_pane("merged").write_file("tax.py", "work\n")
    nonet.create_pane("unused")
    nonet.run_command("merge", "merged")

    assert "nonet restore merged" in nonet.run_command("rm", "--landed")

    assert list(nonet.list_panes()) == ["unused"]


def test_merged_pane_with_later_edit_or_stash_has_not_landed_completely(source):
    pane = CloneFixture(source, files={"tax.py": "work\n"})
    pane.merge_work()
    assert has_landed_completely(pane.clone)

    pane.write_file("README.md", "more\n")
    assert not has_landed_completely(pane.clone)

    pane.run_git("stash")
    assert not has_landed_completely(pane.clone)


def test_rm_requires_panes_or_landed(nonet):
    assert "PANES" in nonet.run_expecting_error("rm", status=2)


def test_session_json_does_not_list_removed_panes(nonet):
    create_removed_panes(nonet, "ab")
    nonet.run_command("stop")
    assert json.loads((nonet.session / "session.json").read_text())["data"]["trash"] == []
    assert [entry["name"] for entry in nonet.run_json("trash")] == ["a", "b"]


def test_trash_listed_in_session_json_is_migrated(nonet):
    create_removed_panes(nonet, "a")
    nonet.run_command("stop")
    (pane_file,), session_file = nonet.session.glob("panes/*/pane.json"), nonet.session / "session.json"
    pane, session = json.loads(pane_file.read_text()), json.loads(session_file.read_text())
    session["data"]["trash"] = [{"record": pane["data"]["record"], "time": pane["data"]["removed_at"]}]
    session_file.write_text(json.dumps(session))
    pane_file.unlink()

    assert [entry["name"] for entry in nonet.run_json("trash")] == ["a"]
    nonet.run_command("stop")

    assert json.loads(session_file.read_text())["data"]["trash"] == []
    assert json.loads(pane_file.read_text()) == pane


def test_app_offers_to_free_large_trash(nonet):
    create_removed_panes(nonet, "a")
    (entry,), (state,) = nonet.run_json("trash"), nonet.session.glob("panes/*")
    size = {"format": 1, "data": [entry["time"], 2 * LARGE_TRASH_BYTES]}
    (state / "trash-size.json").write_text(json.dumps(size))

    nonet.open_app().wait_for_text("The trash holds 2.0 GB")


FULL_DISK_SCRIPT = """
import os, sys
from contextlib import suppress
from pathlib import Path
from nonet.clones.garbage_collection import delete_trashed_clone
from nonet.clones.repair import repair_clone
from nonet.clones.trash import move_to_trash
from tests.support.clones import AgentClone
from tests.support.repository import Repository

agent = AgentClone(Repository(sys.argv[1]))
agent.write_file("new.py", "uncommitted")
agent.write_file(sys.argv[2], os.urandom(int(sys.argv[3])))
move_to_trash(agent.clone)
with suppress(OSError), open(Path(os.environ["NONET_HOME"], "filler"), "wb", buffering=0) as filler:
    while True:
        filler.write(bytes(4096))
assert delete_trashed_clone(agent.clone, 0, dry_run=True).retention_reason == ""
assert delete_trashed_clone(agent.clone, 0).retention_reason == ""
os.unlink(filler.name)
repair_clone(agent.clone)
print(agent.run_git("status", "--porcelain"), agent.read_file("new.py"))
"""


@pytest.mark.parametrize("ignored_bytes", [0, 1 << 20])
def test_gc_on_full_disk_deletes_clone_and_saves_its_work(source, tmp_path, ignored_bytes):
    tracked = b"" if ignored_bytes else random.Random(1).randbytes(1 << 20)
    source.commit_files("Add", {".gitignore": "build/\n", "tracked.bin": tracked})
    (data := tmp_path / "nonet").mkdir(exist_ok=True)
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(8 << 20), "--tmpfs", data]
    if not shutil.which("bwrap") or subprocess.run([*small_disk, "true"], capture_output=True).returncode:
        pytest.skip("needs bubblewrap and user namespaces")
    arguments = [source.path, "build/out.bin", str(ignored_bytes)]

    result = subprocess.run(
        [*small_disk, sys.executable, "-c", FULL_DISK_SCRIPT, *arguments], capture_output=True, text=True
    )

    assert result.stdout == "?? new.py uncommitted\n", result.stderr
