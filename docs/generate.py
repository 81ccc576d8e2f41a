"""Generates docs/keys.md and docs/commands.md from the program's tables: `python -m docs.generate`."""

from pathlib import Path

import click

from nonet.app.actions import SECTIONS
from nonet.app.input.keymap import Keymap, format_key
from nonet.app.screen_actions import REVIEW_ACTIONS
from nonet.cli import main
from nonet.config.user import Config

DOCS_DIRECTORY = Path(__file__).parent
NOTICE = "<!-- Written by `make docs`. -->"
_COMMON_OPTIONS = ("-s, --session", "-h, --help")


def _format_keys(keys: list[str]) -> str:
    return " ".join(f"`{key}`".replace("|", "\\|") for key in keys)


def generate_keys_page() -> str:
    keymap = Keymap(Config())
    lines = [
        f"{NOTICE}\n# Keys\n",
        "nonet takes one prefix, `Ctrl+\\`, and `Alt+1` to `Alt+9`. Every other key reaches the focused",
        "pane, and so does the prefix if you press it twice. An action with no key is in the palette. To",
        "rebind an action, use its name under [`[keys]`](configuration.md#keys).",
    ]
    for section, actions in SECTIONS.items():
        lines.append(f"\n## {section}\n\n| after the prefix | alone | does | name |\n|---|---|---|---|")
        for action in actions:
            prefixed_keys = _format_keys(keymap.get_prefixed_keys(action.name))
            direct_keys = _format_keys(keymap.get_direct_keys(action.name))
            lines.append(f"| {prefixed_keys} | {direct_keys} | {action.label} | `{action.name}` |")
    lines.append("\n## In the review\n\n| keys | does | name |\n|---|---|---|")
    for action in REVIEW_ACTIONS.values():
        keys = _format_keys([format_key(key) for key in action.keys.split()])
        lines.append(f"| {keys} | {action.label} | `{action.name}` |")
    lines.append("\nThe keys of a pane's history are under [Terminal](terminal.md#history).")
    return "\n".join(lines) + "\n"


def generate_commands_page() -> str:
    root_context = click.Context(
        main.nonet, info_name="nonet", terminal_width=100, **main.nonet.context_settings
    )
    lines = [
        f"{NOTICE}\n# Commands\n",
        "PANE is a name, a slot (`3`) or `LANE:3`. PANES is several, joined by commas, or `--all`.",
        "`-s SESSION` picks a session; inside a pane, `NONET_SESSION` does. The exit status is 0 when done,",
        "1 when refused or failed, and 2 for wrong usage. An error is one line on standard error.",
    ]

    def add_command_help(command: click.Command, parent: click.Context) -> None:
        context = click.Context(command, parent, command.name)
        if isinstance(command, click.Group):
            for subcommand in command.commands.values():
                add_command_help(subcommand, context)
            return
        help_lines = command.get_help(context).splitlines()
        text = "\n".join(line for line in help_lines if not line.lstrip().startswith(_COMMON_OPTIONS))
        lines.append(f"\n### {context.command_path}\n\n```\n{text.removesuffix('Options:').rstrip()}\n```")

    for title, section in main.SECTIONS.items():
        lines.append(f"\n## {title}")
        for name in " ".join(section.values()).split():
            add_command_help(main.nonet.get_command(root_context, name), root_context)
    return "\n".join(lines) + "\n"


PAGES = {"keys.md": generate_keys_page, "commands.md": generate_commands_page}

if __name__ == "__main__":
    for name, generate_page in PAGES.items():
        (DOCS_DIRECTORY / name).write_text(generate_page())
