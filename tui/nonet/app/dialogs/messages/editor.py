"""The dialog in which a message for one pane or several is written, and a queued one is edited."""

from typing import NamedTuple

from textual import on
from textual.app import ComposeResult
from textual.timer import Timer
from textual.widgets import OptionList, TextArea
from textual.worker import Worker

from nonet.app.actions import Action
from nonet.app.context import get_app, get_connection, redirect_errors
from nonet.app.dialogs.base import CANCEL, FOCUS_NEXT, Dialog
from nonet.app.dialogs.messages.field import MessageField
from nonet.app.dialogs.messages.lists import QUEUE_ACTIONS, RECIPIENT_ACTIONS, QueueList, RecipientList
from nonet.app.screen_actions import NEW_LINE
from nonet.app.textual_adapter import build_bindings
from nonet.model.message import MAX_MESSAGE_BYTES, DeliveryStage, Message
from nonet.protocol.messages import (
    CancelMessages,
    EditMessage,
    HoldMessage,
    MessageHistory,
    QueuedMessage,
    ReadQueue,
    SaveDraft,
    SendMessage,
)
from nonet.protocol.views import PaneView, SessionView
from nonet.protocol.wire import Request
from nonet.util.text import format_list

_DRAFT_SAVE_DELAY_SECONDS = 0.5

_SEND = Action("message.send", "enter", "send", method="submit")
_STEER = Action("message.steer", "ctrl+s", "steer now", method="submit(True)")
_PREVIOUS = Action("message.previous", "up", "earlier")
_SEARCH = Action("message.search", "ctrl+r", "search", method="search_history")
_PRESETS = Action("message.presets", "ctrl+p", "presets", method="insert_preset")
_EDITOR = Action("message.editor", "ctrl+g", "$EDITOR", method="edit_externally")

_COMPOSE_HINTS = (
    *(_SEND, NEW_LINE, _STEER, CANCEL.with_label("close, keep draft")),
    *(_PREVIOUS, _SEARCH, _PRESETS, _EDITOR),
)
_EDIT_HINTS = (_SEND.with_label("save"), NEW_LINE, _EDITOR, CANCEL.with_label("leave as it was"))
_QUEUE_HINTS = (_SEND.with_label("edit"), *QUEUE_ACTIONS, FOCUS_NEXT.with_label("write"))
_RECIPIENT_HINTS = (*RECIPIENT_ACTIONS, FOCUS_NEXT.with_label("write"), _SEND)


class _QueuedEdit(NamedTuple):
    """An edit of a queued message that is in progress."""

    message: Message
    draft: str
    """The text to restore to the field afterwards."""
    hold_worker: Worker[bool]
    """Runs the request that prevents the delivery of `message` until it is cancelled."""


