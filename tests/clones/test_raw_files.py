import pytest

from nonet.clones.checkpoints import create_checkpoint
from nonet.clones.fork import fork_clone
from nonet.clones.reset import rewind_clone
from nonet.git.raw_files import save_raw_tree
from nonet.git.snapshot import take_snapshot
from tests.support.clone_fixture import CloneFixture
from tests.support.clones import AgentClone, plan_test_clone
from tests.support.repository import Repository

FILES = {
    "lf.txt": "one\ntwo\n",
    "crlf.txt": "one\r\ntwo\r\n",
    'odd "name"\n/mixed.txt': "one\r\n$Id: old $\n",
    "cart.py": "tracked\r\nedit\n",
}


def write_files(repository):
    for name, content in FILES.items():
        repository.write_file(name, content)


def read_files(repository):
    return {name: repository.read_file(name) for name in FILES}


@pytest.mark.parametrize(
    ("autocrlf", "attributes"),
    [
        ("true", ""),
        ("input", ""),
        ("false", "* text=auto"),
        ("false", "*.txt eol=crlf ident"),
        ("false", "*.txt filter=lossy"),
    ],
)
def test_rewind_restores_exact_bytes(source, autocrlf, attributes):
    source.commit_files("Attributes", {".gitattributes": f"{attributes}\n"})
    source.run_git("config", "core.autocrlf", autocrlf)
    source.run_git("config", "filter.lossy.clean", "sed s/one//")
    agent = AgentClone(source)
    write_files(agent)
    (agent.path / "lf.txt").chmod(0o755)
    saved = create_checkpoint(agent.clone, "turn")
    rewind_clone(agent.clone, "1")
    agent.run_git("gc", "--prune=now")

    rewind_clone(agent.clone, saved.id)

    assert read_files(agent) == FILES
    assert (agent.path / "lf.txt").stat().st_mode & 0o100


@pytest.fixture
def converting_source(source):
    source.run_git("config", "core.autocrlf", "input")
    return source


def test_rewind_reverts_change_of_only_line_endings(converting_source):
    agent = AgentClone(converting_source)
    agent.write_file("notes.txt", "one\r\n")
    first = create_checkpoint(agent.clone, "turn")
    agent.write_file("notes.txt", "one\n")
    assert create_checkpoint(agent.clone, "turn").id != first.id
    rewind_clone(agent.clone, first.id)
    assert agent.read_file("notes.txt") == "one\r\n"


def test_fork_has_exact_bytes_and_clean_status(converting_source):
    agent = AgentClone(converting_source)
    agent.commit_files("Files", FILES)
    fork_clone(
        agent.clone,
        create_checkpoint(agent.clone, "turn"),
        clone := plan_test_clone(converting_source, "fork"),
    )
    assert read_files(Repository(clone.path)) == FILES
    assert Repository(clone.path).run_git("status", "--porcelain") == ""


def test_with_changes_preserves_exact_bytes_also_after_rewind_to_start(converting_source):
    write_files(converting_source)
    agent = AgentClone(converting_source, with_changes=True)
    assert read_files(agent) == FILES
    agent.run_git("clean", "-fd")
    agent.run_git("gc", "--prune=now")
    rewind_clone(agent.clone, "1")
    assert read_files(agent) == FILES


def test_file_written_after_snapshot_is_not_in_raw_tree(converting_source):
    agent = AgentClone(converting_source)
    agent.write_file("notes.txt", "one\r\n")
    snapshot = take_snapshot(agent.clone)
    agent.write_file("notes.txt", "later\r\n")
    assert save_raw_tree(agent.clone, snapshot) == ""


def test_merge_still_normalises_line_endings(converting_source):
    CloneFixture(converting_source, files={"notes.txt": "one\r\n"}).merge_work()
    assert converting_source.read_committed_file("notes.txt") == "one\n"
