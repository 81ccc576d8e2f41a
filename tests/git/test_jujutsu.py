import shutil
import subprocess

import pytest

from tests.support.clone_fixture import CloneFixture
from tests.support.errors import raises_code

pytestmark = pytest.mark.skipif(not shutil.which("jj"), reason="needs jj")


@pytest.fixture
def run_jj(source):
    def run_jj(*arguments):
        return subprocess.run(["jj", *arguments], cwd=source.path, capture_output=True, check=True).stdout

    run_jj("git", "init", "--colocate")
    source.write_file("notes.md", "")
    run_jj("commit", "-m", "Add notes")
    assert source.run_git("branch", "--show-current") == ""
    return run_jj


def test_target_is_the_bookmark_on_the_nearest_ancestor(source, run_jj):
    run_jj("bookmark", "create", "feature", "-r", "@-")
    run_jj("commit", "-m", "Continue")

    assert CloneFixture(source).clone.target == "feature"


def test_target_stays_the_trunk_after_a_merge_has_moved_it(source, run_jj):
    CloneFixture(source, "first", {"first.py": ""}).merge_work()
    source.run_git("branch", "other", "main")

    assert CloneFixture(source, "second").clone.target == "main"


def test_jj_sees_the_merge(source, run_jj):
    CloneFixture(source, files={"tax.py": "RATE = 1\n"}).merge_work()

    assert run_jj("file", "show", "-r", "main", "tax.py") == b"RATE = 1\n"


def test_ambiguous_bookmarks_need_a_target(source, run_jj):
    run_jj("bookmark", "create", "one", "two", "-r", "@-")

    with raises_code("detached_head", mentioning="--target"):
        CloneFixture(source)
