import os
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from nonet.git.diff import list_changed_files, parse_hunks, read_hunks, split_lines, write_patch
from nonet.model.changes import ChangeStatus, Hunk, map_line
from tests.support.repository import Repository

# Lines that resemble the parts of a patch, and every kind of line ending.
LINES = [
    b"a\n",
    b"b\n",
    b"c\r\n",
    b"\n",
    b"d\re\n",
    b"@@ -1 +1 @@\n",
    b"index ab..cd\n",
    b"-- a/x\n",
    b"\xff\n",
]
contents = st.builds(
    lambda lines, last: b"".join(lines) + last,
    st.lists(st.sampled_from(LINES), max_size=12),
    st.sampled_from([b"", b"end"]),
)
names = st.sampled_from([b"a", b"b c", b'q"\t', "日本".encode(), b"new\nline", b":1 x", b"-\xff", b"*"])
trees = st.dictionaries(
    names, st.tuples(st.sampled_from(["100644", "100755", "120000"]), contents), max_size=6
)


def import_commit(repository, files):
    """Commit `files` in one process. Their names need not be valid on the file system."""
    script = b"commit refs/heads/made\ncommitter T <t@example.invalid> 0 +0000\ndata 0\n"
    for name, (mode, content) in files.items():
        path = b"".join(b"\\%03o" % byte for byte in name)
        script += b'M %s inline "%s"\ndata %d\n%s\n' % (mode.encode(), path, len(content), content)
    subprocess.run(
        ["git", "fast-import", "--quiet", "--force"], cwd=repository.path, input=script, check=True
    )
    return repository.run_git("rev-parse", "made")


@settings(max_examples=60)
@given(before=trees, after=trees)
def test_hunks_transform_each_old_file_into_the_new_one(source, before, after):
    old, new = import_commit(source, before), import_commit(source, after)

    changes = list_changed_files(source.path, old, new)
    hunks = read_hunks(source.path, old, new, changes)

    differing = {name for name in before | after if before.get(name) != after.get(name)}
    assert {side.path for change in changes for side in (change.old, change.new)} == differing
    for change in changes:
        lines = split_lines(before[change.old.path][1]) if change.old.mode else []
        expected = split_lines(after[change.path][1]) if change.new.mode else []
        for hunk in reversed(hunks[change]):
            lines[hunk.old : hunk.old_end] = expected[hunk.new : hunk.new_end]
        assert lines == expected
        if change.old.has_same_file_type(change.new):
            assert sum(hunk.new_count for hunk in hunks[change]) == change.added
            assert sum(hunk.old_count for hunk in hunks[change]) == change.removed


@given(
    st.lists(st.sampled_from([b"\n", b"@@ -", b"1", b",0", b" +", b" @@", b"index a..b", b"\x1b", b"\xff"]))
)
def test_hunk_parser_accepts_any_bytes(fragments):
    hunks_by_ids = parse_hunks(b"".join(fragments))
    assert all(hunk.heading.isprintable() for hunks in hunks_by_ids.values() for hunk in hunks)


def test_a_patch_applies_with_every_kind_of_change(source, tmp_path):
    old = source.commit_files(
        "Old", {"logo.png": b"\0\1\2", "move.txt": "same\n" * 9, "gone": "x\n", "crlf": "a\r\n"}
    )
    source.run_git("mv", "move.txt", "moved é.txt")
    source.run_git("rm", "gone")
    os.chmod(source.path / "cart.py", 0o755)
    os.symlink("cart.py", source.path / "link")
    new = source.commit_files("New", {"logo.png": b"\0\3", "empty": "", "crlf": "a\r\nb"})
    source.run_git("config", "diff.noprefix", "true")
    source.run_git("config", "color.diff", "always")

    (tmp_path / "patch").touch()
    write_patch(source.path, old, new, tmp_path / "patch")

    source.run_git("checkout", "-q", old)
    source.run_git("apply", "--index", str(tmp_path / "patch"))
    assert source.run_git("write-tree") == source.run_git("rev-parse", f"{new}^{{tree}}")


def test_changed_files_are_listed_in_tree_order(tmp_path):
    repository = Repository.create(tmp_path / "r", {"a.py": "a\n", "old.py": "text\n" * 5, "z/gone": "g\n"})
    old = repository.head
    repository.run_git("mv", "old.py", "new.py")
    repository.run_git("rm", "z/gone")
    new = repository.commit_files("New", {"a.py": "b\nc\n", "z/y/bin": b"\0"})

    assert [
        (c.path, c.status, c.added, c.removed, c.binary)
        for c in list_changed_files(repository.path, old, new)
    ] == [
        (b"z/y/bin", ChangeStatus.ADDED, 0, 0, True),
        (b"z/gone", ChangeStatus.DELETED, 0, 1, False),
        (b"a.py", ChangeStatus.MODIFIED, 2, 1, False),
        (b"new.py", ChangeStatus.RENAMED, 0, 0, False),
    ]


def test_line_is_mapped_through_hunks():
    hunks = [Hunk(1, 0, 1, 2), Hunk(3, 3, 5, 1), Hunk(7, 1, 7, 0)]
    assert [map_line(hunks, line) for line in range(9)] == [0, 3, 4, 5, 5, 5, 6, 6, 7]
