"""A clone's life cycle, through the real server and commands."""

import json
import shutil

import psutil

from nonet.model.agent import AgentState
from nonet.protocol.checkpoints import ListCheckpoints
from tests.support.waiting import wait_until

READY_COMMAND = ("sh", "-c", 'echo "ready on $PORT with $(cat built)"; cat')


def wait_for_detail(nonet, name, text):
    nonet.wait_for_pane(name, lambda pane: text in pane.status.detail)


def wait_for_idle(nonet, name):
    nonet.wait_for_pane(name, lambda pane: pane.status.state is AgentState.IDLE)


def test_turn_checkpoint_can_be_rewound_forked_and_reused(source, nonet, tmp_path):
    work = f'echo "$NONET_PANE" >>tax.py; until test -e {tmp_path}/done; do echo busy; sleep 0.2; done; cat'
    clone = nonet.create_pane("tax", "sh", "-c", work)
    nonet.wait_for_pane("tax", lambda pane: pane.status.state is AgentState.WORKING)
    assert nonet.run_expecting_error("rewind", "tax", "1").code == "pane_busy"
    (tmp_path / "done").touch()
    wait_for_idle(nonet, "tax")
    checkpoints = nonet.run_json("checkpoints", "tax")
    assert [(entry["id"], entry["reason"]) for entry in checkpoints] == [("1", "start"), ("2", "turn")]
    assert "+tax\n" in nonet.run_command("checkpoints", "tax", "--show", "2")

    assert "nonet rewind tax 3" in nonet.run_command("rewind", "tax", "1")
    assert not (clone.path / "tax.py").exists()
    assert nonet.get_pane("tax").changes.files == 0

    assert nonet.run_command("fork", "tax", "--from", "2") == "tax-fork\n"
    nonet.wait_for_pane("tax-fork", lambda pane: pane.changes.added == 2)

    clone.write_file("old.py", "")
    source.commit_files("Meanwhile", {"news.py": "news\n"})
    nonet.run_command("reuse", "tax", "login")
    nonet.wait_for_pane("login", lambda pane: pane.changes.files == 1 and pane.changes.added == 1)
    assert (clone.read_file("tax.py"), clone.read_file("news.py")) == ("login\n", "news\n")


def test_unreadable_clone_clears_conflicts_and_review_mark(nonet):
    first, second = nonet.create_pane("first"), nonet.create_pane("second", "true")
    first.write_file("cart.py", "first\n")
    second.write_file("cart.py", "second\n")
    nonet.wait_for_pane("second", lambda pane: pane.changes.conflicts and pane.changes.to_review)

    (second.path / ".git").rename(second.path.parent / "moved.git")

    nonet.wait_for_pane("second", lambda pane: not pane.changes.conflicts and not pane.changes.to_review)
    nonet.wait_for_pane("first", lambda pane: not pane.changes.conflicts)


def test_pane_with_stash_is_not_landed_until_stash_is_dropped(nonet):
    clone = nonet.create_pane("tax", "true")
    clone.write_file("cart.py", "stashed\n")
    clone.run_git("stash")
    clone.write_file("tax.py", "merged\n")
    nonet.run_command("merge", "tax")

    nonet.wait_for_pane("tax", lambda pane: not pane.changes.files)
    [row] = nonet.run_json("ls")
    assert (row["landed"], row["problem"]) == (False, "Not in the diff: stash@{0}")

    clone.run_git("stash", "drop")
    nonet.wait_for_pane("tax", lambda pane: pane.changes.landed and not pane.changes.problem)


def test_removed_clone_is_restored_from_trash(source, nonet):
    source.commit_files("Ignore", {".gitignore": "*.log\n"})
    clone = nonet.create_pane("tax")
    port = nonet.get_pane("tax").changes.port
    clone.write_file("tax.py", "work\n")
    clone.write_file("run.log", "ignored\n")

    nonet.run_command("rm", "tax")
    assert not clone.path.exists()
    assert [entry["name"] for entry in nonet.run_json("trash")] == ["tax"]
    assert nonet.send_request(ListCheckpoints("tax"))[-1].reason == "remove"
    assert "Kept tax" in nonet.run_command("gc")
    nonet.run_command("restore", "tax")
    assert (clone.read_file("run.log"), nonet.get_pane("tax").changes.port) == ("ignored\n", port)


def test_deleted_clone_is_restored_from_last_checkpoint(nonet):
    clone = nonet.create_pane("tax")
    clone.write_file("tax.py", "work\n")
    nonet.run_command("restart", "tax")

    shutil.rmtree(clone.path)
    nonet.wait_for_pane("tax", lambda pane: "Restart the pane" in pane.changes.problem)
    nonet.run_command("restart", "tax")
    nonet.wait_for_pane("tax", lambda pane: (pane.changes.files, pane.changes.problem) == (1, ""))
    assert clone.read_file("tax.py") == "work\n"


