"""The review's dialogs: sending the comments, and the pane's prompt and commits."""

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.content import Content

from nonet.app.actions import Action
from nonet.app.context import get_connection, redirect_errors
from nonet.app.dialogs.base import CANCEL, Dialog
from nonet.app.dialogs.text import TextDialog
from nonet.app.screen_actions import NEW_LINE
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.fields import TextBox
from nonet.model.review import TaskSummary
from nonet.protocol.review import SendComments
from nonet.util.multiline import escape_lines

_MAX_TEXT_CHARACTERS = 20_000
_SEND = Action("send-comments.send", "enter", "send", method="send")


class SendCommentsDialog(Dialog[bool]):
    """Shows the comments as the one editable message that the agent will receive."""

    DEFAULT_CSS = """
    SendCommentsDialog > #box { width: 100; }
    SendCommentsDialog TextArea { height: auto; max-height: 65vh; }
    """
    BINDINGS = build_bindings(_SEND, priority=True)
    hints = (_SEND, NEW_LINE, CANCEL.with_label("back to the review"))

    def __init__(self, pane_name: str, request: SendComments) -> None:
        super().__init__()
        self.heading, self._request = f"Comments for {pane_name}", request
        self._text_box = TextBox(request.message)

    def compose_body(self) -> ComposeResult:
        yield self._text_box

    async def action_send(self) -> None:
        with redirect_errors(self.show_error):
            await get_connection(self).send_request(replace(self._request, message=self._text_box.text))
            self.dismiss(True)


def create_task_summary_dialog(pane_name: str, summary: TaskSummary) -> TextDialog:
    lines = [Content.styled("Prompt", "bold $accent")]
    if summary.prompt:
        lines.append(Content(_sanitize_text(summary.prompt)))
    else:
        lines.append(Content.styled("None was given.", "$nonet-muted"))
    lines.append(Content.styled("\nCommits", "bold $accent"))
    for commit in summary.commits:
        subject, _, body = _sanitize_text(commit.message).partition("\n")
        lines.append(Content.assemble((f"{commit.id}  ", "$nonet-blocked"), subject))
        if body.strip():
            lines.append(Content.styled(body.strip("\n") + "\n", "$nonet-muted"))
    if not summary.commits:
        lines.append(Content.styled("The agent has committed none of this work.", "$nonet-muted"))
    return TextDialog(pane_name, Content("\n").join(lines))


def _sanitize_text(text: str) -> str:
    if len(text) > _MAX_TEXT_CHARACTERS:
        text = f"{text[:_MAX_TEXT_CHARACTERS]} …"
    return escape_lines(text.rstrip("\n"))
