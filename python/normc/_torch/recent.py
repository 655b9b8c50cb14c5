"""A bounded cache."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Drops what was least recently used once the costs pass a limit. Threads may share it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable, make: Callable[[], T], cost: int = 1) -> T:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
                return entry[0]
            value = make()
            spent = sum(cost for _, cost in self._entries.values())
            while self._entries and spent + cost > self._limit:
                spent -= self._entries.popitem(last=False)[1][1]
            self._entries[key] = value, cost
            return value
