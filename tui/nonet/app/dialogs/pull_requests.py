"""The dialogs for a new pull request's text, and for the status and the feedback of an open one."""

from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.style import Style
from textual.widgets import Static

from nonet.app.actions import Action
from nonet.app.context import AppContext, get_app, redirect_errors
from nonet.app.dialogs.base import CANCEL, FOCUS_NEXT, SCROLL, Dialog
from nonet.app.dialogs.text import LINE_SCROLL_ACTIONS
from nonet.app.screen_actions import NEW_LINE
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.fields import TextBox, create_text_input
from nonet.app.widgets.option_row import RadioRow
from nonet.model.pull_request import FeedbackMessage, PullRequestStatus, PullRequestText
from nonet.presentation.pull_requests import format_status, get_status_colour
from nonet.protocol.pull_requests import ReadFeedback, RefreshPullRequest, SendFeedback
from nonet.protocol.views import PaneView
from nonet.util.errors import PreconditionError
from nonet.util.text import escape_control_characters

_OPEN = Action("pull-request.open", "enter", "push and open", method="submit")
# Not Enter, which may have been typed ahead.
_SEND = Action("feedback.send", "y", "send to the agent", method="send")
_SEND_EDITED = Action("feedback.send-edited", "enter", "send", method="send_edited")
_EDIT = Action("feedback.edit", "e", "edit", method="edit")
_REFRESH = Action("feedback.refresh", "r", "refresh", method="refresh_status")
_CLOSE = Action("feedback.close", "q", "close", method="cancel")


class PullRequestDialog(Dialog[PullRequestText]):
    DEFAULT_CSS = """
    PullRequestDialog > #box { width: 100; }
    PullRequestDialog Horizontal { height: auto; margin-top: 1; &:first-of-type { margin-top: 0; } }
    PullRequestDialog .label { width: 7; color: $nonet-muted; }
    PullRequestDialog Input, PullRequestDialog RadioRow { width: 1fr; }
    PullRequestDialog TextArea { width: 1fr; height: auto; min-height: 4; max-height: 50vh; }
    """
    BINDINGS = build_bindings(_OPEN, priority=True)
    hints = (_OPEN, FOCUS_NEXT, NEW_LINE, CANCEL)

    def __init__(self, pane_name: str, text: PullRequestText) -> None:
        super().__init__()
        self.heading = f"Pull request for {pane_name}"
        lines = (escape_control_characters(line.expandtabs(4)) for line in (text.body or "").split("\n"))
        self._title_input, self._body_box = create_text_input(text.title or ""), TextBox("\n".join(lines))
        self._title_input.select_on_focus = False
        self._draft_row = RadioRow({False: "ready for review", True: "draft"}, text.is_draft)

    def compose_body(self) -> ComposeResult:
        for label, field in (("Title", self._title_input), ("Body", self._body_box), ("As", self._draft_row)):
            yield Horizontal(Static(label, classes="label"), field)

    def action_submit(self) -> None:
        if title := self._title_input.value.strip():
            self.dismiss(PullRequestText(title, self._body_box.text, self._draft_row.value))
        else:
            self.show_error("A pull request needs a title.")


