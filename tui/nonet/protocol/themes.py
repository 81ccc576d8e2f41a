"""Notifications of edits to the user's themes."""

from nonet.protocol.wire import Event, Request


class ThemesEdited(Event):
    pass


class WatchThemes(Request[None]):
    """Reports `ThemesEdited` until it is cancelled."""
