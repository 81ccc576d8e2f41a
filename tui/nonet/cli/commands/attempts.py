"""Commands for several attempts at one task."""

import os

import click

from nonet.cli.commands.diff import show_diff
from nonet.cli.commands.panes import format_changes, format_state
from nonet.cli.options import (
    agent_option,
    json_option,
    pane_argument,
    panes_command,
    read_text_argument,
    session_command,
)
from nonet.cli.output import print_json, print_table, print_warning
from nonet.cli.requests import get_working_directory, send_request
from nonet.config.session_directory import find_enclosing_repository
from nonet.presentation.usage import format_usage
from nonet.protocol.attempts import (
    AttemptSummary,
    CombineAttempts,
    CompareAttempts,
    CritiquePane,
    DiffAttempts,
    PickAttempt,
    TakenPath,
)
from nonet.protocol.diff import ListChanges
from nonet.util.errors import InvalidArgumentError
from nonet.util.text import escape_control_characters, format_count, format_list
lazy from nonet.config.presets import find_placeholders, get_prompts_directory, load_presets, split_angles
lazy from nonet.presentation.json_output import build_attempt_json
lazy from nonet.presentation.summaries import format_reply_start, wrap_line

_REPLY_COLUMNS = 80
_MAX_LISTED_FILES = 40
_RESULT_COLOURS = {"passed": "green", "failed": "red", "conflict": "red", "checking": "cyan"}


@panes_command("compare")
@json_option
@click.option(
    "--diff", "as_diff", is_flag=True, help="For two panes: the patch from the first to the second."
)
def compare_attempts(panes: str, as_json: bool, as_diff: bool) -> None:
    """Show the attempts of a group side by side.

    It shows each one's state, time, check and size, which files each changed, and which are identical.

    \b
      nonet compare fix
      nonet compare fix-1,fix-3 --diff
    """
    if as_diff and as_json:
        raise click.UsageError("Choose one of --diff and --json.")
    attempts = send_request(CompareAttempts(panes))
    if as_diff:
        _show_attempt_diff(attempts)
    elif as_json:
        print_json(list(map(build_attempt_json, attempts)))
    else:
        rows = [_format_attempt_row(number, attempt) for number, attempt in enumerate(attempts, 1)]
        print_table([("", "NAME", "AGENT", "STATE", "TIME", "CHECK", "CHANGES", ""), *rows])
        _print_replies(attempts)
        _print_file_matrix(attempts)


def _format_attempt_row(number: int, attempt: AttemptSummary) -> tuple[str, ...]:
    pane = attempt.pane
    return (
        str(number),
        pane.name,
        escape_control_characters(pane.program),
        format_state(pane),
        attempt.time,
        click.style(attempt.result, _RESULT_COLOURS.get(attempt.result)),
        format_changes(pane),
        escape_control_characters("; ".join(filter(None, [*attempt.notes, pane.attempt.angle]))),
    )


def _print_replies(attempts: list[AttemptSummary]) -> None:
    """Print the usage and the start of the last reply of each of `attempts`, if any has either."""
    if any(attempt.pane.usage or attempt.pane.reply for attempt in attempts):
        rows = [
            (
                str(number),
                format_usage(attempt.pane.usage),
                "".join(wrap_line(format_reply_start(attempt.pane), _REPLY_COLUMNS, 1)),
            )
            for number, attempt in enumerate(attempts, 1)
        ]
        click.echo()
        print_table([("", "USAGE", "REPLY"), *rows])


def _print_file_matrix(attempts: list[AttemptSummary]) -> None:
    """Print a row for each changed file, with its status in each of `attempts`."""
    columns = [{file.path: file.status.letter for file in attempt.files} for attempt in attempts]
    if paths := sorted(set[bytes]().union(*columns)):
        rows = [
            (*(column.get(path, "·") for column in columns), escape_control_characters(path))
            for path in paths[:_MAX_LISTED_FILES]
        ]
        click.echo()
        print_table([(*map(str, range(1, len(attempts) + 1)), "FILE"), *rows])
    if len(paths) > _MAX_LISTED_FILES:
        click.echo(f"and {len(paths) - _MAX_LISTED_FILES:,} more, which --json lists")


