"""A cache that is limited by the memory of its values, not by their number."""

import math
import threading
import time
from collections import OrderedDict
lazy from collections.abc import Callable, Mapping


class SizeLimitedCache[Key, Value]:
    """Evicts the least recently stored entries first. Threads may share it.

    An update also evicts the entries that are older than `max_age_seconds`, so that a cache whose keys become
    obsolete levels off at what is in use.
    """

    def __init__(
        self, max_bytes: int, get_size: Callable[[Value], int], max_age_seconds: float = math.inf
    ) -> None:
        self.max_bytes, self._max_age_seconds = max_bytes, max_age_seconds
        self._get_size = get_size
        self._entries: OrderedDict[Key, tuple[Value, int, float]] = OrderedDict()
        self._total_bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Key) -> Value | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def update(self, values: Mapping[Key, Value]) -> None:
        """Store `values`, or measure them again after they have grown.

        The last one stays even if it alone exceeds `max_bytes`, because it is in use.
        """
        with self._lock:
            now = time.monotonic()
            for key, value in values.items():
                size = self._get_size(value)
                self._total_bytes += size - self._entries.pop(key, (value, 0, now))[1]
                self._entries[key] = value, size, now
            while len(self._entries) > 1 and (
                self._total_bytes > self.max_bytes
                or next(iter(self._entries.values()))[2] < now - self._max_age_seconds
            ):
                self._total_bytes -= self._entries.popitem(last=False)[1][1]
