"""The text box under the diff in which a comment is written."""

lazy from collections.abc import Awaitable, Callable

from msgspec.structs import replace
from textual.content import Content

from nonet.app.actions import Action
from nonet.app.context import redirect_errors
from nonet.app.dialogs.base import format_hints
from nonet.app.screen_actions import NEW_LINE
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.diff.browser import DiffBrowser
from nonet.app.widgets.fields import TextBox
from nonet.model.review import Comment

_SAVE = Action("comment.save", "enter", "save", method="save")
_CANCEL = Action("comment.cancel", "escape", "cancel", method="cancel")


class CommentBox(TextBox):
    DEFAULT_CSS = """
    CommentBox, CommentBox:focus {
        display: none; height: auto; min-height: 4; max-height: 12; padding: 0 1;
        border: round $accent; background: $background;
        border-subtitle-color: $nonet-muted;
    }
    """
    BINDINGS = build_bindings(_SAVE, _CANCEL, priority=True)

    def __init__(self, save_comment: Callable[[Comment], Awaitable[None]]) -> None:
        super().__init__()
        self.disabled = True
        self._save_comment = save_comment

    def on_unmount(self) -> None:
        # Textual references every TextArea until the theme changes, and this callback references the diff.
        del self._save_comment

    @property
    def _browser(self) -> DiffBrowser:
        return self.screen.query_one(DiffBrowser)

    def open(self, comment: Comment) -> None:
        self._comment = comment
        self._discardable_text = self.text = comment.text
        self.move_cursor(self.document.end)
        self.border_title = Content(f"Comment on {comment.location}")
        self.border_subtitle = format_hints((_SAVE, NEW_LINE, _CANCEL))
        self.display, self.disabled = True, False
        self.screen.set_focus(self)
        self._browser.can_focus = False  # After a click on the diff, keys would change it under the open box.

    async def action_save(self) -> None:
        with redirect_errors(self._show_error):
            await self._save_comment(replace(self._comment, text=self.text.strip(), sent=False))
            self._close()

    def _show_error(self, text: str) -> None:
        self.border_subtitle = Content.styled(text, "$error")

    def action_cancel(self) -> None:
        if self.text == self._discardable_text:
            self._close()
        else:
            self._discardable_text = self.text
            self.border_subtitle = Content.styled("Esc again discards this text · Enter saves", "$warning")

    def _close(self) -> None:
        self._browser.can_focus = True
        self.screen.set_focus(self._browser)
        self.display, self.disabled = False, True
