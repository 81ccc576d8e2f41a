"""The two lists of the message editor: the recipients, and a pane's message queue."""

lazy from collections.abc import Sequence

from textual import events
from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from nonet.app.actions import Action
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.choice_list import ChoiceList
from nonet.model.agent import AgentState
from nonet.model.message import DeliveryStage, Message
from nonet.presentation.status import get_state_glyph, get_state_label
from nonet.protocol.views import PaneView
from nonet.util.text import escape_control_characters

_TOGGLE = Action("recipients.toggle", "space", "choose", method="select")
_TOGGLE_SLOT = Action("recipients.toggle-slot", "1 2 3 4 5 6 7 8 9", "by slot", key_label="1-9")
_TOGGLE_ALL = Action("recipients.toggle-all", "a", "all or none", method="toggle_all")
RECIPIENT_ACTIONS = (_TOGGLE, _TOGGLE_SLOT, _TOGGLE_ALL)
QUEUE_ACTIONS = (
    Action("queue.cancel", "x delete backspace", "cancel", method="screen.cancel_queued"),
    Action("queue.steer", "s", "steer now", method="screen.steer_queued"),
    Action("queue.retry", "r", "retry", method="screen.retry_queued"),
)

_STATE_COLOURS = {"queued": "$nonet-blocked", "sending": "$nonet-working", "failed": "$nonet-failed"}
_MAX_DELIVERED_ROWS = 2
_MAX_PENDING_ROWS = 200


def _exclude_plain_panes(panes: Sequence[PaneView]) -> Sequence[PaneView]:
    """Return the agents among `panes`, or all if there is none. A shell would run a message as a command."""
    return [pane for pane in panes if pane.is_agent] or panes


class RecipientList(ChoiceList):
    BINDINGS = build_bindings(_TOGGLE, _TOGGLE_ALL)

    def __init__(self, panes: Sequence[PaneView], lane: str) -> None:
        """List `panes`, and select the running agents of `lane`."""
        super().__init__()
        self._panes, self._lane = sorted(panes, key=lambda pane: pane.lane != lane), lane
        lane_panes = _exclude_plain_panes([pane for pane in panes if pane.lane == lane])
        self._selected_ids = {pane.id for pane in lane_panes if pane.status.state is not AgentState.EXITED}
        self._agent_ids = {pane.id for pane in _exclude_plain_panes(panes)}
        self._label_width = max(map(len, map(self._format_label, panes)))
        self.set_options(Option(self._format_row(pane)) for pane in self._panes)
        self.highlighted = 0

    def on_mount(self) -> None:
        self.styles.height = max(min(len(self._panes), self.app.size.height * 3 // 4 - 10), 1)

    @property
    def selected_panes(self) -> list[PaneView]:
        return [pane for pane in self._panes if pane.id in self._selected_ids]

    def _format_label(self, pane: PaneView) -> str:
        return f"{'' if pane.lane == self._lane else f'{pane.lane}:'}{pane.slot} {pane.name}"

    def _format_row(self, pane: PaneView) -> Content:
        is_selected = pane.id in self._selected_ids
        state = f"{get_state_glyph(pane)} {get_state_label(pane):10}"
        warning = "" if pane.id in self._agent_ids else "  no agent"
        return Content.assemble(
            ("[x] ", "bold $nonet-accent") if is_selected else ("[ ] ", "$nonet-muted"),
            (f"{self._format_label(pane):{self._label_width}}  ", "" if is_selected else "$nonet-muted"),
            (f"{state} {escape_control_characters(pane.program)}", "$nonet-muted"),
            (warning, "$nonet-blocked" if is_selected else "$nonet-muted"),
        )

    def _set_selection(self, pane_ids: set[str]) -> None:
        self._selected_ids = pane_ids
        for index, pane in enumerate(self._panes):
            self.replace_option_prompt_at_index(index, self._format_row(pane))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self._set_selection(self._selected_ids ^ {self._panes[event.option_index].id})

    def action_toggle_all(self) -> None:
        are_all_selected = self._agent_ids <= self._selected_ids
        self._set_selection(set() if are_all_selected else self._agent_ids | self._selected_ids)

    def on_key(self, event: events.Key) -> None:
        for pane in self._panes:
            if (pane.lane, str(pane.slot)) == (self._lane, event.key):
                self._set_selection(self._selected_ids ^ {pane.id})


class QueueList(ChoiceList):
    BINDINGS = build_bindings(*QUEUE_ACTIONS)

    def __init__(self) -> None:
        super().__init__()
        self._messages: list[Message] = []

    @property
    def selected_message(self) -> Message | None:
        return None if self.highlighted is None else self._messages[self.highlighted]

    def set_messages(self, messages: list[Message]) -> None:
        """List the last delivered and the first pending `messages`. If there are none, hide the list."""
        selected = self.selected_message
        delivered = [message for message in messages if message.stage is DeliveryStage.DELIVERED]
        pending = [message for message in messages if message.stage is not DeliveryStage.DELIVERED]
        delivered = delivered[-_MAX_DELIVERED_ROWS:]
        self._messages = delivered + pending[:_MAX_PENDING_ROWS]
        self.set_options(Option(_format_message_row(message)) for message in self._messages)
        if ids := [message.id for message in self._messages]:
            first_pending_index = min(len(delivered), len(ids) - 1)
            self.highlighted = (
                ids.index(selected.id) if selected and selected.id in ids else first_pending_index
            )
        self.display = bool(ids)


def _format_message_row(message: Message) -> Content:
    return Content.assemble(
        (f"{message.state:10}", _STATE_COLOURS.get(message.state, "$nonet-muted")),
        (message.format_summary(200), "$nonet-muted" if message.stage is DeliveryStage.DELIVERED else ""),
        (f"\n{'':10}{escape_control_characters(message.reason)}" if message.reason else "", "$nonet-muted"),
    )
