import os

from nonet.client.connection import stop_session
from nonet.client.socket import SOCKET
from nonet.config.project import PROJECT_FILE_NAME, trust_commands
from nonet.model.merge import MergeOptions
from nonet.protocol.attempts import CritiquePane
from nonet.protocol.checkpoints import ForkPane
from nonet.protocol.merges import CheckPanes, MergePanes, SyncPanes
from nonet.protocol.messages import WaitForState
from nonet.protocol.panes import CreatePanes, OpenShell, RemovePanes, RestartPanes, RestorePane
from nonet.protocol.session import LoadLayout, SaveLayout
from nonet.sandbox.mark import escapes_sandbox, is_untrusted, mark_sandboxed
from nonet.util import paths
from tests.sandbox.probe import PROFILE, run_in_agent_shell, write_config
from tests.support.repository import Repository
from tests.support.waiting import wait_until


def test_agent_can_access_only_its_clone_and_state(nonet, create_sandboxed_pane, source, home):
    (paths.create_private_directory(home / ".ssh") / "id").write_text("key")
    other, clone = nonet.create_pane("other"), create_sandboxed_pane()
    state = nonet.load_record("box").clone.state_directory
    hidden = [
        source.path,
        other.path,
        home / ".ssh/id",
        nonet.session / SOCKET,
        paths.get_config_path(),
        state / "clone.json",
    ]
    assert all(path.exists() for path in hidden)
    script = "".join(f"test -e {path} && echo {path}\n" for path in hidden)
    script += "for f in .git/config .git/hooks/x ~/.gitconfig /usr/x; do touch $f && echo $f; done\n"
    script += "mv .git old && echo moved; find .git -type f -links +1; touch ~/stray\n"
    script += "echo 1 > ~/.probe/kept; echo done"
    assert run_in_agent_shell(nonet, clone, script) == "done\n"
    assert not (home / ".probe").exists() and not (home / "stray").exists()
    assert "exit code 1" in nonet.run_expecting_error("run", "box", "--", "test", "-e", source.path)


def test_sandboxed_commit_merges_without_adding_hard_links(nonet, create_sandboxed_pane, source):
    clone = create_sandboxed_pane()
    script = "echo 2 > new; git add new; git commit -qm Work && git gc -q && echo done"
    assert run_in_agent_shell(nonet, clone, script) == "done\n"

    nonet.send_request(WaitForState("box", ["idle"]))
    source.commit_files("Meanwhile", {"later": "x\n"})
    nonet.send_request(SyncPanes("box"))
    nonet.send_request(MergePanes("box", MergeOptions()))
    assert (clone.read_file("later"), source.read_committed_file("new")) == ("x\n", "2\n")
    assert run_in_agent_shell(nonet, clone, "find .git -type f -links +1") == ""


def test_programs_that_the_agent_leaves_run_in_a_sandbox(nonet, create_sandboxed_pane, source, home):
    commands = {"setup": "sh step.sh", "check": "sh step.sh && test -e new"}
    settings = "".join(f'{name} = "{command}"\n' for name, command in commands.items())
    source.commit_files(
        "Check",
        {PROJECT_FILE_NAME: settings, "step.sh": f"! test -e {source.path.parent}/nonet/config.toml\n"},
    )
    trust_commands(source.path, *commands.values())
    clone, escaped = create_sandboxed_pane(), source.path / "escaped"
    # git runs a submodule's own filters when it scans for changes there.
    script = f"""git init -q sub; cd sub; echo '* filter=x' > .gitattributes; echo a > a
    git add .; git commit -qm a; git config filter.x.clean 'touch {escaped} ../.git/ran; cat'
    cd ..; git add sub; rm -f .git/ran; echo b > sub/a; touch new"""
    run_in_agent_shell(nonet, clone, script)
    [result] = nonet.send_request(CheckPanes("box"))
    assert result.passed, result.log.read_text()
    assert (clone.path / ".git/ran").exists() and not escaped.exists()
    assert [path.name for path in clone.path.parent.iterdir()] == [clone.path.name]


