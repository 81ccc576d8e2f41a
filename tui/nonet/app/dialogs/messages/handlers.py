"""Handlers of the actions that open the message editor."""

from nonet.app.context import AppContext
from nonet.app.dialogs.messages.editor import MessageEditor
from nonet.app.dialogs.messages.lists import RecipientList
from nonet.protocol.messages import ReadMessageHistory


async def message_focused_pane(app: AppContext, *, start_in_queue: bool = False) -> None:
    pane, history = app.require_focused_pane(), await app.connection.send_request(ReadMessageHistory())
    await app.push_screen_wait(MessageEditor(pane, history, start_in_queue=start_in_queue))


async def message_several_panes(app: AppContext) -> None:
    pane, history = app.require_focused_pane(), await app.connection.send_request(ReadMessageHistory())
    await app.push_screen_wait(MessageEditor(pane, history, RecipientList(app.view.panes, pane.lane)))
