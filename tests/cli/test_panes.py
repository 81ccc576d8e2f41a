import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from nonet.util import paths
from tests.support.repository import Repository
from tests.support.waiting import wait_until


def test_a_pane_runs_its_command_in_its_own_clone_with_the_callers_environment(source, nonet):
    script = (
        'echo "$NONET_PANE $SECRET ${TMUX-none} ${GIT_DIR-none}"; git rev-parse --show-toplevel >where; cat'
    )
    caller_environment = {"SECRET": "hunter2", "TMUX": "outer", "GIT_DIR": str(source.path / ".git")}

    assert nonet.run_command("new", "tax", "--", "sh", "-c", script, env=caller_environment) == "tax\n"

    nonet.wait_for_screen_text("tax", "tax hunter2 none none")
    nonet.wait_for_pane("tax", lambda pane: pane.changes.files == 1)
    [pane] = nonet.run_json("ls")
    assert (
        Repository(pane["path"]).read_file("where") == nonet.run_command("path", "1") == f"{pane['path']}\n"
    )
    assert (pane["repo"], pane["target"], pane["added"], pane["exit_code"]) == (
        str(source.path),
        "main",
        1,
        None,
    )
    assert source.run_git("status", "--short") == ""
    assert b"hunter2" not in (nonet.session / "session.json").read_bytes()


def test_an_exited_pane_keeps_its_screen_and_restarts_in_the_same_clone(nonet):
    nonet.create_pane("once", "sh", "-c", "echo x >>runs; echo run $(wc -l <runs); exit 3")
    nonet.wait_for_pane("once", lambda pane: pane.exit_code == 3)
    assert nonet.run_command("read", "once") == "run 1\n"

    nonet.run_command("restart", "once")

    nonet.wait_for_screen_text("once", "run 2")
    assert nonet.run_command("read", "once", "--history") == "run 1\nrun 2\n"


def test_restart_terminates_daemonized_descendants(nonet):
    daemon_script = (
        "import os,signal as s; os.setsid(); s.pthread_sigmask(0, (1, 15)); print('up'); s.pause()"
    )
    nonet.create_pane(
        "tree",
        "sh",
        "-c",
        f'test -e once && exec cat; touch once; python -c "{daemon_script}" & sleep 999 & wait',
    )
    nonet.wait_for_screen_text("tree", "up")
    descendants = psutil.Process(nonet.get_pane("tree").pid).children(recursive=True)

    nonet.run_command("restart", "--all")

    assert len(descendants) == 2
    wait_until(
        lambda: not any(process.is_running() and process.status() != "zombie" for process in descendants)
    )


def test_run_labels_each_panes_output_and_fails_if_one_does(nonet):
    nonet.create_pane("a").write_file("flag", "yes\n")
    nonet.create_pane("b")
    result = nonet.run_unchecked("run", "--all", "--", "cat", "flag")
    assert (result.returncode, result.stderr) == (1, "a: exit 0, b: exit 1\n")
    assert "a | yes\n" in result.stdout
    assert nonet.run_command("run", "a", "--", "cat", "flag") == "yes\n"


def test_shell_starts_in_the_clone_with_the_pane_variables(nonet):
    clone = nonet.create_pane("a")
    assert nonet.run_command("shell", "a", stdin="pwd -P; echo $NONET_PANE") == f"{clone.path}\na\n"


def test_log_records_a_pane_across_rename_and_move(nonet):
    clone = nonet.create_pane("a", options=["-p", "first task"])
    nonet.run_command("rename", "a", "tax")
    nonet.run_command("move", "tax", "bugs:4")
    assert nonet.run_command("path", "bugs:4") == f"{clone.path}\n"
    nonet.run_command("rm", "tax")
    entries = [(entry["kind"], entry["text"]) for entry in nonet.run_json("log", "tax")]
    assert {("created", "first task"), ("renamed", "a to tax"), ("removed", "")} <= set(entries)


def test_concurrent_commands_share_one_server(nonet):
    with ThreadPoolExecutor(20) as pool:
        names = list(pool.map(lambda _: nonet.run_command("new", "--", "cat").strip(), range(20)))

    panes = nonet.list_panes().values()
    assert sorted(names) == sorted(pane.name for pane in panes) == sorted(set(names))
    assert len({(pane.lane, pane.slot) for pane in panes}) == 20
    assert {psutil.Process(pane.pid).ppid() for pane in panes} == {nonet.welcome.keeper_pid}


def test_invalid_input_creates_no_pane(source, nonet, tmp_path):
    nonet.create_pane("taken")
    (empty := tmp_path / "empty").mkdir()
    assert nonet.run_expecting_error("new", cwd=empty).code == "not_a_repository"
    for arguments, code, value in [
        (["new", "taken"], "name_taken", "taken"),
        (["new", "../x"], "invalid_name", "../x"),
        (["new", "-a", "claude"], "program_not_found", "claude"),
        (["new", "-a", "cluade"], "agent_not_found", "claude?"),
        (["new", "-a", "shell:0"], "invalid_agent_count", "shell:0"),
        (["new", "-a", "shell:1000"], "too_many_panes", "99"),
        (["new", "--repo", ".", "--repo", "nowhere"], "directory_not_found", "nowhere"),
        (["new", "--dir", "../up"], "invalid_subdirectory", "../up"),
        (["new", "--", "no-such-program"], "program_not_found", "no-such-program"),
        (["read", "takn"], "pane_not_found", "taken?"),
    ]:
        error = nonet.run_expecting_error(*arguments)
        assert (error.code, value in error) == (code, True), error
    for config, code, value in [
        ('theme = "dark"\nagent = \n', "invalid_toml", "config.toml, line 2"),
        ("histroy = 5\n", "unknown_setting", "history?"),
    ]:
        paths.get_config_path().write_text(config)
        error = nonet.run_expecting_error("new")
        assert (error.code, value in error) == (code, True), error
    assert list(nonet.list_panes()) == ["taken"]
    assert len(os.listdir(paths.get_source_directory(source.path) / "clones")) == 1


@pytest.mark.parametrize(
    ("arguments", "status", "code", "value"),
    [
        (["ls", "-s", "nosuch"], 1, "session_not_found", "nosuch"),
        ([], 1, "no_terminal", "nonet ls"),
        (["restrat"], 2, "usage", "restart?"),
    ],
)
def test_invalid_invocation_is_rejected(nonet, arguments, status, code, value):
    error = nonet.run_expecting_error(*arguments, status=status)
    assert (error.code, value in error) == (code, True), error


def test_state_under_a_long_path_is_private(nonet, tmp_path, monkeypatch):
    monkeypatch.setenv("NONET_HOME", str(home := tmp_path / ("long" * 40)))
    nonet.create_pane("a")
    modes = {path.stat().st_mode & 0o077 for path in (home, nonet.session, nonet.session / "socket")}
    nonet.run_command("stop")
    assert modes == {0}


@pytest.mark.parametrize("arguments", [["ls"], ["send", "--help"]])
def test_commands_import_no_slow_modules(nonet, arguments):
    nonet.list_panes()
    imported = nonet.run_unchecked(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "msgspec" in modules
    assert not modules & {"textual", "pyghostty", "git", "asyncio", "pygments"}
