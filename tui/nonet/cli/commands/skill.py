"""The command that prints instructions for an agent that leads other panes."""

from pathlib import Path

import click

_SKILL_PATH = Path(__file__).parents[1] / "skill.md"


@click.command("skill")
def print_skill() -> None:
    """Print instructions with which an agent can lead other panes.

    They are a SKILL.md file, and also work as a part of AGENTS.md or of a prompt.

    \b
      mkdir -p ~/.claude/skills/nonet
      nonet skill > ~/.claude/skills/nonet/SKILL.md
    """
    click.echo(_SKILL_PATH.read_text("utf-8"), nl=False)
