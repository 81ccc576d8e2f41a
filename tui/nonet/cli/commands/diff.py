"""`nonet diff`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import click

from nonet.cli.options import json_option, pane_argument, session_command
from nonet.cli.output import print_json, print_warning
from nonet.cli.requests import get_session_directory, send_request
from nonet.model.changes import ChangeStatus, FileChange
from nonet.model.clone import format_unmerged_work
from nonet.model.diff import Comparison
from nonet.model.review import Exclusion, Review
from nonet.protocol.diff import WritePatch
from nonet.protocol.review import CreatePartialSnapshot, OpenReview
from nonet.util.text import escape_control_characters, format_count, format_paths
lazy from nonet.cli.pager import page_diff
lazy from nonet.presentation.json_output import build_diff_json


@session_command("diff")
@pane_argument
@click.option("--stat", "as_stat", is_flag=True, help="Print only the files and their line counts.")
@json_option
@click.option("--new", "only_new", is_flag=True, help="Only what has changed since your last review.")
@click.option(
    "--without", "excluded_paths", metavar="PATH", multiple=True, help="Exclude this file. May be repeated."
)
def diff_pane(
    pane: str, as_stat: bool, as_json: bool, only_new: bool, excluded_paths: tuple[str, ...]
) -> None:
    """Show what a merge would change.

    In a terminal it is coloured and paged. In a pipe it is a patch that `git apply` accepts on the target,
    binary files included. Pass the JSON's `snapshot` to `nonet merge --snapshot`; with --without, that
    merges part of the work.
    """
    if as_stat and as_json:
        raise click.UsageError("Choose one of --stat and --json.")
    review = send_request(OpenReview(pane))
    if excluded_paths:
        exclusions = [
            Exclusion(review.get_file(os.fsencode(os.path.normpath(path)))) for path in excluded_paths
        ]
        snapshot = send_request(CreatePartialSnapshot(pane, review.snapshot, review.preview, exclusions))
        review = send_request(OpenReview(pane, snapshot))
    scope = review.incremental if only_new and review.incremental else review.full
    files = review.unreviewed if only_new else scope.files
    if as_json:
        print_json(build_diff_json(review.preview, files))
    elif as_stat:
        _print_stat(files)
    else:
        empty_message = (
            "Nothing has changed since your last review." if scope is review.incremental else "No changes."
        )
        show_diff(pane, Comparison(scope.old, review.preview.tree), files, empty_message)
    _print_warnings(review)


def show_diff(pane: str, comparison: Comparison, files: list[FileChange], empty_message: str) -> None:
    """Print a patch into a pipe. In a terminal, page `files`, or print `empty_message` if there are none."""
    if not sys.stdout.isatty():
        _print_patch(pane, comparison)
    elif files:
        page_diff(pane, comparison, files)
    else:
        print_warning(empty_message)


def _print_warnings(review: Review) -> None:
    for label, paths in (
        ("In conflict with the target", review.preview.conflicts),
        ("Left out, as repositories of their own", review.snapshot.nested),
        ("Left out, for lack of permission to read them", review.snapshot.unreadable),
    ):
        if paths:
            print_warning(f"{label}: {format_paths(paths)}.")
    if review.unmerged:
        print_warning(format_unmerged_work(review.unmerged))


def _print_patch(pane: str, comparison: Comparison) -> None:
    with tempfile.NamedTemporaryFile(dir=get_session_directory(), prefix=".patch.") as file:
        send_request(WritePatch(pane, comparison, Path(file.name)))
        shutil.copyfileobj(file, sys.stdout.buffer)


def _print_stat(files: list[FileChange]) -> None:
    total_added, total_removed = (
        sum(change.added for change in files),
        sum(change.removed for change in files),
    )
    width = len(str(max(total_added, total_removed))) + 1
    lines = []
    for change in files:
        added = click.style(f"+{change.added}".rjust(width), "green")
        removed = click.style(f"-{change.removed}".rjust(width), "red")
        counts = "bin".rjust(2 * width + 1) if change.binary else f"{added} {removed}"
        path = escape_control_characters(change.path)
        if change.status is ChangeStatus.RENAMED:
            path = f"{escape_control_characters(change.old.path)} → {path}"
        lines.append(f"{change.status.letter} {counts}  {path}")
    click.echo(
        "\n".join([*lines, f"{format_count(len(files), 'file')}, +{total_added:,} -{total_removed:,}"])
    )
