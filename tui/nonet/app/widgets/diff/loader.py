"""Loads the hunks and lines of a diff from the server, for the rows near the viewport."""

from collections import defaultdict
lazy from collections.abc import Iterable

from nonet.app.widgets.diff.document import Document, RowPosition
from nonet.client.async_connection import AsyncConnection
from nonet.model.diff import LineReference, LineRequest
from nonet.protocol.diff import ReadDiffs, ReadLines

HIGHLIGHT_TIMEOUT_SECONDS = 0.03
"""The time that one request may spend on syntax highlighting."""
_MAX_CACHED_LINES = 3000


class DiffLoader:
    def __init__(self, connection: AsyncConnection, document: Document) -> None:
        self._connection, self._document = connection, document
        self._cached_line_count = sum(len(section.lines) for section in document.sections)

    async def read_files(self, files: Iterable[int]) -> bool:
        """Load the hunks of the files at the indexes `files`. Return whether any had not been loaded."""
        document = self._document
        sections = [document.sections[file] for file in dict.fromkeys(files)]
        if not (sections := [section for section in sections if section.diff is None]):
            return False
        changes = [section.change for section in sections]
        diffs = await self._connection.send_request(ReadDiffs(document.pane, document.comparison, changes))
        with document.preserve_position():
            for section, diff in zip(sections, diffs, strict=True):
                section.diff = diff
                section.update_layout()
        return True

    def find_missing_lines(
        self, positions: list[RowPosition], *, colour: bool
    ) -> dict[int, list[LineReference]]:
        """Return, by file index, the lines at `positions` that lack text or, with `colour`, highlighting."""
        missing_lines: dict[int, list[LineReference]] = defaultdict(list)
        for file, row in positions:
            section = self._document.sections[file]
            if section.diff is None:
                missing_lines[file] = []
            for reference in section.get_row(row).line_references:
                if (line := section.lines.get(reference)) is None or (colour and not line.coloured):
                    missing_lines[file].append(reference)
        return missing_lines

    async def read_lines(
        self, missing_lines: dict[int, list[LineReference]], highlight_timeout: float
    ) -> None:
        document = self._document
        line_requests = [
            LineRequest(document.sections[file].change, references)
            for file, references in missing_lines.items()
        ]
        lines_by_file = await self._connection.send_request(
            ReadLines(document.pane, document.comparison, line_requests, highlight_timeout)
        )
        for (file, references), lines in zip(missing_lines.items(), lines_by_file, strict=True):
            document.sections[file].lines.update(zip(references, lines, strict=True))
            self._cached_line_count += len(lines)

    async def load_next_batch(
        self, margin: int, highlight_timeout: float = 0, *, colour: bool = True
    ) -> bool:
        """Send one request for the rows within `margin` of the viewport, for text before highlighting.

        Return False if nothing is missing.
        """
        positions = self._document.get_nearby_rows(margin)
        if await self.read_files(position.file for position in positions):
            return True
        if missing_lines := self.find_missing_lines(positions, colour=False):
            await self.read_lines(missing_lines, highlight_timeout)
        elif colour and (missing_lines := self.find_missing_lines(positions, colour=True)):
            await self.read_lines(missing_lines, HIGHLIGHT_TIMEOUT_SECONDS)
        if self._cached_line_count > _MAX_CACHED_LINES:
            self._evict_distant_lines()
        return bool(missing_lines)

    def _evict_distant_lines(self) -> None:
        document = self._document
        nearby_lines: dict[int, list[LineReference]] = defaultdict(list)
        for position in document.get_nearby_rows(3 * document.height):
            nearby_lines[position.file] += document.get_row(position).line_references
        for file, section in enumerate(document.sections):
            if section.lines:
                section.lines = {
                    reference: section.lines[reference]
                    for reference in nearby_lines[file]
                    if reference in section.lines
                }
        self._cached_line_count = 0
