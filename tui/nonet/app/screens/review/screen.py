"""The review screen: loads and displays one snapshot of a pane's changes."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple
lazy from collections.abc import Awaitable, Callable, Mapping

from textual.app import ComposeResult

from nonet.app.context import get_app, get_connection, redirect_errors, report_errors
from nonet.app.dialogs.progress import run_with_status_line
from nonet.app.screen_actions import REVIEW_ACTIONS, REVIEW_DECISION_ACTIONS, REVIEW_GENERAL_ACTIONS
from nonet.app.screens.diff_browser import BrowserScreen, OpaqueBar
from nonet.app.screens.review.account import AccountBand
from nonet.app.screens.review.bars import ReviewBars
from nonet.app.screens.review.comment_box import CommentBox
from nonet.app.screens.review.state import ReviewState
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.bar import BarSegment
from nonet.app.widgets.diff.hints import build_hint
from nonet.model.account import AgentAccount
from nonet.model.diff import Comparison
from nonet.model.review import Comment, FlagReason, Review
from nonet.protocol.review import FindFlags, OpenReview, RecordReview, SaveComment
from nonet.protocol.transcripts import ReadAccount
from nonet.protocol.views import PaneView, SessionView

_FIRST_FRAME_TIMEOUT_SECONDS = 0.3
_SILENT_RELOAD_SECONDS = 1.0
"""For this long after opening, and until the user acts, an outdated snapshot is replaced without notice."""


class ReviewHandler(NamedTuple):
    run: Callable[[ReviewScreen], Awaitable[None]]
    needs_snapshot: bool = True
    """Whether it is ignored while a snapshot loads or a slow handler runs."""
    needs_file: bool = False
    """Whether it is ignored while the diff is empty."""
    is_slow: bool = False
    """Whether it waits for the user or for git, and so must run as a worker."""


class ReviewScreen(BrowserScreen):
    # With priority, a key needn't bubble up through every widget.
    BINDINGS = build_bindings(*REVIEW_DECISION_ACTIONS, *REVIEW_GENERAL_ACTIONS, priority=True)

    def __init__(self, pane: PaneView, handlers: Mapping[str, ReviewHandler]) -> None:
        super().__init__()
        self.pane = pane
        self.comment_box = CommentBox(self.save_comment)
        self.account_band = AccountBand()
        self._handlers = handlers
        self._notice_bar = OpaqueBar(self.handle_click, "notices")
        self._states: dict[str, ReviewState] = {}
        """The state of each pane that this screen has shown, by address."""
        self._watcher_trees = ("", "")
        """The watcher's base and tree when the snapshot was taken. They can lag behind the snapshot."""
        self._is_outdated = self._has_user_acted = False
        self._idle = asyncio.Event()
        """Clear while the first snapshot loads or a slow handler runs."""

    @property
    def review_state(self) -> ReviewState:
        return self._states[self.pane.address]

    def compose(self) -> ComposeResult:
        yield from (self.title_bar, self.account_band, self._notice_bar, self.browser)
        yield from (self.comment_box, self.footer_bar)

    async def on_mount(self) -> None:
        get_app(self).view_changed.subscribe(self, self._handle_view_change)
        self._start_slow_operation(self.open_pane(self.pane.address))
        # Delay the first frame briefly, so that it is rarely empty.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._idle.wait(), _FIRST_FRAME_TIMEOUT_SECONDS)

    def on_unmount(self) -> None:
        get_app(self).view_changed.unsubscribe(self)

    def _handle_view_change(self, view: SessionView) -> None:
        self.pane = next((pane for pane in view.panes if pane.id == self.pane.id), self.pane)
        self._update_bars()

    def list_other_panes(self) -> list[PaneView]:
        """Return the other panes that have changes, in cyclic order from the next one to the previous one."""
        panes = get_app(self).view.panes
        start = next((index for index, pane in enumerate(panes) if pane.id == self.pane.id), 0)
        return [
            pane for pane in panes[start:] + panes[:start] if pane.changes.files and pane.id != self.pane.id
        ]

    async def open_pane(self, address: str, *, take_snapshot: bool = False) -> None:
        """Show the pane at `address`: its watcher's last snapshot, or with `take_snapshot` a new one."""
        app = get_app(self)
        await self._record_review()
        pane = next((pane for pane in app.view.panes if pane.address == address), self.pane)
        reply = app.connection.send_request(OpenReview(address, use_watcher_snapshot=not take_snapshot))
        account = self.run_worker(self._read_account(pane), group="account")
        # A busy review drops keys. Only while it is still empty does a prompt Esc matter more.
        review = await run_with_status_line(
            app, "Reading the clone", reply, "Esc closes", release_input=not self._states
        )
        if pane.id != self.pane.id:
            app.grid.focus_pane(pane.id)
        self.pane, self._is_outdated = pane, False
        self._watcher_trees = pane.changes.base, pane.changes.tree
        self.account_band.account = await account.wait()  # Shown later, it would move the diff.
        self.account_band.update_lines()
        await self._set_review(review)
        self._has_user_acted = False
        loading = self._finish_loading(self.review_state, verify_snapshot=not take_snapshot)
        self.run_worker(report_errors(self, loading), group="finish-loading", exclusive=True)

    async def _read_account(self, pane: PaneView) -> AgentAccount:
        """Return an empty account if `pane` has no transcript or it can't be read: the diff matters more."""
        app = get_app(self)
        with redirect_errors(lambda text: app.show_message(text, failed=True)):
            if pane.entry_count:
                return await app.connection.send_request(ReadAccount(pane.address))
        return AgentAccount()

    async def _set_review(self, review: Review) -> None:
        if state := self._states.get(self.pane.address):
            state.set_review(review)
        else:
            self._states[self.pane.address] = ReviewState(self.pane.address, review)
        await self.show_review()

    async def _finish_loading(self, state: ReviewState, *, verify_snapshot: bool) -> None:
        """After the first frame, load the flags. With `verify_snapshot`, then compare with a new snapshot."""
        await self.browser.view.wait_for_refresh()
        opened_at, initial_cursor = time.monotonic(), self.browser.document.cursor
        await self._load_flags(state)
        if not verify_snapshot:
            return
        review = await get_connection(self).send_request(OpenReview(state.address))
        if (review.snapshot, review.preview) == (state.review.snapshot, state.review.preview):
            return
        if (
            self._has_user_acted
            or initial_cursor != self.browser.document.cursor
            or time.monotonic() - opened_at > _SILENT_RELOAD_SECONDS
        ):
            self._is_outdated = True
            self._update_bars()
        else:
            await self._set_review(review)
            await self._load_flags(state)

    async def show_review(self) -> None:
        state, browser = self.review_state, self.browser
        browser.decorate_section = state.apply_review_state
        if state.is_incremental:
            browser.view.placeholder = "Nothing has changed since your last review"
        elif self.pane.changes.landed:
            browser.view.placeholder = "All its work has landed"
        else:
            browser.view.placeholder = "No changes to review"
        self._update_bars()
        await browser.show_comparison(
            state.address,
            state.scope.old,
            state.review.preview.tree,
            [*state.scope.files, *state.scope.context_files],
        )

    async def _load_flags(self, state: ReviewState) -> None:
        preview = state.review.preview
        request = FindFlags(state.address, Comparison(preview.base, preview.tree))
        flags = await get_connection(self).send_request(request)
        if state.review.preview == preview and flags != state.content_flags and self.is_attached:
            state.set_content_flags(flags)
            self.refresh_sections()

    def refresh_sections(self) -> None:
        """Redraw the diff after a change to the flags or exclusions in `review_state`."""
        for section in self.browser.document.sections:
            self.browser.decorate_section(section)
        self.browser.update_layout([])

    async def save_comment(self, comment: Comment) -> None:
        state, connection = self.review_state, get_connection(self)
        await connection.send_request(SaveComment(state.address, comment))
        request = OpenReview(state.address, state.review.snapshot, state.review.preview)
        state.set_review(await connection.send_request(request))
        self.browser.document.section.folded = False
        await self.show_review()

    async def _record_review(self) -> None:
        """Report to the server which unreviewed files the user has seen, if there are any."""
        if state := self._states.get(self.pane.address):
            unseen_paths = set(state.list_unseen_paths())
            if any(change.path not in unseen_paths for change in state.review.unreviewed):
                request = RecordReview(state.address, state.review.preview, list(unseen_paths))
                await get_connection(self).send_request(request)

    async def close_review(self, message: str = "") -> None:
        app = get_app(self)
        if self.is_active:
            self.dismiss()
            app.start_task(self._record_review())
            if message:
                app.show_message(message)

    def _update_bars(self) -> None:
        app = get_app(self)
        if not (state := self._states.get(self.pane.address)):
            self.title_bar.set_lines([[BarSegment(f" {self.pane.name}", app.colours.accent, bold=True)]])
            self.footer_bar.set_lines([build_hint(app, REVIEW_ACTIONS["review.close"], "close")])
            return
        preview, changes = state.review.preview, self.pane.changes
        if (changes.base, changes.tree) == (preview.base, preview.tree):
            self._watcher_trees = preview.base, preview.tree
        outdated_reason = ""
        if self._is_outdated or (changes.base, changes.tree) != self._watcher_trees:
            outdated_reason = (
                "The target has moved" if changes.base != preview.base else "The agent has gone on"
            )
        bars = ReviewBars(state, self.browser)
        self.title_bar.set_lines([bars.build_title(self.pane, len(self.list_other_panes()))])
        status_lines = (
            [bars.build_pull_request_line(self.pane.pull_request)] if self.pane.pull_request else []
        )
        self._notice_bar.set_lines(
            [
                *status_lines,
                *bars.build_notices(has_test_warning=bool(self.account_band.account.test_warning)),
            ]
        )
        self.footer_bar.set_lines([bars.build_footer(outdated_reason)])

    def on_resize(self) -> None:
        self.account_band.update_lines()
        self._update_bars()

    def on_diff_view_moved(self) -> None:
        state = self._states.get(self.browser.document.pane)
        if state and self.browser.view.size.height:
            state.mark_rows_seen(self.browser.document)
        self._update_bars()

    async def on_diff_browser_line_pressed(self) -> None:
        await self.action_run_handler("review.comment")

    async def action_run_handler(self, name: str) -> None:
        handler = self._handlers[name]
        if (
            self.comment_box.display
            or (handler.needs_snapshot and not (self._idle.is_set() and self._is_snapshot_displayed()))
            or (handler.needs_file and not self.browser.document.sections)
        ):
            return
        self._has_user_acted = True
        if handler.is_slow:
            self._start_slow_operation(handler.run(self))
        else:
            await report_errors(self, handler.run(self))

    def _is_snapshot_displayed(self) -> bool:
        """Return whether the diff shows the snapshot that a handler would act on."""
        document = self.browser.document
        return (
            document.pane == self.pane.address
            and document.comparison.new == self.review_state.review.preview.tree
        )

    def _start_slow_operation(self, operation: Awaitable[None]) -> None:
        """Run `operation` as a worker. Keys that are typed ahead wait until it ends or opens a dialog."""
        self._idle.clear()

        async def run_operation() -> None:
            await report_errors(self, operation)
            self._idle.set()

        self.run_worker(get_app(self).hold_input(run_operation()))

    async def action_go_to_flag(self, reason_name: str = "") -> None:
        """Go to the next file that has the flag `reason_name`, or by default any flag."""
        document = self.browser.document
        indexes = [
            index
            for index, section in enumerate(document.sections)
            if (FlagReason[reason_name] in section.flag_reasons if reason_name else section.flag_reasons)
        ]
        if indexes:
            await self.browser.go_to(
                next((index for index in indexes if index > document.cursor.file), indexes[0])
            )
        else:
            get_app(self).show_message("No file here is flagged.")