def test_gc_frees_an_old_pane_whose_work_can_still_be_restored(nonet):
    clone = nonet.create_pane("tax", "sh", "-c", "echo work >>tax.py")
    nonet.wait_for_pane("tax", lambda pane: pane.status.state is AgentState.EXITED)
    assert nonet.send_request(ListCheckpoints("tax"))[-1].added == 1
    nonet.run_command("rm", "tax")
    nonet.run_command("stop")
    saved = json.loads((next(nonet.session.glob("panes/*/pane.json"))).read_text())
    saved["data"]["removed_at"] -= 31 * 86400
    (next(nonet.session.glob("panes/*/pane.json"))).write_text(json.dumps(saved))

    assert nonet.run_command("gc", "--dry-run").startswith("Would free tax")
    assert nonet.run_command("gc").startswith("Freed tax")
    nonet.run_command("restore", "tax")
    wait_until(lambda: clone.read_file("tax.py") == "work\nwork\n")


def test_setup_waits_for_approval_and_runs_once(source, nonet):
    source.commit_files("Configure", {".nonet.toml": 'setup = "echo built >>built"\n'})
    assert "nonet trust" in nonet.run_unchecked("new", "tax", "--", *READY_COMMAND).stderr
    pane = nonet.get_pane("tax")
    assert pane.status.state is AgentState.BLOCKED
    assert not (pane.path / "built").exists()

    assert "echo built >>built" in nonet.run_command("trust")
    nonet.wait_for_screen_text("tax", f"ready on {pane.changes.port} with built")
    nonet.run_command("restart", "tax")
    assert (pane.path / "built").read_text() == "built\n"


def test_a_failed_setup_offers_a_shell_and_a_retry(source, nonet):
    source.commit_files("Configure", {".nonet.toml": 'setup = "cat built"\n'})
    nonet.run_command("trust")
    nonet.create_pane("tax", *READY_COMMAND)
    wait_for_detail(nonet, "tax", "setup failed (exit 1)")
    assert "No such file" in nonet.read_screen("tax")

    terminal = nonet.open_app()
    terminal.send_keys("s")
    nonet.wait_for_pane("tax", lambda pane: pane.pid)
    terminal.send_keys("echo by hand >built; exit\r")
    nonet.wait_for_pane("tax", lambda pane: not pane.pid)
    terminal.send_keys("r")
    nonet.wait_for_screen_text("tax", "with by hand")


def test_concurrent_setups_are_limited_and_survive_server_crash(source, nonet, tmp_path):
    script = f"echo once >>built; until test -e {tmp_path}/go; do sleep 0.1; done"
    source.commit_files("Configure", {".nonet.toml": f'setup = "{script}"\n'})
    nonet.run_command("trust")
    nonet.run_command("new", "job", "-a", "shell:4")
    wait_until(lambda: sum(bool(pane.pid) for pane in nonet.list_panes().values()) == 3)
    assert [pane.status.state for pane in nonet.list_panes().values()].count(AgentState.QUEUED) == 1

    nonet.kill_server()
    (tmp_path / "go").touch()
    panes = wait_until(
        lambda: all(pane.launched for pane in nonet.list_panes().values()) and nonet.list_panes()
    )
    assert {(pane.path / "built").read_text() for pane in panes.values()} == {"once\n"}
    assert len({pane.changes.port for pane in panes.values()}) == 4


def test_watcher_survives_worker_crash_and_moved_source(source, nonet):
    clone = nonet.create_pane("tax")
    server = psutil.Process(nonet.welcome.server_pid)
    [worker] = [child for child in server.children() if "worker" in " ".join(child.cmdline())]
    worker.kill()
    clone.write_file("tax.py", "work\n")
    nonet.wait_for_pane("tax", lambda pane: pane.changes.files == 1)

    moved = source.path.rename(source.path.with_name("moved"))
    assert wait_until(lambda: "no longer at" in nonet.run_command("ls", cwd=clone.path))
    nonet.run_command("rm", "tax", cwd=clone.path.parent)
    source.path.symlink_to(moved)
    nonet.directory = clone.path.parent
    nonet.run_command("restore", "tax")
    nonet.run_command("wait", "tax")
    nonet.run_command("merge", "tax")
    assert (moved / "tax.py").exists()


def test_init_writes_only_with_write_option(source, nonet):
    source.commit_files("Rust", {"Cargo.toml": ""})
    assert 'check = "cargo test"' in nonet.run_command("init")
    assert not (source.path / ".nonet.toml").exists()
    assert nonet.run_command("init", "--write") == source.read_file(".nonet.toml")
    assert ".nonet.toml" in nonet.run_expecting_error("init", "--write")
