from nonet.model.merge import MergeOptions
from nonet.model.task import Task
from nonet.protocol.attempts import CombineAttempts, CritiquePane, PickAttempt, TakenPath
from nonet.protocol.checkpoints import ReusePane
from nonet.protocol.merges import MergePanes
from nonet.protocol.messages import WaitForState
from nonet.protocol.panes import CreatePanes, RemovePanes, RestorePane
from nonet.protocol.session import LoadLayout, SaveLayout
from nonet.util import paths
from tests.support.errors import raises_code
from tests.support.repository import Repository


def test_merge_of_picked_attempt_removes_compared_rivals(attempts, nonet, source):
    source.write_file(
        ".nonet/prompts/bug.md", "work on {{what}}\n## Angle: small\nChange little.\n## Angle: bold"
    )
    names = nonet.run_command(
        "new", "fix", "-a", "scripted:4", "--preset", "bug", "--arg", "what=tax"
    ).split()
    attempts.wait_for_messages("fix-1", ["work on tax\n\nChange little."])
    attempts.wait_for_messages("fix-4", ["work on tax\n\nbold"])
    assert {nonet.load_record(name).start for name in nonet.list_panes()} == {source.head}
    work = [
        {"cart.py": "good\n"},
        {"cart.py": "bad\n", "tests/test_cart.py": "\n"},
        {"cart.py": "good\n"},
        {},
    ]
    for name, files in zip(names, work, strict=True):
        attempts.wait_for_state(name, "working")
        attempts.end_turn(name, files)
    attempts.wait_for_results("passed", "failed", "passed", "no change")

    summaries = nonet.run_json("compare", "fix")
    assert [summary["same_as"] for summary in summaries] == [["fix-3"], [], ["fix-1"], []]
    assert [summary["edited_tests"] for summary in summaries] == [[], ["tests/test_cart.py"], [], []]
    assert all(summary["seconds"] >= 0 and not summary["conflicts"] for summary in summaries)
    assert "M  M  M  ·  cart.py" in nonet.run_command("compare", "fix")
    assert "-good\n+bad\n" in nonet.run_command("compare", "fix-1,fix-2", "--diff")
    assert "is a group" in nonet.run_expecting_error("diff", "fix")

    nonet.create_pane("other").write_file("cart.py", "other\n")
    nonet.wait_for_pane("fix-1", lambda pane: [c.other for c in pane.changes.conflicts] == ["other"])
    nonet.send_request(PickAttempt("fix-1"))
    assert nonet.send_request(PickAttempt("fix-3")) == ["fix-1", "fix-2", "fix-4"]
    assert "Moved fix-1, fix-2, fix-4 to the trash" in nonet.run_unchecked("merge", "fix-3").stderr
    assert (source.read_committed_file("cart.py"), list(nonet.list_panes())) == ("good\n", ["fix-3", "other"])
    assert attempts.get_clone(nonet.send_request(RestorePane("fix-2"))).read_file("cart.py") == "bad\n"


def test_race_retries_failure_and_interrupts_rivals_without_merging(attempts, nonet, source):
    head = source.head
    attempts.create_attempts(4, race=True, retry=2)
    attempts.end_turn("fix-1", {"cart.py": "bad\n"})
    nonet.wait_for_pane("fix-1", lambda pane: pane.attempt.retried == 2)
    nonet.send_request(WaitForState("fix-1", ["idle"]))
    _, *retries = attempts.read_received_messages("fix-1")
    assert len(retries) == 2 and all("the cart is wrong" in message for message in retries)

    nonet.kill_server()
    attempts.open_dialog("fix-4")
    attempts.end_turn("fix-2", {"cart.py": "good\n"})
    attempts.wait_for_messages("fix-3", ["work on the cart", {"interrupted": True}])
    races = [pane.attempt.race for pane in nonet.list_panes().values()]
    assert races == ["lost", "won", "interrupted", "outrun"]
    attempts.wait_for_state("fix-3", "idle")
    assert not attempts.get_status("fix-3").needs_user and attempts.get_status("fix-2").needs_user
    attempts.finish_turn("fix-4")  # its dialog is answered, and it goes back to work
    attempts.wait_for_messages("fix-4", ["work on the cart", {"interrupted": True}])
    assert source.head == head

    nonet.send_request(MergePanes("fix-2", MergeOptions()))
    assert len(nonet.list_panes()) == 4, "a merge without a pick removes nothing"
    nonet.send_request(ReusePane("fix-1", "next"))
    assert len(attempts.get_results()) == 3


