import os

import pytest

from nonet.config.profiles import choose_profile, list_installed_profiles, load_profiles
from nonet.util.errors import ConfigError
from tests.support.errors import raises_code

PROFILES = load_profiles({})
MODEL_OVERRIDE = {"Claude": {"Args": "--model 'big one'"}}


def test_override_changes_one_field_of_a_copy():
    assert load_profiles(MODEL_OVERRIDE)["claude"].build_argv({}) == ["claude", "--model", "big one"]
    assert load_profiles({})["claude"].args == []


def test_like_inherits_from_the_overridden_profile():
    profiles = load_profiles(
        MODEL_OVERRIDE | {"work": {"LIKE": "claude", "env": {"CLAUDE_CONFIG_DIR": "/w"}}}
    )

    assert profiles["work"].build_argv({}) == ["claude", "--model", "big one"]
    assert profiles["work"].rules == PROFILES["claude"].rules


def test_command_of_a_new_profile_defaults_to_its_name():
    assert load_profiles({"goose": {}})["goose"].build_argv({}) == ["goose"]


@pytest.mark.parametrize(
    ("table", "code", "value"),
    [
        ({"comand": "x"}, "unknown_setting", "comand"),
        ({"command": "a 'b"}, "invalid_command", "`command`"),
        ({"command": []}, "empty_command", "`command`"),
        ({"command": " "}, "empty_command", "`command`"),
        ({"like": "cladue"}, "invalid_base_profile", "claude"),
        ({"rules": [{"state": "idle"}]}, "invalid_setting", "`title`"),
        ({"rules": [{"state": "idle", "screen": "("}]}, "invalid_pattern", "'('"),
    ],
)
def test_error_names_the_invalid_profile(table, code, value):
    with raises_code(code, mentioning=value) as raised:
        load_profiles({"mine": table})

    assert raised.type is ConfigError
    assert "config.toml, [agents.mine]" in str(raised.value)


def test_shell_is_the_default_when_no_agent_is_installed():
    assert choose_profile(PROFILES, None, os.environ).name == "shell"


def test_error_for_a_missing_agent_names_its_install_command():
    with raises_code("program_not_found", mentioning="npm install -g @openai/codex"):
        choose_profile(PROFILES, "codex", os.environ)


def test_installed_profiles_list_tested_agents_first(home):
    for name in ("amp", "aider", "codex"):
        (home / "bin" / name).touch(0o755)

    names = [profile.name for profile in list_installed_profiles(PROFILES, os.environ)]

    assert names == ["codex", "aider", "amp", "shell"]
