import os

from nonet.git.diff import read_hunks
from nonet.git.merge_preview import compute_merge_preview
from nonet.git.scratch_repository import get_scratch_repository_path
from nonet.model.review import Exclusion
from nonet.review.partial_snapshot import create_partial_snapshot
from nonet.review.rounds import open_review
from tests.support.clones import AgentClone
from tests.support.errors import raises_code
from tests.support.repository import Repository


def read_partial_merge(agent, excluded_hunks):
    """Return the merged files. `excluded_hunks` has the hunk indexes of a path, or none for all."""
    review = open_review(agent.clone)
    preview, scratch = review.preview, Repository(get_scratch_repository_path(agent.clone))
    hunks = read_hunks(scratch.path, preview.base, preview.tree, review.full.files)
    exclusions = [
        Exclusion(change, tuple(hunks[change][index] for index in excluded_hunks[change.path.decode()]))
        for change in review.full.files
        if change.path.decode() in excluded_hunks
    ]
    tree = compute_merge_preview(
        agent.clone, create_partial_snapshot(agent.clone, review.snapshot, preview, exclusions)
    ).tree
    return {
        name: scratch.read_committed_file(name, tree)
        for name in scratch.run_git("ls-tree", "-r", "--name-only", tree).split()
    }


def test_exclusions_apply_after_the_target_has_advanced(source):
    source.commit_files("More", {"n": "1\n2\n3\n4\n5\n6\n7\r\n8\n9\n", "moves": "same\n" * 9})
    agent = AgentClone(source)
    agent.run_git("mv", "moves", "moved")
    agent.run_git("rm", "README.md")
    agent.commit_files("Work", {"n": "1\n2\n3\n4\nfive\n6\nseven\n8\n9\nten\n", "new": "n\n", "taken": "t\n"})
    source.commit_files("Theirs", {"n": "0\n1\n2\n3\n4\n5\n6\n7\r\n8\n9\n"})

    files = read_partial_merge(agent, {"n": [1], "moved": [], "README.md": [], "new": [0]})

    assert sorted(files) == ["README.md", "cart.py", "moves", "n", "taken"]
    assert files["n"] == "0\n1\n2\n3\n4\nfive\n6\n7\r\n8\n9\nten\n"
    assert agent.read_file("new") == "n\n"


def test_file_is_excluded_only_with_the_directory_that_replaces_it(source):
    agent = AgentClone(source)
    os.remove(agent.path / "cart.py")
    agent.write_file("cart.py/inner", "x\n")

    with raises_code("inseparable_changes", mentioning="cart.py/inner"):
        read_partial_merge(agent, {"cart.py": []})
    assert sorted(read_partial_merge(agent, {"cart.py": [], "cart.py/inner": []})) == ["README.md", "cart.py"]
