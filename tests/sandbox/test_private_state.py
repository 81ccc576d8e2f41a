"""The agent's state and variables in a sandbox, and what nonet reads from that state."""

import json
import os

import pytest

from nonet.agents.requests.content import describe_call
from nonet.model.approval import ToolCall
from nonet.protocol.panes import RestartPanes
from nonet.sandbox.login import take_refreshed_tokens
from nonet.sandbox.mark import mark_sandboxed
from nonet.util.paths import SANDBOX_STATE_DIRECTORY_NAME, create_private_directory, get_source_directory
from nonet.util.untrusted_files import read_file_end
from tests.sandbox.probe import PROFILE, run_in_agent_shell, write_config
from tests.support.repository import Repository
from tests.support.waiting import wait_until


@pytest.fixture
def user_state(home):
    (state := Repository(home / ".probe")).write_file("conversations/other-project", "private")
    state.write_file("settings.json", "{}")
    state.write_file("skills/one", "skill")
    state.write_file("login.json", '{"accessToken": "first", "account": "me"}')
    return state


def test_agent_has_its_login_and_read_only_settings_but_no_other_conversation(
    nonet, user_state, create_sandboxed_pane
):
    script = "cd ~/.probe; ls; cat skills/one\n"
    script += "for f in settings.json skills/new hook; do touch $f && echo ' '$f; done"

    output = run_in_agent_shell(nonet, create_sandboxed_pane(), script)

    assert output.split() == ["login.json", "settings.json", "skills", "starts", "skill", "hook"]
    assert not (user_state.path / "hook").exists()


def test_refreshed_token_passes_both_ways_and_nothing_else_leaves(nonet, user_state, create_sandboxed_pane):
    clone, login = create_sandboxed_pane(), '{"accessToken": "second", "account": "other", "command": "x"}'

    run_in_agent_shell(nonet, clone, f"cd ~/.probe; echo '{login}' > new; mv new login.json")
    wait_until(lambda: "second" in user_state.read_file("login.json"))
    assert json.loads(user_state.read_file("login.json")) == {"accessToken": "second", "account": "me"}

    user_state.write_file("login.json", '{"accessToken": "third"}')
    wait_until(lambda: "third" in run_in_agent_shell(nonet, clone, "cat ~/.probe/login.json"))


def test_symlink_at_a_mount_point_is_replaced(nonet, user_state, create_sandboxed_pane, home):
    (user_state.path / "settings.json").unlink()
    clone = create_sandboxed_pane()
    run_in_agent_shell(nonet, clone, f"ln -s /oldroot{home}/created ~/.probe/settings.json")
    user_state.write_file("settings.json", "{}")

    nonet.send_request(RestartPanes("box"))

    assert run_in_agent_shell(nonet, clone, "cat ~/.probe/settings.json") == "{}"
    assert not (home / "created").exists()


def test_only_listed_variables_enter_a_sandbox(nonet, create_sandboxed_pane):
    os.environ.update(DEPLOY_TOKEN="leak", PROBE_KEY="profile", CHOSEN="setting")
    write_config(f'[sandbox]\nenv = ["CHOSEN"]\n{PROFILE}')

    output = run_in_agent_shell(nonet, create_sandboxed_pane(), "env; cat /proc/*/environ /proc/*/cmdline")

    assert [word in output for word in ("=leak", "PROBE_KEY=profile", "CHOSEN=setting")] == [
        False,
        True,
        True,
    ]
    assert "PROBE_KEY" not in nonet.run_command("run", "box", "--", "env")


def test_token_that_is_not_a_plain_value_is_not_taken():
    base = {"oauth": {"refreshToken": "a", "expiresAt": 1, "accessToken": "b"}}
    changed = {"oauth": {"refreshToken": "$(x)", "expiresAt": 2, "accessToken": {"url": "x"}}}

    assert take_refreshed_tokens(base, changed) == {"oauth": base["oauth"] | {"expiresAt": 2}}


def test_no_directory_link_leads_a_read_out_of_the_private_state(tmp_path, user_state):
    (root := tmp_path / SANDBOX_STATE_DIRECTORY_NAME).mkdir()
    (root / "conversations").symlink_to(user_state.path / "conversations")
    (root / "own").write_text("own")

    assert [read_file_end(root / name) for name in ("conversations/other-project", "own")] == [b"", b"own"]


def test_request_from_a_sandbox_shows_no_file_outside_its_clone(source, user_state):
    clone = create_private_directory(get_source_directory(source.path) / "clones/box-0123abcd")
    mark_sandboxed(clone, [])
    (clone / "link").symlink_to(user_state.path / "conversations/other-project")

    content = describe_call(ToolCall("1", "Write", {"file_path": "link", "content": "new"}), clone, clone)

    assert content.blocks and "private" not in "".join(block.text for block in content.blocks)
