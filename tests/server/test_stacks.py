"""Stacks and dependencies, through the server."""

from nonet.model.agent import AgentState
from nonet.model.merge import MergeOptions
from nonet.protocol.merges import MergePanes, SyncPanes, UndoMerge
from nonet.protocol.panes import CreatePanes, RemovePanes, RestartPanes, RestorePane
from tests.support.repository import Repository
from tests.support.waiting import wait_until


def create_pane(nonet, name, command=("cat",), **options):
    nonet.send_request(CreatePanes(name=name, command=list(command), **options))
    return Repository(nonet.get_pane(name).path)


def test_view_of_child_follows_its_parent(nonet):
    parent = nonet.create_pane("api")
    parent.write_file("api", "one\n")
    nonet.create_pane("ui", options=("--base", "api")).write_file("ui", "ui\n")
    assert [pane["parent"] for pane in nonet.run_json("ls")] == [None, "api"]

    parent.write_file("api", "two\n")
    nonet.wait_for_pane("ui", lambda pane: pane.has_parent_moved)
    nonet.send_request(SyncPanes("ui"))
    nonet.wait_for_pane("ui", lambda pane: not pane.has_parent_moved and pane.changes.files == 1)

    nonet.send_request(MergePanes("api", MergeOptions()))
    nonet.wait_for_pane("ui", lambda pane: not pane.parent)
    nonet.send_request(UndoMerge())
    nonet.wait_for_pane("ui", lambda pane: pane.parent == "api")

    nonet.send_request(RemovePanes("api"))
    nonet.wait_for_pane("ui", lambda pane: not pane.parent and pane.changes.files == 2)
    nonet.send_request(RestorePane("api"))
    nonet.wait_for_pane("ui", lambda pane: pane.parent == "api" and pane.changes.files == 1)


def test_layout_keeps_stack_and_dependencies(nonet):
    nonet.create_pane("api")
    create_pane(nonet, "ui", base="api")
    create_pane(nonet, "docs", after="ui")
    nonet.run_command("layout", "save", "stack")
    nonet.send_request(RemovePanes("api,ui,docs"))

    nonet.run_command("layout", "load", "stack")

    panes = nonet.list_panes()
    assert (panes["ui"].parent, panes["docs"].after) == ("api", ["ui"])


def test_dependent_starts_once_on_new_tip_after_crash_and_stop(nonet, tmp_path):
    for name in ("one", "two"):
        nonet.create_pane(name).write_file(name, f"{name}\n")
    output = tmp_path / "output"
    create_pane(nonet, "last", ["sh", "-c", f"cat one two >> {output}; exec cat"], after="one,two")
    nonet.kill_server()
    nonet.send_request(MergePanes("one", MergeOptions()))
    nonet.wait_for_pane(
        "last", lambda pane: (pane.status.state, pane.status.detail) == ("queued", "after two")
    )
    nonet.run_command("stop")

    nonet.send_request(MergePanes("two", MergeOptions()))

    wait_until(lambda: output.exists() and output.read_text() == "one\ntwo\n")
    assert nonet.get_pane("last").after == []


def test_dependent_of_removed_pane_needs_user_until_restarted(nonet):
    nonet.create_pane("one").write_file("one", "one\n")
    create_pane(nonet, "last", after="one")

    nonet.send_request(RemovePanes("one"))
    nonet.wait_for_pane("last", lambda pane: pane.status.state is AgentState.BLOCKED)

    nonet.send_request(RestartPanes("last"))
    nonet.wait_for_pane("last", lambda pane: pane.launched)
