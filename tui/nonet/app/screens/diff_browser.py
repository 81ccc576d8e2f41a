"""The base of the review, checkpoints and compare screens."""

from textual.strip import Strip

from nonet.app.textual_adapter import TransientScreen
from nonet.app.widgets.bar import Bar
from nonet.app.widgets.diff.browser import DiffBrowser


class OpaqueBar(Bar):
    """A bar that is drawn on its CSS background, not on the terminal's."""

    def render_line(self, y: int) -> Strip:
        return super().render_line(y).apply_style(self.rich_style)


class BrowserScreen(TransientScreen[None]):
    """A diff browser between a title bar and a footer."""

    DEFAULT_CSS = """
    BrowserScreen {
        background: $nonet-background !important; color: $nonet-text !important; overflow: hidden;
        & > Bar { height: 0; }
        #title, #footer { height: 1; background: $nonet-surface; }
    }
    """
    AUTO_FOCUS = "DiffBrowser"

    def __init__(self) -> None:
        super().__init__()
        self.browser = DiffBrowser()
        self.title_bar = OpaqueBar(self.handle_click, "title")
        self.footer_bar = OpaqueBar(self.handle_click, "footer")

    @property
    def is_diff_focused(self) -> bool:
        return self.focused is self.browser

    def handle_click(self, method: str) -> None:
        """Run the Textual action `method`, which is the target of the clicked segment."""
        self.app.call_later(self.app.run_action, method, self)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.is_diff_focused
