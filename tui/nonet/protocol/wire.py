"""Messages, and their framing on a stream socket."""

import os
from functools import cache
from pathlib import Path
from types import get_original_bases
from typing import Any, get_args

import msgspec

from nonet.util import errors
from nonet.util.errors import InternalError, NonetError, convert_error, format_error
from nonet.util.framing import encode_frame
from nonet.util.text import escape_control_characters

VERSION = 2

_events: dict[str, type[Event]] = {}


class Request[Reply](msgspec.Struct):
    """A message from a client to the server. `Reply` is the type of the reply."""


class Event(msgspec.Struct):
    """A message from the server that is not a reply: a notification, or a request's progress."""

    def __init_subclass__(cls) -> None:
        _events[cls.__name__] = cls


class Refused(Event):
    """The reply to a failed request. Every release decodes it, so new fields need defaults."""

    reason: str
    """The whole line, including `hint`."""
    code: str = ""
    hint: str = ""
    category: str = ""
    """The name of the error's class in `util.errors`."""

    @classmethod
    def from_error(cls, error: BaseException) -> Refused:
        error = convert_error(error)
        category = next(base for base in type(error).__mro__ if base.__module__ == errors.__name__)
        hint = escape_control_characters(error.hint) if isinstance(error, NonetError) else ""
        return cls(format_error(error), error.code, hint, category.__name__)

    def to_error(self) -> NonetError | InternalError:
        if self.category == InternalError.__name__:
            return InternalError(self.reason)
        categories = {category.__name__: category for category in NonetError.__subclasses__()}
        message = self.reason.removesuffix(f" {self.hint}")
        hint = self.hint if message != self.reason else ""
        return categories.get(self.category, NonetError)(message, hint=hint, code=self.code)


class Envelope(msgspec.Struct, array_like=True, gc=False):
    """One message. A reply has no name; `id` is that of its request, or 0 where no reply is due."""

    id: int
    name: str
    body: msgspec.Raw

    def decode_body[T](self, kind: type[T]) -> T:
        value: T = _get_decoder(kind).decode(self.body)  # type: ignore[arg-type]
        return value


def _encode_path(value: object) -> bytes:
    if isinstance(value, Path):
        return os.fsencode(value)
    raise NotImplementedError


@cache
def _get_decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=lambda _, value: Path(os.fsdecode(value)))


_encode = msgspec.msgpack.Encoder(enc_hook=_encode_path).encode
decode_envelope = msgspec.msgpack.Decoder(Envelope).decode


def get_reply_type[T](request: Request[T]) -> type[T]:
    kind: type[T] = get_args(get_original_bases(type(request))[0])[0]
    return kind


def decode_event(envelope: Envelope) -> Event | None:
    """Return the event in `envelope`, or None if this client hasn't imported its topic."""
    kind = _events.get(envelope.name)
    return envelope.decode_body(kind) if kind else None


def encode_message(message: Request[Any] | Event, id: int = 0) -> bytes:
    return encode_frame(_encode((id, type(message).__name__, message)))


def encode_reply(reply: object, id: int) -> bytes:
    return encode_frame(_encode((id, "", reply)))
