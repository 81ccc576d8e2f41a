"""Saved files that are damaged, or can't be written, under a real session."""

import os
from contextlib import contextmanager

import pytest

from nonet.client.connection import stop_session
from nonet.config.session_files import load_session
from nonet.protocol.merges import RetargetPane
from nonet.protocol.messages import CancelMessages, ReadQueue, SendMessage
from nonet.protocol.panes import MovePane, RemovePanes, RenamePane, RestartPanes, RestorePane
from nonet.protocol.session import RenameLane, SetArrangement
from nonet.util import paths
from tests.support.errors import raises_code
from tests.support.nonet import NonetDriver, stop_all_sessions
from tests.support.repository import Repository
from tests.support.waiting import wait_until


@contextmanager
def make_unwritable(file):
    """Replace `file` with a directory, which not even root can overwrite with a file."""
    file.unlink(missing_ok=True)
    file.mkdir()
    yield
    file.rmdir()


def test_unwritable_change_fails_atomically_or_is_saved_later(source):
    nonet = NonetDriver(source.path)
    file = nonet.session / "session.json"
    source.run_git("branch", "other")
    try:
        nonet.create_pane("a")
        nonet.create_pane("b", "true")
        nonet.wait_for_pane("a", lambda pane: pane.launched)
        nonet.wait_for_pane("b", lambda pane: pane.exit_code == 0)
        nonet.send_request(SendMessage("b", "first"))
        nonet.send_request(RenamePane("a", "A"))
        before = nonet.get_pane("A")

        with make_unwritable(nonet.load_record("A").clone.state_directory / "messages.json"):
            with raises_code("file_system", mentioning="messages.json"):
                nonet.send_request(SendMessage("a", "hello"))
            assert nonet.send_request(ReadQueue("a")) == []
        with make_unwritable(nonet.load_record("b").clone.state_directory / "messages.json"):
            assert nonet.send_request(CancelMessages("b", None)) == 1

        with make_unwritable(file):
            assert nonet.send_request(RemovePanes("b")) == ["b"]
            for request in (
                *(
                    RenamePane("a", "z"),
                    MovePane("a", "bugs"),
                    RetargetPane("a", "other"),
                    RestartPanes("a"),
                    RestorePane("b"),
                ),
                *(RenameLane("main", "bugs"), SetArrangement("main", "large")),
            ):
                with raises_code("file_system", mentioning="session.json"):
                    nonet.send_request(request)
            assert [
                (pane.name, pane.lane, pane.slot, pane.target, pane.pid)
                for pane in nonet.list_panes().values()
            ] == [(before.name, before.lane, before.slot, before.target, before.pid)]
        wait_until(file.exists)
        assert [entry.record.name for entry in load_session(nonet.session).trash] == ["b"]
        assert "hello" not in nonet.read_screen("a")
    finally:
        stop_all_sessions()


def test_corrupt_state_files_do_not_block_merge_or_removal(nonet):
    nonet.create_pane("a", "true").write_file("new", "work")
    nonet.wait_for_pane("a", lambda pane: pane.exit_code == 0)
    (nonet.load_record("a").clone.state_directory / "check.json").write_text("{")
    (ports := paths.get_data_directory() / "ports.json").write_text("{")

    nonet.run_command("merge", "a")
    nonet.send_request(RemovePanes("a"))

    assert (nonet.list_panes(), ports.read_text()) == ({}, "{")


def test_a_repository_whose_path_is_not_utf8_keeps_its_panes(nonet, tmp_path):
    try:
        repository = Repository.create(tmp_path / os.fsdecode(b"caf\xe9"), {"a": ""})
    except OSError:
        pytest.skip("This file system takes only UTF-8.")
    nonet.directory = repository.path
    nonet.create_pane("a", "true").write_file("new", "work")
    stop_session(nonet.session)

    nonet.run_command("merge", "a")

    assert repository.read_committed_file("new") == "work"
