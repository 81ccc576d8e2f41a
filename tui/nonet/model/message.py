"""A message for a pane's program, and the validation of its text."""

import re
from enum import StrEnum

import msgspec

from nonet.util.errors import InvalidArgumentError, LimitExceededError
from nonet.util.text import escape_control_characters

MAX_MESSAGE_BYTES = 1 << 20

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class DeliveryStage(StrEnum):
    QUEUED = "queued"
    PASSED = "passed"  # as an argument on the agent's command line
    PASTED = "pasted"
    ENTERED = "entered"
    DELIVERED = "delivered"
    FAILED = "failed"


class Message(msgspec.Struct, kw_only=True):
    id: int
    text: str
    time: float  # when it was queued, was delivered or failed
    now: bool = False  # it may be sent while the agent is working
    foreground_agent: str = msgspec.field(default="", name="guest")  # its recipient, if started in a shell
    stage: DeliveryStage = DeliveryStage.QUEUED
    is_continuation: bool = msgspec.field(default=False, name="continuation")  # it resumes a failed turn
    reason: str = ""  # why it is delayed, or why it failed

    @property
    def is_pending(self) -> bool:
        return self.stage not in (DeliveryStage.DELIVERED, DeliveryStage.FAILED)

    @property
    def is_in_flight(self) -> bool:
        return self.is_pending and self.stage is not DeliveryStage.QUEUED

    @property
    def state(self) -> str:
        return "sending" if self.is_in_flight else self.stage.value

    def format_summary(self, width: int = 60) -> str:
        line = escape_control_characters(" ".join(self.text[: width * 4].split()))
        return line if len(line) <= width else f"{line[: width - 1]}…"


def sanitize_message_text(text: str) -> str:
    """Return `text` with LF line ends, and with no character that could end a paste or act as a key."""
    if len(text.encode(errors="replace")) > MAX_MESSAGE_BYTES:
        raise LimitExceededError(
            f"The message is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB.",
            hint="Put it in a file, and send the file's path.",
            code="message_too_large",
        )
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = (
        _CONTROL_CHARACTERS.sub(lambda match: escape_control_characters(match[0]), text).rstrip().lstrip("\n")
    )
    if not text:
        raise InvalidArgumentError(
            "The message is empty.", hint="Give some text to send.", code="empty_message"
        )
    return text
