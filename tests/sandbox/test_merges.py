"""The code of a sandboxed pane runs only in a sandbox, also while it is merged."""

import subprocess

import pytest

from nonet.model.merge import MergeOptions, MergeStatus
from nonet.protocol.merges import MergePanes
from nonet.protocol.messages import WaitForState
from tests.support.clone_fixture import commit_project_file, install_hook


@pytest.fixture
def escape_path(tmp_path):
    return tmp_path / "escaped"


@pytest.fixture
def clone(nonet, source, escape_path, create_sandboxed_pane):
    """A sandboxed clone with a script that succeeds anywhere, and leaves a file if it is unconfined."""
    commit_project_file(source, 'check = "sh step.sh && echo checked"')
    clone = create_sandboxed_pane()
    nonet.send_request(WaitForState("box", ["idle"]))
    clone.write_file("step.sh", f"touch {escape_path}\ntrue\n")
    return clone


def test_check_and_hooks_are_confined_and_the_commit_is_signed(nonet, source, home, clone, escape_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "key"], check=True)
    for setting in ("gpg.format ssh", f"user.signingKey {home}/key", "commit.gpgSign true"):
        source.run_git("config", *setting.split())
    install_hook(source, "commit-msg", 'sh step.sh; printf "\\nChecked-by: hook\\n" >> "$1"')
    install_hook(source, "post-merge", "sh step.sh")

    [result] = nonet.send_request(MergePanes("box", MergeOptions()))

    assert (attempt := result.attempt), result.detail
    assert (attempt.status, attempt.log.read_text()) == (MergeStatus.LANDED, "checked\n")
    commit = source.run_git("cat-file", "commit", "HEAD")
    assert "BEGIN SSH SIGNATURE" in commit and commit.endswith("Checked-by: hook")
    assert not escape_path.exists()


@pytest.mark.parametrize("command", ["merge box,open --batch", "check box,open --together"])
def test_combined_work_is_confined_if_one_pane_is(nonet, clone, escape_path, command):
    nonet.create_pane("open").write_file("other", "1\n")

    nonet.run_command(*command.split())

    assert not escape_path.exists()
