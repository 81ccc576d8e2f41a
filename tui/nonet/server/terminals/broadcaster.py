"""Sends changed rows to attached apps: immediately for the focused terminal, on a shared timer for others."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol
lazy from collections.abc import Iterable

from nonet.model.terminal import Bell, Clipboard, Colours, Cursor, Notification, TerminalEvent
from nonet.protocol.terminals import BellEvent, ClipboardEvent, Frame, ScreenPatch, SetViewport
from nonet.protocol.wire import Event
from nonet.server.terminals.activity import ActivityReporter
from nonet.server.terminals.display import Display
from nonet.server.terminals.terminal import Terminal
from nonet.util.signal import Signal

_FRAME_INTERVAL_SECONDS = 0.05
_FOCUSED_FRAME_INTERVAL_SECONDS = 0.012
_TYPING_TIMEOUT_SECONDS = 0.5
_BELL_INTERVAL_SECONDS = 0.1
_IMMEDIATE_FRAMES_AFTER_INPUT = 3  # a program may respond to one key with several writes

type _ScreenAttributes = tuple[Cursor | None, str, bool]


class ViewerConnection(Protocol):
    """The part of a client's connection that the broadcaster uses."""

    viewer: Viewer | None
    congested: bool
    on_drained: Signal[()]
    on_closed: Signal[()]

    def send(self, event: Event) -> None: ...


@dataclass
class Viewer:
    """One attached app."""

    connection: ViewerConnection
    colours: Colours
    activity: ActivityReporter
    viewport: SetViewport = field(default_factory=lambda: SetViewport({}, "", ""))
    sent_screens: dict[str, tuple[list[str], _ScreenAttributes]] = field(default_factory=dict)
    dirty_terminal_ids: set[str] = field(default_factory=set)
    is_session_view_stale: bool = False
    """True if the last session view was not sent, because the connection was congested."""
    last_frame_time: float = 0.0
    immediate_frame_count: int = 0

    def build_patch(self, terminal_id: str, display: Display) -> ScreenPatch | None:
        """Return the changes to `display` since the last call, or None if there are none."""
        rows, attributes = display.rows, (display.cursor, display.label, display.reports_motion)
        sent_rows, sent_attributes = self.sent_screens.get(terminal_id, ([], None))
        self.sent_screens[terminal_id] = rows, attributes
        if len(sent_rows) == len(rows):
            changed_rows = {index: row for index, row in enumerate(rows) if row != sent_rows[index]}
        else:
            changed_rows = dict(enumerate(rows))
        if changed_rows or attributes != sent_attributes:
            return ScreenPatch(terminal_id, display.terminal.size, changed_rows, *attributes)
        return None


