import pytest

from nonet.server.core.outer_variables import remove_outer_variables


@pytest.mark.parametrize(
    "env",
    [
        {"CLAUDECODE": "1", "CLAUDE_CODE_MESSAGING_TOKEN": "secret", "GIT_EDITOR": "true"},
        {"CODEX_THREAD_ID": "1", "CODEX_SANDBOX_NETWORK_DISABLED": "1", "NO_COLOR": "1", "PAGER": "cat"},
        {"TMUX": "/tmp/tmux", "KONSOLE_VERSION": "1", "WT_SESSION": "1"},
    ],
)
def test_variables_of_an_outer_agent_or_terminal_are_removed(env):
    assert remove_outer_variables(env) == {}


@pytest.mark.parametrize(
    "env",
    [{"NO_COLOR": "1", "CODEX_HOME": "/codex"}, {"CLAUDE_CODE_USE_BEDROCK": "1", "TMUX_TMPDIR": "/tmp"}],
)
def test_users_settings_are_kept(env):
    assert remove_outer_variables(env) == env


def test_only_the_agents_git_settings_are_removed():
    env = {
        "GEMINI_CLI": "1",
        "GIT_CONFIG_COUNT": "2",
        "GIT_CONFIG_KEY_0": "core.hooksPath",
        "GIT_CONFIG_VALUE_0": "",
    }
    env |= {"GIT_CONFIG_KEY_1": "user.name", "GIT_CONFIG_VALUE_1": "Ann"}

    expected = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Ann"}
    assert remove_outer_variables(env) == expected
