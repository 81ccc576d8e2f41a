"""Converts a theme's colours to the styles of a diff."""

from functools import cache, lru_cache

from rich.segment import Segment
from rich.style import Style

from nonet.config.themes import Theme, to_rich_colour
from nonet.model.changes import ChangeStatus, FileChange

_STATUS_COLOURS = {
    ChangeStatus.ADDED: "added",
    ChangeStatus.DELETED: "removed",
    ChangeStatus.MODIFIED: "blocked",
    ChangeStatus.RENAMED: "working",
}


class Palette:
    """Creates styles from the names of a theme's colours: `colour` for the text, `on` for the background."""

    def __init__(self, theme: Theme, opaque: bool, true_colour: bool) -> None:
        self._theme, self._opaque = theme, opaque
        # A faint tint has no match among 256 colours, so there the text itself is coloured.
        self.has_tints = true_colour and theme.added_line.startswith("#")
        self.style = cache(self._create_style)

    def _create_style(self, colour: str = "text", on: str = "background", effects: str = "") -> Style:
        foreground, background = (to_rich_colour(getattr(self._theme, name)) for name in (colour, on))
        if on == "background" and not self._opaque:
            foreground, background = "default" if colour == "text" else foreground, "default"
        if foreground == background != "default":  # the ANSI palette has one grey for both
            foreground = "default"
        if on == "surface" and background == "default":  # sets off a header that has no background
            effects += " underline"
        return Style.parse(f"{effects} {foreground} on {background}")

    def create_segment(
        self, text: str, colour: str = "text", on: str = "background", effects: str = ""
    ) -> Segment:
        return Segment(text, self.style(colour, on, effects))

    def format_status(self, change: FileChange, on: str = "background") -> Segment:
        return self.create_segment(change.status.letter, _STATUS_COLOURS[change.status], on, "bold")

    def format_counts(self, added: int, removed: int, on: str = "background") -> list[Segment]:
        counts = ((added, "+", "added"), (removed, "-", "removed"))
        return [
            self.create_segment(f" {sign}{number:,}", colour, on) for number, sign, colour in counts if number
        ]


@lru_cache(maxsize=8)
def get_palette(theme: Theme, *, opaque: bool, true_colour: bool) -> Palette:
    return Palette(theme, opaque, true_colour)
