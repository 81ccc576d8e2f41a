"""Writes rows directly to the outer terminal, except under overlays, and positions the cursor."""

import os
from dataclasses import dataclass, field

from nonet.app.grid.borders import PositionedText
from nonet.app.grid.geometry import Rect
from nonet.app.outer_terminal.terminal import OuterTerminal
from nonet.model.terminal import Cursor, Size
from nonet.protocol.terminals import ScreenPatch
from nonet.terminal.colour import create_colour_converter
from nonet.terminal.rows import position_row, slice_row, truncate_edge_emoji


@dataclass(slots=True)
class ScreenCopy:
    """A terminal's screen as the server last sent it."""

    size: Size = field(default_factory=lambda: Size(0, 0))
    rows: dict[int, str] = field(default_factory=dict)
    cursor: Cursor | None = None
    label: str = ""
    tracks_mouse_motion: bool = False


class GridPainter:
    def __init__(self, outer_terminal: OuterTerminal) -> None:
        self.screens: dict[str, ScreenCopy] = {}
        self._outer_terminal = outer_terminal
        self._convert_colours = create_colour_converter(os.environ)
        self._rects: dict[str, Rect] = {}
        self._borders: set[PositionedText] = set()
        self._overlays: list[Rect] = []
        self._focus = ""
        self._cursor_allowed = True
        self._cursor_shown = False
        self._cursor_shape = 0
        self._is_stale = False

    def set_layout(self, rects: dict[str, Rect], borders: list[PositionedText], focus: str) -> None:
        """Show each terminal in its rectangle of `rects`, with `borders`. Write only what has changed."""
        # A terminal that replaces another is painted when its rows arrive: blanking it first would flicker.
        replaced = {
            id for id, rect in rects.items() if id not in self.screens and rect in self._rects.values()
        }
        moved = [id for id, rect in rects.items() if self._rects.get(id) != rect and id not in replaced]
        new_borders = [piece for piece in borders if piece not in self._borders]
        changed = moved or new_borders or focus != self._focus
        self.screens = {id: self.screens.get(id) or ScreenCopy() for id in rects}
        self._rects, self._borders, self._focus = rects, set(borders), focus
        if changed:
            self._write_parts(
                [self._render_clipped_row(*piece) for piece in new_borders]
                + [text for id in moved for text in self._render_screen(id)]
            )

    def apply_frame(self, patches: list[ScreenPatch]) -> bool:
        """Paint `patches`, and return whether a history label or a mouse mode has changed."""
        parts: list[str] = []
        needs_update = False
        for patch in patches:
            if not (screen := self.screens.get(patch.terminal)):
                continue
            needs_update |= (
                patch.label != screen.label or patch.tracks_mouse_motion != screen.tracks_mouse_motion
            )
            screen.cursor, screen.label, screen.tracks_mouse_motion = (
                patch.cursor,
                patch.label,
                patch.tracks_mouse_motion,
            )
            screen.rows |= patch.rows
            x, top, width, height = self._rects[patch.terminal]
            if patch.size != screen.size:
                screen.size = patch.size
                parts += self._render_screen(patch.terminal)
            elif self._overlays or patch.size.columns != width or patch.size.rows != height:
                parts += self._render_rows(patch.terminal, list(patch.rows))
            else:
                parts += [self._render_row(row, x, top + y) for y, row in patch.rows.items()]
        self._write_parts(parts)
        return needs_update

    def write_overlay(self, text: str, covers: list[Rect], *, moved: bool, cursor: bool) -> None:
        """Write Textual's output `text`. If its layout has `moved`, repaint everything outside `covers`."""
        repaint = moved or covers != self._overlays
        self._overlays, self._cursor_allowed = covers, cursor
        self._write_parts(self._render_all() if repaint else [], prefix=text)

    def repaint(self) -> None:
        self._cursor_shown, self._cursor_shape = True, -1
        self._write_parts(self._render_all())

    def repaint_if_stale(self) -> None:
        if self._is_stale:
            self._is_stale = False
            self.repaint()

    def _render_all(self) -> list[str]:
        parts = [self._render_clipped_row(*piece) for piece in self._borders]
        return parts + [text for id in self._rects for text in self._render_screen(id)]

    def _render_screen(self, id: str) -> list[str]:
        return self._render_rows(id, list(range(self._rects[id].height)))

    def _render_rows(self, id: str, row_indexes: list[int]) -> list[str]:
        """Render rows of the terminal `id`, which may be under an overlay or have another client's size."""
        screen, rect = self.screens[id], self._rects[id]
        parts = []
        for y in row_indexes:
            if y < rect.height:
                row = screen.rows.get(y, "") if y < screen.size.rows else ""
                if not row or screen.size.columns != rect.width:
                    row = slice_row(row, 0, rect.width)
                parts.append(self._render_clipped_row(rect.x, rect.y + y, rect.width, row))
        return parts

    def _render_clipped_row(self, x: int, y: int, width: int, row: str) -> str:
        spans = [(x, x + width)]
        for overlay in self._overlays:
            if overlay.y <= y < overlay.bottom:
                halves = [
                    ((start, min(end, overlay.x)), (max(start, overlay.right), end)) for start, end in spans
                ]
                spans = [(start, end) for pair in halves for start, end in pair if start < end]
        return "".join(
            self._render_row(row if end - start == width else slice_row(row, start - x, end - x), start, y)
            for start, end in spans
        )

    def _render_row(self, row: str, x: int, y: int) -> str:
        return position_row(row if self._outer_terminal.joins_emoji else truncate_edge_emoji(row), x, y)

    def _write_parts(self, parts: list[str], prefix: str = "") -> None:
        if self._outer_terminal.is_congested:
            # Rows are dropped, not queued: once the terminal has drained, it receives only the latest.
            self._is_stale, parts = True, []
            if not prefix:
                return
        text = "".join(parts)
        text = prefix + (self._convert_colours(text) if self._convert_colours else text)
        if len(parts) <= 2 and not prefix:
            self._outer_terminal.write(text + self._render_cursor())
        elif self._outer_terminal.supports_synchronized_output:
            self._outer_terminal.write(f"\x1b[?2026h{text}{self._render_cursor()}\x1b[?2026l")
        else:
            hide_cursor, self._cursor_shown = "\x1b[?25l" * self._cursor_shown, False
            self._outer_terminal.write(hide_cursor + text + self._render_cursor())

    def _render_cursor(self) -> str:
        screen = self.screens.get(self._focus)
        cursor = screen.cursor if screen and self._cursor_allowed else None
        was_shown, self._cursor_shown = self._cursor_shown, False
        if cursor:
            left, top, width, height = self._rects[self._focus]
            x, y = left + cursor.x, top + cursor.y
            if (
                cursor.x < width
                and cursor.y < height
                and not any(overlay.contains_point(x, y) for overlay in self._overlays)
            ):
                shape = "" if cursor.shape == self._cursor_shape else f"\x1b[{cursor.shape} q"
                self._cursor_shown, self._cursor_shape = True, cursor.shape
                return f"\x1b[{y + 1};{x + 1}H{shape}{'' if was_shown else '\x1b[?25h'}"
        return "\x1b[?25l" if was_shown else ""
