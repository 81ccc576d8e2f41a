"""The inbox screen. Every decision is bound to the item whose detail is on the screen."""

import time
from functools import partial
lazy from collections.abc import Awaitable

from textual import events
from textual.app import ComposeResult
from textual.timer import Timer
from textual.worker import Worker

from nonet.app.actions import Action
from nonet.app.context import AppContext, get_app, report_errors
from nonet.app.dialogs.text import create_keys_dialog
from nonet.app.screens.diff_browser import OpaqueBar
from nonet.app.screens.inbox import actions
from nonet.app.screens.inbox.bars import build_footer, build_title
from nonet.app.screens.inbox.client import InboxClient
from nonet.app.screens.inbox.state import InboxEntry, InboxList, KeyGuard
from nonet.app.screens.inbox.view import InboxView
from nonet.app.textual_adapter import TransientScreen, build_bindings
from nonet.app.widgets.fields import TextBox
from nonet.app.widgets.message_line import MessageLine
from nonet.model.approval import Answer, Question
from nonet.protocol.inbox import InboxDetail, InboxKind, MarkRead, ReadInboxItem
from nonet.protocol.views import SessionView
lazy from nonet.app.dialogs import pull_requests
lazy from nonet.app.screens.review import handlers as review

_AGE_REFRESH_SECONDS = 60
_BAR_COUNT = 2
_CHOICE_ACTIONS = [
    actions.CHOOSE._replace(name=f"{actions.CHOOSE.name}-{key}", keys=key, method=f"choose({int(key) - 1})")
    for key in actions.CHOOSE.keys.split()
]


async def open_inbox_screen(app: AppContext) -> None:
    """Read the first item before the screen opens, so that its first frame is complete."""
    items = InboxList()
    items.set_views([app.view])
    entry = items.selected_entry
    detail = await app.connection.send_request(ReadInboxItem(entry.item.pane.address)) if entry else None
    app.push_screen(InboxScreen(app, items, detail))


