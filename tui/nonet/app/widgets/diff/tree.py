"""The changed files as a tree beside the diff."""

from bisect import bisect_right
from itertools import takewhile
from typing import NamedTuple
lazy from collections.abc import Iterator

from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from nonet.app.context import get_widget_palette
from nonet.presentation.diff.cells import Segments, justify_line, measure_width, truncate_start
from nonet.presentation.diff.palette import Palette
from nonet.presentation.diff.section import Section
from nonet.util.text import escape_control_characters


class FileTreeEntry(NamedTuple):
    """A line of the tree: a file, or a directory with the index range of its files."""

    depth: int
    name: bytes
    files: range
    is_directory: bool


def build_tree_entries(
    paths: list[list[bytes]], files: range, level: int = 0, depth: int = 0
) -> Iterator[FileTreeEntry]:
    """Yield the entries for the split `paths` at the indexes `files`.

    A directory that contains only one subdirectory shares its entry with it.
    """
    start = files.start
    while start < files.stop:
        path, end = paths[start], start + 1
        if len(path) == level + 1:
            yield FileTreeEntry(depth, path[-1], range(start, end), False)
        else:
            while end < files.stop and len(paths[end]) > level + 1 and paths[end][level] == path[level]:
                end += 1
            name_pairs = zip(path[:-1], paths[end - 1][:-1], strict=False)
            common_length = len(list(takewhile(lambda names: names[0] == names[1], name_pairs)))
            yield FileTreeEntry(depth, b"/".join(path[level:common_length]), range(start, end), True)
            yield from build_tree_entries(paths, range(start, end), common_length, depth + 1)
        start = end


def format_file_line(
    palette: Palette, section: Section, name: str, indent: int, width: int, on: str
) -> Segments:
    create_segment, change = palette.create_segment, section.change
    badges = [
        (section.flag_reasons, "⚑", "blocked"),
        (section.comments, "✎", "accent"),
        (section.excluded or section.excluded_hunks, "✗", "failed"),
    ]
    right = [create_segment(f" {glyph}", colour, on) for present, glyph, colour in badges if present]
    right += (
        [create_segment(" bin", "muted", on)]
        if change.binary
        else palette.format_counts(change.added, change.removed, on)
    )
    right.append(create_segment(" ", on=on))
    status = create_segment("✓", "idle", on) if section.viewed else palette.format_status(change, on)
    left = [create_segment(" " * (indent + 1), on=on), status, create_segment(" ", on=on)]
    if "/" in name:
        name = truncate_start(name, width - measure_width(left) - measure_width(right))
    is_dimmed = section.viewed or section.excluded or section.generated
    left.append(create_segment(name, "muted" if is_dimmed else "text", on, "strike" * section.excluded))
    return justify_line(left, right, width, palette.style(on=on))


class FileTree(ScrollView, can_focus=False):
    DEFAULT_CSS = """
    FileTree {
        overflow: hidden auto;
        scrollbar-size-vertical: 1;
        scrollbar-background: $background;
    }
    """
    ALLOW_SELECT = False

    class Chosen(Message):
        def __init__(self, file: int) -> None:
            super().__init__()
            self.file = file

    def __init__(self) -> None:
        super().__init__()
        self._sections: list[Section] = []
        self._entries: list[FileTreeEntry] = []
        self._visible_entries: list[FileTreeEntry] = []
        self._collapsed: set[FileTreeEntry] = set()
        self._current: FileTreeEntry | None = None

    def set_document(self, sections: list[Section]) -> None:
        paths = [section.change.path.split(b"/") for section in sections]
        self._sections, self._entries = sections, list(build_tree_entries(paths, range(len(paths))))
        self._collapsed.clear()
        self._update_visible_entries()

    def _update_visible_entries(self) -> None:
        self._visible_entries = []
        hidden_until = 0
        for entry in self._entries:
            if entry.files.start >= hidden_until:
                self._visible_entries.append(entry)
                hidden_until = entry.files.stop if entry in self._collapsed else 0
        self._current = None
        self.virtual_size = Size(0, len(self._visible_entries))
        self.refresh()

    def highlight_file(self, file: int) -> None:
        if not self._visible_entries or (self._current and file in self._current.files):
            return
        y = bisect_right(self._visible_entries, file, key=lambda entry: entry.files.start) - 1
        self._current = self._visible_entries[y]
        self.scroll_to_region(Region(0, y - 2, 1, 5), animate=False, immediate=True, x_axis=False)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        palette, width = get_widget_palette(self), self.scrollable_content_region.width
        y += self.scroll_offset.y
        if y >= len(self._visible_entries):
            return Strip.blank(width, palette.style())
        entry = self._visible_entries[y]
        on = "selection" if entry is self._current else "background"
        indent = min((1 + (width > 34)) * entry.depth, width // 3)
        name = escape_control_characters(entry.name)
        if not entry.is_directory:
            return Strip(
                format_file_line(palette, self._sections[entry.files.start], name, indent, width, on), width
            )
        is_collapsed = entry in self._collapsed
        right = [palette.create_segment(f" {len(entry.files)} " if is_collapsed else " ", "muted", on)]
        name = truncate_start(f"{name}/", width - indent - 3 - measure_width(right))
        left = [palette.create_segment(f" {' ' * indent}{'▸' if is_collapsed else '▾'} {name}", "muted", on)]
        return Strip(justify_line(left, right, width, palette.style(on=on)), width)

    def on_click(self, event: events.Click) -> None:
        y = event.y + self.scroll_offset.y
        if not 0 <= y < len(self._visible_entries):
            return
        if (entry := self._visible_entries[y]).is_directory:
            self._collapsed ^= {entry}
            self._update_visible_entries()
        else:
            self.post_message(self.Chosen(entry.files.start))
