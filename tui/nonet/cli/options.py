"""Options, arguments and decorators that several commands share."""

import sys
from typing import Any
lazy from collections.abc import Callable

import click

from nonet.cli.completion import SESSION_CONTEXT_KEY, complete_agents, complete_panes, complete_sessions
from nonet.model.addressing import ALL_PANES
from nonet.util import storage

_ALL_PANES_SENTINEL = "\0all"  # click would parse `--all` as an option, and no real argument contains NUL


def set_session_name(name: str | None) -> None:
    if name:
        click.get_current_context().meta[SESSION_CONTEXT_KEY] = name


def get_session_name() -> str | None:
    return click.get_current_context().meta.get(SESSION_CONTEXT_KEY)


def read_text_argument(argument: str) -> str:
    """Return `argument`, or standard input if it is `-`."""
    return storage.read_stream(sys.stdin.buffer, "The input") if argument == "-" else argument


session_option = click.option(
    "-s",
    "--session",
    metavar="SESSION",
    expose_value=False,
    shell_complete=complete_sessions,
    callback=lambda ctx, option, name: set_session_name(name),
    help="The session, if not that of this repository.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
pane_argument = click.argument("pane", shell_complete=complete_panes)


def agent_option[F: Callable[..., Any]](help_text: str) -> Callable[[F], F]:
    return click.option(
        "-a", "--agent", "agent", default="", metavar="AGENT", shell_complete=complete_agents, help=help_text
    )


def session_command[F: Callable[..., Any]](name: str, **settings: Any) -> Callable[[F], click.Command]:
    """Declare the command `name`, with a `--session` option."""
    return lambda function: session_option(click.command(name, **settings)(function))


class PanesCommand(click.Command):
    """A command whose first argument is PANES, or `--all` instead."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        if ALL_PANES in args[:end]:
            args = [_ALL_PANES_SENTINEL, *(arg for arg in args[:end] if arg != ALL_PANES), *args[end:]]
        return super().parse_args(ctx, args)


def panes_command[F: Callable[..., Any]](
    name: str, *, required: bool = True, cls: type[PanesCommand] = PanesCommand, **settings: Any
) -> Callable[[F], click.Command]:
    """Declare the session command `name`, whose first argument is `panes`."""
    panes_argument = click.argument(
        "panes",
        required=required,
        shell_complete=complete_panes,
        callback=lambda ctx, _, value: ALL_PANES if value == _ALL_PANES_SENTINEL else value,
    )
    all_option = click.option(
        ALL_PANES, is_flag=True, expose_value=False, help="Instead of PANES: every pane."
    )
    return lambda function: session_command(name, cls=cls, **settings)(all_option(panes_argument(function)))
