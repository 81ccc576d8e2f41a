"""Finds kitty's desktop notifications (OSC 99) in a program's output. Ghostty's library drops them."""

import binascii
import re
lazy from collections.abc import Callable

from nonet.model.terminal import Notification

_INTRODUCER = b"\x1b]99;"
_MAX_SEQUENCE_BYTES = 8192
_SEQUENCE_PATTERN = re.compile(rb"\x1b\]99;([^;\a\x1b]*+);([^\a\x1b]*+)(?:\a|\x1b\\)")


class KittyNotificationScanner:
    def __init__(self, on_notification: Callable[[Notification], None]) -> None:
        self._on_notification = on_notification
        self._tail = b""
        """The end of the previous output, if a sequence may start in it."""
        self._id = b""
        self._payloads: dict[bytes, bytes] = {}
        """The title and the body so far of the notification `_id`, which may come in several sequences."""

    def feed(self, data: bytes) -> None:
        data = self._tail + data
        # Searching for one byte is several times faster, and most output has no such bracket.
        if b"]" not in data or (last_start := data.rfind(_INTRODUCER)) < 0:
            self._tail = data[1 - len(_INTRODUCER) :]
            return
        end = 0
        for match in _SEQUENCE_PATTERN.finditer(data):
            self._handle_sequence(match[1], match[2])
            end = match.end()
        is_unfinished = last_start >= end and len(data) - last_start < _MAX_SEQUENCE_BYTES
        self._tail = data[last_start:] if is_unfinished else data[end:][1 - len(_INTRODUCER) :]

    def _handle_sequence(self, metadata: bytes, payload: bytes) -> None:
        options = dict(option.partition(b"=")[::2] for option in metadata.split(b":"))
        if (notification_id := options.get(b"i", b"")) != self._id:
            self._id, self._payloads = notification_id, {}
        try:
            payload = binascii.a2b_base64(payload + b"==") if options.get(b"e") == b"1" else payload
        except binascii.Error:
            payload = b""
        if (part := options.get(b"p", b"title")) in (b"title", b"body"):
            self._payloads[part] = (self._payloads.get(part, b"") + payload)[:_MAX_SEQUENCE_BYTES]
        if options.get(b"d") != b"0":
            title, body = (
                self._payloads.pop(key, b"").decode(errors="replace") for key in (b"title", b"body")
            )
            if title or body:
                self._on_notification(Notification(title, body))
