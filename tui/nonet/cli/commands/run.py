"""Commands that run a program in a pane's clone, or print its path."""

import os
import sys
import threading
lazy import subprocess
lazy from concurrent.futures import ThreadPoolExecutor

import click

from nonet.cli.options import pane_argument, panes_command, session_command
from nonet.cli.output import print_warning
from nonet.cli.requests import send_request
from nonet.protocol.panes import ExecutionContext, GetExecutionContexts
from nonet.util.environment import remove_git_variables
from nonet.util.errors import ExternalCommandError, InvalidArgumentError, format_error
from nonet.util.text import measure_width

_MAX_PARALLEL_RUNS = 16


def _get_execution_context(pane: str, program: str = "") -> ExecutionContext:
    contexts = send_request(GetExecutionContexts(pane, program))
    if len(contexts) != 1:
        raise InvalidArgumentError(
            f"This command takes one pane, but {pane} matches {len(contexts)}.", code="wrong_pane_count"
        )
    return contexts[0]


def _build_environment(context: ExecutionContext) -> dict[str, str]:
    return remove_git_variables(os.environ) | context.variables


@session_command("path")
@pane_argument
def print_clone_path(pane: str) -> None:
    """Print the directory of a pane's clone.

    \b
      cd "$(nonet path tax)"
    """
    click.echo(_get_execution_context(pane).clone)


@session_command("shell")
@pane_argument
def open_shell(pane: str) -> None:
    """Open your shell in a pane's clone."""
    shell = os.environ.get("SHELL") or "sh"
    context = _get_execution_context(pane, shell)
    argv = [*context.sandbox, shell]
    os.chdir(context.directory)
    os.execvpe(argv[0], argv, _build_environment(context))


@panes_command("run", options_metavar="[OPTIONS]")
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True)
def run_in_clones(panes: str, argv: tuple[str, ...]) -> int:
    """Run a command in each pane's clone, in parallel.

    With several panes, each line starts with its pane's name, and the exit codes follow. The status is 1 if
    any run fails.

    \b
      nonet run --all -- git status --short
    """
    contexts = send_request(GetExecutionContexts(panes, argv[0]))
    if len(contexts) == 1:
        [context] = contexts
        result = subprocess.run(
            [*context.sandbox, *argv], cwd=context.directory, env=_build_environment(context)
        )
        if result.returncode:
            raise ExternalCommandError(
                f"The command failed in {context.name}, with exit code {result.returncode}."
            )
        return 0
    label_width = max((measure_width(context.name) for context in contexts), default=0)
    output_lock = threading.Lock()
    with ThreadPoolExecutor(_MAX_PARALLEL_RUNS) as pool:
        statuses = list(
            pool.map(lambda context: _run_with_label(argv, context, label_width, output_lock), contexts)
        )
    print_warning(
        ", ".join(
            f"{context.name}: exit {status}" for context, status in zip(contexts, statuses, strict=True)
        )
    )
    return int(any(statuses))


def _run_with_label(
    argv: tuple[str, ...], context: ExecutionContext, label_width: int, output_lock: threading.Lock
) -> int:
    """Run `argv`, prefix each line of its output with the pane's name, and return its exit status."""
    label = f"{context.name}{' ' * (label_width - measure_width(context.name))} | ".encode()

    def print_line(line: bytes) -> None:
        with output_lock:
            sys.stdout.buffer.write(label + line.removesuffix(b"\n") + b"\n")
            sys.stdout.buffer.flush()

    try:
        process = subprocess.Popen(
            [*context.sandbox, *argv],
            cwd=context.directory,
            env=_build_environment(context),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        print_line(format_error(error).encode())
        return 127
    with process:
        for line in process.stdout or ():
            print_line(line)
    return process.returncode
