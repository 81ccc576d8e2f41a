"""The status line that nonet gives claude."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from nonet.agents.detection.rules import detect_state
from nonet.agents.launch import plan_launch
from nonet.config.profiles import load_profiles
from nonet.model.agent import ScreenObservation

USERS_LINE = {"statusLine": {"type": "command", "command": 'echo "mine: $(cat)" # it\'s mine', "padding": 2}}


def run_status_line(tmp_path, *args):
    """Return the status line of a launch with `args`, what it prints, and the input that it saved."""
    profile = replace(load_profiles({})["claude"], args=list(args))
    plan = plan_launch(profile, os.environ, directory=tmp_path, state_directory=tmp_path)
    value = plan.argv[plan.argv.index("--settings") + 1]
    status_line = json.loads(value if value.startswith("{") else Path(value).read_text())["statusLine"]
    result = subprocess.run(
        ["sh", "-c", status_line["command"]], input=rb'"a\n"', env=plan.env, capture_output=True
    )
    return status_line, result.stdout, (tmp_path / "conversation.status").read_bytes()


@pytest.mark.parametrize("name", ["home/.claude/settings.json", ".claude/settings.local.json", ""])
def test_users_command_gets_the_saved_input(tmp_path, name):
    if name:
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(json.dumps(USERS_LINE))

    status_line, output, saved_input = run_status_line(
        tmp_path, *["--settings", json.dumps(USERS_LINE)] * (not name)
    )

    assert (status_line["padding"], output.startswith(b'mine: "a'), saved_input) == (2, True, b'"a\\n"\n')


def test_command_of_excluded_settings_file_is_not_run(tmp_path):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text(json.dumps(USERS_LINE))

    assert run_status_line(tmp_path, "--setting-sources", "user")[1] == b""


@pytest.mark.parametrize("status_rows", [[], [""], ["mine: Opus"]])
@pytest.mark.parametrize(("hint", "state"), [("", "idle"), ("esc to interrupt · ", "working")])
def test_state_is_read_from_screen_with_status_line(status_rows, hint, state):
    lines = ["────", "❯ ", "────", *status_rows, f"  ⏸ manual mode on · {hint}← for agents"]
    observation = ScreenObservation(lines=lines, cursor=(2, 1), reading=True, age=60, quiet=5, was_ready=True)

    detection = detect_state(observation, load_profiles({})["claude"])

    assert (detection.state, detection.source) == (state, "screen")
