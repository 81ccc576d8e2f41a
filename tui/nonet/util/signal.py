"""A typed list of callbacks, so that an emitter need not know its listeners."""

import logging
lazy from collections.abc import Callable

_logger = logging.getLogger(__name__)


class Signal[*Args]:
    def __init__(self) -> None:
        self._listeners: list[Callable[[*Args], object]] = []

    def connect(self, listener: Callable[[*Args], object]) -> Callable[[], None]:
        """Call `listener` at each emission. Return a function that disconnects it."""
        self._listeners = [*self._listeners, listener]

        def disconnect_listener() -> None:
            self._listeners = [other for other in self._listeners if other is not listener]

        return disconnect_listener

    def __call__(self, *args: *Args) -> None:
        for listener in self._listeners:
            try:
                listener(*args)
            except Exception:  # one listener's bug must not keep the event from the others
                _logger.exception("Listener %r failed", listener)
