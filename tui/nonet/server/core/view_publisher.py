"""Sends attached apps a `SessionView` after changes, coalescing those that are close in time."""

import asyncio

from nonet.server.core.events import SessionEvents
from nonet.server.core.session_store import SessionStore
from nonet.server.terminals.broadcaster import FrameBroadcaster, Viewer

_COALESCE_SECONDS = 0.01


class ViewPublisher:
    def __init__(self, store: SessionStore, events: SessionEvents, broadcaster: FrameBroadcaster) -> None:
        self._store, self._broadcaster = store, broadcaster
        self._timer: asyncio.TimerHandle | None = None
        events.session_changed.connect(self.schedule_view)

    def schedule_view(self) -> None:
        if self._broadcaster.viewers and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_COALESCE_SECONDS, self.publish_pending_view)

    def publish_pending_view(self) -> None:
        """Send the scheduled view now, if there is one. A congested app receives one after it drains."""
        if not self._timer:
            return
        self._timer.cancel()
        self._timer = None
        view = self._store.build_view()
        for viewer in self._broadcaster.viewers:
            viewer.is_session_view_stale = viewer.connection.congested
            if not viewer.is_session_view_stale:
                viewer.connection.send(view)

    def resend_stale_view(self, viewer: Viewer) -> None:
        if viewer.is_session_view_stale:
            self.schedule_view()
