"""Names and paths that are long, wide or not UTF-8."""

import os
import sys

import pytest
from rich.cells import cell_len

from nonet.model.names import MAX_NAME_LENGTH, find_unused_name
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository

LONGEST_NAME = "n" * MAX_NAME_LENGTH
requires_non_utf8_names = pytest.mark.skipif(sys.platform == "darwin", reason="APFS allows no such name")


def test_group_with_longest_name_gets_truncated_pane_names(nonet):
    nonet.run_command("new", LONGEST_NAME, "-a", "shell:2")

    assert [(pane["name"], pane["group"]) for pane in nonet.run_json("ls")] == [
        (f"{LONGEST_NAME[:-2]}-{number}", LONGEST_NAME) for number in (1, 2)
    ]


def test_unused_name_stays_within_limit():
    assert find_unused_name(LONGEST_NAME, {LONGEST_NAME}) == f"{LONGEST_NAME[:-2]}-2"


@pytest.mark.parametrize(
    ("command", "column"), [(["ls"], "cat"), (["run", "--all", "--", "echo"], "|")], ids=["ls", "run"]
)
def test_wide_name_keeps_columns_aligned(nonet, command, column):
    nonet.create_pane("税金計算")
    nonet.create_pane("tax")

    rows = nonet.run_command(*command).splitlines()[-2:]

    assert cell_len(rows[0].partition(column)[0]) == cell_len(rows[1].partition(column)[0])


@requires_non_utf8_names
def test_non_utf8_path_is_the_same_in_ls_and_diff(nonet):
    for name in ("a", "b"):
        nonet.create_pane(name).write_file(os.fsdecode(b"caf\xe9.txt"), name)
    nonet.wait_for_pane("a", lambda pane: pane.changes.conflicts)

    [conflict] = nonet.run_json("ls")[0]["conflicts"]

    assert (
        conflict["paths"]
        == [file["path"] for file in nonet.run_json("diff", "a")["files"]]
        == ["caf\\xe9.txt"]
    )


@requires_non_utf8_names
def test_non_utf8_repository_path_is_escaped_in_json(nonet, tmp_path):
    other_nonet = NonetDriver(Repository.create(tmp_path / os.fsdecode(b"caf\xe9"), {"a": ""}).path)
    other_nonet.create_pane("a")

    assert other_nonet.run_json("ls")[0]["repo"] == f"{tmp_path}/caf\\xe9"
