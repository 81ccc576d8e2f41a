"""A pane's message queue: the pending and the failed messages, and the most recently delivered ones."""

import time

import msgspec

from nonet.model.message import DeliveryStage, Message, sanitize_message_text
from nonet.util.errors import LimitExceededError, NotFoundError, PreconditionError

MAX_QUEUED_MESSAGES = 1000
MAX_QUEUED_CHARACTERS = 16 << 20
_DELIVERED_HISTORY_LENGTH = 10


class MessageQueue(msgspec.Struct):
    messages: list[Message] = []
    last_id: int = 0

    @property
    def pending(self) -> list[Message]:
        """The pending messages in delivery order: the one in flight, the steering ones, then the others."""
        pending = [message for message in self.messages if message.is_pending]
        return sorted(pending, key=lambda message: (not message.is_in_flight, not message.now))

    @property
    def failed(self) -> list[Message]:
        return [message for message in self.messages if message.stage is DeliveryStage.FAILED]

    def check_capacity(self, text: str) -> None:
        character_count = len(text) + sum(len(message.text) for message in self.messages)
        if (
            len(self.pending) + len(self.failed) >= MAX_QUEUED_MESSAGES
            or character_count > MAX_QUEUED_CHARACTERS
        ):
            raise LimitExceededError(
                f"The queue is full: its limit is {MAX_QUEUED_MESSAGES:,} messages "
                f"or {MAX_QUEUED_CHARACTERS >> 20} MiB.",
                hint="Wait, or empty it with `nonet queue PANE --cancel`.",
                code="queue_full",
            )

    def add(self, text: str, *, now: bool = False, foreground_agent: str = "") -> Message:
        text = sanitize_message_text(text)
        self.check_capacity(text)
        self.last_id += 1
        self.messages.append(
            Message(id=self.last_id, text=text, time=time.time(), now=now, foreground_agent=foreground_agent)
        )
        return self.messages[-1]

    def edit(self, id: int, text: str | None, *, now: bool | None = None) -> Message:
        """Change a queued message, or requeue a failed one, at its original position."""
        message = self.get_editable_message(id)
        if text is not None:
            message.text = sanitize_message_text(text)
        if now is not None:
            message.now = now
        message.stage, message.reason = DeliveryStage.QUEUED, ""
        return message

    def cancel(self, id: int | None = None) -> list[Message]:
        """Remove and return the message `id`, or all queued and failed messages if `id` is None."""
        if id is None:
            cancelled = [
                message
                for message in self.messages
                if message.stage in (DeliveryStage.QUEUED, DeliveryStage.FAILED)
            ]
        else:
            cancelled = [self.get_editable_message(id)]
        for message in cancelled:
            self.withdraw_message(message, "It was cancelled.")
        return cancelled

    def withdraw_message(self, message: Message, reason: str) -> None:
        self.messages = [other for other in self.messages if other is not message]
        message.stage, message.reason = DeliveryStage.FAILED, reason

    def complete_message(self, message: Message, failure: str = "") -> None:
        message.stage = DeliveryStage.FAILED if failure else DeliveryStage.DELIVERED
        message.reason, message.time = failure, time.time()
        if not failure:
            message.text = message.format_summary(200)
            delivered = [other for other in self.messages if other.stage is DeliveryStage.DELIVERED]
            for other in delivered[:-_DELIVERED_HISTORY_LENGTH]:
                self.messages.remove(other)

    def find(self, id: int) -> Message:
        for message in self.messages:
            if message.id == id:
                return message
        raise NotFoundError(
            f"There is no message {id}.", hint="`nonet queue PANE` lists them.", code="message_not_found"
        )

    def get_editable_message(self, id: int) -> Message:
        message = self.find(id)
        if message.stage not in (DeliveryStage.QUEUED, DeliveryStage.FAILED):
            raise PreconditionError(
                f"Message {id} was already sent to the agent.",
                hint="Send another to correct it.",
                code="message_already_sent",
            )
        return message
