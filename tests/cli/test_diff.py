import os
import subprocess

import pytest
from ptyprocess import PtyProcess

from nonet.protocol.review import OpenReview, RecordReview
from tests.support.nonet import COMMAND


def run_in_terminal(*args, cwd):
    program = PtyProcess.spawn([COMMAND, *args], cwd=cwd, env=os.environ | {"PAGER": "cat"})
    output = b""
    try:
        while True:
            output += program.read()
    except EOFError:
        program.close()
    return output.decode()


@pytest.fixture
def pane(nonet):
    """A pane with a reviewed rename and binary file, and an unreviewed edit with an escape sequence."""
    pane = nonet.create_pane("tax")
    pane.run_git("mv", "README.md", "READ ME.md")
    pane.commit_files("Logo", {"logo.png": b"\0\xff\r\n"})
    nonet.send_request(RecordReview("tax", nonet.send_request(OpenReview("tax")).preview, []))
    pane.write_file("cart.py", "def total(cart):\n    return tax(cart)  # \x1b]0;title\a\n")
    return pane


def test_diff_summaries_list_the_changed_files(nonet, pane):

    assert nonet.run_command("diff", "tax", "--stat").splitlines() == [
        "R +0 -0  README.md → READ ME.md",
        "M +1 -1  cart.py",
        "A   bin  logo.png",
        "3 files, +1 -1",
    ]
    [file] = nonet.run_json("diff", "tax", "--new")["files"]
    assert file == {
        "path": "cart.py",
        "status": "modified",
        "added": 1,
        "removed": 1,
        "binary": False,
        "old_path": None,
    }


def test_diff_is_coloured_in_a_terminal_and_a_patch_in_a_pipe(source, nonet, pane):
    output = run_in_terminal("diff", "tax", cwd=source.path)
    assert "binary, 4 bytes" in output and "\x1b[38;2;" in output
    assert "␛" in output and "\x1b]0;" not in output

    subprocess.run(f"{COMMAND} diff tax | git apply --index", shell=True, cwd=source.path, check=True)
    pane.run_git("add", "-A")
    assert source.run_git("write-tree") == pane.run_git("write-tree")
    assert not list(nonet.session.glob(".patch*"))
