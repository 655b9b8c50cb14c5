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
        self._newest: tuple[Hashable, T] | None = None

    def get(self, key: Hashable, make: Callable[[], T], cost: int = 1) -> T:
        # The usual case needs neither the lock nor a hash of a long key.
        if (newest := self._newest) and newest[0] == key:
            return newest[1]
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
                self._newest = key, entry[0]
                return entry[0]
            value = make()
            spent = sum(cost for _, cost in self._entries.values())
            while self._entries and spent + cost > self._limit:
                spent -= self._entries.popitem(last=False)[1][1]
            self._entries[key] = value, cost
            self._newest = key, value
            return value