class FrameBroadcaster:
    def __init__(self) -> None:
        self.displays: dict[str, Display] = {}
        self.viewers: list[Viewer] = []
        """The first is the active viewer: it received the latest input, and sets sizes and colours."""
        self.on_viewport_change: Signal[()] = Signal()
        """Emitted when the visible or the focused terminals may have changed."""
        self.on_attention_request: Signal[str, Bell | Notification] = Signal()
        """Emitted with a terminal's id for its notifications, and for its bell unless it is watched."""
        self._next_bell_time = 0.0
        self._colours = Colours()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_deadline = 0.0
        self._typing_terminal_id, self._typing_deadline = "", 0.0

    def add_terminal(self, terminal: Terminal) -> Display:
        display = self.displays[terminal.id] = Display(terminal)
        display.on_change.connect(partial(self._handle_display_change, terminal.id))
        display.on_copy.connect(lambda text: self.send_to_active_viewer(ClipboardEvent(text.encode())))
        terminal.on_signal.connect(partial(self._handle_terminal_event, terminal.id))
        terminal.should_throttle = lambda: (
            time.monotonic() < self._typing_deadline and self._typing_terminal_id != terminal.id
        )
        terminal.set_colours(self._colours)
        return display

    def remove_terminal(self, terminal_id: str) -> None:
        self.displays.pop(terminal_id).close_history()

    def attach(self, connection: ViewerConnection, colours: Colours) -> None:
        def send_unless_congested(event: Event) -> bool:
            if is_writable := not connection.congested:
                connection.send(event)
            return is_writable

        activity = ActivityReporter(self.displays, send_unless_congested)
        viewer = connection.viewer = Viewer(connection, colours, activity)
        self.viewers.insert(0, viewer)
        self.apply_viewports()
        connection.on_drained.connect(lambda: self._send_frame(viewer, list(viewer.dirty_terminal_ids)))
        connection.on_closed.connect(lambda: self._detach_viewer(viewer))

    def set_viewport(self, viewer: Viewer, viewport: SetViewport) -> None:
        viewer.viewport = viewport
        viewer.sent_screens = {id: sent for id, sent in viewer.sent_screens.items() if id in viewport.sizes}
        viewer.dirty_terminal_ids = set(viewport.sizes)
        self.apply_viewports()
        self._send_frame(viewer, viewport.sizes)
        viewer.activity.set_terminals([] if viewport.is_obscured else viewport.cards)

    def record_input(self, viewer: Viewer) -> None:
        """Make `viewer` the active one, and prioritize the output of its focused terminal."""
        viewer.immediate_frame_count = _IMMEDIATE_FRAMES_AFTER_INPUT
        self._typing_terminal_id = viewer.viewport.focus
        self._typing_deadline = time.monotonic() + _TYPING_TIMEOUT_SECONDS
        if self.viewers[0] is not viewer:
            self.viewers.sort(key=lambda other: other is not viewer)
            self.apply_viewports()

    def is_watched(self, terminal_id: str) -> bool:
        """Return whether an app has `terminal_id` focused, in a window that has the focus."""
        return any(
            viewer.viewport.focus == terminal_id and viewer.viewport.has_terminal_focus
            for viewer in self.viewers
        )

    def broadcast(self, event: Event) -> None:
        for viewer in self.viewers:
            viewer.connection.send(event)

    def send_to_active_viewer(self, event: Event) -> None:
        for viewer in self.viewers[:1]:
            viewer.connection.send(event)

    def apply_viewports(self) -> None:
        """Apply the viewers' sizes, colours and focus to the terminals. The active viewer has priority."""
        viewports = [viewer.viewport for viewer in reversed(self.viewers)]
        sizes = {id: size for viewport in viewports for id, size in viewport.hidden_sizes.items()}
        sizes |= {id: size for viewport in viewports for id, size in viewport.sizes.items()}
        colours = self.viewers[0].colours if self.viewers else self._colours
        for terminal_id, display in self.displays.items():
            if terminal_id in sizes:
                display.terminal.resize(sizes[terminal_id])
            if colours != self._colours:
                display.terminal.set_colours(colours)
            display.set_focus(self.is_watched(terminal_id))
        self._colours = colours
        self.on_viewport_change()

    def _detach_viewer(self, viewer: Viewer) -> None:
        self.viewers = [other for other in self.viewers if other is not viewer]
        viewer.activity.set_terminals([])
        if not self.viewers:
            for display in self.displays.values():
                display.close_history()
        self.apply_viewports()

    def _handle_terminal_event(self, terminal_id: str, event: TerminalEvent) -> None:
        if isinstance(event, Clipboard):
            self.send_to_active_viewer(ClipboardEvent(event.content))
        elif isinstance(event, Bell) and self.is_watched(terminal_id):
            if (now := time.monotonic()) >= self._next_bell_time:
                self._next_bell_time = now + _BELL_INTERVAL_SECONDS
                self.send_to_active_viewer(BellEvent())
        elif isinstance(event, Bell | Notification):
            self.on_attention_request(terminal_id, event)

    def _handle_display_change(self, terminal_id: str) -> None:
        for viewer in self.viewers:
            viewport = viewer.viewport
            viewer.activity.mark_dirty(terminal_id)
            if terminal_id not in viewport.sizes or viewport.is_obscured:
                continue
            viewer.dirty_terminal_ids.add(terminal_id)
            if terminal_id != viewport.focus:
                if not self._timer:
                    self._schedule_frames(_FRAME_INTERVAL_SECONDS)
            elif (
                viewer.immediate_frame_count
                or time.monotonic() - viewer.last_frame_time > _FOCUSED_FRAME_INTERVAL_SECONDS
            ):
                viewer.immediate_frame_count = max(viewer.immediate_frame_count - 1, 0)
                self._send_frame(viewer, (terminal_id,))
                viewer.last_frame_time = time.monotonic()
            else:
                self._schedule_frames(_FOCUSED_FRAME_INTERVAL_SECONDS)

    def _schedule_frames(self, delay: float) -> None:
        deadline = time.monotonic() + delay
        if not self._timer or deadline < self._timer_deadline:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_deadline = self._loop.call_later(delay, self._send_frames), deadline

    def _send_frames(self) -> None:
        self._timer = None
        for viewer in self.viewers:
            if viewer.viewport.focus in viewer.dirty_terminal_ids:
                viewer.last_frame_time = time.monotonic()
            self._send_frame(viewer, list(viewer.dirty_terminal_ids))

    def _send_frame(self, viewer: Viewer, terminal_ids: Iterable[str]) -> None:
        """Send the changes of `terminal_ids`. A congested `viewer` later receives only the newest rows."""
        if viewer.connection.congested or viewer.viewport.is_obscured:
            return
        patches = []
        for terminal_id in terminal_ids:
            display = self.displays.get(terminal_id)
            if display and not display.refresh():
                self._schedule_frames(_FOCUSED_FRAME_INTERVAL_SECONDS)
                continue
            viewer.dirty_terminal_ids.discard(terminal_id)
            if display and (patch := viewer.build_patch(terminal_id, display)):
                patches.append(patch)
        if patches:
            viewer.connection.send(Frame(patches))
