"""Which items the inbox lists, which one is selected, and when a key may act on it."""

import math
from typing import NamedTuple
lazy from collections.abc import Iterable

from nonet.protocol.inbox import InboxItem, list_inbox_items
from nonet.protocol.views import SessionView

MIN_DISPLAY_SECONDS = 0.5
"""A key that comes sooner after an item appeared was meant for something else."""
MIN_KEY_INTERVAL_SECONDS = 0.25
"""A key that comes sooner after another is part of a word, or a repeat of a held key."""

type EntryKey = tuple[str, str, str, str | float]


class InboxEntry(NamedTuple):
    session: str
    item: InboxItem

    @property
    def key(self) -> EntryKey:
        """Identify what the pane needs. It changes with each new request or turn."""
        pane = self.item.pane
        return self.session, pane.id, self.item.kind, pane.request.id if pane.request else self.item.since


class InboxList:
    def __init__(self) -> None:
        self.entries: list[InboxEntry] = []
        self.index = 0
        self.is_following = False
        """The user has just answered a request, so the next one is selected as soon as it arrives."""
        self._handled_keys: set[EntryKey] = set()

    @property
    def selected_entry(self) -> InboxEntry | None:
        return self.entries[self.index] if self.entries else None

    def set_views(self, views: Iterable[SessionView]) -> None:
        """List the items of `views`. The selection stays on its item, wherever that moves."""
        entries = [InboxEntry(view.name, item) for view in views for item in list_inbox_items(view.panes)]
        self._handled_keys &= {entry.key for entry in entries}
        self._set_entries(sorted(entries, key=lambda entry: entry.item.sort_key))

    def hide_entry(self, key: EntryKey) -> None:
        """Remove an entry that the user has dealt with, before the server reports its effect."""
        self._handled_keys.add(key)
        self._set_entries(self.entries)

    def select_index(self, index: int) -> None:
        self.index, self.is_following = max(0, min(index, len(self.entries) - 1)), False

    def _set_entries(self, entries: list[InboxEntry]) -> None:
        previous_entries, selected = self.entries[self.index :], self.selected_entry
        self.entries = [entry for entry in entries if entry.key not in self._handled_keys]
        indexes = {entry.key: index for index, entry in enumerate(self.entries)}
        for index, entry in enumerate(self.entries):
            if selected and entry.key[:2] == selected.key[:2] and not self.is_following:
                indexes[selected.key] = index  # The same pane may now need something else.
        self.index = next((indexes[entry.key] for entry in previous_entries if entry.key in indexes), 0)
        selected = self.selected_entry
        if self.is_following and selected and not selected.item.request_id:
            answerable = (index for index, entry in enumerate(self.entries) if entry.item.request_id)
            self.index = next(answerable, self.index)


class KeyGuard:
    """Tells a decision about what is on the screen from a key that was typed ahead. Times are monotonic."""

    def __init__(self) -> None:
        self._display_time = math.inf
        self._key_time = self._previous_key_time = -math.inf

    def disarm(self) -> None:
        self._display_time = math.inf

    def record_display(self, now: float) -> None:
        self._display_time = min(self._display_time, now)

    def record_key(self, now: float) -> None:
        self._previous_key_time, self._key_time = self._key_time, now

    @property
    def is_key_deliberate(self) -> bool:
        """Whether the last key may act on the displayed item."""
        return (
            self._key_time - self._display_time >= MIN_DISPLAY_SECONDS
            and self._key_time - self._previous_key_time >= MIN_KEY_INTERVAL_SECONDS
        )
