"""The `nonet` command: loads the subcommand, and prints each error as one line."""

import contextlib
import importlib
import io
import sys

import click

from nonet import __version__
from nonet.cli.options import session_option
from nonet.util.errors import (
    InternalError,
    InvalidArgumentError,
    NonetError,
    convert_error,
    format_error,
    format_suggestion,
)
lazy from nonet.cli.commands.attach import attach_session
lazy from nonet.util.logs import get_log_level

# The sections of `--help`, each with the commands of its modules. A module is imported only when needed.
SECTIONS = {
    "Panes": {
        "attach": "attach",
        "new": "new",
        "panes": "ls read restart rename move rm restore log",
        "run": "run shell path",
    },
    "Messages": {
        "inbox": "inbox answer",
        "messages": "send queue wait",
        "failures": "continue",
        "agents": "explain agents",
    },
    "Transcripts": {"transcripts": "transcript search usage"},
    "Work": {
        "diff": "diff",
        "review": "review",
        "trials": "apply dev",
        "merges": "check merge undo sync retarget merges",
        "pull_requests": "pr",
        "checkpoints": "checkpoints rewind fork reuse",
    },
    "Attempts and scripts": {
        "attempts": "compare pick combine critique presets",
        "events": "events",
        "skill": "skill",
    },
    "Sessions and projects": {
        "sessions": "layout sessions stop",
        "project": "init trust",
        "share": "share",
        "trash": "trash gc",
        "adopt": "adopt",
        "doctor": "doctor",
        "demo": "demo",
    },
}
_MODULES_BY_COMMAND = {
    name: module
    for section in SECTIONS.values()
    for module, names in section.items()
    for name in names.split()
}


class LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES_BY_COMMAND)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _MODULES_BY_COMMAND:
            if ctx.resilient_parsing:
                return None
            suggestion = format_suggestion(name, _MODULES_BY_COMMAND)
            raise click.UsageError(f"There is no command {name}.{suggestion}", ctx)
        module = importlib.import_module(f"nonet.cli.commands.{_MODULES_BY_COMMAND[name]}")
        return next(
            value
            for value in vars(module).values()
            if isinstance(value, click.Command) and value.name == name
        )

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            commands = [self.get_command(ctx, name) for names in section.values() for name in names.split()]
            rows = [(f"{command.name:11}", command.get_short_help_str(90)) for command in commands if command]
            with formatter.section(title):
                formatter.write_dl(rows)


@click.group(
    "nonet",
    cls=LazyCommandGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@session_option
@click.version_option(__version__, "-V", "--version", message="nonet %(version)s")
@click.pass_context
def nonet(ctx: click.Context) -> None:
    """Run coding agents side by side, each in its own git clone, and merge the work that you approve.

    With no command, open the grid. PANE is a name, a slot (3) or LANE:3. PANES is a group, or several
    joined by commas, or --all.
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(attach_session, pane=None)


def run_cli() -> int:
    """Run the command in `sys.argv`, and return its exit status."""
    sys.stdout = sys.stdout or io.StringIO()  # Python sets it to None if the descriptor is closed.
    try:
        status = nonet.main(prog_name="nonet", standalone_mode=False)
        sys.stdout.flush()
    except click.UsageError as error:
        message = " ".join(error.format_message().split())
        hint = f"See `{error.ctx.command_path if error.ctx else 'nonet'} --help`."
        status = _report_error(InvalidArgumentError(message, hint=hint, code="usage"), 2)
    except click.ClickException as error:
        status = _report_error(InvalidArgumentError(error.format_message()))
    except click.Abort, KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 1
    except UnicodeError:
        status = _report_error(
            InvalidArgumentError(
                "That text is not UTF-8.", hint="Convert it, and try again.", code="not_utf8"
            )
        )
    except (NonetError, InternalError, OSError) as error:
        status = _report_error(error)
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    return status or 0


def _report_error(error: Exception, status: int = 1) -> int:
    """Print `error`, with its code at the debug log level, and return `status`."""
    code = f" [{convert_error(error).code}]" if get_log_level() == "debug" else ""
    print(f"nonet: {format_error(error)}{code}", file=sys.stderr)
    return status
