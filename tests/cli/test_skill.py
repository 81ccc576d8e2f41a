import re

import click
from click.testing import CliRunner

from nonet.cli.main import nonet


def test_skill_names_only_existing_commands_and_options():
    text = CliRunner().invoke(nonet, ["skill"]).output
    commands = re.findall(r"(?:^|`|&& )nonet ([a-z]+)((?:(?! -- )[^`#|&\n])*)", text, re.MULTILINE)

    assert ("transcript", "--last") in {(name, word) for name, words in commands for word in words.split()}
    for name, words in commands:
        command = nonet.get_command(click.Context(nonet), name)
        options = {option for parameter in command.params for option in parameter.opts}
        assert set(re.findall(r" (--?[a-z]+)", words)) <= options, name