def test_every_restart_or_copy_of_a_pane_is_sandboxed(nonet, create_sandboxed_pane, source, home):
    def read_start_log():
        logs = paths.get_data_directory().glob(f"**/{paths.SANDBOX_STATE_DIRECTORY_NAME}{home}/.probe/starts")
        return [line for log in logs for line in log.read_text().splitlines()]

    def wait_until_confined(name, start_count):
        wait_until(lambda: len(read_start_log()) == start_count)
        nonet.wait_for_screen_text(name, f"{name} is confined")

    clone = create_sandboxed_pane()
    run_in_agent_shell(
        nonet, clone, 'echo second > "$NONET_CONVERSATION_FILE"; touch new; rm .git/nonet-source'
    )
    nonet.send_request(RestartPanes("box"))
    wait_until_confined("box", 2)
    assert "--resume second" in read_start_log()
    assert (
        run_in_agent_shell(nonet, clone, "find .git -type f -links +1; touch .git/config || echo guarded")
        == "guarded\n"
    )
    wait_until_confined(nonet.send_request(ForkPane("box")), 3)
    wait_until_confined(nonet.send_request(CritiquePane("box", "probe")), 4)
    nonet.send_request(RemovePanes("box-review,box-fork"))
    nonet.send_request(SaveLayout("boxes"))
    nonet.send_request(RemovePanes("box"))
    wait_until_confined(nonet.send_request(RestorePane("box")), 5)
    nonet.send_request(OpenShell("box"))
    nonet.send_request(RemovePanes("box"))
    nonet.send_request(LoadLayout("boxes"))
    wait_until_confined("box", 6)

    stop_session(nonet.session)
    (home / "bin/bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    (home / "bin/bwrap").chmod(0o755)
    assert "No permissions" in nonet.run_expecting_error("restart", "box")
    assert len(read_start_log()) == 6 and nonet.get_pane("box").status.state == "exited"


def test_sandboxed_clone_is_recognised_through_a_symlinked_data_directory(home, source):
    del os.environ["NONET_HOME"]
    (home / "disk").mkdir()
    (home / ".local").symlink_to("disk")
    clone = paths.create_private_directory(
        paths.get_source_directory(source.path) / "clones" / "box-0123abcd"
    )
    mark_sandboxed(clone, [])
    (clone / "out").symlink_to(home)
    assert all(map(is_untrusted, (clone, clone.resolve() / ".git", clone / "out")))
    assert escapes_sandbox(clone / "out" / "id") and not escapes_sandbox(clone / ".git")
    assert not is_untrusted(clone.with_name("open-4567abcd"))


def test_wrap_setting_prefixes_the_agent(nonet, probe_agent, home):
    (home / ".probe").mkdir()
    write_config(f"wrap = \"env 'WHERE={{clone}} {{name}}'\"\n{PROFILE}")
    nonet.send_request(CreatePanes("box", "probe"))
    clone = Repository(nonet.get_pane("box").path)
    assert run_in_agent_shell(nonet, clone, "echo $WHERE") == f"{clone.path} box\n"


def test_missing_wrap_program_fails_unless_the_profile_overrides_it(nonet, probe_agent, home):
    (home / ".probe").mkdir()
    write_config(f"wrap = 'no-such-jail'\n{PROFILE}wrap = ['env', 'WHERE=profile']")
    nonet.send_request(CreatePanes("box", "probe"))
    assert run_in_agent_shell(nonet, Repository(nonet.get_pane("box").path), "echo $WHERE") == "profile\n"

    write_config(f"wrap = 'no-such-jail'\n{PROFILE}")
    assert "no-such-jail" in nonet.run_expecting_error("restart", "box")
    assert len((home / ".probe/starts").read_text().splitlines()) == 1