class _FeedbackDialog(Dialog[bool]):
    DEFAULT_CSS = """
    _FeedbackDialog > #box { width: 100; }
    _FeedbackDialog VerticalScroll, _FeedbackDialog TextArea {
        height: auto; max-height: 55vh; margin-top: 1; scrollbar-size-vertical: 1;
    }
    """
    BINDINGS = [
        *build_bindings(_SEND, _EDIT, _REFRESH, _CLOSE, *LINE_SCROLL_ACTIONS),
        *build_bindings(_SEND_EDITED, priority=True),
    ]

    def __init__(self, pane: PaneView, status: PullRequestStatus, message: FeedbackMessage) -> None:
        super().__init__()
        self.heading = f"Pull request of {pane.name}"
        self._address, self._status, self._message = pane.address, status, message
        self._status_lines, self._text = Static(), Static()
        self._editor: TextBox | None = None

    def compose_body(self) -> ComposeResult:
        yield self._status_lines
        yield VerticalScroll(self._text)

    def on_mount(self) -> None:
        self._show_feedback()
        for attribute in ("scroll_y", "virtual_size"):
            self.watch(self.query_one(VerticalScroll), attribute, self._schedule_hint_update)

    def _schedule_hint_update(self) -> None:
        self.call_after_refresh(self._update_hints)

    def _update_hints(self) -> None:
        if self.is_attached and not self._editor:
            send = (
                _SEND
                if self.query_one(VerticalScroll).is_vertical_scroll_end
                else _SEND.with_label("read on")
            )
            decisions = (send, _EDIT, SCROLL) if self._message.keys else ()
            self.set_hints([*decisions, _REFRESH, CANCEL.with_label("close")])

    def _show_feedback(self) -> None:
        status, message = self._status, self._message
        self._status_lines.update(
            Content.assemble(
                (f"#{status.number} {escape_control_characters(status.title)}\n", "bold"),
                Content(status.url).stylize(Style(link=status.url)).stylize("$nonet-muted"),
                (f"\n{format_status(status)}", get_status_colour(status, get_app(self).colours)),
            )
        )
        text = Content(message.text).highlight_regex(r"(?m)^\d+\. .*", style="bold $nonet-accent")
        self._text.update(
            text if message.keys else Content.styled("No new comments or failed checks.", "$nonet-muted")
        )
        self._schedule_hint_update()
        self.show_error(status.problem)

    def action_refresh_status(self) -> None:
        self.set_hints([CANCEL.with_label("close (asking the forge…)")])
        self.run_worker(self._refresh_status(), exclusive=True)

    async def _refresh_status(self) -> None:
        with redirect_errors(self.show_error):
            connection = get_app(self).connection
            self._status = await connection.send_request(RefreshPullRequest(self._address))
            message = await connection.send_request(ReadFeedback(self._address))
            if not self._editor:
                self._message = message
                self._show_feedback()
                self.query_one(VerticalScroll).scroll_home(animate=False)

    async def action_edit(self) -> None:
        if self._message.keys and not self._editor:
            self._editor = TextBox(self._message.text)
            await self.query_one("#box").mount(self._editor, before="#error")
            self.query_one(VerticalScroll).display = False
            self._editor.focus()
            self.set_hints([_SEND_EDITED, NEW_LINE, CANCEL])

    async def action_send_edited(self) -> None:
        if self._editor:
            await self.action_send()

    async def action_send(self) -> None:
        """Page through the text first, so that none of it is sent unseen."""
        scroll = self.query_one(VerticalScroll)
        if not (self._editor or scroll.is_vertical_scroll_end):
            scroll.scroll_page_down(animate=False)
        elif self._message.keys:
            text = self._editor.text if self._editor else self._message.text
            with redirect_errors(self.show_error):
                request = SendFeedback(self._address, FeedbackMessage(text, self._message.keys))
                await get_app(self).connection.send_request(request)
                self.dismiss(True)


async def show_pull_request(app: AppContext, pane: PaneView) -> bool:
    """Show what was last read of the pull request of `pane`. Return whether its feedback was sent."""
    if pane.pull_request is None:
        raise PreconditionError(
            f"{pane.name} has no pull request.", hint="Open one from the review.", code="no_pull_request"
        )
    message = await app.connection.send_request(ReadFeedback(pane.address))
    if was_sent := bool(await app.push_screen_wait(_FeedbackDialog(pane, pane.pull_request, message))):
        remainder = f" {message.omitted_count} more didn't fit." * bool(message.omitted_count)
        app.show_message(f"The feedback is on its way to {pane.name}.{remainder}")
    return was_sent
