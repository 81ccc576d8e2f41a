"""Commands, options, settings and actions of a release keep their names. Never edit a release's files."""

import json
import shutil
from pathlib import Path

import click
import pytest

from nonet.cli import main

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*/"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def find_options(command_line):
    """Return every spelling of the options of `command_line`, such as `nonet layout save`."""
    command = main.nonet
    for name in command_line.split()[1:]:
        command = command.get_command(click.Context(command), name)
    return {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}


def test_every_command_keeps_its_options(release):
    for command_line, expected in json.loads((release / "commands.json").read_text()).items():
        assert set(expected) - find_options(command_line) == set(), command_line


def test_every_setting_and_action_name_is_accepted(release, nonet, source, tmp_path):
    (tmp_path / "nonet/themes").mkdir(parents=True)
    shutil.copy(release / "config.toml", tmp_path / "nonet")
    shutil.copy(release / "theme.toml", tmp_path / "nonet/themes/complete.toml")
    shutil.copy(release / "project.toml", source.path / ".nonet.toml")

    report = nonet.run_json("doctor")

    assert [problem for problem in report["problems"] if problem["serious"]] == []
    assert "cat" in report["agents"]