def test_attempts_are_combined_by_file_or_by_an_agent_and_reviewed_by_another(attempts, nonet, source):
    attempts.create_attempts(2, angles=["Be small."])
    attempts.get_clone("fix-2").run_git("mv", "README.md", "READ.md")
    attempts.end_turn("fix-1", {"cart.py": "good\n", "a/one": "1\n", "b": "file\n"})
    attempts.end_turn("fix-2", {"cart.py": "bad\n", "a/two": "2\n", "b/c": "folder\n"})
    attempts.wait_for_results("passed", "failed")
    for first_path, second_path, code in [
        (b"cart.py", b"cart.py", "overlapping_paths"),
        (b"b", b"b/", "overlapping_paths"),
        (b"a", b"../x", "path_not_changed"),
    ]:
        with raises_code(code):
            nonet.send_request(
                CombineAttempts(
                    "fix", taken_paths=[TakenPath("fix-1", first_path), TakenPath("fix-2", second_path)]
                )
            )

    nonet.run_command(
        "combine", "fix", "best", "--take", "fix-1:./cart.py", "--take", "fix-2:a", "--take", "fix-2:READ.md"
    )
    status = attempts.get_clone("best").run_git("status", "--short", "-uall").splitlines()
    assert status == [" D README.md", " M cart.py", "?? READ.md", "?? a/two"]
    attempts.wait_for_results("passed", "failed", "passed")
    assert attempts.read_received_messages("best") == []

    joined = attempts.get_clone(nonet.send_request(CombineAttempts("fix-1,fix-2", prompt="Keep it short.")))
    attempts.wait_for_state("fix-combined", "working")
    [message] = attempts.read_received_messages("fix-combined")
    assert message.startswith("work on the cart\n\nOther agents") and message.endswith("Keep it short.")
    assert joined.run_git("status", "--short") == ""
    joined.run_git("apply", ".nonet-attempts/fix-2.patch")
    assert joined.read_file("b/c") == "folder\n"

    fork = attempts.get_clone(nonet.send_request(CritiquePane("fix-1")))
    nonet.send_request(WaitForState("fix-1-review", ["idle"]))
    assert "work on the cart" in attempts.read_received_messages("fix-1-review")[0]
    assert fork.read_file("a/one") == "1\n" and "+good" in fork.read_file(".nonet-attempts/fix-1.patch")
    assert not any(pane.changes.conflicts for pane in nonet.list_panes().values())


def test_each_repository_has_its_own_rivals_and_a_layout_keeps_them(nonet, source, tmp_path):
    other = Repository.create(tmp_path / "api", {"a": "a\n"})
    other.run_git("switch", "-qc", "trunk")
    request = CreatePanes("bump", "shell:2", repos=[source.path, other.path])
    assert nonet.send_request(request) == ["bump-1", "bump-2", "bump-3", "bump-4"]
    nonet.send_request(SaveLayout("bumps"))
    nonet.send_request(RemovePanes("bump"))
    nonet.send_request(LoadLayout("bumps"))
    assert nonet.send_request(PickAttempt("bump-3")) == ["bump-4"]
    assert nonet.run_command("run", "bump", "--", "touch", "new") == ""
    nonet.send_request(WaitForState("bump-3", ["idle"]))
    nonet.send_request(MergePanes("bump-3", MergeOptions()))
    assert other.read_committed_file("new", "trunk") == "" and list(nonet.list_panes()) == [
        "bump-1",
        "bump-2",
        "bump-3",
    ]
    assert nonet.run_expecting_error("new", "BUMP").code == "name_taken"


def test_invalid_request_creates_no_pane(nonet, source, tmp_path):
    for options, code in [
        ({"agents": "shell:1000"}, "too_many_panes"),
        ({"agents": "shell:2,cladue"}, "agent_not_found"),
        ({"repos": [source.path, tmp_path / "nowhere"]}, "directory_not_found"),
        ({"agents": "shell:2", "race": True}, "no_check"),
        ({"preset": "none"}, "preset_not_found"),
        ({"tasks": [Task("x")] * 100}, "too_many_panes"),
        ({"sandbox": True, "here": True}, "conflicting_options"),
    ]:
        with raises_code(code):
            nonet.send_request(CreatePanes("fix", **options))
    assert not nonet.list_panes() and not list(paths.get_data_directory().glob("sources/*/clones/*"))


def test_panes_without_a_name_or_a_task_are_no_group(nonet):
    nonet.send_request(CreatePanes(agents="shell:2"))
    assert {
        (pane.group, nonet.load_record(pane.name).rival_group_id) for pane in nonet.list_panes().values()
    } == {("", "")}
    request = CreatePanes(agents="shell:2", prompt="true")
    assert [nonet.send_request(request), nonet.send_request(request)] == [
        ["true-1", "true-2"],
        ["true2-1", "true2-2"],
    ]
