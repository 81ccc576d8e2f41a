"""Derives the events of `nonet events` from changes to the panes' views."""

import time
from contextlib import asynccontextmanager
from operator import attrgetter
lazy from collections.abc import AsyncIterator

from nonet.protocol.events import PaneEvent
from nonet.protocol.views import PaneView
from nonet.server.core.caller import EventReporter
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.services.changes import ChangeService

_FIELDS_BY_EVENT_KIND = {
    "state": attrgetter("status.state", "status.detail"),
    "changes": attrgetter("changes.tree", "changes.files", "changes.added", "changes.removed"),
    "conflicts": attrgetter("changes.conflicts"),
    "check": attrgetter("changes.check"),
    "reply": attrgetter("reply"),
    "moved": attrgetter("name", "lane", "slot", "target"),
    "retry": attrgetter("attempt.retried"),
    "race": attrgetter("attempt.race"),
}


def diff_pane_views(
    previous: dict[str, PaneView], current: dict[str, PaneView]
) -> list[tuple[str, PaneView]]:
    """Return the kind and the view of each event between `previous` and `current`, keyed by pane id."""
    events = [("removed", view) for pane_id, view in previous.items() if pane_id not in current]
    for pane_id, view in current.items():
        if (old_view := previous.get(pane_id)) is None:
            events.append(("added", view))
        elif old_view != view:
            events += [
                (kind, view) for kind, get in _FIELDS_BY_EVENT_KIND.items() if get(old_view) != get(view)
            ]
    return events


class EventStreamService:
    def __init__(self, store: SessionStore, events: SessionEvents, changes: ChangeService) -> None:
        self._store, self._events, self._changes = store, events, changes

    @asynccontextmanager
    async def stream_events(self, report_event: EventReporter) -> AsyncIterator[None]:
        """Report each pane as `present`, and then every change until the block ends."""
        await self._changes.wait_until_current(list(self._store.panes.values()))
        views = self._build_views()

        def report_pane_event(kind: str, view: PaneView) -> None:
            report_event(PaneEvent(time.time(), kind, view))

        def report_changes() -> None:
            nonlocal views
            previous, views = views, self._build_views()
            for kind, view in diff_pane_views(previous, views):
                report_pane_event(kind, view)

        for view in views.values():
            report_pane_event("present", view)
        disconnectors = (
            self._events.session_changed.connect(report_changes),
            self._events.pane_merged.connect(
                lambda pane: report_pane_event("merged", self._build_view(pane))
            ),
        )
        try:
            yield
        finally:
            for disconnect in disconnectors:
                disconnect()

    def _build_views(self) -> dict[str, PaneView]:
        return {pane.id: self._build_view(pane) for pane in self._store.panes.values()}

    def _build_view(self, pane: Pane) -> PaneView:
        return self._store.build_pane_view(pane, with_full_text=True)