def _show_attempt_diff(attempts: list[AttemptSummary]) -> None:
    if len(attempts) != 2:
        raise InvalidArgumentError(
            f"--diff compares two panes, not {len(attempts)}.",
            hint="Name them like fix-1,fix-3.",
            code="wrong_pane_count",
        )
    old_pane, new_pane = (attempt.pane.address for attempt in attempts)
    comparison = send_request(DiffAttempts(old_pane, new_pane))
    show_diff(new_pane, comparison, send_request(ListChanges(new_pane, comparison)), "They are the same.")


@session_command("pick")
@pane_argument
@click.option("--cancel", "cancel", is_flag=True, help="Undo the pick.")
def pick_attempt(pane: str, cancel: bool) -> None:
    """Choose an attempt: once it is merged, its rivals go to the trash.

    It merges nothing. Read the work with `nonet diff`, and merge it with `nonet merge`.
    """
    rivals = send_request(PickAttempt(pane, not cancel))
    if cancel:
        return
    if rivals:
        verb = "goes" if len(rivals) == 1 else "go"
        click.echo(f"After `nonet merge {pane}`, {format_list(rivals, 9)} {verb} to the trash.")
    else:
        click.echo(f"{escape_control_characters(pane)} has no rivals.")


def _parse_taken_path(text: str) -> TakenPath:
    pane, _, path = text.partition(":")
    if not (pane and path):
        raise click.BadParameter(
            f'"{escape_control_characters(text)}" is not PANE:PATH.', param_hint="--take"
        )
    return TakenPath(pane, os.fsencode(path))


@panes_command("combine")
@click.argument("name", default="")
@click.option(
    "--take", "taken_paths", multiple=True, metavar="PANE:PATH", help="A file or directory; may be repeated."
)
@agent_option("By default, that of the first attempt.")
@click.option("-p", "--prompt", "prompt", default="", help="Further instructions; - reads standard input.")
def combine_attempts(panes: str, name: str, taken_paths: tuple[str, ...], agent: str, prompt: str) -> None:
    """Start a pane that combines several attempts, and print its name.

    With --take it has those files, each as that attempt left it. Without, its agent gets the task and every
    attempt's diff, and is asked to combine the best of each.

    \b
      nonet combine fix --take fix-1:src --take fix-3:tests/test_cart.py
      nonet combine fix -a codex -p "Keep the API of fix-2"
    """
    paths = list(map(_parse_taken_path, taken_paths))
    click.echo(send_request(CombineAttempts(panes, name, paths, agent, read_text_argument(prompt))))


@session_command("critique")
@pane_argument
@agent_option("By default, a different one from the pane's.")
@click.option("-p", "--prompt", "prompt", default="", help="What the review should focus on.")
def critique_pane(pane: str, agent: str, prompt: str) -> None:
    """Have a second agent review a pane's work, in a fork of it.

    Prints the new pane's name. The review appears on its screen.
    """
    click.echo(send_request(CritiquePane(pane, agent, prompt)))


@click.command("presets")
def list_presets() -> None:
    """List the prompts that `new --preset` and the message editor offer."""
    directory = get_working_directory()
    presets = load_presets(find_enclosing_repository(directory) or directory)
    if not presets:
        print_warning(f"There are no presets yet. Write one as NAME.md in {get_prompts_directory()}.")
        return
    rows = [
        (
            escape_control_characters(name),
            " ".join(find_placeholders(text)) or "-",
            format_count(len(angles), "angle") if (angles := split_angles(text)[1]) else "-",
            escape_control_characters(" ".join(text[:400].split())[:60]),
        )
        for name, text in sorted(presets.items())
    ]
    print_table([("NAME", "BLANKS", "ANGLES", ""), *rows])
