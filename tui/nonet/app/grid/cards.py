"""The text of a card, which stands in for a pane's screen: its task, and its request, reply or activity."""

from typing import NamedTuple

from nonet.config.themes import Theme
from nonet.model.agent import AgentState
from nonet.model.terminal import Size
from nonet.presentation.summaries import format_failure, format_line, format_reply, format_request, wrap_line
from nonet.protocol.views import PaneView

_MIN_ROWS_FOR_TWO_TASK_LINES = 5


class CardLine(NamedTuple):
    text: str
    colour: str


def build_card(pane: PaneView, activity: list[str], size: Size, theme: Theme) -> list[CardLine]:
    """Return at most `size.rows` lines. `activity` is the latest output on the screen of `pane`."""
    width = size.columns - 2
    messages = (
        CardLine(format_request(pane), theme.blocked),
        CardLine(format_failure(pane), theme.failed),
        CardLine(format_line(pane.changes.problem, pane), theme.failed),
        CardLine(format_reply(pane), "ansi_default"),
    )
    message = next((message for message in messages if message.text), None)
    activity = [line for line in activity if line != str(pane.working_directory)]  # an agent's banner
    has_activity = bool(activity) and not (pane.is_agent and pane.status.state is AgentState.STARTING)
    max_task_lines = 2 if size.rows >= _MIN_ROWS_FOR_TWO_TASK_LINES else 1
    if size.rows == 1 and (message or not pane.task):
        max_task_lines = 0
    task_lines = wrap_line(format_line(pane.task, pane), width, max_task_lines)
    lines, row_count = [CardLine(text, theme.muted) for text in task_lines], size.rows - len(task_lines)
    if message:
        lines += [CardLine(text, message.colour) for text in wrap_line(message.text, width, row_count)]
    elif has_activity and row_count:
        texts = (
            text for line in activity[-row_count:] for text in wrap_line(format_line(line, pane), width, 1)
        )
        lines += [CardLine(text, "ansi_default") for text in texts]
    return lines
