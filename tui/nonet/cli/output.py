"""Prints tables, JSON and warnings."""

import sys
lazy from collections.abc import Sequence

import click
import msgspec

from nonet.util.errors import OperationCancelledError
from nonet.util.text import escape_control_characters, format_count, measure_width
lazy from nonet.presentation.json_output import encode_json


def print_warning(text: str) -> None:
    """Print `text` to standard error, so that it isn't part of the command's output."""
    print(escape_control_characters(text), file=sys.stderr)


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def confirm_action(question: str, declined_message: str) -> None:
    """Ask `question`, and raise with `declined_message` unless the user agrees, on a terminal."""
    if not is_interactive():
        raise OperationCancelledError(
            declined_message, hint="To agree, add --yes.", code="confirmation_required"
        )
    if not click.confirm(question):
        raise OperationCancelledError(declined_message)


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(encode_json(value)))


def format_diffstat(file_count: int, added: int, removed: int) -> str:
    line_counts = click.style(f"+{added:,}", "green"), click.style(f"-{removed:,}", "red")
    return " ".join([format_count(file_count, "file"), *line_counts])


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` in aligned columns. The first row is the header. Cells may contain `click.style`."""
    widths = [
        max(measure_width(click.unstyle(cell)) for cell in column) for column in zip(*rows, strict=True)
    ]
    for index, row in enumerate(rows):
        cells = (
            cell + " " * (width - measure_width(click.unstyle(cell)))
            for cell, width in zip(row, widths, strict=True)
        )
        click.secho("  ".join(cells).rstrip(), dim=index == 0 or None)
