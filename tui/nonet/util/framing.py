"""Length-prefixed frames on a byte stream."""

lazy from collections.abc import Iterator

from nonet.util.errors import LimitExceededError

MAX_MESSAGE_BYTES = 256 << 20


def encode_frame(payload: bytes) -> bytes:
    return len(payload).to_bytes(4) + payload


class FrameDecoder:
    """Splits a byte stream into the payloads that `encode_frame` wrapped."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def decode_payloads(self, data: bytes) -> Iterator[bytes]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= 4:
            size = int.from_bytes(buffer[:4])
            if size > MAX_MESSAGE_BYTES:
                raise LimitExceededError(
                    f"A message is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB.", code="frame_too_large"
                )
            if len(buffer) < 4 + size:
                return
            del buffer[:4]
            yield buffer.take_bytes(size)