class InboxScreen(TransientScreen[None]):
    DEFAULT_CSS = """
    InboxScreen {
        background: $nonet-background !important; color: $nonet-text !important; overflow: hidden;
        #title, #footer { height: 1; background: $nonet-surface; }
        TextBox, TextBox:focus {
            height: auto; max-height: 6; padding: 0 1; border: none; background: $nonet-selection;
        }
    }
    """
    AUTO_FOCUS = ""
    BINDINGS = [
        *build_bindings(actions.SEND, actions.CANCEL, priority=True),
        *build_bindings(*(action for action in actions.DECISION_ACTIONS if action.method), *_CHOICE_ACTIONS),
        *build_bindings(*actions.NAVIGATION_ACTIONS),
    ]

    def __init__(self, app: AppContext, items: InboxList, first_detail: InboxDetail | None) -> None:
        super().__init__()
        self._items, self._guard = items, KeyGuard()
        self._view = InboxView(items, self._select_index, self._handle_layout)
        self._view.detail = first_detail
        self._title_bar = OpaqueBar(self._handle_hint_click, "title")
        self._footer_bar = OpaqueBar(self._handle_hint_click, "footer")
        self._client = InboxClient(app, self._update_items)
        self._session_watcher: Worker[None] | None = None
        self._shown_entry = InboxEntry(items.entries[0].session, first_detail.item) if first_detail else None
        """The entry that the displayed detail belongs to. It lags behind the selection during a request."""
        self._requested_entry: InboxEntry | None = items.selected_entry
        self._has_seen_end = self._is_sending = False
        self._listed_view = app.view
        self._editor: TextBox | None = None
        self._age_timer: Timer | None = None

    def compose(self) -> ComposeResult:
        yield from (self._title_bar, self._view, self._footer_bar)

    def on_mount(self) -> None:
        get_app(self).view_changed.subscribe(self, self._handle_view_change)
        self._view.area_size = self.app.size - (0, _BAR_COUNT)
        self._update_items()

    def _handle_view_change(self, view: SessionView) -> None:
        if view is not self._listed_view:  # The grid also signals changes of its own, such as being covered.
            self._update_items()

    def on_unmount(self) -> None:
        get_app(self).view_changed.unsubscribe(self)

    def on_screen_resume(self) -> None:
        """Ignore the keys that were meant for the screen that has just closed."""
        self._guard.disarm()
        self._handle_layout()

    def on_key(self, event: events.Key) -> None:
        self._guard.record_key(time.monotonic())
        MessageLine.hide(self)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return (action in (actions.SEND.method, actions.CANCEL.method)) == bool(self._editor)

    def _handle_hint_click(self, method: str) -> None:
        self._guard.record_key(time.monotonic())
        self.app.call_later(self.app.run_action, method, self)

    def _update_items(self) -> None:
        if not self.is_attached:
            return
        self._listed_view = get_app(self).view
        self._items.set_views([self._listed_view, *self._client.other_views.values()])
        if self._age_timer:
            self._age_timer.stop()
        self._age_timer = (
            self.set_timer(_AGE_REFRESH_SECONDS, self._update_items) if self._items.entries else None
        )
        self._show_selection()

    def _select_index(self, index: int) -> None:
        if not self._editor:
            self._items.select_index(index)
            self._show_selection()

    def _show_selection(self) -> None:
        """Load the detail of the selected entry. While the user writes a reply, its detail stays."""
        entry = self._items.selected_entry
        if not self._editor and entry != self._requested_entry:
            self._requested_entry = entry
            if entry:
                self.run_worker(report_errors(self, self._load_detail(entry)), group="detail", exclusive=True)
            else:
                self.workers.cancel_group(self, "detail")
                self._set_detail(None, None)
        is_local = not self._session_watcher
        self._view.placeholder = (
            "Nothing needs you here." if is_local else "Nothing needs you in any session."
        )
        self._view.update_layout()

    async def _load_detail(self, entry: InboxEntry) -> None:
        detail = await self._client.read_detail(entry)
        if not self._editor:
            self._set_detail(InboxEntry(entry.session, detail.item) if detail else None, detail)

    def _set_detail(self, entry: InboxEntry | None, detail: InboxDetail | None) -> None:
        is_new = not (entry and self._shown_entry and entry.key == self._shown_entry.key)
        self._shown_entry = entry
        if is_new:
            self._has_seen_end = False
            self._guard.disarm()
        if is_new or not (detail and self._view.detail and detail.blocks == self._view.detail.blocks):
            self._view.show_detail(detail, is_new=is_new)

    def _handle_layout(self) -> None:
        if self._view.is_end_visible and not self._has_seen_end:
            self._has_seen_end = True
            self._guard.disarm()
        self._update_bars()
        if self.is_active:
            self.call_after_refresh(partial(self._record_display, self._get_display_state()))

    def _get_display_state(self) -> object:
        return self._shown_entry and self._shown_entry.key, self._has_seen_end, len(self._view.replies)

    def _record_display(self, painted_state: object) -> None:
        if painted_state == self._get_display_state():
            self._guard.record_display(time.monotonic())

    @property
    def _question(self) -> Question | None:
        questions = self._view.detail.questions if self._view.detail else []
        return questions[len(self._view.replies)] if questions else None

    def _list_actions(self) -> list[Action]:
        if self._editor:
            return [actions.SEND, actions.CANCEL]
        if not (entry := self._get_current_entry()):
            return []
        available = actions.list_item_actions(entry.item)
        if self._question and self._question.allows_several:
            available.insert(1, actions.ALLOW._replace(hint="send"))
        elif actions.ALLOW in available and not self._has_seen_end:
            available[0] = actions.ALLOW._replace(hint="read on")
        return [*available, actions.PAGE_DOWN] if self._view.hidden_line_count else available

    def _update_bars(self) -> None:
        app, width = get_app(self), self._view.area_size.width
        title = build_title(
            app,
            self._items,
            width,
            includes_other_sessions=bool(self._session_watcher),
            hidden_line_count=self._view.hidden_line_count,
        )
        self._title_bar.set_lines([title])
        if self._editor or self._get_current_entry() or not self._items.entries:  # else it would flicker
            footer = build_footer(app, self._list_actions(), width, is_editing=bool(self._editor))
            self._footer_bar.set_lines([footer])

    def _get_current_entry(self) -> InboxEntry | None:
        """Return the selected entry, unless the detail on the screen is that of another."""
        selected, shown = self._items.selected_entry, self._shown_entry
        return selected if selected and shown and selected.key == shown.key else None

    def _accept_decision(self, action: Action) -> InboxEntry | None:
        """Return the entry that the last key decides on, or None if `action` must not run."""
        entry = self._get_current_entry()
        if not entry or self._is_sending or all(other.name != action.name for other in self._list_actions()):
            return None
        if not self._guard.is_key_deliberate:
            get_app(self).show_message("Ignored: too soon. Press it again.")
            return None
        return entry

    def _send_decision(self, entry: InboxEntry, request: Awaitable[object]) -> None:
        """Await `request`, and then go on to the next entry. On an error, an open editor keeps its text."""

        async def complete_decision() -> None:
            try:
                await request
            finally:
                self._is_sending = False
            self._items.hide_entry(entry.key)
            self._close_editor()

        self._is_sending, self._items.is_following = True, bool(entry.item.request_id)
        get_app(self).start_task(complete_decision())  # It completes even if the inbox closes.

    def _reply_to_question(self, entry: InboxEntry, text: str) -> None:
        view = self._view
        if view.detail and len(view.replies) + 1 < len(view.detail.questions):
            view.replies, view.chosen_options = [*view.replies, text], set()
            self._guard.disarm()
            self._close_editor()
            view.show_detail(view.detail, is_new=False)
        else:
            self._send_decision(
                entry, self._client.answer_request(entry, Answer(True, replies=[*view.replies, text]))
            )

    def action_allow(self) -> None:
        if not (entry := self._accept_decision(actions.ALLOW)):
            return
        if question := self._question:
            if labels := [question.options[index].label for index in sorted(self._view.chosen_options)]:
                self._reply_to_question(entry, ", ".join(labels))
        elif self._has_seen_end:
            self._send_decision(entry, self._client.answer_request(entry, Answer(True)))
        else:
            self._view.scroll_detail(pages=1)

    def action_allow_always(self) -> None:
        if entry := self._accept_decision(actions.ALLOW_ALWAYS):
            self._send_decision(entry, self._client.answer_request(entry, Answer(True, is_remembered=True)))

    def action_deny(self) -> None:
        if entry := self._accept_decision(actions.DENY):
            self._send_decision(entry, self._client.answer_request(entry, Answer(False)))

    def action_choose(self, index: int) -> None:
        if not (question := self._question) or index >= len(question.options):
            return
        if question.allows_several:
            self._view.chosen_options ^= {index}
            self._view.show_detail(self._view.detail, is_new=False)
        elif entry := self._accept_decision(actions.CHOOSE):
            self._reply_to_question(entry, question.options[index].label)

    def action_continue(self) -> None:
        if entry := self._accept_decision(actions.CONTINUE):
            self._send_decision(entry, self._client.continue_pane(entry, skip=False))

    def action_dismiss_item(self) -> None:
        if entry := self._accept_decision(actions.DISMISS):
            self._send_decision(entry, self._client.continue_pane(entry, skip=True))

    async def action_reply(self) -> None:
        if entry := self._accept_decision(actions.REPLY):
            name, is_denial = entry.item.pane.name, entry.item.kind is InboxKind.PERMISSION
            self._items.is_following = False
            self._editor = TextBox(
                placeholder=f"Deny, and tell {name} why" if is_denial else f"Reply to {name}"
            )
            await self.mount(self._editor, before=self._footer_bar)
            self.set_focus(self._editor)
            self._update_bars()

    def action_send_reply(self) -> None:
        if not (self._editor and (entry := self._shown_entry)) or self._is_sending:
            return
        text = self._editor.text.strip()
        if entry.item.kind is InboxKind.PERMISSION:
            self._send_decision(entry, self._client.answer_request(entry, Answer(False, text)))
        elif text and self._question:
            self._reply_to_question(entry, text)
        elif text:
            self._send_decision(entry, self._client.send_message(entry, text))

    def action_cancel_reply(self) -> None:
        self._close_editor()

    def _close_editor(self) -> None:
        if not self.is_attached:
            return
        if self._editor:
            self.set_focus(None)
            self._editor.remove()
            self._editor = self._requested_entry = None
        self._show_selection()

    def action_review(self) -> None:
        app, entry = get_app(self), self._items.selected_entry
        if not (entry and entry.item.pane.changes.files):
            return
        if entry.session != app.view.name:
            self.action_open_pane()
            return
        self._items.is_following = False
        app.connection.send_without_reply(MarkRead(entry.item.pane.address))
        app.grid.focus_pane(entry.item.pane.id)
        app.start_task(app.hold_input(review.open_review_screen(app)))

    def action_feedback(self) -> None:
        app, entry = get_app(self), self._items.selected_entry
        if entry and entry.session == app.view.name:
            app.start_task(pull_requests.show_pull_request(app, entry.item.pane))
        else:
            self.action_open_pane()

    def action_open_pane(self) -> None:
        if not (entry := self._items.selected_entry):
            return
        app, pane = get_app(self), entry.item.pane
        if entry.session == app.view.name:
            app.grid.show_terminal(pane.id, pane.id)
            app.grid.focus_pane(pane.id)
            self.dismiss()
        else:
            app.detach("attach", "--session", entry.session, pane.address)

    def action_move_selection(self, step: int) -> None:
        self._select_index(self._items.index + step)

    def action_scroll_pages(self, count: int) -> None:
        self._items.is_following = False
        self._view.scroll_detail(pages=count)

    def action_toggle_sessions(self) -> None:
        if self._session_watcher:
            self._session_watcher.cancel()
            self._session_watcher = None
            self._client.other_views.clear()
        else:
            watching = self._client.watch_other_sessions()
            self._session_watcher = self.run_worker(report_errors(self, watching), group="sessions")
        self._update_items()

    def action_help(self) -> None:
        sections = {"Decide": actions.DECISION_ACTIONS}, {"Move": actions.NAVIGATION_ACTIONS}
        self.app.push_screen(create_keys_dialog(get_app(self).keymap, *sections))

    def action_close(self) -> None:
        self.dismiss()
