"""Shows a coloured diff or transcript in the user's pager, fetching it only as fast as it is read."""

import os
import re
import select
import termios
import tty
from itertools import batched, chain, islice
lazy from collections.abc import Iterable, Iterator

import click
from rich.console import Console
from rich.segment import Segment, Segments

from nonet.cli.requests import connect_to_session
from nonet.client.connection import Client
from nonet.config.themes import Theme, load_theme
from nonet.config.user import load_config
from nonet.model.changes import FileChange
from nonet.model.diff import Comparison, LineRequest
from nonet.model.terminal import Colours
from nonet.model.transcript import Entry
from nonet.presentation.diff.palette import Palette, get_palette
from nonet.presentation.diff.renderer import DiffRenderer
from nonet.presentation.diff.section import Section
from nonet.protocol.diff import ReadDiffs, ReadLines
lazy from nonet.presentation.transcript import TranscriptRenderer

_FILE_BATCH_SIZE = 20
_ROW_BATCH_SIZE = 300
_HIGHLIGHT_TIMEOUT_SECONDS = 2.0
_QUERY_TIMEOUT_SECONDS = 0.3


def page_diff(pane: str, comparison: Comparison, files: list[FileChange]) -> None:
    console, _, palette = _prepare_pager()
    with connect_to_session() as client:
        renderer = DiffRenderer(palette, console.width)
        click.echo_via_pager(_render_chunks(client, pane, comparison, files, renderer, console), color=True)


def page_transcript(entries: Iterator[Entry]) -> None:
    console, theme, palette = _prepare_pager()
    renderer = TranscriptRenderer(theme, palette, console.width)
    first_entries = list(islice(entries, 1))  # An error must come before the pager starts.
    chunks = (_format_lines(console, renderer.render_entry(entry)) for entry in chain(first_entries, entries))
    click.echo_via_pager(chunks, color=True)


def _prepare_pager() -> tuple[Console, Theme, Palette]:
    console = Console()
    theme = load_theme(load_config().theme, dark_terminal=_is_terminal_dark())
    os.environ.setdefault("LESS", "FRX")  # as git does: short output needs no paging
    return console, theme, get_palette(theme, opaque=False, true_colour=console.color_system == "truecolor")


def _format_lines(console: Console, lines: Iterable[list[Segment]]) -> str:
    with console.capture() as capture:
        for line in lines:
            console.print(Segments(line), crop=False)
            console.line()
    return capture.get()


def _is_terminal_dark() -> bool:
    """Query the background colour. Every terminal answers the DA1 query after it, which avoids a timeout."""
    if not os.isatty(0) or os.tcgetpgrp(0) != os.getpgrp():
        return True
    attributes, reply = tty.setcbreak(0, termios.TCSANOW), b""
    try:
        os.write(1, b"\x1b]11;?\x1b\\\x1b[c")
        while (
            not re.search(rb"\x1b\[\?[\d;]*c", reply)
            and select.select([0], [], [], _QUERY_TIMEOUT_SECONDS)[0]
        ):
            if not (data := os.read(0, 100)):
                break
            reply += data
    finally:
        termios.tcsetattr(0, termios.TCSANOW, attributes)
    colour = re.search(rb"rgba?:([0-9a-f]{2})\w*/([0-9a-f]{2})\w*/([0-9a-f]{2})", reply, re.IGNORECASE)
    return not colour or Colours(background=(int(colour[1], 16), int(colour[2], 16), int(colour[3], 16))).dark


def _render_chunks(
    client: Client,
    pane: str,
    comparison: Comparison,
    files: list[FileChange],
    renderer: DiffRenderer,
    console: Console,
) -> Iterator[str]:
    for changes in batched(files, _FILE_BATCH_SIZE, strict=False):
        for change, diff in zip(
            changes, client.send_request(ReadDiffs(pane, comparison, list(changes))), strict=True
        ):
            section = Section(change)
            section.diff, section.folded = diff, False
            section.update_layout()
            row_count = section.row_count - (change is files[-1])  # no blank row after the last file
            for rows in batched(map(section.get_row, range(row_count)), _ROW_BATCH_SIZE, strict=False):
                references = [reference for row in rows for reference in row.line_references]
                [lines] = client.send_request(
                    ReadLines(pane, comparison, [LineRequest(change, references)], _HIGHLIGHT_TIMEOUT_SECONDS)
                )
                section.lines = dict(zip(references, lines, strict=True))
                yield _format_lines(
                    console, (line for row in rows for line in renderer.render_row(section, row))
                )
