"""Commands that list agent profiles, set directory trust, and explain a pane's state."""

import os

import click

from nonet.cli.options import json_option, pane_argument, session_command
from nonet.cli.output import print_json, print_table
from nonet.cli.requests import send_request
from nonet.config.profiles import load_profiles
from nonet.config.user import load_config
from nonet.presentation.explanation import describe_detection
from nonet.protocol.agents import ExplainState, SetDirectoryTrust
from nonet.util.text import escape_control_characters
lazy from nonet.presentation.json_output import build_explanation_json

_SCREEN_LINE_COUNT = 12


@session_command("explain")
@pane_argument
@json_option
def explain_state(pane: str, as_json: bool) -> None:
    """Explain how a pane's state was detected, and show the observed signals."""
    explanation = send_request(ExplainState(pane))
    if as_json:
        print_json(build_explanation_json(explanation))
        return
    click.echo(f"{explanation.pane} ({escape_control_characters(explanation.agent)})")
    rows = describe_detection(explanation)
    if explanation.observation:
        lines = "\n".join(explanation.observation.lines).rstrip().split("\n")[-_SCREEN_LINE_COUNT:]
        rows += [
            ("" if index else "screen", f"| {escape_control_characters(line)}")
            for index, line in enumerate(lines)
        ]
    for label, value in rows:
        click.echo(f"  {click.style(f'{label:9}', dim=True)}{value}".rstrip())


@session_command("agents")
@click.option(
    "--trust/--no-trust",
    "trust",
    default=None,
    help="Answer yes to agents' directory trust dialogs in every clone of this repository, or stop that.",
)
def list_agents(trust: bool | None) -> None:
    """List the agents that nonet knows, or answer their directory trust question."""
    if trust is not None:
        source = escape_control_characters(str(send_request(SetDirectoryTrust(trust), create=True)))
        click.echo(f"Agents {'now trust' if trust else 'will ask in'} each new clone of {source}.")
        return
    rows = [
        (
            escape_control_characters(profile.name),
            "yes" if profile.is_installed(os.environ) else "no",
            profile.tried or ("-" if profile.plain else "untried"),
            "yes" if profile.resume else "no",
            escape_control_characters(profile.label),
        )
        for profile in load_profiles(load_config().agents).values()
    ]
    print_table([("NAME", "INSTALLED", "TRIED", "RESUMES", ""), *rows])
