"""The theme dialog, which previews each theme in the whole app, and the reloading of edited theme files."""

import logging
from functools import partial

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import OptionList

from nonet.app.actions import Action
from nonet.app.context import AppContext, get_app, get_widget_palette, redirect_errors
from nonet.app.dialogs.base import CANCEL, SCROLL, SUBMIT, Dialog
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.choice_list import ChoiceList
from nonet.client.connection import ConnectionLostError
from nonet.config.themes import get_user_themes_directory, list_theme_names, load_theme, save_theme_setting
from nonet.model.changes import FileChange, FileVersion, Hunk
from nonet.model.diff import DiffLine, FileDiff, LineReference, Span, TokenStyle
from nonet.presentation.diff.renderer import DiffRenderer
from nonet.presentation.diff.section import Section
from nonet.protocol.themes import WatchThemes
from nonet.protocol.wire import Event
from nonet.util.errors import FileSystemError, ServerUnavailableError
from nonet.util.text import escape_control_characters

_logger = logging.getLogger(__name__)


def _create_sample_section() -> Section:
    version = FileVersion(b"cart.py", 0o100644, "")
    section = Section(FileChange(version, version, 2, 1))
    section.diff = FileDiff([Hunk(3, 1, 3, 2)], 5, [])
    return_spans = [Span("    return ", TokenStyle.KEYWORD), Span("net")]
    new_lines = [
        [Span("def ", TokenStyle.KEYWORD), Span("total", TokenStyle.FUNCTION), Span("(cart):")],
        [Span("    # In cents.", TokenStyle.COMMENT)],
        [Span("    net = "), Span("sum", TokenStyle.TYPE), Span("(cart)")],
        [
            Span("    tax = net * rate("),
            Span('"EU"', TokenStyle.STRING),
            Span(") // "),
            Span("100", TokenStyle.NUMBER),
        ],
        [*return_spans, Span(" + tax", changed=True)],
    ]
    old_line = [*return_spans, Span(" * 1.2", TokenStyle.NUMBER, True)]
    section.lines = {
        LineReference(False, index): DiffLine(spans, True) for index, spans in enumerate(new_lines)
    }
    section.lines[LineReference(True, 3)] = DiffLine(old_line, True)
    section.update_layout()
    return section


class _SampleDiff(Widget):
    def render_line(self, y: int) -> Strip:
        section = _create_sample_section()
        renderer = DiffRenderer(get_widget_palette(self), self.size.width, wrap=False)
        return Strip(renderer.render_row(section, section.get_row(y))[0])


class _ThemeDialog(Dialog[str]):
    DEFAULT_CSS = """
    _ThemeDialog Horizontal { height: 10; }
    _ThemeDialog Horizontal > OptionList { width: 21; height: 100%; margin-right: 1; }
    """
    BINDINGS = build_bindings(
        Action("theme.down", "j", "next", method="focused.cursor_down"),
        Action("theme.up", "k", "previous", method="focused.cursor_up"),
    )
    heading = "Theme"
    hints = (SCROLL.with_label("try"), SUBMIT.with_label("keep"), CANCEL)

    def __init__(self, current_name: str) -> None:
        super().__init__()
        self._names, self._current_name = ["auto", *list_theme_names()], current_name

    def compose_body(self) -> ComposeResult:
        name_list = ChoiceList(*(Content(escape_control_characters(name)) for name in self._names))
        yield Horizontal(name_list, _SampleDiff())
        name_list.highlighted = (
            self._names.index(self._current_name) if self._current_name in self._names else 0
        )

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        app = get_app(self)
        with redirect_errors(self.show_error):
            _apply_theme(app, self._names[event.option_index])
            self.show_error("")
        is_dark = app.colours.dark
        warning = f"made for a {'dark' if is_dark else 'light'} terminal"
        self.query_one("#box").border_subtitle = warning if is_dark != app.terminal.colours.dark else ""
        self.query_one(_SampleDiff).refresh()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._names[event.option_index])


def _apply_theme(app: AppContext, name: str) -> None:
    app.set_colours(load_theme(name, dark_terminal=app.terminal.colours.dark))


async def choose_theme(app: AppContext) -> None:
    try:
        if name := await app.push_screen_wait(_ThemeDialog(app.config.theme.strip().lower())):
            _apply_theme(app, name)  # An invalid theme raises here, and is not saved.
            save_theme_setting(name)
            app.config = replace(app.config, theme=name)
    finally:
        _apply_theme(app, app.config.theme)
    watch_theme_files(app)


def watch_theme_files(app: AppContext) -> None:
    """Reload the theme whenever a file in the user's theme directory changes, if that directory exists."""
    if get_user_themes_directory().is_dir():
        app.start_task(_run_theme_watch(app), exclusive_group="themes")


async def _run_theme_watch(app: AppContext) -> None:
    def reload_theme(event: Event) -> None:
        with redirect_errors(partial(app.show_message, failed=True)):
            _apply_theme(app, app.config.theme)

    while True:
        try:
            await app.connection.send_request(WatchThemes(), reload_theme)
        except ConnectionLostError:
            continue  # The connection queues the next request until the server has restarted.
        except (FileSystemError, ServerUnavailableError) as error:  # The theme works without the watch.
            _logger.info("Stopped watching the theme files: %s", error)
        return
