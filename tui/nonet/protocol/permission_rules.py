"""Sharing the "don't ask again" rules of one pane with the other panes of its source."""

from msgspec import Struct

from nonet.protocol.wire import Request


class PermissionRules(Struct):
    added: list[str]
    """The rules that only this pane has."""
    shared: list[str]


class ListPermissionRules(Request[PermissionRules]):
    pane: str


class SharePermissionRules(Request[None]):
    """Change the shared rules of the source of `pane`. `added` are the rules that the user was shown."""

    pane: str
    added: list[str] = []
    removed: list[str] = []
