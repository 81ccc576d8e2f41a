"""Splits the outer terminal's input into frames: keys, text, pastes, mouse events and query replies."""

import re

from msgspec import Struct

from nonet.model.terminal import Mouse

PASTE_START, PASTE_END = b"\x1b[200~", b"\x1b[201~"
MAX_PASTE_BYTES = 32 << 20
_MAX_SEQUENCE_BYTES = 4096


class Paste(Struct):
    content: bytes
    too_large: bool = False


class Focus(Struct):
    gained: bool


class QueryReply(Struct):
    """The terminal's reply to a query."""

    sequence: bytes


type Input = bytes | Paste | Mouse | Focus | QueryReply
"""A frame. A `bytes` frame is one special key or a run of text."""

_CHARACTER = rb"(?:[\xc2-\xf4][\x80-\xbf]{1,3}|[\x00-\xff])"
_PARTIAL_CHARACTER = rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})"
_CONTROL_STRING = rb"(?:\]\d|P[>\d!])[^\x07\x1b]*"
_PARTIAL_FRAME_PATTERN = re.compile(
    rb"(?:\x1b{1,2}(?:\[[0-?]*[ -/]*|O)?|\x1b[\]P]|\x1b"
    + _CONTROL_STRING
    + rb"\x1b?|\x1b?"
    + _PARTIAL_CHARACTER
    + rb")\Z"
)
_FRAME_PATTERN = re.compile(
    rb"(?P<text>(?:(?!" + _PARTIAL_CHARACTER + rb"\Z)[^\x00-\x1f\x7f])++)"
    rb"|\x1b\[<(?P<code>\d{1,3});(?P<x>\d{1,5});(?P<y>\d{1,5})(?P<mouse>[Mm])"
    rb"|\x1b\[(?P<focus>[IO])"
    rb"|(?P<reply>\x1b\[[?>][0-?]*[ -/]*[@-~]|\x1b" + _CONTROL_STRING + rb"(?:\x07|\x1b\\))"
    rb"|(?:\x1b(?=\x1b(?:\[[\d;]*[A-H]|O[A-S])))?\x1b(?:\[[0-?]*[ -/]*[@-~]|O[@-~])"
    rb"|\x1b(?!\x1b)" + _CHARACTER + rb"|[\x00-\xff]"
)
# A terminal that reports all keys also reports Shift, Ctrl and the lock keys when they are pressed alone.
_MODIFIER_KEY_PATTERN = re.compile(rb"\x1b\[(?:5735[89]|57360|5744[1-9]|5745[0-4])(?:[:;][\d:;]*)?u")


class InputFramer:
    def __init__(self) -> None:
        self._pending = b""
        self._paste: bytearray | None = None
        self._is_paste_too_large = self._is_lone_escape = False

    def feed(self, data: bytes) -> list[Input]:
        """Return the frames that `data` completes.

        If `flush_timeout` is then not None, call `flush` after that many seconds without input.
        """
        if (
            len(data) == 1
            and data < b"\x80"
            and data != b"\x1b"
            and not self._pending
            and self._paste is None
        ):
            return [data]  # Most keys need no pattern.
        # An ESC after other bytes is more likely the start of a sequence that the read has split.
        self._is_lone_escape = not data.strip(b"\x1b")
        return self._split_frames(self._pending + data, final=False)

    def flush(self) -> list[Input]:
        """Return the pending bytes as frames, although they may be incomplete."""
        return self._split_frames(self._pending if self._paste is None else PASTE_END, final=True)

    @property
    def flush_timeout(self) -> float | None:
        """Return the seconds to wait for the rest of a frame: few if the pending bytes are also a key."""
        if self._paste is not None:
            return 5.0
        if not self._pending:
            return None
        if not self._pending.strip(b"\x1b"):
            return 0.003 if self._is_lone_escape else 0.03
        return 0.1 if len(self._pending) == 2 and self._pending[0] == 0x1B else 1.0

    def _split_frames(self, data: bytes, *, final: bool) -> list[Input]:
        frames: list[Input] = []
        self._pending = b""
        offset = 0
        while offset < len(data):
            if self._paste is not None:
                data, offset = self._continue_paste(self._paste, data[offset:], frames), 0
            elif (
                not final
                and len(data) - offset < _MAX_SEQUENCE_BYTES
                and _PARTIAL_FRAME_PATTERN.match(data, offset)
            ):
                self._pending = data[offset:]
                break
            elif match := _FRAME_PATTERN.match(data, offset):
                offset = match.end()
                if match[0] == PASTE_START:
                    self._paste, self._is_paste_too_large = bytearray(), False
                elif match[0] != PASTE_END and not _MODIFIER_KEY_PATTERN.fullmatch(match[0]):
                    frames.append(_parse_frame(match))
        return frames

    def _continue_paste(self, paste: bytearray, data: bytes, frames: list[Input]) -> bytes:
        """Append `data` to `paste` up to the end marker, and return the bytes after the marker."""
        search_start = max(len(paste) - len(PASTE_END), 0)
        paste += data
        end = paste.find(PASTE_END, search_start)
        if end >= 0:
            self._paste = None
            too_large = self._is_paste_too_large or end > MAX_PASTE_BYTES
            frames.append(Paste(b"" if too_large else bytes(paste[:end]), too_large))
            return bytes(paste[end + len(PASTE_END) :])
        if len(paste) > MAX_PASTE_BYTES + len(PASTE_END):
            self._is_paste_too_large = True
            del paste[: -len(PASTE_END)]
        return b""


def _parse_frame(match: re.Match[bytes]) -> Input:
    match match.lastgroup:
        case "mouse":
            return Mouse(int(match["code"]), int(match["x"]) - 1, int(match["y"]) - 1, match["mouse"] == b"m")
        case "focus":
            return Focus(match["focus"] == b"I")
        case "reply":
            return QueryReply(match[0])
    return match[0]