class MessageEditor(Dialog[None]):
    DEFAULT_CSS = """
    MessageEditor MessageField { height: 25vh; max-height: 12; }
    MessageEditor #box OptionList { margin-top: 1; }
    MessageEditor #box QueueList { max-height: 30vh; }
    MessageEditor OptionList:blur > .option-list--option-highlighted { background: transparent; }
    """
    BINDINGS = build_bindings(_SEND, _STEER, _SEARCH, _PRESETS, _EDITOR, priority=True)
    AUTO_FOCUS = "MessageField"

    def __init__(
        self,
        pane: PaneView,
        history: MessageHistory,
        recipients: RecipientList | None = None,
        *,
        start_in_queue: bool = False,
    ) -> None:
        super().__init__()
        self.heading = "Message several panes" if recipients else f"Message {pane.name}"
        self._pane, self._recipients = pane, recipients
        self._draft_key = "" if recipients else pane.id
        self._field = MessageField(history.drafts.get(self._draft_key, ""), history.history)
        self._queue_list, self._start_in_queue = QueueList(), start_in_queue
        self._edit: _QueuedEdit | None = None
        self._draft_timer: Timer | None = None

    def compose_body(self) -> ComposeResult:
        yield self._field
        yield self._recipients or self._queue_list

    async def on_mount(self) -> None:
        if not self._recipients:
            get_app(self).view_changed.subscribe(self, self._handle_view_change)
            await self._reload_queue()
            if self._start_in_queue and self._queue_list.display:
                self._queue_list.focus()

    async def _handle_view_change(self, view: SessionView) -> None:
        for pane in view.panes:
            if pane.id == self._pane.id and pane.status != self._pane.status:
                self._pane = pane
                await self._reload_queue()

    async def _reload_queue(self) -> None:
        with redirect_errors(self.show_error):
            self._queue_list.set_messages(
                await get_connection(self).send_request(ReadQueue(self._pane.address))
            )
        if not self._queue_list.display:
            self._field.focus()
        self._update_hints()

    def on_descendant_focus(self) -> None:
        self._update_hints()

    def _update_hints(self) -> None:
        if self.focused is not self._field:
            self.set_hints(_RECIPIENT_HINTS if self._recipients else _QUEUE_HINTS)
        elif self._edit:
            self.set_hints(_EDIT_HINTS)
        elif self._queue_list.display:
            self.set_hints([*_COMPOSE_HINTS, FOCUS_NEXT.with_label("panes" if self._recipients else "queue")])
        else:
            self.set_hints(_COMPOSE_HINTS)

    @on(TextArea.Changed)
    def _schedule_draft_save(self) -> None:
        """Save the draft while it is typed, so that closing the terminal doesn't lose it."""
        self._draft_timer = self._draft_timer or self.set_timer(_DRAFT_SAVE_DELAY_SECONDS, self._save_draft)

    def _save_draft(self) -> None:
        self._draft_timer = None
        if not self._edit and self.is_current:
            request = SaveDraft(self._draft_key, self._field.draft[:MAX_MESSAGE_BYTES])
            get_connection(self).send_without_reply(request)

    async def action_cancel(self) -> None:  # type: ignore[override]
        if self._edit:
            await self._finish_edit()
        else:
            self._save_draft()
            self.dismiss()

    async def action_submit(self, steer: bool = False) -> None:
        if self.focused is self._queue_list:
            self._start_edit()
        elif self._edit:
            request = EditMessage(self._pane.address, self._edit.message.id, self._field.text, steer or None)
            if await self._update_queue(request):
                await self._finish_edit()
        else:
            await self._send_message(steer)

    async def _send_message(self, steer: bool) -> None:
        app, text = get_app(self), self._field.text
        if not (panes := self._recipients.selected_panes if self._recipients else [self._pane]):
            self.show_error("No pane is chosen. Press Tab, and choose with Space.")
            return
        with redirect_errors(self.show_error):
            addresses = ",".join(pane.address for pane in panes)
            receipts = await app.connection.send_request(SendMessage(addresses, text, steer))
            app.connection.send_without_reply(SaveDraft(self._draft_key, text, sent=True))
            self.dismiss()
            app.show_message(_summarize_receipts(receipts))

    async def _update_queue(self, request: Request[object]) -> bool:
        """Send `request`, and reload the queue. If it fails, show the error and return False."""
        with redirect_errors(self.show_error):
            await get_connection(self).send_request(request)
            self.show_error("")
            await self._reload_queue()
            return True
        return False

    @on(OptionList.OptionSelected)
    def _start_edit(self) -> None:
        message = self._queue_list.selected_message
        if self._edit or not message:
            self._field.focus()
        elif message.stage not in (DeliveryStage.QUEUED, DeliveryStage.FAILED):
            self.show_error("That message has already gone to the agent.")
        else:
            self._save_draft()
            hold_worker = self.run_worker(self._update_queue(HoldMessage(self._pane.address, message.id)))
            self._edit = _QueuedEdit(message, self._field.draft, hold_worker)
            self._field.replace_text(message.text)
            self._field.focus()

    async def _finish_edit(self) -> None:
        if edit := self._edit:
            self._edit = None
            edit.hold_worker.cancel()
            self._field.replace_text(edit.draft)
            await self._reload_queue()

    async def action_cancel_queued(self) -> None:
        if message := self._queue_list.selected_message:
            await self._update_queue(CancelMessages(self._pane.address, message.id))

    async def action_steer_queued(self) -> None:
        if message := self._queue_list.selected_message:
            await self._update_queue(EditMessage(self._pane.address, message.id, now=True))

    async def action_retry_queued(self) -> None:
        if message := self._queue_list.selected_message:
            await self._update_queue(EditMessage(self._pane.address, message.id))

    def action_insert_preset(self) -> None:
        get_app(self).start_task(self._field.insert_preset(self._pane.source))

    def action_search_history(self) -> None:
        get_app(self).start_task(self._field.insert_sent_message())

    def action_edit_externally(self) -> None:
        get_app(self).start_task(self._field.edit_externally())


def _summarize_receipts(receipts: list[QueuedMessage]) -> str:
    sending_names = [receipt.pane for receipt in receipts if not receipt.delay_reason]
    delayed = [receipt for receipt in receipts if receipt.delay_reason]
    sentences = [f"Sending to {format_list(sending_names)}."] if sending_names else []
    if len(delayed) == 1:
        sentences.append(f"Queued for {delayed[0].pane}: {delayed[0].delay_reason}.")
    elif delayed:
        sentences.append(f"Queued for {format_list([receipt.pane for receipt in delayed])}.")
    return " ".join(sentences)
