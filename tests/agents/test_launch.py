import json
import re
import tomllib
from pathlib import Path

import pytest

from nonet.agents.launch import plan_launch, select_model
from nonet.config.profiles import load_profiles

PROFILES = load_profiles({})


def build_argv(profile, directory="/src/shop", **options):
    return plan_launch(profile, {}, directory=Path(directory), state_directory=Path("/state"), **options).argv


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_no_profile_skips_permission_prompts(profile):
    command = " ".join(build_argv(profile, trusted=True))
    assert not re.search("(?i)danger|yolo|yes|bypass|allow|auto|force", command)


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_no_profile_trusts_a_directory_by_default(profile):
    assert not re.search("trust(?!ed_hash)", " ".join(build_argv(profile)))  # That is the hash of a hook.


def test_option_from_the_user_is_never_repeated():
    profiles = load_profiles({"codex": {"args": ["--no-daemon"]}})
    assert build_argv(profiles["codex"]) == build_argv(PROFILES["codex"])


def test_settings_from_the_user_are_merged_with_those_of_the_profile():
    own = {"model": "a", "hooks": {"Stop": ["own"]}}
    users = {"model": "b", "hooks": {"Stop": ["users"]}}
    table = {"args": [f"--settings={json.dumps(users)}"], "track": ["--settings", json.dumps(own)]}

    argv = build_argv(load_profiles({"claude": table})["claude"], prompt="--settings")

    settings = json.loads(argv[argv.index("--settings") + 1])
    assert (settings["model"], settings["hooks"]["Stop"]) == ("b", ["own", "users"])
    assert argv.count("--settings") == 2 and argv[-2:] == ["--", "--settings"]


def test_content_of_a_settings_file_stays_off_the_command_line(tmp_path):
    (tmp_path / "mine.json").write_text('{"env": {"TOKEN": "secret"}}')
    profile = load_profiles({"claude": {"args": ["--settings", "mine.json"]}})["claude"]

    argv = plan_launch(profile, {}, directory=tmp_path, state_directory=tmp_path / "state").argv

    merged_path = Path(argv[argv.index("--settings") + 1])
    assert json.loads(merged_path.read_text()).keys() >= {"env", "hooks"}
    assert merged_path.stat().st_mode & 0o077 == 0
    assert "secret" not in " ".join(argv)


def test_settings_file_in_a_container_is_passed_unchanged():
    table = {"args": ["--settings", "/box/mine.json"], "wrap": ["docker", "exec", "box"]}
    assert build_argv(load_profiles({"claude": table})["claude"])[4:6] == ["--settings", "/box/mine.json"]


def test_prompt_is_neither_an_option_nor_a_template():
    assert build_argv(PROFILES["claude"], prompt="--help {id}")[-2:] == ["--", "--help {id}"]


def test_long_prompt_is_not_passed_as_an_argument():
    assert "--" not in build_argv(PROFILES["claude"], prompt="x" * 100_000)


def test_directory_is_quoted_in_a_toml_argument():
    directory = '/src/a "b" é'
    argument = build_argv(PROFILES["codex"], directory, trusted=True)[-1]
    assert tomllib.loads(argument)["projects"].keys() == {directory}


def test_selected_model_replaces_the_one_in_the_users_arguments():
    profile = load_profiles({"codex": {"args": "-m small --search --model=tiny"}})["codex"]

    assert select_model(profile, "large").args == ["--search", "--model", "large"]
